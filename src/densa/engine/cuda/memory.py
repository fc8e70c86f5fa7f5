"""What lies on the device: data, which concurrent fits share, and each network's own arrays."""

import threading
from collections.abc import Callable, Hashable, Iterator

import numpy as np

from densa._util.types import Array, DType
from densa.engine.cuda.device import Device, Stream
from densa.engine.cuda.plan import pad
from densa.engine.rows import Rows
from densa.errors import DeviceMemoryError

ALIGNMENT = 256
UPLOAD_BYTES = 2**24  # of dense data at a time, so that it is never copied whole on the host


class Arena:
    """Named arrays in one allocation. `blanks` are the sizes of those that kernels write before they read them.

    Every call to the driver lets go of the GIL, which is slow to get back in a crowd. So the `arrays` are copied into
    one `image`, which travels whole.
    """

    def __init__(self, arrays: dict[str, Array], blanks: dict[str, int]) -> None:
        self._offsets, self.n_bytes, self.start = {}, 0, 0
        for name, size in ({name: array.nbytes for name, array in arrays.items()} | blanks).items():
            self._offsets[name] = self.n_bytes
            self.n_bytes += pad(max(size, 1), ALIGNMENT)
        self.image = np.zeros(min((self._offsets[name] for name in blanks), default=self.n_bytes), np.uint8)
        self.arrays = {
            name: np.ndarray(a.shape, a.dtype, self.image, self._offsets[name]) for name, a in arrays.items()
        }
        for name, array in arrays.items():
            self.arrays[name][...] = array

    def address(self, name: str) -> int | None:
        """None, which is a null pointer, for an array that isn't there."""
        return self.start + self._offsets[name] if name in self._offsets else None


def _stored_dtype(X: Rows) -> DType:
    return np.dtype(np.uint8 if X.data.dtype in (np.uint8, np.bool_) else X.dtype)


def _data_sizes(X: Rows) -> dict[str, int]:
    """The bytes of each of `Source`'s arrays of data."""
    n_rows, n_columns = X.data.shape
    if X.is_sparse:
        return {"row_starts": 8 * (n_rows + 1), "columns": 4 * X.data.nnz, "values": X.dtype.itemsize * X.data.nnz}
    dtype = _stored_dtype(X)
    return {"bytes" if dtype == np.uint8 else "reals": n_rows * pad(n_columns) * dtype.itemsize}


def _identity(X: Rows) -> Hashable:
    """The same for all `Rows` that pick from the same memory, for as long as one of them is alive."""
    arrays = (X.data.data, X.data.indices, X.data.indptr) if X.is_sparse else (X.data,)
    return (X.dtype, X.data.shape, *((a.ctypes.data, a.shape, a.strides, a.dtype) for a in arrays))


class DeviceData(Arena):
    """All of `X.data` on the device."""

    def __init__(self, X: Rows) -> None:
        super().__init__({}, _data_sizes(X))
        self._X, self.n_users, self.largest_entry = X, 0, 0.0

    def upload(self, stream: Stream) -> None:
        for name, offset, array in self._sparse_parts() if self._X.is_sparse else self._dense_parts():
            if array.size:
                stream.upload(self.start + self._offsets[name] + offset, array)

    def _sparse_parts(self) -> Iterator[tuple[str, int, Array]]:
        matrix = self._X.data.astype(self._X.dtype, copy=False)
        if not matrix.has_canonical_format:
            # Repeated entries would break the bound on the gradient's sums.
            matrix = matrix.copy()
            matrix.sum_duplicates()
        values = np.ascontiguousarray(matrix.data[: matrix.nnz])
        self.largest_entry = float(np.abs(values[np.isfinite(values)]).max(initial=0))
        yield "row_starts", 0, np.ascontiguousarray(matrix.indptr, np.int64)
        yield "columns", 0, np.ascontiguousarray(matrix.indices[: matrix.nnz], np.int32)
        yield "values", 0, values

    def _dense_parts(self) -> Iterator[tuple[str, int, Array]]:
        data, dtype, (name,) = self._X.data, _stored_dtype(self._X), self._offsets
        n_rows, n_columns = data.shape
        row_bytes = pad(n_columns) * dtype.itemsize
        block = np.zeros((min(n_rows, UPLOAD_BYTES // row_bytes + 1), pad(n_columns)), dtype)
        for first in range(0, n_rows, len(block)):
            part = data[first : first + len(block)]
            if n_columns % 4:
                block[: len(part), :n_columns], block[:, n_columns] = part, 1
                part = block[: len(part)]
            yield name, first * row_bytes, np.ascontiguousarray(part, dtype)


class Memory:
    """Who holds what. Arenas and data come and go under one lock, on a stream that waits for no kernel.

    Attributes
    ----------
    data : what is uploaded, by the identity of the host's arrays
    owners : the thread that trains each arena's network
    """

    def __init__(self, device: Device) -> None:
        self._device, self.stream = device, Stream(device)
        self._lock, self._released, self._n_releases = threading.Lock(), threading.Condition(), 0
        self.data: dict[Hashable, DeviceData] = {}
        self.owners: dict[Arena, int] = {}

    def check_room(self, arena: Arena, rows: list[Rows]) -> None:
        """Refuse early what even an empty device can't hold."""
        if not self.owners:
            with self._lock, self._device.current():
                if not self.owners and self._n_bytes(arena, rows) > self._device.free_bytes():
                    raise self._shortage(arena, rows)

    def _n_bytes(self, arena: Arena, rows: list[Rows]) -> int:
        missing = {key: sum(_data_sizes(X).values()) for X in rows if (key := _identity(X)) not in self.data}
        return arena.n_bytes + sum(missing.values())

    def _shortage(self, arena: Arena, rows: list[Rows]) -> DeviceMemoryError:
        return DeviceMemoryError(
            f"The data and the network need {self._n_bytes(arena, rows) / 2**20:,.1f} MiB on the GPU, but the "
            f"{self._device.name} has {self._device.free_bytes() / 2**20:,.1f} MiB free. Use fewer rows, a smaller "
            "batch or network, or device='cpu'."
        )

    def retry(self, enter: Callable[[], None]) -> None:
        """Call `enter`. While it finds too little memory and other threads hold some, wait for them and call again."""
        while True:
            seen = self._n_releases
            try:
                return enter()
            except DeviceMemoryError:
                with self._released:
                    if self._n_releases == seen:
                        if set(self.owners.copy().values()) <= {threading.get_ident()}:
                            raise
                        self._released.wait()

    def acquire(self, arena: Arena, rows: list[Rows], owner: int) -> list[DeviceData]:
        """Allocate and upload the arena, and the data of `rows` unless it is there."""
        with self._lock:
            used: list[DeviceData] = []
            try:
                for X in rows:
                    used.append(data := self.data.get(key := _identity(X)) or self.data.setdefault(key, DeviceData(X)))
                    data.n_users += 1
                    if not data.start:
                        data.start = self.stream.allocate(data.n_bytes)
                        data.upload(self.stream)
                arena.start = self.stream.allocate(arena.n_bytes)
                self.stream.upload(arena.start, arena.image)
            except Exception as error:
                self._free(arena, used)
                raise self._shortage(arena, rows) if isinstance(error, DeviceMemoryError) else error from None
            self.owners[arena] = owner
            return used

    def release(self, arena: Arena, used: list[DeviceData]) -> None:
        with self._lock:
            try:
                self._free(arena, used)
            finally:
                with self._released:
                    del self.owners[arena]
                    self._n_releases += 1
                    self._released.notify_all()

    def _free(self, arena: Arena, used: list[DeviceData]) -> None:
        for data in used:
            data.n_users -= 1
        unused = [self.data.pop(key) for key, data in list(self.data.items()) if not data.n_users]
        for place in (arena, *unused):
            address, place.start = place.start, 0
            if address:
                self.stream.free(address)
        # Only now does the driver's pool give the memory back.
        self.stream.wait()
