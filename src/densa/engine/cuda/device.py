"""Every call to the CUDA driver and to cuBLAS. A thread makes them only inside `Device.current`."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from cuda import pathfinder
from cuda.bindings import driver

from densa._util.types import Array, DType
from densa.engine.cuda import compiler
from densa.engine.cuda.compiler import Kernel
from densa.engine.cuda.intrinsics import OLDEST_CAPABILITY, THREADS
from densa.engine.cuda.plan import Capacity
from densa.errors import DeviceError, DeviceMemoryError

BLAS_WORKSPACE_BYTES = 2**25  # what cuBLAS's manual advises for recent GPUs; it may not allocate while being recorded
_REALS = {4: ctypes.c_float, 8: ctypes.c_double}


class DeviceMatrix(NamedTuple):
    """Row-major as stored, with rows `stride` elements apart."""

    address: int
    stride: int
    is_transposed: bool = False


def _call(name: str, *arguments: object) -> Any:
    """Call a driver function. Returns its first result, if it has any."""
    status, *results = getattr(driver, name)(*arguments)
    if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
        raise DeviceMemoryError("The GPU is out of memory. Close other programs that use it, or use device='cpu'.")
    if status != driver.CUresult.CUDA_SUCCESS:
        raise DeviceError(f"The GPU failed: {name} returned {status.name}.")
    return results[0] if results else None


class Device:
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
        limits = ("MULTIPROCESSOR_COUNT", "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN", "L2_CACHE_SIZE")
        self.capacity = Capacity(*map(attribute, limits))
        self._context = _call("cuDevicePrimaryCtxRetain", device)
        self._functions: dict[tuple[Kernel, DType], driver.CUfunction] = {}

    @contextmanager
    def current(self) -> Iterator[None]:
        """Let this thread use the device, and then leave it with whichever it was using before."""
        _call("cuCtxPushCurrent", self._context)
        try:
            yield
        finally:
            _call("cuCtxPopCurrent")

    def compile(self, kernel: Kernel, dtype: DType) -> tuple[str, bytes]:
        """The kernel's name and machine code. A fit calls this on its own thread, so that Ctrl-C can interrupt it."""
        return compiler.build(kernel, dtype, self.capability)

    def function(self, kernel: Kernel, dtype: DType) -> "driver.CUfunction":
        if (kernel, dtype) not in self._functions:
            name, code = self.compile(kernel, dtype)
            function = _call("cuModuleGetFunction", _call("cuModuleLoadData", code), name.encode())
            limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            _call("cuFuncSetAttribute", function, limit, self.capacity.shared_bytes)
            self._functions[kernel, dtype] = function
        return self._functions[kernel, dtype]

    def free_bytes(self) -> int:
        return int(_call("cuMemGetInfo"))


class Stream:
    """A queue of work, which waits for no other stream's. Arrays are contiguous."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._handle = _call("cuStreamCreate", driver.CUstream_flags.CU_STREAM_NON_BLOCKING.value)
        self._event = _call("cuEventCreate", driver.CUevent_flags.CU_EVENT_BLOCKING_SYNC.value)
        self._blas: _Blas | None = None

    def wait(self) -> None:
        _call("cuStreamSynchronize", self._handle)

    def sleep(self) -> None:
        """`wait` without keeping a core busy, for one thread at a time."""
        _call("cuEventRecord", self._event, self._handle)
        _call("cuEventSynchronize", self._event)

    def allocate(self, n_bytes: int) -> int:
        """The address of uninitialised memory, which other streams may use after `wait`."""
        return int(_call("cuMemAllocAsync", n_bytes, self._handle))

    def free(self, address: int) -> None:
        _call("cuMemFreeAsync", address, self._handle)

    def upload(self, address: int, array: Array) -> None:
        """Queue a copy. The driver has read `array` by the time that this returns, as its memory isn't pinned."""
        _call("cuMemcpyHtoDAsync", address, array.ctypes.data, array.nbytes, self._handle)

    def download(self, array: Array, address: int) -> None:
        """Copy, once all earlier work is done."""
        _call("cuMemcpyDtoHAsync", array.ctypes.data, address, array.nbytes, self._handle)
        self.wait()

    def launch(self, kernel: Kernel, dtype: DType, n_blocks: int, shared_bytes: int, *numbers: int) -> None:
        """Queue `kernel(*numbers, real)`."""
        kinds = (*[ctypes.c_int64] * len(numbers), _REALS[dtype.itemsize])
        function, values = self._device.function(kernel, dtype), ((*numbers, 0.0), kinds)
        _call("cuLaunchKernel", function, n_blocks, 1, 1, THREADS, 1, 1, shared_bytes, self._handle, values, 0)

    def multiply(self, dtype: DType, shape: tuple[int, int, int], *matrices: DeviceMatrix) -> None:
        """Queue C = A B for the `matrices` A, B and C. `shape` is C's rows, C's columns and the depth."""
        self._blas = self._blas or _Blas(int(self._handle), self.allocate(BLAS_WORKSPACE_BYTES))
        self._blas.multiply(dtype, shape, *matrices)

    def record(self, launches: Callable[[], None]) -> "driver.CUgraphExec":
        """A graph of what `launches` queues. It must have run once already, so that nothing is left to load."""
        _call("cuStreamBeginCapture", self._handle, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)
        try:
            launches()
        finally:
            graph = _call("cuStreamEndCapture", self._handle)
        try:
            return _call("cuGraphInstantiate", graph, 0)
        finally:
            _call("cuGraphDestroy", graph)

    def replay(self, graph: "driver.CUgraphExec") -> None:
        _call("cuGraphLaunch", graph, self._handle)

    def forget(self, graph: "driver.CUgraphExec") -> None:
        _call("cuGraphExecDestroy", graph)


def load_blas() -> ctypes.CDLL:
    try:
        return ctypes.CDLL(pathfinder.load_nvidia_dynamic_lib("cublas").abs_path)
    except pathfinder.DynamicLibNotFoundError:
        raise DeviceError("A network this wide needs cuBLAS, which is missing: pip install 'densa[cuda]'.") from None


class _Blas:
    """cuBLAS in its default mode, which keeps float32's full precision."""

    def __init__(self, stream: int, workspace: int) -> None:
        self._library, self._handle = load_blas(), ctypes.c_void_p()
        self._call("cublasCreate_v2", ctypes.byref(self._handle))
        self._call("cublasSetStream_v2", self._handle, ctypes.c_void_p(stream))
        size = ctypes.c_size_t(BLAS_WORKSPACE_BYTES)
        self._call("cublasSetWorkspace_v2", self._handle, ctypes.c_void_p(workspace), size)

    def _call(self, name: str, *arguments: object) -> None:
        if status := getattr(self._library, name)(*arguments):
            raise DeviceError(f"The GPU failed: {name} returned cuBLAS status {status}.")

    def multiply(
        self, dtype: DType, shape: tuple[int, int, int], a: DeviceMatrix, b: DeviceMatrix, c: DeviceMatrix
    ) -> None:
        # cuBLAS reads matrices by column, so it sees their transposes, and C^T = B^T A^T.
        (n_rows, n_columns, depth), real, pointer = shape, _REALS[dtype.itemsize], ctypes.c_void_p
        self._call(
            "cublasSgemm_v2" if dtype == np.float32 else "cublasDgemm_v2",
            self._handle, int(b.is_transposed), int(a.is_transposed), n_columns, n_rows, depth,
            ctypes.byref(real(1)), pointer(b.address), b.stride, pointer(a.address), a.stride,
            ctypes.byref(real(0)), pointer(c.address), c.stride,
        )  # fmt: skip
