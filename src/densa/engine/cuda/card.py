"""Every call to the CUDA driver and to cuBLAS. A `Card` has one stream, and is used by the one thread that made it."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
from cuda import pathfinder
from cuda.bindings import driver

from densa._util.types import Array
from densa.engine.cuda import compiler
from densa.engine.cuda.intrinsics import OLDEST_CAPABILITY, THREADS
from densa.engine.cuda.plan import Matrix
from densa.errors import DeviceError, DeviceMemoryError

BLAS_WORKSPACE_BYTES = 2**25  # what cuBLAS's manual advises for recent cards; it may not allocate while being recorded


def _call(name: str, *arguments: Any) -> Any:
    """The first result of a driver function, if it has any."""
    status, *results = getattr(driver, name)(*arguments)
    if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise DeviceMemoryError("The GPU is out of memory. Close other programs that use it, or use device='cpu'.")
    if status != driver.CUresult.CUDA_SUCCESS:
        raise DeviceError(f"The GPU failed: {name} returned {status.name}.")
    return results[0] if results else None


class Card:
    """The first GPU that `CUDA_VISIBLE_DEVICES` leaves in sight."""

    def __init__(self) -> None:
        try:
            _call("cuInit", 0)
            device = _call("cuDeviceGet", 0)
        except (DeviceError, RuntimeError) as error:
            cause = error if isinstance(error, DeviceError) else "NVIDIA's driver is not installed."
            raise DeviceError(
                f"device='cuda' found no GPU that it can use. {cause} Check with nvidia-smi, or use device='cpu'."
            ) from None

        def attribute(name: str) -> int:
            which = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return int(_call("cuDeviceGetAttribute", which, device))

        self.name: str = _call("cuDeviceGetName", 256, device).split(b"\0")[0].decode()
        self.capability = attribute("COMPUTE_CAPABILITY_MAJOR"), attribute("COMPUTE_CAPABILITY_MINOR")
        if self.capability < OLDEST_CAPABILITY:
            found, needed = ("{}.{}".format(*pair) for pair in (self.capability, OLDEST_CAPABILITY))
            raise DeviceError(f"The {self.name} has compute capability {found}, below {needed}. Use device='cpu'.")
        self.n_processors = attribute("MULTIPROCESSOR_COUNT")
        self.shared_bytes = attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        _call("cuCtxSetCurrent", _call("cuDevicePrimaryCtxRetain", device))
        self._stream = _call("cuStreamCreate", driver.CUstream_flags.CU_STREAM_NON_BLOCKING.value)
        self._functions: dict[Any, Any] = {}
        self._blas: _Blas | None = None

    def compile(self, kernel: Any, dtype: np.dtype[Any]) -> tuple[str, bytes]:
        """The kernel's name and machine code. Any thread may call this, so that Ctrl-C can interrupt it."""
        return compiler.build(kernel, dtype, self.capability)

    def _function(self, kernel: Any, dtype: np.dtype[Any]) -> Any:
        if (kernel, dtype) not in self._functions:
            name, code = self.compile(kernel, dtype)
            function = _call("cuModuleGetFunction", _call("cuModuleLoadData", code), name.encode())
            limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            _call("cuFuncSetAttribute", function, limit, self.shared_bytes)
            self._functions[kernel, dtype] = function
        return self._functions[kernel, dtype]

    def free_bytes(self) -> int:
        return int(_call("cuMemGetInfo"))

    def allocate(self, n_bytes: int) -> int:
        """The address of that many zero bytes."""
        address = int(_call("cuMemAlloc", n_bytes))
        _call("cuMemsetD8Async", address, 0, n_bytes, self._stream)
        return address

    def free(self, address: int) -> None:
        _call("cuMemFree", address)

    def upload(self, address: int, array: Array) -> None:
        """Like `download`, this takes a contiguous array, and returns once it and all earlier launches are done."""
        _call("cuMemcpyHtoDAsync", address, array.ctypes.data, array.nbytes, self._stream)
        _call("cuStreamSynchronize", self._stream)

    def download(self, array: Array, address: int) -> None:
        _call("cuMemcpyDtoHAsync", array.ctypes.data, address, array.nbytes, self._stream)
        _call("cuStreamSynchronize", self._stream)

    def launch(
        self, kernel: Any, dtype: np.dtype[Any], n_blocks: int, shared_bytes: int, *numbers: int, together: bool = False
    ) -> None:
        """Start `kernel(*numbers, real)`. Blocks may wait for each other only if they are launched `together`."""
        kinds = (ctypes.c_int64,) * len(numbers) + (np.ctypeslib.as_ctypes_type(dtype),)
        arguments = (self._function(kernel, dtype), n_blocks, 1, 1, THREADS, 1, 1, shared_bytes, self._stream)
        if together:
            _call("cuLaunchCooperativeKernel", *arguments, ((*numbers, 0.0), kinds))
        else:
            _call("cuLaunchKernel", *arguments, ((*numbers, 0.0), kinds), 0)

    def multiply(self, dtype: np.dtype[Any], shape: tuple[int, int, int], a: Matrix, b: Matrix, c: Matrix) -> None:
        """C = A B, where `shape` is C's rows, C's columns and the depth."""
        self._blas = self._blas or _Blas(self, int(self._stream))
        self._blas.multiply(dtype, shape, a, b, c)

    def record(self, launches: Callable[[], None]) -> Any:
        """A graph of what `launches` launches. It must have run once already, so that nothing is left to load."""
        _call("cuStreamBeginCapture", self._stream, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)
        try:
            launches()
        finally:
            graph = _call("cuStreamEndCapture", self._stream)
        try:
            return _call("cuGraphInstantiate", graph, 0)
        finally:
            _call("cuGraphDestroy", graph)

    def replay(self, graph: Any) -> None:
        _call("cuGraphLaunch", graph, self._stream)

    def forget(self, graph: Any) -> None:
        _call("cuGraphExecDestroy", graph)


def load_blas() -> Any:
    try:
        return ctypes.CDLL(pathfinder.load_nvidia_dynamic_lib("cublas").abs_path)
    except pathfinder.DynamicLibNotFoundError:
        raise DeviceError("A network this wide needs cuBLAS, which is missing: pip install 'densa[cuda]'.") from None


class _Blas:
    """cuBLAS in its default mode, which keeps float32's full precision."""

    def __init__(self, card: Card, stream: int) -> None:
        self._library, self._handle = load_blas(), ctypes.c_void_p()
        self._call("cublasCreate_v2", ctypes.byref(self._handle))
        self._call("cublasSetStream_v2", self._handle, ctypes.c_void_p(stream))
        workspace = ctypes.c_void_p(card.allocate(BLAS_WORKSPACE_BYTES))
        self._call("cublasSetWorkspace_v2", self._handle, workspace, ctypes.c_size_t(BLAS_WORKSPACE_BYTES))

    def _call(self, name: str, *arguments: Any) -> None:
        if status := getattr(self._library, name)(*arguments):
            raise DeviceError(f"The GPU failed: {name} returned cuBLAS status {status}.")

    def multiply(self, dtype: np.dtype[Any], shape: tuple[int, int, int], a: Matrix, b: Matrix, c: Matrix) -> None:
        # cuBLAS reads matrices by column, so it sees their transposes, and C^T = B^T A^T.
        (n_rows, n_columns, depth), real, pointer = shape, np.ctypeslib.as_ctypes_type(dtype), ctypes.c_void_p
        self._call(
            "cublasSgemm_v2" if dtype == np.float32 else "cublasDgemm_v2",
            self._handle, int(b.is_transposed), int(a.is_transposed), n_columns, n_rows, depth,
            ctypes.byref(real(1)), pointer(b.address), b.stride, pointer(a.address), a.stride,
            ctypes.byref(real(0)), pointer(c.address), c.stride,
        )  # fmt: skip
