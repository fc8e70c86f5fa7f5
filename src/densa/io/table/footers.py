"""Rows among and below the data that are not data: repeated headers, totals and remarks."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from densa._util.messages import counted, listed, quoted
from densa._util.types import Array, Mask
from densa.io.table.layout import is_value
from densa.io.values.cells import as_cells, as_mask, as_strings, is_text, sample, shown
from densa.io.values.numbers import parse_numbers

# Not a raw string: pandas 3.0 hands the pattern to Arrow, which knows no \u escapes.
_TOTAL = re.compile("(grand |sub ?)?totals?|sum|summe|gesamt|somme|suma|totale|totaal|\u5408\u8ba1|\u5408\u8a08", re.I)
_AVERAGE = re.compile(r"averages?|avg\.?|means?|mittelwert|durchschnitt|moyenne|promedio|gemiddelde", re.I)
_SUBTOTAL = r"(?i)^\s*(sub ?)?total\b|\btotal:?\s*$"
_MOST_FOOTER_ROWS = 100
_MANY_ROWS = 20


def blank_rows(frame: pd.DataFrame) -> Mask:
    """Mark the rows that hold nothing but white space."""
    blank = np.ones(len(frame), bool)
    for _, column in frame.items():
        cells = as_cells(column)
        blank &= ~as_mask(pc.not_equal(pc.utf8_trim_whitespace(cells), "")) if is_text(cells) else pd.isna(cells)
        if not blank.any():
            break
    return blank


def drop_repeated_headers(frame: pd.DataFrame, header: Sequence[str], notes: list[str]) -> pd.DataFrame:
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
    if len(filled) and (n_blank := len(frame) - 1 - int(filled[-1])):
        notes.append(f"Passed over {counted(n_blank, 'empty row')} at the end.")
    while len(filled) > 3:
        last = int(filled[-1])
        cells = [(shown(cell) or "").strip() for cell in frame.iloc[last].tolist()]
        first = next(filter(None, cells))
        if n_remarks := _count_remarks(frame, filled):
            remarks = [shown(cell) for cell in frame.iloc[filled[-n_remarks:], 0]]
            notes.append(f"Passed over {counted(n_remarks, 'remark')} below the table: {listed(remarks, 3)}.")
        elif _TOTAL.fullmatch(first.removesuffix(":")) and _holds_a_sum(frame.iloc[: last + 1]):
            notes.append(f"Passed over the row {quoted(first)} below the table, which adds up the others.")
        elif _AVERAGE.fullmatch(first.removesuffix(":")) and _holds_means(frame.iloc[: last + 1], cells.index(first)):
            notes.append(f"Passed over the row {quoted(first)} below the table, which averages the others.")
        else:
            break
        filled = filled[: -max(1, n_remarks)]
    return frame.iloc[: filled[-1] + 1 if len(filled) else 0]


def _count_remarks(frame: pd.DataFrame, filled: Array) -> int:
    """Count the last rows that hold only a phrase, if a gap sets them apart or their column holds numbers.

    Without that, such a row may be data whose other cells are missing.
    """
    if frame.shape[1] < 2:
        return 0
    tail, column = filled[3:][-_MOST_FOOTER_ROWS:][::-1], as_strings(as_cells(frame.iloc[: filled[-1] + 1, 0]))
    n_lone = int(np.cumprod(blank_rows(frame.iloc[tail, 1:])).sum())
    if not n_lone:
        return 0
    above = sample(column[: int(tail[n_lone - 1])], 100)
    holds_values = sum(map(is_value, above)) > 0.9 * len(above)
    holds_phrases = sum(len(text.split()) > 2 for text in above) > len(above) / 2
    n_remarks = 0
    for place, row in enumerate(tail[:n_lone].tolist(), 1):
        text = (column[row : row + 1].to_pylist()[0] or "").strip()
        if is_value(text) or text in above or (" " not in text and not text.endswith(":")):
            break
        if holds_values or (filled[-place - 1] < row - 1 and not (holds_phrases and frame.shape[1] == 2)):
            n_remarks = place
    return n_remarks


def _holds_a_sum(frame: pd.DataFrame) -> bool:
    """Under many rows, more than their sum counts too: a streamed file shows only its last rows here."""
    for values in _number_columns(frame):
        total, size = np.nansum(values[:-1]), np.nansum(np.abs(values[:-1]))
        if size and (
            abs(values[-1] - total) <= 0.005 * abs(total) or (len(values) > _MANY_ROWS and abs(values[-1]) >= size)
        ):
            return True
    return False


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
