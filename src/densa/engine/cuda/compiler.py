"""From a kernel's Python to PTX and on to machine code, neither of which needs a card. Both are kept on disk."""

import hashlib
import inspect
import logging
import re
import threading
import uuid
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba import cuda
from numba.misc.appdirs import user_cache_dir

from densa.engine.cuda.intrinsics import THREADS

Capability = tuple[int, int]
_logger = logging.getLogger("densa")
_lock = threading.Lock()
_built: dict[Any, tuple[str, bytes]] = {}


def build(kernel: Any, dtype: np.dtype[Any], capability: Capability) -> tuple[str, bytes]:
    """The kernel's name and its cubin. A driver could assemble the PTX itself, but only one as new as the compiler."""
    with _lock:
        if (kernel, dtype, capability) not in _built:
            ptx = ptx_of(kernel, dtype, capability)
            cubin = _cached(ptx, ".cubin", lambda: assemble(ptx, capability)[0])
            _built[kernel, dtype, capability] = re.findall(r"\.entry (\w+)", ptx)[0], cubin
        return _built[kernel, dtype, capability]


def ptx_of(kernel: Any, dtype: np.dtype[Any], capability: Capability) -> str:
    """Compile `kernel(*integers, real)`."""

    def compile_kernel() -> bytes:
        _logger.warning("densa is compiling a %s GPU kernel. This takes some seconds, once on this machine.", dtype)
        _load_numba_cuda()
        n_integers = len(inspect.signature(kernel).parameters) - 1
        signature = (numba.int64,) * n_integers + (numba.from_dtype(dtype),)
        # This flushes float32's denormals, as the CPU engine does, and divides to within two last bits. The liberties
        # that it allows with NaN end at `kernel` itself, which therefore only calls a device function.
        text: str = cuda.compile_ptx(kernel, signature, cc=capability, fastmath=True, launch_bounds=(THREADS, 1))[0]
        return text.encode()

    sources = [path.read_text("utf-8") for path in sorted(Path(__file__).parents[1].rglob("*.py"))]
    identity = (kernel.__name__, dtype.name, capability, numba.__version__, version("numba-cuda"), sources)
    return _cached(repr(identity), ".ptx", compile_kernel).decode()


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
    from cuda.bindings import nvjitlink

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


def _cached(identity: str, suffix: str, make: Callable[[], bytes]) -> bytes:
    """A file starts with the digest of the rest, so that one which was cut short is made again."""
    folder = Path(numba.config.CACHE_DIR or user_cache_dir("densa", False)) / "cuda"
    path = folder / (hashlib.sha256(identity.encode()).hexdigest()[:32] + suffix)
    with suppress(OSError):
        stored = path.read_bytes()
        if stored[:32] == hashlib.sha256(stored[32:]).digest():
            return stored[32:]
    content = make()
    with suppress(OSError):
        folder.mkdir(parents=True, exist_ok=True)
        temporary = folder / uuid.uuid4().hex
        temporary.write_bytes(hashlib.sha256(content).digest() + content)
        temporary.replace(path)
    return content
