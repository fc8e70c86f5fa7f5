"""Finding the table in a sheet made for people: titles above it, units under its header, totals and notes below."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from densa._util.messages import counted, quoted
from densa._util.types import Array, Mask
from densa.io.values.cells import NO_VALUE, as_cells, as_mask, is_text, shown
from densa.io.values.dates import looks_like_date
from densa.io.values.numbers import looks_numeric, parse_numbers

HEAD_ROWS = 120

_TOTAL = re.compile(r"(grand |sub ?)?totals?|sum|summe|gesamt|somme|suma|totale|totaal|\u5408\u8ba1|\u5408\u8a08", re.I)
_AVERAGE = re.compile(r"averages?|avg\.?|means?|mittelwert|durchschnitt|moyenne|promedio|gemiddelde", re.I)
_SUBTOTAL = r"(?i)^\s*(sub ?)?total\b|\btotal:?\s*$"
_YEAR = re.compile(r"(19|20)\d\d")

Row = Sequence[str]


@dataclass
class Layout:
    """Where a table starts: its column names, and the position of its first data row among the rows examined."""

    names: list[str]
    start: int
    notes: list[str] = field(default_factory=list)
    has_header: bool = True


def find_layout(head: Sequence[Row]) -> Layout:
    """Find the header among a file's first rows, of which at least one is not blank."""
    rows = [(at, cells) for at, row in enumerate(head) if any(cells := [cell.strip() for cell in row])]
    body = [cells for _, cells in rows[len(rows) // 2 :]]
    length = Counter(map(len, body)).most_common(1)[0][0]
    used = {column for cells in body if len(cells) == length for column, cell in enumerate(cells) if cell}
    skipped = 0
    while skipped < len(rows) - 2 and _is_above_header(rows[skipped][1], rows[skipped + 1][1], used, body[-20:]):
        skipped += 1
    if skipped == len(rows) - 2 > 10:
        skipped = 0
    at, header = rows[skipped]
    below = [cells for _, cells in rows[skipped + 1 :]]
    notes = []
    if skipped:
        notes.append(f"Passed over {counted(skipped, 'row')} above the header.")
    if _is_data(header, below):
        notes.append(f"The first row holds data rather than names, so the columns are x0 to x{len(header) - 1}.")
        return Layout([f"x{column}" for column in range(len(header))], at, notes, has_header=False)
    names = [header[0].removeprefix("# "), *header[1:]]
    if len(below) > 1 and {len(cells) for cells in below} == {len(names) + 1}:
        # R leaves row names out of the header; other programs end each data row with a separator.
        if not any(cells[-1] for cells in below):
            names.append("")
        elif len({cells[0] for cells in below}) == len(below):
            names.insert(0, "")
    if len(below) > 3 and _is_units(below[0], below[1:]):
        notes.append("Passed over the row under the header, which holds units or descriptions rather than values.")
        at = rows[skipped + 1][0]
    return Layout(names, at + 1, notes)


def _is_value(cell: str) -> bool:
    return len(cell) <= 60 and (looks_numeric(cell) or looks_like_date(cell))


def _value_columns(rows: Sequence[Row], width: int) -> Iterator[int]:
    """The columns that hold only numbers or dates. The last row may be a total, so it has no say."""
    rows = [cells for cells in rows[: min(12, max(1, len(rows) - 1))] if len(cells) >= width]
    columns = ([cells[at] for cells in rows if cells[at] not in NO_VALUE] for at in range(width))
    return (at for at, cells in enumerate(columns) if cells and all(map(_is_value, cells)))


def _is_above_header(cells: Row, following: Row, used: set[int], body: Sequence[Row]) -> bool:
    filled = {column for column, cell in enumerate(cells) if cell}
    if cells[0].startswith("#") and (following[0].startswith("#") or len(cells) != len(following)):
        return not any(row[0].startswith("#") for row in body)
    if used - filled <= {0} or (len(cells) == max(used) == len(filled) > 1):
        return False
    if len(filled) <= len(used) / 2:
        return True
    # A row of group names has gaps, and the real names follow it.
    names_follow = all(column < len(following) and following[column] for column in used)
    return names_follow and not any(map(_is_value, following)) and any(map(_is_value, body[-1]))


def _is_data(first: Row, below: Sequence[Row]) -> bool:
    if not all(first[at] in NO_VALUE or _is_value(first[at]) for at in _value_columns(below, len(first))):
        return False
    valued = list(_value_columns(below, len(first)))
    numbers = [first[column] for column in valued if first[column] not in NO_VALUE]
    if not numbers:
        return _is_labelled_text(first, below)
    # Names can be numbers too: years, wavelengths, or a frame's own 0, 1, 2.
    for column in set(range(len(first))).difference(valued):
        others = [cells[column] for cells in below if column < len(cells)]
        if first[column] and first[column] not in others and len(set(others)) <= len(others) / 2:
            return False
    if all(map(_YEAR.fullmatch, numbers)) and not any(map(_YEAR.fullmatch, below[0])):
        return False
    if all(number.isdecimal() for number in numbers) and len(numbers) > 1:
        steps, start = set(np.diff([int(number) for number in numbers]).tolist()), int(numbers[0])
        counts_up = len(steps) == 1 and min(steps) > 0
        return not (counts_up and (start == 0 or start >= 1800 or len(numbers) > 3))
    return True


def _is_labelled_text(first: Row, below: Sequence[Row]) -> bool:
    """Whether the first row is a sentence beside one of the labels that keep coming back below it."""
    if len(first) != 2 or all(len(cell.split()) < 3 for cell in first):
        return False
    columns = (Counter(cells[at] for cells in below if len(cells) == 2 and cells[at]) for at in (0, 1))
    return any(len(counts) > 1 and counts[cell] >= 3 for cell, counts in zip(first, columns, strict=True))


def _is_units(first: Row, below: Sequence[Row]) -> bool:
    if any(_is_value(first[at]) for at in _value_columns(below, len(first))):
        return False
    valued = set(_value_columns(below, len(first)))
    cells = [first[column] for column in valued]
    words = [cell for cell in cells if cell not in NO_VALUE]
    others = [cell for column, cell in enumerate(first) if column not in valued]
    return len(words) >= 2 or (any(cells) and not any(others) and (bool(words) or "-" in cells) and len(first) > 1)


def blank_rows(frame: pd.DataFrame) -> Mask:
    """Mark the rows that hold nothing but white space."""
    blank = np.ones(len(frame), bool)
    for _, column in frame.items():
        cells = as_cells(column)
        blank &= ~as_mask(pc.not_equal(pc.utf8_trim_whitespace(cells), "")) if is_text(cells) else pd.isna(cells)
        if not blank.any():
            break
    return blank


def drop_repeated_headers(frame: pd.DataFrame, header: Row, notes: list[str]) -> pd.DataFrame:
    """Drop the header where it comes again, as in files that were joined end to end."""
    if len(header) < 2 or not all(dtype == "str" for dtype, name in zip(frame.dtypes, header, strict=True) if name):
        return frame
    repeats = np.ones(len(frame), bool)
    for (_, column), name in zip(frame.items(), header, strict=True):
        if name and repeats.any():
            repeats &= (column.str.strip() == name).to_numpy()
    if not repeats.any():
        return frame
    notes.append(f"Passed over {counted(int(repeats.sum()), 'row')} that only repeated the header.")
    return frame[~repeats].reset_index(drop=True)


def drop_subtotals(frame: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Drop the total under each group, in a sheet that ends in one. They must all add up, in one column."""
    named = np.zeros(len(frame), bool)
    for _, column in islice(frame.items(), 4):
        if is_text(cells := as_cells(column)) and pc.any(pc.match_substring_regex(cells[-10:], _SUBTOTAL)).as_py():
            named |= as_mask(pc.match_substring_regex(cells, _SUBTOTAL))
    marks = np.flatnonzero(named)
    starts = np.append(0, marks + 1)[:-1]
    has_rows = marks > starts  # the grand total has none of its own
    if has_rows.sum() < 2:
        return frame
    starts, ends = starts[has_rows], marks[has_rows]
    for values in _number_columns(frame):
        running = np.append(0, np.nancumsum(values))
        sums = running[ends] - running[starts]
        if sums.any() and np.allclose(values[ends], sums, rtol=1e-3) and (ends - starts > 1).any():
            notes.append(f"Passed over {counted(len(ends), 'row')} of subtotals, which add up the rows above them.")
            return trim_footer(frame.drop(index=frame.index[ends]).reset_index(drop=True), notes)
    return frame


def trim_footer(frame: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Drop the blank rows, remarks and totals that follow the last data row."""
    # The first few columns settle the usual case, in which the last row is data.
    ending = [shown(column.iloc[-1]) or "" for _, column in islice(frame.items(), 4 * bool(len(frame)))]
    is_filled = len(ending) > 1 and all(map(str.strip, ending))
    if is_filled and not any(summary.match(ending[0].strip()) for summary in (_TOTAL, _AVERAGE)):
        return frame
    filled = np.flatnonzero(~blank_rows(frame))
    while len(filled) > 3:
        last = int(filled[-1])
        cells = [(shown(cell) or "").strip() for cell in frame.iloc[last].tolist()]
        first = next(filter(None, cells))
        alone = len(cells) > 2 and not any(cells[1:])
        if alone and (filled[-2] < last - 1 or first.startswith(("#", "*")) or ": " in first):
            notes.append("Passed over a remark below the table.")
        elif _TOTAL.fullmatch(first.removesuffix(":")) and _holds_a_sum(frame.iloc[: last + 1]):
            notes.append(f"Passed over the row {quoted(first)} below the table, which adds up the others.")
        elif _AVERAGE.fullmatch(first.removesuffix(":")) and _holds_means(frame.iloc[: last + 1], cells.index(first)):
            notes.append(f"Passed over the row {quoted(first)} below the table, which averages the others.")
        else:
            break
        filled = filled[:-1]
    return frame.iloc[: filled[-1] + 1 if len(filled) else 0]


def _holds_a_sum(frame: pd.DataFrame) -> bool:
    # More than the sum counts too: a streamed file shows only its last rows here.
    return any(abs(values[-1]) >= 0.999 * abs(np.nansum(values[:-1])) > 0 for values in _number_columns(frame))


def _holds_means(frame: pd.DataFrame, label_at: int) -> bool:
    """The word is also a grade, so no other row may have it, and each number must be near its column's mean."""
    labels = frame.iloc[:, label_at]
    if (labels == labels.iloc[-1]).sum() > 1:
        return False
    if (totals := labels.astype(str).str.fullmatch(_TOTAL.pattern, case=False)).any():
        frame = frame[~totals]
    filled = [
        values for values in _number_columns(frame) if not np.isnan(values[-1]) and not np.isnan(values[:-1]).all()
    ]
    # The slack is for rounding, and for a streamed file, which shows only its last rows here.
    return bool(filled) and all(abs(v[-1] - np.nanmean(v[:-1])) <= 0.1 * np.nanstd(v[:-1]) for v in filled)


def _number_columns(frame: pd.DataFrame) -> Iterator[Array]:
    for _, column in frame.items():
        cells = as_cells(column)
        values = parse_numbers(cells).values if is_text(cells) else cells
        if values.dtype.kind in "iuf":
            yield values
