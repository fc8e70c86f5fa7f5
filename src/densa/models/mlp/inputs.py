"""Checking X and y. Plain arrays skip scikit-learn's validation, which takes longer than a small network does."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.utils.validation import assert_all_finite, check_array, column_or_1d, validate_data

from densa._util.threads import thread_map
from densa._util.types import Array
from densa.engine.cpu.threads import count_threads
from densa.engine.rows import Rows
from densa.errors import InputError

BLOCK_ELEMENTS = 2**18
MOST_BYTES_TO_REORDER = 2**28
_SINGLE = (np.dtype(np.float32), np.dtype(np.uint8))


def as_rows(model: Any, X: Any, *, reset: bool) -> Rows:
    """X as `Rows`, with the model's `n_features_in_` and feature names set or checked. Values are not looked at."""
    is_array = type(X) in (np.ndarray, np.memmap) and X.ndim == 2 and X.size and X.dtype.kind in "fiub"
    if is_array or isinstance(X, Rows):
        if "feature_names_in_" in vars(model) or (not reset and X.shape[1] != vars(model).get("n_features_in_")):
            validate_data(model, X, reset=reset, skip_check_array=True)
        if reset:
            model.n_features_in_ = X.shape[1]
    else:
        dtypes = (np.float64, np.float32, np.uint8)
        X = validate_data(model, X, reset=reset, accept_sparse="csr", dtype=dtypes, ensure_all_finite=False)
    rows = X if isinstance(X, Rows) else Rows(X, dtype=np.float32 if X.dtype in _SINGLE else np.float64)
    if rows.index is not None or rows.is_sparse:
        _check_positions(rows)
    return rows


def _check_positions(rows: Rows) -> None:
    """Kernels follow these without looking."""
    data, index = rows.data, rows.index
    if index is not None and not (len(index) and index.min() >= 0 and index.max() < data.shape[0]):
        raise InputError(f"The index of X must hold at least one row number, each from 0 to {data.shape[0] - 1}.")
    if rows.is_sparse:
        if data.format != "csr" or rows.shift is not None:
            raise InputError("Sparse rows must be in CSR format, and can't be shifted.")
        starts, columns = data.indptr, data.indices
        in_range = (
            len(starts) == data.shape[0] + 1 and starts[0] == 0 and starts[-1] <= min(len(columns), len(data.data))
        )
        unsigned = columns.view(f"u{columns.itemsize}")
        if not in_range or (starts[1:] < starts[:-1]).any() or unsigned.max(initial=0) >= data.shape[1]:
            raise InputError("The sparse matrix X has indices outside its shape. Build it again.")


def as_targets(model: Any, y: Any, *, numeric: bool) -> Array:
    """y as a finite array of one dimension, or of two if it has several columns."""
    is_plain = type(y) is np.ndarray and y.ndim == 1 and y.size and y.dtype.kind in ("iuf" if numeric else "iubU")
    if is_plain and (y.dtype.kind != "f" or np.isfinite(y).all()):
        return cast(Array, y)
    dtype = (np.float64, np.float32) if numeric else None
    y = check_array(y, accept_sparse="csr", ensure_2d=False, dtype=dtype, ensure_all_finite=False, estimator=model)
    y = y.toarray() if issparse(y) else y
    try:
        assert_all_finite(y, input_name="y")
    except ValueError as error:
        raise InputError(f"{str(error).rstrip('.')}. Drop the rows whose target is missing or infinite.") from None
    return cast(Array, column_or_1d(y, warn=True) if y.ndim == 2 and y.shape[1] == 1 else y)


def for_training(rows: Rows, dtype: np.dtype[Any], name: str, n_jobs: int | None) -> Rows:
    """Finite rows of `dtype`. A column-major array of floats is copied, unless it is large or on disk."""
    data = rows.data
    values = data.data if rows.is_sparse else data
    is_column_major = not rows.is_sparse and data.flags.f_contiguous and not data.flags.c_contiguous
    if values.dtype.kind == "f" and not rows.is_finite:
        if not _all_finite(values.T if is_column_major else values, n_jobs):
            refuse_non_finite(rows, name)
        if is_column_major and data.nbytes <= MOST_BYTES_TO_REORDER and not _is_on_disk(data):
            data = np.ascontiguousarray(data)
    return Rows(data, rows.index, rows.scale, rows.shift, dtype, is_finite=True)


def _all_finite(values: Array, n_jobs: int | None) -> bool:
    """Reading a large matrix once is a fifth of a one-epoch fit, so the threads share it."""
    step = max(1, BLOCK_ELEMENTS * len(values) // max(values.size, 1))

    def is_finite(first: int) -> bool:
        return bool(np.isfinite(values[first : first + step]).all())

    return all(thread_map(is_finite, range(0, len(values), step), count_threads(n_jobs, values.size, values.size)))


def _is_on_disk(array: Any) -> bool:
    return isinstance(array, np.memmap) or (isinstance(array, np.ndarray) and _is_on_disk(array.base))


def refuse_non_finite(rows: Rows, name: str) -> None:
    """Raise an error that names the first NaN or infinity, if there is one."""
    step, index = max(1, BLOCK_ELEMENTS // rows.shape[1]), np.arange(len(rows)) if rows.index is None else rows.index
    if rows.is_sparse:
        bad_entries = np.flatnonzero(~np.isfinite(rows.data.data))
        firsts: Any = np.flatnonzero(np.isin(index, np.searchsorted(rows.data.indptr, bad_entries, "right") - 1))
    else:
        firsts = range(0, len(rows), step)
    for first in firsts:
        with np.errstate(all="ignore"):
            block = replace(rows, index=index[first : first + step]).toarray()
        for row, column in np.argwhere(~np.isfinite(block))[:1]:
            place = f"The first is in row {first + row}, column {column}"
            if np.isnan(block[row, column]):
                raise InputError(
                    f"Input {name} contains NaN. {place}. Fill missing values in, with SimpleImputer for example, "
                    "or use densa's Auto estimators, which accept them."
                )
            raise InputError(
                f"Input {name} contains infinity or a value too large for {rows.dtype!r}. {place}. "
                "Clip such values, or drop their rows."
            )


def in_other_format(rows: Rows) -> Rows:
    """Sparse rows as dense ones, or the reverse: a run reads its training and validation rows in the same way."""
    return Rows(rows.toarray() if rows.is_sparse else csr_array(rows.toarray()))
