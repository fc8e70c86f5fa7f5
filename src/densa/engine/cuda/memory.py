"""What lies on the card: data, which concurrent fits share, and each network's own arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from densa._util.types import Array
from densa.engine.cuda.plan import pad
from densa.engine.rows import Rows

ALIGNMENT = 256
UPLOAD_BYTES = 2**24  # of dense data at a time, so that it is never copied whole on the host


class Arena:
    """Named arrays in one allocation. `arrays` are uploaded, and `blanks` are sizes in bytes to fill with zeros."""

    def __init__(self, arrays: dict[str, Array], blanks: dict[str, int]) -> None:
        self._arrays, self._offsets, self.n_bytes, self.start = arrays, {}, 0, 0
        for name, size in ({name: array.nbytes for name, array in arrays.items()} | blanks).items():
            self._offsets[name] = self.n_bytes
            self.n_bytes += pad(max(size, 1), ALIGNMENT)

    def address(self, name: str) -> int | None:
        """None, which is a null pointer, for an array that isn't there."""
        return self.start + self._offsets[name] if name in self._offsets else None

    def fill(self, card: Any) -> None:
        for name, array in self._arrays.items():
            if array.size:
                card.upload(self.address(name), array)


def _stored_dtype(X: Rows) -> np.dtype[Any]:
    return np.dtype(np.uint8 if X.data.dtype in (np.uint8, np.bool_) else X.dtype)


def data_bytes(X: Rows) -> int:
    if X.is_sparse:
        return int(X.data.nnz * (4 + X.dtype.itemsize) + 8 * X.data.shape[0])
    return int(X.data.shape[0] * pad(X.shape[1] + 1) * _stored_dtype(X).itemsize)


def identity(X: Rows) -> tuple[Any, ...]:
    """The same for all `Rows` that pick from the same memory, for as long as one of them is alive."""
    arrays = (X.data.data, X.data.indices, X.data.indptr) if X.is_sparse else (X.data,)
    return (X.dtype, X.data.shape, *((a.ctypes.data, a.shape, a.strides, a.dtype) for a in arrays))


@dataclass
class Data:
    """All of `X.data` on the card. The arena's names are fields of `Source`."""

    X: Rows
    arena: Arena
    largest_entry: float = 0.0  # of CSR data
    n_users: int = 0

    @classmethod
    def of(cls, X: Rows) -> "Data":
        if not X.is_sparse:
            return cls(X, Arena({}, {"bytes" if _stored_dtype(X) == np.uint8 else "reals": data_bytes(X)}))
        matrix = X.data.astype(X.dtype, copy=False)
        if not matrix.has_canonical_format:
            # Repeated entries would break the bound on the gradient's sums.
            matrix = matrix.copy()
            matrix.sum_duplicates()
        arrays: dict[str, Array] = {
            "row_starts": np.ascontiguousarray(matrix.indptr, np.int64),
            "columns": np.ascontiguousarray(matrix.indices, np.int32),
            "values": np.ascontiguousarray(matrix.data),
        }
        return cls(X, Arena(arrays, {}), float(np.abs(matrix.data[np.isfinite(matrix.data)]).max(initial=0)))

    def fill(self, card: Any) -> None:
        if self.X.is_sparse:
            self.arena.fill(card)
            return
        (n_rows, n_columns), dtype = self.X.data.shape, _stored_dtype(self.X)
        row_bytes = pad(n_columns + 1) * dtype.itemsize
        block = np.zeros((min(n_rows, UPLOAD_BYTES // row_bytes + 1), pad(n_columns + 1)), dtype)
        block[:, n_columns] = 1
        for first in range(0, n_rows, len(block)):
            part = block[: n_rows - first]
            part[:, :n_columns] = self.X.data[first : first + len(part)]
            card.upload(self.arena.start + first * row_bytes, part)
