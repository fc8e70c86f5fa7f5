"""Labels and target values: cleaning them, matching them to known classes, and telling the task from them."""

from collections import defaultdict
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike

from densa._util.messages import argument, counted, listed, quoted
from densa._util.types import Array, Floats, Mask
from densa.errors import InputError
from densa.io.values.cells import Cells, Strings, as_cells, distinct, is_text, sample, shown
from densa.io.values.dates import looks_like_date
from densa.io.values.numbers import Numbers, has_leading_zeros, looks_numeric, parse_numbers
from densa.io.values.spelling import Lookup, merge_spellings

Task = Literal["classification", "regression"]

MOST_NUMBERED_CLASSES = 20


def clean_labels(y: ArrayLike, *, decimal: str | None = None) -> tuple[Array, Mask, list[str]]:
    """Merge spellings of one label, and find the rows that have none.

    Returns the labels of the rows that have one, a mask of those rows among all, and notes on the labels. Text
    becomes numbers only where it holds regression targets or nothing is lost by that, so `007` stays `007`. Rows of
    several values pass through.
    """
    if np.ndim(y) == 2:
        rows = np.asarray(y)
        if rows.shape[1] == 1:
            return clean_labels(rows[:, 0], decimal=decimal)
        keep = ~pd.isna(rows).any(axis=1)
        return rows if keep.all() else rows[keep], keep, []
    cells, notes = _cells(y), []
    if is_text(cells):
        numbers = _numbers(cells, decimal)
        if numbers is None or numbers.unread.any() or not _are_regression_targets(cells, numbers, decimal):
            return _clean_text(cells)
        cells = _whole_if_possible(numbers.values)
        if numbers.ambiguous:
            notes.append(f"Read the target's numbers with {quoted(numbers.decimal)} as their decimal mark.")
    keep = ~pd.isna(cells)
    return cells if keep.all() else _whole_if_possible(cells[keep]), keep, notes


def match_labels(y: ArrayLike, classes: ArrayLike) -> Array:
    """Respell each label as the known class that it means. A label that is none of them stays as it is."""
    known = np.asarray(classes)
    cells = _cells(y)
    texts, codes = distinct(cells)
    lookup = Lookup([str(shown(label)) for label in known])
    found = [lookup.find(text) for text in texts]
    positions = np.array([-1 if position is None else position for position in [*found, None]])[codes]
    if (positions >= 0).all():
        return np.asarray(known[positions])
    matched = np.array(y, dtype=object).reshape(-1)
    matched[positions >= 0] = known[positions[positions >= 0]]
    return matched


def infer_task(y: Any) -> tuple[Task, str]:
    """Say whether `y` calls for classification or regression, and why, as a clause that can follow "because"."""
    if np.ndim(y) == 2 and np.shape(y)[1] > 1:
        if np.isin(np.asarray(y), (0, 1)).all():
            return "classification", "each row of the target is a set of zeros and ones"
        return "regression", "each row of the target holds several amounts"
    cells = _cells(y)
    if _are_dates(cells):
        raise InputError("The target holds dates. Turn them into a number, such as days since a start, or a class.")
    if not is_text(cells):
        if cells.dtype.kind == "b":
            return "classification", "the target is true or false"
        return _task_of_numbers(cells)
    numbers = _numbers(cells, None)
    if numbers is not None and numbers.unread.mean() <= 0.1:
        task, reason = _task_of_numbers(numbers.values)
        if not numbers.unread.any() or len(pd.unique(numbers.values)) > MOST_NUMBERED_CLASSES:
            return task, reason
    return "classification", f"the target is text, with {counted(len(distinct(cells)[0]), 'different value')}"


def as_numbers(y: ArrayLike) -> Floats:
    """Convert a regression target to finite float64, however its numbers were written."""
    if np.ndim(y) == 2:
        return np.column_stack([as_numbers(column) for column in np.asarray(y).T])
    cells = _cells(y)
    if not is_text(cells) and cells.dtype.kind == "M":
        raise InputError("The target holds dates. Turn them into a number, such as days since a start.")
    values = parse_numbers(cells).values if is_text(cells) else cells.astype(np.float64)
    bad = np.flatnonzero(~np.isfinite(values))
    if len(bad):
        value = cells[bad[0] : bad[0] + 1].to_pylist()[0] if is_text(cells) else cells[bad[0]]
        raise InputError(
            f"Regression needs a finite number as every target, but row {bad[0] + 1:,} has {quoted(value)} "
            f"({counted(len(bad), 'row')} in all). Correct or empty those cells, "
            f"or use {argument('task', 'classification')}."
        )
    return np.asarray(values)


def _cells(y: ArrayLike) -> Cells:
    if isinstance(y, pd.Series):
        categorical = isinstance(y.dtype, pd.CategoricalDtype)
        return as_cells(np.asarray(y) if categorical else y)
    if isinstance(y, list | tuple):
        return as_cells(pd.Series(y)) if np.ndim(y[:1]) == 1 else _cells(np.asarray(y))
    return as_cells(np.asarray(y).reshape(-1))


def _are_dates(cells: Cells) -> bool:
    """A few dates written as text may be classes, such as batches."""
    if not is_text(cells):
        return bool(cells.dtype.kind == "M")
    texts = set(sample(cells, 100))
    return len(texts) > MOST_NUMBERED_CLASSES and all(map(looks_like_date, texts))


def _numbers(strings: Strings, decimal: str | None) -> Numbers | None:
    cells = sample(strings, 50)
    if sum(map(looks_numeric, cells)) <= len(cells) / 2 or has_leading_zeros(strings):
        return None
    return parse_numbers(strings, decimal)


def _task_of_numbers(values: Array) -> tuple[Task, str]:
    values = values[~np.isnan(values)]
    levels, counts = np.unique(values, return_counts=True)
    n = len(levels)
    if n <= 2:
        return "classification", f"the target has only {counted(n, 'different value')}"
    if (levels != np.round(levels)).any():
        return "regression", f"the target has {n:,} different numbers, some with decimals"
    if n <= MOST_NUMBERED_CLASSES and 2 * n <= len(values):
        return "classification", f"the target has only {n} different whole numbers"
    numbered = levels[0] in (0, 1) and levels[-1] - levels[0] == n - 1
    if numbered and counts.min() >= 5 and counts.max() <= 2 * counts.min():
        return "classification", f"the target counts from {levels[0]:.0f} to {levels[-1]:.0f}, each about as often"
    return "regression", f"the target has {n:,} different numbers"


def _are_regression_targets(strings: Strings, numbers: Numbers, decimal: str | None) -> bool:
    """Few values could be classes, but left as text, 2.500 among decimal commas would later be read as 2.5."""
    if not _could_be_classes(numbers.values):
        return True
    return decimal == "," and not np.array_equal(numbers.values, parse_numbers(strings).values, equal_nan=True)


def _could_be_classes(values: Array) -> bool:
    n = len(pd.unique(values))
    return (n <= MOST_NUMBERED_CLASSES and 2 * n <= len(values)) or _task_of_numbers(values)[0] == "classification"


def _whole_if_possible(values: Array) -> Array:
    whole = values.dtype.kind == "f" and (np.abs(values) < 2**53).all() and (values == np.round(values)).all()
    return values.astype(np.int64) if whole else values


def _clean_text(strings: Strings) -> tuple[Array, Mask, list[str]]:
    texts, codes = distinct(strings)
    merged = merge_spellings(texts, np.bincount(codes + 1, minlength=len(texts) + 1)[1:])
    keep = np.array([label is not None for label in [*merged, None]]).take(codes)
    names = [label for label in merged if label is not None]
    labels = np.array(numbers) if (numbers := _as_written_numbers(names)) else np.array(names, dtype=object)
    position = np.cumsum([label is not None for label in merged], dtype=np.intp) - 1
    variants = defaultdict(list)
    for text, label in zip(texts, merged, strict=True):
        if label is not None and text != label:
            variants[label].append(text)
    notes = []
    if words := sorted({text.strip() for text, label in zip(texts, merged, strict=True) if label is None} - {""}):
        notes.append(f"Took {listed(words)} to mean that a row has no label. If that is a class, give it another name.")
    if variants:
        merges = "; ".join(f"{listed(variants[label], 4)} as {quoted(label)}" for label in list(variants)[:10])
        notes.append(f"Merged labels that differ only in case, spaces or a final point: read {merges}.")
    return labels[position].take(codes if keep.all() else codes[keep]) if names else labels, keep, notes


def _as_written_numbers(names: list[str]) -> list[float] | None:
    """The labels as numbers, if printing those gives the same text back."""
    for number in (int, float):
        try:
            values = [number(name) for name in names]
            pa.array(values)
        except (ValueError, OverflowError):
            continue
        if list(map(str, values)) == names:
            return values
    return None


def unlabelled_notes(keep: Mask) -> list[str]:
    """Write a note that lists the rows outside `keep`, if there are any."""
    rows = np.flatnonzero(~keep) + 1
    if not len(rows):
        return []
    return [f"Left out {counted(len(rows), 'row')} with no label: row{'s' * (len(rows) > 1)} {listed(rows.tolist())}."]
