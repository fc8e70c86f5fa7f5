"""The CUDA driver and cuBLAS as `densa.engine.cuda.device` uses them, on a `ptx_machine.Machine`."""

import threading
from contextlib import suppress
from functools import partial
from types import SimpleNamespace

import numpy as np
from cuda.bindings import driver
from ptx_machine import Machine

from densa.engine.cuda import compiler, fused, stages

CAPABILITY = (9, 0)
RESULTS = driver.CUresult
ALLOWED_WHILE_RECORDING = ("cuLaunchKernel", "cuStreamEndCapture")


def _host_bytes(address, n_bytes):
    interface = {"data": (address, False), "shape": (n_bytes,), "typestr": "|u1", "version": 3}
    return np.asarray(SimpleNamespace(__array_interface__=interface))


class _ThreadState(threading.local):
    n_contexts, recording = 0, None


class Driver:
    """Stands in for `cuda.bindings.driver`. `launches` lists each launch's kernel and number of blocks."""

    def __init__(self, *, checks_arguments):
        self.machine, self.launches, self.n_processors, self.shared_bytes = Machine(), [], 6, 227 * 1024
        self.most_bytes, self.n_uploaded = 2**27, 0
        self._checks_arguments, self._checked = checks_arguments, set()
        self._lock, self._thread, self._kernels, self._graphs = threading.Lock(), _ThreadState(), {}, []

    def __getattr__(self, name):
        if not name.startswith("cu"):
            return getattr(driver, name)

        def call(*arguments):
            # With no driver to call, the real function fails only after it has accepted the arguments' types.
            if self._checks_arguments and name not in self._checked:
                with suppress(RuntimeError):
                    getattr(driver, name)(*arguments)
                self._checked.add(name)
            assert name.startswith(("cuInit", "cuDevice", "cuCtx")) or self._thread.n_contexts
            assert self._thread.recording is None or name in ALLOWED_WHILE_RECORDING, name
            with self._lock:
                result = getattr(type(self), f"_{name}")(self, *arguments)
            return (result,) if isinstance(result, RESULTS) else (RESULTS.CUDA_SUCCESS, result)

        return call

    def _do(self, work):
        if self._thread.recording is None:
            work()
        else:
            self._thread.recording.append(work)

    def _nothing(self, *arguments):
        pass

    _cuInit = _cuStreamSynchronize = _cuEventRecord = _cuEventSynchronize = _cuGraphDestroy = _nothing

    def _cuDeviceGet(self, number):
        return driver.CUdevice(number)

    def _cuDeviceGetName(self, size, device):
        return b"emulated GPU".ljust(size, b"\0")

    def _cuDeviceGetAttribute(self, attribute, device):
        return {
            "COMPUTE_CAPABILITY_MAJOR": CAPABILITY[0],
            "COMPUTE_CAPABILITY_MINOR": CAPABILITY[1],
            "MULTIPROCESSOR_COUNT": self.n_processors,
            "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": self.shared_bytes,
            "L2_CACHE_SIZE": 2**21,
        }[attribute.name.removeprefix("CU_DEVICE_ATTRIBUTE_")]

    def _cuDevicePrimaryCtxRetain(self, device):
        return driver.CUcontext(1)

    def _cuCtxPushCurrent(self, context):
        self._thread.n_contexts += 1

    def _cuCtxPopCurrent(self):
        self._thread.n_contexts -= 1

    def _cuStreamCreate(self, flags):
        return driver.CUstream(7)

    def _cuEventCreate(self, flags):
        return driver.CUevent(8)

    # Memory.

    def _cuMemGetInfo(self):
        return self.most_bytes - sum(self.machine.allocations.values())

    def _cuMemAllocAsync(self, n_bytes, stream):
        assert n_bytes > 0
        address = n_bytes <= self._cuMemGetInfo() and self.machine.allocate(n_bytes)
        return driver.CUdeviceptr(address) if address else RESULTS.CUDA_ERROR_OUT_OF_MEMORY

    def _cuMemFreeAsync(self, address, stream):
        self.machine.free(address)

    def _cuMemcpyHtoDAsync(self, address, host, n_bytes, stream):
        self.machine.view(address, n_bytes, writing=True)[:] = _host_bytes(host, n_bytes)
        self.n_uploaded += n_bytes

    def _cuMemcpyDtoHAsync(self, host, address, n_bytes, stream):
        _host_bytes(host, n_bytes)[:] = self.machine.view(address, n_bytes)

    # Kernels. A cubin stands for the PTX that it was assembled from.

    def _cuModuleLoadData(self, cubin):
        (kernel, dtype, _), (name, _) = next(item for item in compiler._built.items() if item[1][1] is cubin)
        translation = self.machine.load(compiler.ptx_of(kernel, dtype, CAPABILITY))
        kind = {fused.train: "fused", stages.run_stage: "stage"}[kernel]
        self._kernels[len(self._kernels) + 1] = SimpleNamespace(name=name, code=translation, kind=kind, shared=2**15)
        return driver.CUmodule(len(self._kernels))

    def _cuModuleGetFunction(self, module, name):
        assert self._kernels[int(module)].name.encode() == name
        return driver.CUfunction(int(module))

    def _cuFuncSetAttribute(self, function, attribute, value):
        assert attribute.name.endswith("MAX_DYNAMIC_SHARED_SIZE_BYTES")
        self._kernels[int(function)].shared = value

    def _cuLaunchKernel(self, function, x, y, z, n_threads, ty, tz, shared, stream, values, extra):
        kernel = self._kernels[int(function)]
        if shared > kernel.shared or not 0 < x <= self.n_processors:
            return RESULTS.CUDA_ERROR_INVALID_VALUE

        def launch():
            self.launches.append((kernel.kind, x))
            self.machine.launch(kernel.code, x, n_threads, shared, values[0][:-1])

        return self._do(launch)

    def _cuStreamBeginCapture(self, stream, mode):
        self._thread.recording = []

    def _cuStreamEndCapture(self, stream):
        self._graphs.append(self._thread.recording)
        self._thread.recording = None
        return driver.CUgraph(len(self._graphs))

    def _cuGraphInstantiate(self, graph, flags):
        return driver.CUgraphExec(int(graph))

    def _cuGraphLaunch(self, graph, stream):
        for work in self._graphs[int(graph) - 1]:
            work()

    def _cuGraphExecDestroy(self, graph):
        self._graphs[int(graph) - 1] = None

    # cuBLAS, whose matrices are column-major.

    def blas(self):
        return SimpleNamespace(
            cublasCreate_v2=self._nothing,
            cublasSetStream_v2=self._nothing,
            cublasSetWorkspace_v2=self._nothing,
            cublasSgemm_v2=partial(self._gemm, np.dtype(np.float32)),
            cublasDgemm_v2=partial(self._gemm, np.dtype(np.float64)),
        )

    def _gemm(self, dtype, handle, turn_a, turn_b, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc):
        def matrix(address, n_rows, n_columns, stride, turned=False):
            if turned:
                return matrix(address, n_columns, n_rows, stride).T
            assert stride >= n_rows
            n_bytes = ((n_columns - 1) * stride + n_rows) * dtype.itemsize
            memory = self.machine.view(address.value, n_bytes, writing=address is c)
            return np.ndarray((n_rows, n_columns), dtype, memory, strides=(dtype.itemsize, stride * dtype.itemsize))

        def multiply():
            with np.errstate(all="ignore"):
                matrix(c, m, n, ldc)[...] = matrix(a, m, k, lda, turn_a) @ matrix(b, k, n, ldb, turn_b)

        assert [np.frombuffer(scalar._obj, dtype).item() for scalar in (alpha, beta)] == [1, 0]
        self._do(multiply)
