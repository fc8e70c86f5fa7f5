"""The operations of `intrinsics` in NumPy, and a card made of them, for Numba's CUDA simulator.

Device addresses are addresses in this process. The simulator runs one block at a time, so the card has one processor,
no network gets a team of blocks, and `signal` and `observe` have no counterpart.
"""

import ctypes
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numba import cuda
from numba.cuda.simulator.kernel import _get_kernel_context

from densa._util.types import Array
from densa.engine.jit.structs import Struct
from densa.engine.maths.activations import dropout_gain

_atomics = threading.Lock()


def _view(address: int, count: int, dtype: Any) -> Array:
    return np.frombuffer((ctypes.c_char * (count * np.dtype(dtype).itemsize)).from_address(address), dtype)


class Pointer:
    def __init__(self, address: int, dtype: Any) -> None:
        self.address, self.dtype = address, np.dtype(dtype)

    def __add__(self, count: int) -> "Pointer":
        return Pointer(self.address + int(count) * self.dtype.itemsize, self.dtype)

    def __getitem__(self, index: int) -> Any:
        value = (self + index).view(1)[0]
        return value if self.dtype.kind == "f" else int(value)

    def __setitem__(self, index: int, value: Any) -> None:
        (self + index).view(1)[0] = value

    def view(self, count: int) -> Array:
        return _view(self.address, count, self.dtype)


class StructPointer:
    def __init__(self, struct: type[Struct], address: int, real: Any) -> None:
        vars(self).update(_fields=struct.from_address(address), address=address, real=real)

    def __getattr__(self, name: str) -> Any:
        kind, value = self._fields._kinds_[name], getattr(self._fields, name)
        if isinstance(kind, str):
            return Pointer(value or 0, self.real if kind == "real" else kind)
        return np.float64(value) if kind is float else value

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._fields, name, self._fields._kinds_[name](value))

    def __getitem__(self, index: int) -> "StructPointer":
        return StructPointer(type(self._fields), self.address + index * ctypes.sizeof(self._fields), self.real)


def device(function: Any) -> Any:
    return function


def thread() -> Any:
    return _get_kernel_context().threadIdx.x


def block() -> Any:
    return _get_kernel_context().blockIdx.x


def n_blocks() -> Any:
    return _get_kernel_context().gridDim.x


def sync() -> None:
    _get_kernel_context().syncthreads()


def sync_any(condition: bool) -> bool:
    return bool(_get_kernel_context().syncthreads_or(condition))


nanoseconds, divide = time.perf_counter_ns, divmod


def prefetch(pointer: Pointer) -> None:
    pass


def _atomic(operation: Callable[[int, int], int]) -> Any:
    def apply(pointer: Pointer, value: int) -> Any:
        with _atomics:
            old = pointer[0]
            pointer[0] = operation(old, value)
        return old

    return apply


atomic_add, atomic_max, atomic_exchange = _atomic(int.__add__), _atomic(max), _atomic(lambda old, new: new)


# Addresses.


def _shared() -> Any:
    return _get_kernel_context().shared.array(0, np.dtype(np.uint8)).ctypes.data


def shared_pointer(kind: str) -> Any:
    return lambda job, offset: Pointer(_shared() + offset, job.real if kind == "real" else kind)


def shared_struct(struct: type[Struct]) -> Any:
    return lambda real: StructPointer(struct, _shared(), real.dtype)


def struct_at(struct: type[Struct]) -> Any:
    return lambda address, real: StructPointer(struct, address, real.dtype)


def struct_after(struct: type[Struct], offset: int) -> Any:
    return lambda job: StructPointer(struct, job.address + offset, job.real)


def doubles_after(job: StructPointer, offset: int) -> Pointer:
    return Pointer(job.address + offset, np.float64)


def words_at(address: int) -> Pointer:
    return Pointer(address, np.int64)


def present(pointer: Pointer) -> bool:
    return pointer.address != 0


# Vectors.


def load_like(like: Array, pointer: Pointer, stride: int) -> Array:
    return np.concatenate([(pointer + row * stride).view(4) for row in range(len(like) // 4)])


def load_one(pointer: Pointer) -> Array:
    return pointer.view(1).copy()


def load_quad(pointer: Pointer) -> Array:
    return pointer.view(4).copy()


def load_tile(pointer: Pointer, stride: int) -> Array:
    return load_like(zero_tile(pointer), pointer, stride)


def load_bytes(pointer: Pointer, like: Pointer) -> Array:
    return pointer.view(4).astype(like.dtype)


def store(pointer: Pointer, vector: Array, stride: int = 0) -> None:
    for row, values in enumerate(vector.reshape(-1, min(4, len(vector)))):
        (pointer + row * stride).view(len(values))[:] = values


def _constant(values: Any) -> Any:
    return lambda pointer: np.array(values, pointer.dtype)


zero, zero_quad, zero_tile = _constant([0]), _constant([0] * 4), _constant([0] * 16)
quad_columns, tile_rows = _constant(range(4)), _constant(np.arange(16) // 4)


def quad(pointer: Pointer, *values: float) -> Array:
    return np.array(values, pointer.dtype)


def tile(*quads: Array) -> Array:
    return np.concatenate(quads)


def total(vector: Array) -> Any:
    return np.float64(vector.sum())


def _product(subscripts: str) -> Any:
    return lambda c, a, b: c + np.einsum(subscripts + "->ij", a.reshape(-1, 4), b.reshape(-1, 4)).ravel()


add_a_b, add_a_bt, add_at_b, add_outer = map(_product, ("ik,kj", "ik,jk", "ki,kj", "ki,kj"))


def formula(function: Any, n_results: int = 1) -> Any:
    def apply(*arguments: Any) -> Any:
        like = next(argument for argument in arguments if isinstance(argument, np.ndarray))
        with np.errstate(all="ignore"):
            results = function(*(np.full_like(like, argument) for argument in arguments))
        return np.full_like(like, results) if n_results == 1 else tuple(np.full_like(like, x) for x in results)

    return apply


def choice_of(functions: Iterable[Any], n_results: int) -> Any:
    options = [formula(function, n_results) for function in functions]
    return lambda number, *arguments: options[number](*arguments)


def dropout_gains(like: Array, first_unit: int, key: int, cutoff: int, gain: float) -> Array:
    counters = (first_unit + np.arange(len(like))).astype(np.uint32)
    return np.full_like(like, dropout_gain(counters, np.uint32(key), np.uint32(cutoff), gain))


class Card:
    """Stands in for `card.Card`."""

    name, n_processors, shared_bytes = "Numba's CUDA simulator", 1, 48 * 1024

    def __init__(self) -> None:
        self._memory: dict[int, Array] = {}

    def compile(self, kernel: Any, dtype: np.dtype[Any]) -> None:
        pass

    def free_bytes(self) -> int:
        return 2**32

    def allocate(self, n_bytes: int) -> int:
        memory = np.zeros(n_bytes, np.uint8)
        self._memory[memory.ctypes.data] = memory
        return memory.ctypes.data

    def free(self, address: int) -> None:
        del self._memory[address]

    def upload(self, address: int, array: Array) -> None:
        ctypes.memmove(address, array.ctypes.data, array.nbytes)

    def download(self, array: Array, address: int) -> None:
        ctypes.memmove(array.ctypes.data, address, array.nbytes)

    def launch(self, kernel: Any, dtype: Any, n_blocks: int, shared_bytes: int, *numbers: int, **options: bool) -> None:
        from densa.engine.cuda.language import THREADS

        cuda.jit(kernel)[n_blocks, THREADS, 0, shared_bytes](*numbers, dtype.type(0))

    def multiply(self, dtype: np.dtype[Any], shape: tuple[int, int, int], *matrices: Any) -> None:
        def view(matrix: Any, n_rows: int, n_columns: int) -> Array:
            steps = (1, matrix.stride) if matrix.is_transposed else (matrix.stride, 1)
            strides = [step * dtype.itemsize for step in steps]
            return np.lib.stride_tricks.as_strided(_view(matrix.address, 1, dtype), (n_rows, n_columns), strides)

        (n_rows, n_columns, depth), (a, b, c) = shape, matrices
        view(c, n_rows, n_columns)[...] = view(a, n_rows, depth) @ view(b, depth, n_columns)

    def record(self, launches: Callable[[], None]) -> Any:
        return launches

    def replay(self, graph: Any) -> None:
        graph()

    def forget(self, graph: Any) -> None:
        pass
