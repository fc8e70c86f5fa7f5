"""Scaling an array that is too large to copy."""

import numpy as np
from numpy.typing import DTypeLike

from densa._util.types import Array
from densa.encoding.table.columns import Number
from densa.encoding.table.matrix import MatrixLayout
from densa.encoding.table.rounding import outwards
from densa.engine.rows import Rows
from densa.io.array.numpy_files import LARGE_BYTES, row_chunks

# Beyond this many deviations from zero, float32 loses a column's detail before the shift can bring it back.
_LARGEST_SHIFT = 1e3


def is_large(X: object) -> bool:
    """Whether `X` is too large to copy. A mapped file may not fit in memory; an array has shown that one copy does."""
    if not isinstance(X, np.ndarray) or X.dtype.kind not in "biuf":
        return False
    return max(X.nbytes, 4 * X.size) >= (1 if isinstance(X, np.memmap) else 32) * LARGE_BYTES


def fit_affine(X: Array, names: list[str], scale: str) -> list[Number]:
    """Scale by mean and deviation in one pass. "robust" does the same, since it is not safe without its clip."""
    count, mean, squares, n_missing = np.zeros((4, X.shape[1]))
    low, high = np.full(X.shape[1], np.nan), np.full(X.shape[1], np.nan)
    for chunk in row_chunks(*X.shape):
        x = np.array(X[chunk], np.float64)
        absent = ~np.isfinite(x)
        n = np.full(len(count), len(x))
        if absent.any():
            n_missing += np.isnan(x).sum(axis=0)
            n -= absent.sum(axis=0)
            x[absent] = np.nan
        low, high = np.fmin(low, np.fmin.reduce(x)), np.fmax(high, np.fmax.reduce(x))
        # Chan's update, about the mean so far, keeps its precision whatever the columns' offsets.
        x -= mean
        x[absent] = 0
        step = x.sum(axis=0) / np.maximum(n, 1)
        x -= step
        x[absent] = 0
        weight = n / np.maximum(count + n, 1)
        squares += np.einsum("ij,ij->j", x, x) + step**2 * count * weight
        mean, count = mean + step * weight, count + n
    low, high = np.nan_to_num(low), np.nan_to_num(high)
    center, spread = (low, high - low) if scale == "minmax" else (mean, np.sqrt(squares / np.maximum(count, 1)))
    factor = np.divide(1, spread, out=np.zeros(len(spread)), where=(high > low) & (spread > 0))
    if scale == "none":
        center, factor = np.zeros(len(names)), np.ones(len(names))
    low, high = outwards(np.array([low, high]), mean.clip(low, high))
    about = np.column_stack([center, factor, mean, low, high, n_missing / len(X)]).tolist()
    return [
        Number(name, center, factor, False, *rest) for name, (center, factor, *rest) in zip(names, about, strict=True)
    ]


def as_lazy_rows(X: Array, layout: MatrixLayout, dtype: DTypeLike) -> Rows | None:
    """Scale `X` on demand, or return None if it has values that scaling alone can't deal with."""
    shift = -layout.center * layout.factor
    if layout.width != X.shape[1] or np.abs(shift).max() > _LARGEST_SHIFT:
        return None
    if X.dtype.kind == "f" and not all(np.isfinite(X[chunk]).all() for chunk in row_chunks(*X.shape)):
        return None
    return Rows(X, scale=layout.factor, shift=shift, dtype=dtype)
