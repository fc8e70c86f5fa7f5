"""Numbers that are not quantities: codes for a missing value, long identifiers, and lists of choices."""

import re

import numpy as np

from densa._util.types import Floats
from densa.io.values.cells import EXACT_WHOLE, Cells, Strings, exceeds_floats, is_text, sample

_NINES = re.compile(r"9{2,}(\.9+)?|-9+(\.9+)?")
_LEAST_FRACTION, _FEWEST_ROWS, _FEWEST_OTHER_VALUES = 0.01, 3, 5
_FAR_RANGES = 20  # At this many times the range of the others, any repeated number is a code.
_CHOICES = re.compile(r"\d\d?(, ?\d\d?)*")


def find_missing_codes(ordered: Floats) -> list[float]:
    """Find the codes such as -999 at either end of some sorted finite numbers: repeated, and far from the rest."""
    codes: list[float] = []
    while len(ordered) and (found := _codes_at_an_end(ordered)):
        codes += found
        ordered = ordered[~np.isin(ordered, found)]
    return codes


def _codes_at_an_end(ordered: Floats) -> list[float]:
    low, high = float(ordered[0]), float(ordered[-1])
    # Surveys number their reasons for a gap: -9, -8, -7.
    has_family = low <= -9 and _NINES.fullmatch(f"{low:.12g}")
    family = [low + step for step in range(3 if has_family else 1)]
    start, stop = np.searchsorted(ordered, family[-1], "right"), np.searchsorted(ordered, high)
    if has_family and not np.isin(ordered[:start], family).all():
        start = np.searchsorted(ordered, low, "right")
    for code, count, rest in ((low, start, ordered[start:]), (high, len(ordered) - stop, ordered[:stop])):
        is_nines = _NINES.fullmatch(f"{code:.12g}") is not None
        if count < _FEWEST_ROWS or not len(rest) or code == 0:
            continue
        if count < _LEAST_FRACTION * len(ordered) and not (is_nines and code <= -99):
            continue
        # A code at the other end mustn't pass for the range of the real values.
        real = ordered[start:stop] if _NINES.fullmatch(f"{low + high - code:.12g}") and start < stop else rest
        gap, span = min(abs(rest[0] - code), abs(rest[-1] - code)), real[-1] - real[0]
        if code < 0 and (is_nines or (code % 100 == 0 and code < -100)):
            is_far = gap > span or (rest[0] >= 0 and code == low)
        else:
            is_far = gap > (2 if is_nines else _FAR_RANGES) * span
        # Among a few levels, such as the prices 9, 19 and 999, the far one is a level too.
        fewest = 2 if is_nines and code < 0 else _FEWEST_OTHER_VALUES if is_nines else 4 * _FEWEST_OTHER_VALUES
        if is_far and np.count_nonzero(np.diff(rest)) + 1 >= fewest:
            return [high] if code == high else np.unique(ordered[:start]).tolist()
    return []


def are_long_codes(cells: Cells) -> bool:
    """Whether a column holds whole numbers with more digits than a float keeps, which would merge them."""
    if is_text(cells):
        texts = [text.removeprefix("-") for text in sample(cells, 20)]
        return all(map(str.isdecimal, texts)) and any(len(text) > 30 or int(text) > EXACT_WHOLE for text in texts)
    return exceeds_floats(cells)


def are_choice_lists(strings: Strings, decimal: str | None) -> bool:
    """Whether cells like 1,3 list a survey's choices: in a table with decimal points, or beside ones like 1,3,4."""
    texts = sample(strings, 300)
    if not any("," in text for text in texts) or not all(map(_CHOICES.fullmatch, texts)):
        return False
    lists = [text.replace(" ", "").split(",") for text in texts]
    if any(len(set(items)) < len(items) or any(item.startswith("0") for item in items[1:]) for items in lists):
        return False
    return decimal == "." or any(len(items) > 2 for items in lists)
