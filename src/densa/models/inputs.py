"""Recognising what kind of data `X` is, and finding its encoder."""

import os
from collections.abc import Iterator
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from densa.errors import InputError
from densa.io.array.numpy_files import unmasked
from densa.io.dataset import STATED_TYPES, Dataset, Kind
from densa.io.table.frames import is_frame, to_pandas
from densa.io.values import cells, dates
from densa.io.values.numbers import parse_numbers

_ENCODERS = {"table": "TableEncoder", "image": "ImageEncoder", "text": "TextEncoder"}


def encoder_type(kind: Kind) -> Any:
    name = _ENCODERS[kind]
    return getattr(import_module(f"densa.encoding.{kind}"), name)


def as_sequence(X: Any) -> Any:
    """`X` as a frame, an array or a list, each of which can be measured and sliced. No plain array is copied."""
    if isinstance(X, Dataset):
        raise InputError("X is a Dataset. Pass its parts: fit(data.X, data.y), or predict(data.X).")
    if sparse.issparse(X):
        raise InputError(
            "X is a sparse matrix, which is already encoded. Pass the raw data, or use the MLP estimators."
        )
    if isinstance(X, str | os.PathLike):
        raise InputError(f"X is one string or path, {str(X)[:60]!r}. Put it in a list, or load a file with densa.read.")
    if isinstance(X, pd.DataFrame):
        return X
    if is_frame(X):
        return to_pandas(X)
    if isinstance(X, list | tuple) and X and np.ndim(X[0]) != 1:
        return list(X)
    try:
        array = pd.DataFrame(X).infer_objects() if _is_mixed_rows(X) else np.asanyarray(unmasked(X))
    except ValueError:
        raise InputError("The rows of X differ in length. Give every row the same columns.") from None
    if array.ndim == 0:
        raise InputError(
            f"X is a {type(X).__name__}. Pass a frame, an array, a list of image paths or a list of texts."
        )
    return array.tolist() if array.ndim == 1 else array


def _is_mixed_rows(X: Any) -> bool:
    # NumPy would turn the numbers in such rows into text.
    return isinstance(X, list) and bool(X) and isinstance(X[0], list | tuple) and any(isinstance(v, str) for v in X[0])


def kind_of(X: Any) -> Kind:
    """The kind of what `as_sequence` returned."""
    if not len(X):
        raise InputError("X has 0 samples. Pass at least one row.")
    if not isinstance(X, list):
        if len(X.shape) > 4:
            raise InputError(f"X has shape {X.shape}. Pass rows (n, columns), or images (n, h, w) or (n, h, w, c).")
        if not X.shape[1]:
            raise InputError(f"X has 0 feature(s) (shape={X.shape}) while a minimum of 1 is required. Pass columns.")
        return "table" if len(X.shape) == 2 else "image"
    if all(map(_is_image, X)):
        return "image"
    if any(isinstance(item, str) for item in X):
        return "text"
    raise InputError(
        f"Expected 2D array, got 1D array instead, starting {X[:3]}. Reshape your data: X.reshape(-1, 1) if it is "
        "one column, X.reshape(1, -1) if it is one row."
    )


def stated_types(X: Any) -> dict[str, Any]:
    """The column types that `densa.read` was given for this frame, for the columns that it still has."""
    stated = getattr(X, "attrs", {}).get(STATED_TYPES, {})
    return {
        option: value if option == "date_format" else [name for name in value if name in X]
        for option, value in stated.items()
    }


def _is_image(item: Any) -> bool:
    if not isinstance(item, str):
        return isinstance(item, os.PathLike) or np.ndim(item) > 1
    from densa.io.image.files import IMAGE_SUFFIXES

    return item[item.rfind(".") :].lower() in IMAGE_SUFFIXES


def raw_shape(X: Any, kind: Kind) -> tuple[int, ...]:
    """The shape of a table or an image array; rows and mean length for texts; a usual photo's shape for image files."""
    if not isinstance(X, list):
        return tuple(X.shape)
    if kind == "image":
        return len(X), 64, 64, 3
    return len(X), sum(len(text) for text in X if isinstance(text, str)) // len(X)


def take(X: Any, rows: slice | NDArray[np.int64]) -> Any:
    if isinstance(X, list) and not isinstance(rows, slice):
        return [X[row] for row in rows]
    return X.iloc[rows] if isinstance(X, pd.DataFrame) else X[rows]


def blocks(X: Any, size: int) -> Iterator[tuple[slice, Any]]:
    for start in range(0, len(X), size):
        rows = slice(start, start + size)
        yield rows, X if len(X) <= size else take(X, rows)


def side_column(X: Any, values: Any, role: str) -> pd.Series:
    """`groups` or `time` as a series. `values` holds one value a row, or names a column of `X`."""
    if isinstance(values, str):
        names = list(getattr(X, "columns", []))
        if values not in names:
            remedy = f"Choose from: {', '.join(map(str, names))}." if names else "Pass one value for each row."
            raise InputError(f"{role} names the column {values!r}, which X doesn't have. {remedy}")
        values = X[values]
    if np.shape(values) != (len(X),):
        raise InputError(f"{role} has shape {np.shape(values)}, but X has {len(X):,} rows. Pass one value a row.")
    return values if isinstance(values, pd.Series) else pd.Series(np.asarray(values))


def group_numbers(groups: pd.Series) -> NDArray[np.int64]:
    """A number from 0 for each row's group. A row with no group is related to no other.

    Names that differ only in case or in the spaces around them are one group: parting them would flatter the score.
    """
    numbers, found = pd.factorize(groups)
    if found.dtype.kind == "O":
        merged, found = pd.factorize(np.array([str(name).strip().casefold() for name in found.tolist()], object))
        numbers = np.append(merged, -1)[numbers]
    numbers[numbers < 0] = len(found) + np.arange(np.count_nonzero(numbers < 0))
    return np.asarray(numbers, np.int64)


def moments(times: pd.Series, date_format: str | None) -> NDArray[np.float64]:
    """Dates or numbers as floats in the same order, with NaN where there is none."""
    column = cells.as_cells(times)
    if not cells.is_text(column):
        return (
            dates.days_since_1970(column) if column.dtype.kind == "M" else _in_calendar_order(column.astype(np.float64))
        )
    order, in_doubt = dates.find_order(column)
    if order is None and in_doubt and not date_format:
        raise InputError(f"The time {in_doubt!r} could be day first or month first. Say which with date_format.")
    days, unread = dates.parse_dates(column, order or dates.order_of_format(date_format), date_format)
    if not unread.any():
        return days
    numbers = parse_numbers(column)
    if numbers.unread.any():
        raise InputError(f"The time {times.iloc[int(unread.argmax())]!r} is not a date or a number. Set date_format.")
    return _in_calendar_order(numbers.values)


def _in_calendar_order(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    """Months written like 09.2023 read as numbers, but those would put January 2024 first."""
    month, year = np.divmod(np.round(np.nan_to_num(numbers).clip(0, 13) * 1e4, 2), 1e4)
    are_months = (month >= 1) & (month <= 12) & (year >= 1950) & (year < 2050) & (year % 1 == 0)
    return np.where(are_months, year + (month - 1) / 12, np.nan) if (are_months | np.isnan(numbers)).all() else numbers
