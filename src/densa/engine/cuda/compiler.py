"""From a kernel's Python to PTX and on to machine code, neither of which needs a GPU. Both are kept on disk."""

import inspect
import re
import threading
from collections.abc import Callable
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import numba
import numpy as np
from cuda import pathfinder
from cuda.bindings import nvjitlink
from numba import cuda

from densa._util.types import DType
from densa.engine.cuda.intrinsics import THREADS
from densa.engine.jit.cache import cached

Kernel = Callable[..., None]
Capability = tuple[int, int]
_lock = threading.Lock()
_built: dict[tuple[Kernel, DType, Capability], tuple[str, bytes]] = {}


def build(kernel: Kernel, dtype: DType, capability: Capability) -> tuple[str, bytes]:
    """The kernel's name and its cubin. A driver could assemble the PTX itself, but only one as new as the compiler."""
    with _lock:
        if (kernel, dtype, capability) not in _built:
            ptx = ptx_of(kernel, dtype, capability)
            cubin = cached((ptx, _stamp("nvJitLink")), lambda: assemble(ptx, capability)[0])
            _built[kernel, dtype, capability] = re.findall(r"\.entry (\w+)", ptx)[0], cubin
        return _built[kernel, dtype, capability]


def ptx_of(kernel: Kernel, dtype: DType, capability: Capability) -> str:
    """Compile `kernel(*integers, real)`."""

    def compile_kernel() -> bytes:
        _load_numba_cuda()
        n_integers = len(inspect.signature(kernel).parameters) - 1
        signature = (numba.int64,) * n_integers + (numba.from_dtype(dtype),)
        # This flushes float32's denormals, as the CPU engine does, and divides to within two last bits. The liberties
        # that it allows with NaN end at `kernel` itself, which therefore only calls a device function.
        text: str = cuda.compile_ptx(kernel, signature, cc=capability, fastmath=True, launch_bounds=(THREADS, 1))[0]
        # Both are within two last bits, but for divisors over 2^126, and this one is a third of the instructions.
        return text.replace("div.full.ftz.f32", "div.approx.ftz.f32").encode()

    identity = (kernel.__name__, dtype.name, capability, version("numba-cuda"), _stamp("nvvm"))
    return cached(identity, compile_kernel, f"a {dtype} GPU kernel").decode()


def _stamp(library: str) -> tuple[str, int, int]:
    """Identify a build of one of the toolkit's libraries. Their own version numbers don't change with every release."""
    path = Path(pathfinder.load_nvidia_dynamic_lib(library).abs_path).resolve()
    return path.name, path.stat().st_size, path.stat().st_mtime_ns


def _load_numba_cuda() -> None:
    """Import the module of numba-cuda 0.30 that overloads `np.row_stack`, which NumPy 2.5 removed, with a stand-in."""
    is_missing = not hasattr(np, "row_stack")
    if is_missing:
        vars(np)["row_stack"] = lambda arrays: np.vstack(arrays)
    try:
        import_module("numba.cuda.np.arrayobj")
    finally:
        if is_missing:
            del vars(np)["row_stack"]


def assemble(ptx: str, capability: Capability) -> tuple[bytes, str]:
    """The cubin, and the assembler's account of registers and spills."""
    options, text = ["-arch=sm_{}{}".format(*capability), "-Xptxas=-v", "-no-cache"], ptx.encode() + b"\0"
    linker = nvjitlink.create(len(options), options)
    try:
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, text, len(text), "densa")
        nvjitlink.complete(linker)
        cubin, log = bytearray(nvjitlink.get_linked_cubin_size(linker)), bytearray(nvjitlink.get_info_log_size(linker))
        nvjitlink.get_linked_cubin(linker, cubin)
        nvjitlink.get_info_log(linker, log)
    finally:
        nvjitlink.destroy(linker)
    return bytes(cubin), log.decode()
