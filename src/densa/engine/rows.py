"""A matrix described rather than copied."""

from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Rows:
    """The matrix `data[index] * scale + shift`, which the engine forms one batch at a time.

    Folds, scaled pixels and memory-mapped files all train through this, with no copy of `data`.

    Attributes
    ----------
    data : 2-D array of any real dtype and any strides, or a SciPy CSR matrix
    index : the rows to use, in order; all of them by default
    scale, shift : a number, or one per column; CSR data takes no shift
    dtype : what to compute in; by default float32 for float32, uint8 and bool data, else float64
    is_finite : the values have been checked, so the many fits that share them need not each check again
    """

    data: Any
    index: NDArray[np.int64] | None = None
    scale: float | NDArray[Any] | None = None
    shift: float | NDArray[Any] | None = None
    dtype: Any = None
    is_finite: bool = False

    def __post_init__(self) -> None:
        single = self.data.dtype in (np.float32, np.uint8, np.bool_)
        default = np.float32 if single else np.float64
        object.__setattr__(self, "dtype", np.dtype(default if self.dtype is None else self.dtype))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.data.shape[1]

    def __len__(self) -> int:
        return int(self.data.shape[0] if self.index is None else len(self.index))

    def __getitem__(self, chosen: slice | NDArray[Any]) -> Self:
        """The rows picked by a slice, a mask or positions, still without a copy."""
        index = np.arange(len(self)) if self.index is None else self.index
        return replace(self, index=index[chosen])

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.data, np.ndarray)

    def sample(self, count: int) -> Self:
        """At most `count` rows, evenly spaced."""
        if len(self) <= count:
            return self
        chosen = np.arange(count) * len(self) // count
        return replace(self, index=chosen if self.index is None else self.index[chosen])

    def columns(self, chosen: slice) -> Self:
        scale, shift = (value[chosen] if np.ndim(value) else value for value in cast(Any, (self.scale, self.shift)))
        return replace(self, data=self.data[:, chosen], scale=scale, shift=shift)

    def toarray(self) -> NDArray[Any]:
        """The matrix itself, dense."""
        block = self.data if self.index is None else self.data[self.index]
        dense = np.array(block.toarray() if self.is_sparse else block, dtype=self.dtype, order="C")
        if self.scale is not None:
            dense *= np.asarray(self.scale, self.dtype)
        if self.shift is not None:
            dense += np.asarray(self.shift, self.dtype)
        return dense
