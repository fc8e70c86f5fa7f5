"""Scaling an array that is too large to copy."""

import numpy as np
from numpy.typing import DTypeLike

from densa._util.types import Array
from densa.encoding.table.columns import Number
from densa.encoding.table.matrix import MatrixLayout
from densa.encoding.table.rounding import outwards
from densa.encoding.table.scaling import TAILS, fit_scale
from densa.engine.rows import Rows
from densa.io.array.numpy_files import LARGE_BYTES, row_chunks

# Beyond this many deviations from zero, float32 loses a column's detail before the shift can bring it back.
_LARGEST_SHIFT = 1e3
_CELLS_SAMPLED, _FEWEST_ROWS_SAMPLED = 2**20, 1_000
_SHORT_TAIL = 8.0  # In interquartile ranges: half as far again as any normal sample goes, once it is rounded outwards.


def is_large(X: object) -> bool:
    """Whether `X` is too large to copy. A mapped file may not fit in memory; an array has shown that one copy does."""
    if not isinstance(X, np.ndarray) or X.dtype.kind not in "biuf":
        return False
    return max(X.nbytes, 4 * X.size) >= (1 if isinstance(X, np.memmap) else 32) * LARGE_BYTES


def fit_large(X: Array, names: list[str], scale: str, tails: str) -> list[Number]:
    """Scale every column. "robust" takes its quantiles from a sample, and leaves the tails alone if all are short."""
    columns = _fit_affine(X, names, scale)
    if scale != "robust":
        return columns
    n_sampled = min(len(X), max(_FEWEST_ROWS_SAMPLED, _CELLS_SAMPLED // X.shape[1]))
    sample = X[np.sort(np.random.default_rng(0).choice(len(X), n_sampled, replace=False))]
    varied = [(column, values) for column, values in zip(columns, sample.T, strict=True) if column.factor]
    for column, values in varied:
        ordered = np.sort(np.append(values[np.isfinite(values)], [column.low, column.high]))
        fit_scale(column, ordered.clip(-1e150, 1e150), scale, "log")
        column.fill = column.center
    are_short = all(max(c.center - c.low, c.high - c.center) * c.factor <= _SHORT_TAIL for c, _ in varied)
    for column, _ in varied:
        column.clip, column.log_tails = (not are_short and tails == name for name in TAILS)
    return columns


def _fit_affine(X: Array, names: list[str], scale: str) -> list[Number]:
    """Scale by the mean and the deviation, or by the range, in one pass."""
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
    if layout.softness.any() or layout.has_log_tails.any():
        return None
    lowest, highest = np.nan_to_num(layout.reach)
    if not all((X[rows].min(0) >= lowest).all() and (X[rows].max(0) <= highest).all() for rows in row_chunks(*X.shape)):
        return None
    return Rows(X, scale=layout.factor, shift=shift, dtype=dtype)
