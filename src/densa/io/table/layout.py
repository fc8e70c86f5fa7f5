"""Finding where the table starts in a sheet made for people: titles above its header, and units under it.

A row is passed over only on strong evidence, and a note then gives its number.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from densa._util.messages import argument, counted, listed
from densa.errors import InputError
from densa.io.options import ReadOptions
from densa.io.values.cells import NO_VALUE
from densa.io.values.dates import looks_like_date
from densa.io.values.numbers import looks_numeric, parse_numbers
from densa.io.values.spelling import name_key

HEAD_ROWS = 120

_YEAR = re.compile(r"(19|20)\d\d")
_RULE = re.compile(r":?[-=]{3,}:?")
_SAMPLE_ROWS = 12
_WIDEST_EXAMINED = 200

Row = Sequence[str]


@dataclass
class Layout:
    """A table's column names, and the number of the last line or row before its data."""

    names: list[str]
    n_above: int
    notes: list[str] = field(default_factory=list)


def find_layout(head: dict[int, Row], options: ReadOptions, unit: str = "line") -> Layout:
    """Find the header among a file's first rows, which come by their numbers. At least one is not blank."""
    filled = {number: cells for number, row in head.items() if any(cells := [cell.strip() for cell in row])}
    numbers, rows = list(filled), list(filled.values())
    if options.header is None:
        at, has_header = _find_header(rows, options)
    elif isinstance(options.header, bool):
        at, has_header = 0 if options.header else _count_titles(rows, _Body(rows)), options.header
    elif options.header in filled:
        at, has_header = numbers.index(options.header), True
    else:
        raise InputError(f"{argument('header')} is {options.header}, but that {unit} is empty or past the end.")

    def passed_over(places: range, where: str) -> list[str]:
        named = f"{unit}{'s' * (len(places) > 1)} {listed([numbers[place] for place in places])}"
        return [f"Passed over {counted(len(places), 'row')} {where}: {named}."] if places else []

    if not has_header:
        names = [f"x{column}" for column in range(_Body(rows[at:]).width)]
        if len(options.names) == len(names) and (options.expects_no_header or options.header is False):
            names = list(options.names)
        notes = passed_over(range(at), "above the data")
        if options.header is None and not options.expects_no_header:
            notes.append(f"The first row holds data rather than names, so the columns are x0 to {names[-1]}.")
        return Layout(names, numbers[at] - 1 if at else min(head) - 1, notes)
    last = at + _count_descriptions(rows[at + 1 :])
    notes = passed_over(range(at), "above the header")
    notes += passed_over(range(at + 1, last + 1), "of units or descriptions under the header")
    following = [number for number in head if number > numbers[last]]
    return Layout(_names(rows[at], rows[last + 1 :]), following[0] - 1 if following else max(head), notes)


def is_value(cell: str) -> bool:
    """Whether a trimmed cell is a number or a date."""
    return len(cell) <= 60 and (looks_numeric(cell) or looks_like_date(cell))


def count_named(cells: Row, options: ReadOptions) -> int:
    """Count the cells that hold a name which the header should have."""
    expected = options.expected_keys
    return len(expected.intersection(name_key(cell.removeprefix("# ")) for cell in cells if expected and cell))


class _Body:
    """What the data rows look like, judged by the later half of some rows."""

    def __init__(self, rows: Sequence[Row]) -> None:
        later = rows[len(rows) // 2 :]
        self.width = Counter(map(len, later)).most_common(1)[0][0]
        self.rows = [cells for cells in later if len(cells) == self.width]
        sample = self.rows[:20]
        self.used = {at for at in range(self.width) if 2 * sum(bool(cells[at]) for cells in sample) >= len(sample)}


def _value_columns(rows: Sequence[Row], width: int) -> list[int]:
    """The columns that hold numbers or dates, a few odd cells aside. The last row may be a total, so it has no say."""
    rows = [cells for cells in rows[: min(_SAMPLE_ROWS, max(1, len(rows) - 1))] if len(cells) >= width]
    columns = ([cells[at] for cells in rows if cells[at] not in NO_VALUE] for at in range(min(width, _WIDEST_EXAMINED)))
    return [at for at, cells in enumerate(columns) if cells and sum(map(is_value, cells)) > 0.8 * len(cells)]


def _recurs(cells: Row, at: int, others: Sequence[Row]) -> bool:
    """Whether a cell comes again in its column. A copy of the whole row proves nothing: headers are repeated too."""
    return bool(cells[at]) and any(len(row) > at and row[at] == cells[at] and row != cells for row in others)


def _find_header(rows: Sequence[Row], options: ReadOptions) -> tuple[int, bool]:
    """The position of the header, and True; or that of the first data row, and False."""
    body, top = _Body(rows), 0
    while top < len(rows) - 2 and _is_above_header(rows[top], rows[top + 1], body):
        top += 1
    if count_named(rows[top], options):
        return top, True
    for at, cells in enumerate(rows if options.expected_keys else ()):
        if _could_be_header(rows, at, body) and count_named(cells, options):
            return at, True
    if (top == len(rows) - 2 > 10) or _is_data(rows[top], rows[top + 1 :], options):
        return _count_titles(rows, body), False
    return top, True


def _could_be_header(rows: Sequence[Row], at: int, body: _Body) -> bool:
    """A name may also turn up in a title, or as a value among the data."""
    cells = rows[at]
    if sum(map(bool, cells)) <= len(body.used) / 2 or len(cells) < body.width - 1:
        return False
    cells = cells[:_WIDEST_EXAMINED]
    has_values = any(is_value(cell) and not _YEAR.fullmatch(cell) for cell in cells)
    return not has_values and not any(_recurs(rows[at], column, body.rows) for column in range(len(cells)))


def _is_comment(cells: Row, body: _Body) -> bool:
    return cells[0].startswith("#") and not any(row[0].startswith("#") for row in body.rows)


def _is_above_header(cells: Row, following: Row, body: _Body) -> bool:
    filled = {column for column, cell in enumerate(cells) if cell}
    if _is_comment(cells, body) and (following[0].startswith("#") or len(cells) != len(following)):
        return True
    # pandas leaves the name of its index empty, and R leaves that of its row names out.
    lacks_one = len(cells) == len(filled) == body.width - 1 > 1
    if body.used - filled <= {0} or (lacks_one and any(map(is_value, following))):
        return False
    if len(filled) <= len(body.used) / 2:
        return True
    # A row of group names has gaps, and the real names follow it.
    names_follow = all(column < len(following) and following[column] for column in body.used)
    return names_follow and not any(map(is_value, following)) and any(map(is_value, body.rows[-1]))


def _count_titles(rows: Sequence[Row], body: _Body) -> int:
    """With no header to mark the start, a row is a title only if it can't be data."""
    valued = _value_columns(body.rows, body.width)
    for at, cells in enumerate(rows):
        is_words = not is_value(cells[0]) and not any(map(is_value, cells[1:]))
        is_lone = is_words and (len(cells) < body.width or (0 in valued and " " in cells[0] and not any(cells[1:])))
        if not is_lone and not (_is_comment(cells, body) and (len(cells) != body.width or 0 in valued)):
            return at
    return 0


def _is_data(first: Row, below: Sequence[Row], options: ReadOptions) -> bool:
    """Whether the first row is like those below it, as a header is not."""
    if not below:
        return options.expects_no_header
    valued = [at for at in _value_columns(below, len(first)) if first[at] not in NO_VALUE]
    numbers = [first[at] for at in valued if is_value(first[at])]
    words = [at for at in valued if not is_value(first[at]) and not _recurs(first, at, below)]
    if words and (len(numbers) <= len(words) or any(first[at][0].isalpha() for at in words)):
        return False
    if options.expects_no_header:
        return True
    is_count = len(first) > 2 and list(first) == list(map(str, range(len(first))))
    if numbers and not is_count and all(_recurs(first, at, below) for at in valued):
        return True
    if numbers and _are_names(numbers, below[0]):
        return False
    # Of the columns whose words repeat, a data row has those words, and a header has others.
    others = [at for at in range(min(len(first), _WIDEST_EXAMINED)) if at not in valued and first[at] not in NO_VALUE]
    columns = {at: [row[at] for row in below if at < len(row) and row[at]] for at in others}
    repeating = [at for at, cells in columns.items() if 0 < len(set(cells)) <= len(cells) / 2]
    if not numbers:
        if options.target_is_position and any(_is_sentence_like(first[at], columns[at]) for at in others):
            return True
        return 2 * sum(_recurs(first, at, below) for at in others) >= max(1, len(repeating))
    unlike = [at for at in repeating if first[at] not in columns[at]]
    return not (2 * len(unlike) > len(repeating) and _is_even(numbers))


def _is_sentence_like(cell: str, column: Sequence[str]) -> bool:
    """Whether a cell is a sentence, as those below it are. Its label may be too rare to come again soon."""
    return len(cell.split()) > 3 and 2 * sum(len(text.split()) > 3 for text in column) > len(column)


def _is_even(numbers: Sequence[str]) -> bool:
    """Whether numbers are about equal steps apart, as the wavelengths that name a spectrum's columns are."""
    steps = np.diff(parse_numbers(pa.array(numbers)).values)
    return len(steps) > 1 and bool(np.ptp(steps) < 0.5 * np.abs(steps).min())


def _are_names(numbers: Sequence[str], following: Row) -> bool:
    """Names can be numbers too: years, wavelengths, or a frame's own 0, 1, 2."""
    if all(map(_YEAR.fullmatch, numbers)) and not any(map(_YEAR.fullmatch, following)):
        return True
    if len(numbers) < 2 or not all(number.isdecimal() for number in numbers):
        return False
    steps, start = set(np.diff([int(number) for number in numbers]).tolist()), int(numbers[0])
    counts_up = len(steps) == 1 and min(steps) > 0
    return counts_up and ((start == 0 and steps == {1}) or start >= 1800 or len(numbers) > 3)


def _count_descriptions(below: Sequence[Row]) -> int:
    """Count the rows between the header and the data: a rule, units, or a survey's questions and their codes."""
    for at, cells in enumerate(below[:2]):
        if all(cell.startswith('{"ImportId"') for cell in cells if cell):
            return at + 1
    if below and all(_RULE.fullmatch(cell) for cell in below[0] if cell):
        return 1
    if len(below) <= 3:
        return 0
    first, rest = below[0], below[1:]
    valued = _value_columns(rest, len(first))
    words = [first[at] for at in valued if first[at] not in NO_VALUE]
    if any(is_value(word) or re.fullmatch(r"[<>=~ A-Z]*[\d.]+\+?", word) for word in words):
        return 0
    if any(first[at] not in NO_VALUE and _recurs(first, at, rest) for at in range(len(first))):
        return 0
    is_alone = all(cell in NO_VALUE for at, cell in enumerate(first) if at not in valued)
    return int(len(words) >= 2 or (bool(words) and is_alone and len(first) > 1))


def _is_word_and_values(cells: Row) -> bool:
    return not is_value(cells[0]) and all(map(is_value, cells[1:])) and any("." in cell for cell in cells[1:])


def _names(header: Row, below: Sequence[Row]) -> list[str]:
    names = [header[0].removeprefix("# "), *header[1:]]
    lengths = {len(cells) for cells in below}
    while below and len(names) > max(lengths) and not names[-1]:
        names.pop()
    if len(below) > 1 and lengths == {len(names) + 1}:
        # R leaves row names out of the header; other programs end each data row with a separator.
        if not any(cells[-1] for cells in below):
            names.append("")
        elif len({cells[0] for cells in below}) == len(below) or _is_word_and_values(below[0]):
            names.insert(0, "")
    return names
