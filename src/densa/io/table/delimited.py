"""CSV, TSV and their kin, a block of lines at a time.

Arrow parses each block. One that is not plainly a row to a line goes to Python's slower parser, which can follow a
quoted cell over many lines and can say which line is wrong.
"""

import csv
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from io import StringIO
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from densa._util import progress
from densa._util.messages import counted
from densa._util.threads import Work, WorkerPool, count_cores
from densa.errors import InputError
from densa.io.table.layout import HEAD_ROWS, find_layout
from densa.io.textfile import TextFile
from densa.io.values.cells import Cells
from densa.io.values.numbers import looks_numeric, shown_mark

TEXT, WHOLE, DECIMAL = pa.large_string(), pa.int64(), pa.float64()

_HEAD_CHARACTERS, _FEWEST_HEAD_ROWS = 2**16, 16
_MAX_THREADS = 5  # One can read and hand on about as much as four can parse.
_SEPARATORS = "\t;,|"
_BLOCK_CHARACTERS = 2**20
_SCAN_BYTES = 2**16
_FEWEST_BLOCK_ROWS = 2000
_SEPARATOR_HINT = re.compile(r'"?sep=(.)"?\s*')

# The default of 128 KiB is shorter than some documents that people keep in a cell.
csv.field_size_limit(max(csv.field_size_limit(), 2**30))


class _Records:
    """Rows of cells from lines of text, each with the number of its first line. A row may run on into `more`."""

    def __init__(
        self, lines: list[str], more: Callable[[], list[str]], separator: str, n_read: int, width: int = 0
    ) -> None:
        self.waiting, self.n_read = deque(lines), n_read
        self._more, self._separator, self._width = more, separator, width
        self._taken: list[str] = []

    def _take(self) -> str:
        if not self.waiting:
            self.waiting.extend(self._more())
        self._taken.append(self.waiting.popleft() if self.waiting else "")
        return self._taken[-1]

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        while self.waiting:
            self._taken = []
            try:
                row = next(self._reader(iter(self._take, ""), strict=True))
                if len(self._taken) > 1 and self._each_line_is_a_row():
                    row = self._literal_row()
            except csv.Error:
                row = self._literal_row()
            first, self.n_read = self.n_read + 1, self.n_read + len(self._taken)
            yield first, row

    def _reader(self, lines: Iterable[str], strict: bool) -> Iterator[list[str]]:
        return csv.reader(lines, delimiter=self._separator, skipinitialspace=True, strict=strict)

    def _each_line_is_a_row(self) -> bool:
        return self._separator == "\t" and all(line.count("\t") == self._width - 1 > 0 for line in self._taken)

    def _literal_row(self) -> list[str]:
        """Read one line by itself. Tab-separated files often hold quotes that quote nothing."""
        line, *rest = self._taken
        self.waiting.extendleft(filter(None, reversed(rest)))
        self._taken = [line]
        if self._separator == "\t":
            return line.rstrip("\n").split("\t")
        if line.count('"') % 2 and self._width:
            raise _LineError(self.n_read + 1, "has a quote that is never closed. Close it or remove it")
        return next(self._reader([line.rstrip("\n")], strict=False))


class _LineError(Exception):
    """A line's number, and what is wrong with it."""


class Delimited:
    """A delimited text file whose separator and header have been found."""

    def __init__(self, file: TextFile) -> None:
        self._file = file
        with file.open() as text:
            lines = list(islice(text, _FEWEST_HEAD_ROWS))
            lines += islice(text, min(HEAD_ROWS, _HEAD_CHARACTERS // len(lines[-1])) if lines else 0)
            hint = _SEPARATOR_HINT.fullmatch(lines[0]) if lines else None
            lines = lines[bool(hint) :]
            self.separator, self.regularity = (hint[1], 1.0) if hint else _find_separator(lines)
            records = _Records(lines, lambda: list(islice(text, 1)), self.separator, bool(hint))
            numbered = [(line, self._cells(row)) for line, row in records]
        self.head = [row for _, row in numbered]
        if not any(cell.strip() for row in self.head for cell in row):
            raise InputError(f"{file.path.name} is empty. A table needs a row of column names and rows of data.")
        layout = find_layout(self.head)
        self.names, self.notes = layout.names, file.notes + layout.notes
        self.has_header = layout.has_header
        self.first_row = self.head[layout.start] if layout.start < len(self.head) else []
        self._n_above = numbered[layout.start][0] - 1 if layout.start < len(numbered) else records.n_read
        self._padded = self.separator == " " or any(f'{self.separator} "' in line for line in lines)
        self.estimated_rows = file.size * len(numbered) // sum(map(len, lines))
        self._block_size = max(
            _BLOCK_CHARACTERS, _FEWEST_BLOCK_ROWS * min(len(lines[-1]), 20 * len(self.names), 10_000)
        )

    def _cells(self, row: list[str]) -> list[str]:
        if self.separator != " ":
            return row
        cells = [cell for cell in row if cell]
        return [" ".join(cells[:2]), *cells[2:]] if cells[:1] == ["#"] else cells

    @property
    def may_have_decimal_commas(self) -> bool:
        return self.separator == ";" or shown_mark(cell for row in self.head for cell in row if "," in cell) == ","

    def blocks(self) -> Iterator[list[Cells]]:
        """Yield the data rows, as one array of large strings per column for each block. An empty cell is null."""
        ready: list[list[Cells]] = []
        for _ in self._read(self._block_size, ready.append, list, lambda: len(ready) >= _MAX_THREADS):
            while ready:
                yield ready.pop(0)

    def read_into(self, add: Callable[[list[Cells]], None], expected: Callable[[], list[pa.DataType]]) -> None:
        """Call `add` with each block in turn, while later ones are being parsed.

        Where `expected` gives a column's type as `WHOLE` or `DECIMAL`, and it is, the numbers come parsed.
        """
        # Each block costs some Python for every column, so a large file that is read whole gets larger ones.
        size = max(self._block_size, min(self._file.size // 8, 4 * _BLOCK_CHARACTERS))
        list(self._read(size, add, expected, lambda: False))

    def _read(
        self,
        size: int,
        add: Callable[[list[Cells]], None],
        expected: Callable[[], list[pa.DataType]],
        is_full: Callable[[], bool],
    ) -> Iterator[None]:
        """Parse blocks on the pool and hand them on in order. Pauses, with no thread running, whenever `is_full`."""
        n_threads = min(count_cores(), _MAX_THREADS) if self._file.size > size else 1
        n_read, unread = self._n_above, self._file.blocks(size, self._n_above)
        ahead: deque[tuple[bytes, list[list[Cells] | None]]] = deque()  # A block's list is empty until it is parsed.
        parses: deque[Work] = deque()
        is_handing_on = False

        def parse(block: bytes, types: list[pa.DataType], result: list[list[Cells] | None]) -> None:
            result.append(self._parse_plain(block, types))

        def read_ahead() -> None:
            while len(ahead) <= n_threads and (block := next(unread, None)):
                ahead.append((block, []))
                parses.append(partial(parse, block, expected(), ahead[-1][1]))

        def next_lines() -> list[str]:
            read_ahead()
            return _lines(ahead.popleft()[0]) if ahead else []

        def hand_on() -> None:
            nonlocal n_read, is_handing_on
            block, (columns,) = ahead.popleft()
            if columns is None:
                columns, n_read = self._parse_carefully(block, next_lines, n_read)
            else:
                n_read += len(columns[0])
            advance(len(block))
            add(columns)
            read_ahead()
            is_handing_on = False

        def take() -> Work | None:
            nonlocal is_handing_on
            if not is_handing_on and ahead and ahead[0][1] and not is_full():
                is_handing_on = True
                return hand_on
            return parses.popleft() if parses else None

        with closing(unread), progress.step(f"Reading {self._file.path.name}", self._file.size) as advance:
            read_ahead()
            while ahead:
                WorkerPool(n_threads if n_threads > 1 else 0).run(take)
                yield

    def _parse_plain(self, block: bytes, types: list[pa.DataType]) -> list[Cells] | None:
        if self._padded:
            return None
        data = np.frombuffer(block if block.endswith(b"\n") else block + b"\n", np.uint8)
        types = types or [TEXT] * len(self.names)
        if any(dtype is WHOLE for dtype in types) and _has_padded_cell(data, self.separator):
            types = [TEXT if dtype is WHOLE else dtype for dtype in types]
        names = list(map(str, range(len(types))))
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(pa.py_buffer(data)),
                pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
                pyarrow.csv.ParseOptions(delimiter=self.separator),
                pyarrow.csv.ConvertOptions(
                    check_utf8=False, column_types=dict(zip(names, types, strict=True)), null_values=["", "NA"]
                ),
            )
        except pa.ArrowInvalid:
            return None if all(dtype is TEXT for dtype in types) else self._parse_plain(block, [])
        if len(table) != np.count_nonzero(data == ord("\n")) or str(table[-1][-1].as_py()).endswith("\n"):
            return None
        columns = (column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns)
        return [
            _empty_as_null(cells) if dtype is TEXT else cells.to_numpy(zero_copy_only=False)
            for cells, dtype in zip(columns, types, strict=True)
        ]

    def _parse_carefully(
        self, block: bytes, next_lines: Callable[[], list[str]], n_read: int
    ) -> tuple[list[Cells], int]:
        width, rows = len(self.names), []
        records = _Records(_lines(block), next_lines, self.separator, n_read, width)
        remark = None
        try:
            for line, cells in records:
                row = self._cells(cells)
                if (
                    len(row) == width
                    or width == 1 > len(row)
                    or (len(row) > width and not "".join(row[width:]).strip())
                ):
                    if remark and any(row):
                        raise remark
                    rows.append(row or [""])
                elif "".join(row).strip() and not row[0].startswith(("#", "```")):
                    error = _LineError(line, _wrong_width(len(row), width, self.separator))
                    if len(row) > 1 or " " not in row[0].strip():
                        raise error
                    remark = remark or error
            if remark and next_lines():
                raise remark
        except _LineError as error:
            raise InputError(f"Line {error.args[0]} of {self._file.path.name} {error.args[1]}.") from None
        if remark and (note := f"Passed over the remarks from line {remark.args[0]} on.") not in self.notes:
            self.notes.append(note)
        return [pa.array([row[at] or None for row in rows], pa.large_string()) for at in range(width)], records.n_read


def _lines(block: bytes) -> list[str]:
    return StringIO(block.decode(), newline="\n").readlines()


def _has_padded_cell(data: NDArray[np.uint8], separator: str) -> bool:
    """Whether a cell starts like 007 or 0x7, which Arrow would read as 7."""
    zero, mark = ord("0"), ord(separator)
    for start in range(0, len(data), _SCAN_BYTES):
        part = data[start : start + _SCAN_BYTES + 2]
        # Commas, tabs, spaces, quotes and line ends all come before the minus sign, the point and the digits.
        ends_cell = part < ord("-") if mark < ord("-") else (part < ord("-")) | (part == mark)
        padded = part[1:-1] == zero
        padded &= ends_cell[:-2]
        padded &= part[2:] >= zero
        if padded.any() and (padded > ends_cell[2:]).any():
            return True
    return bool(data[0] == zero and zero <= data[1] != mark)


def _empty_as_null(strings: pa.Array) -> pa.Array:
    offsets = np.frombuffer(strings.buffers()[1], np.int64, len(strings) + 1)
    if (filled := offsets[1:] > offsets[:-1]).all():
        return strings
    valid = pa.py_buffer(np.packbits(filled, bitorder="little"))
    return pa.Array.from_buffers(TEXT, len(strings), [valid, *strings.buffers()[1:]])


def _wrong_width(found: int, width: int, separator: str) -> str:
    problem = f"has {counted(found, 'field')}, but the header has {width}. "
    if found > width:
        return problem + f"Remove the extra fields, or put quotes around a value that contains {separator!r}"
    return problem + "Complete the line or remove it, and check that the file was not cut short"


def _find_separator(lines: list[str]) -> tuple[str, float]:
    """The separator that most often gives lines the same number of cells, and the fraction of lines where it does."""
    lines = [line for line in lines if line.strip()]
    lines = [line for line in lines if not line.startswith("#")] or lines
    scores = {}
    for separator in _SEPARATORS:
        if any(separator in line for line in lines):
            widths = [len(row) for _, row in _Records(lines, list, separator, 0)]
            width, count = Counter(widths).most_common(1)[0]
            # A separator that the header lacks is a decimal comma or punctuation, unless titles come first.
            named = widths[0] > 1 or not all(looks_numeric(line.strip()) for line in lines[1:])
            if width > 1 and named and (count >= len(widths) / 2 or widths[0] > 1):
                scores[separator] = count / len(widths)
            elif widths[0] > 1:
                scores[separator] = 0.0
    if scores:
        best = max(scores, key=scores.__getitem__)
        return best, scores[best]
    cells = [line.split() for line in lines[1:]]
    if len(set(map(len, cells))) == 1 and len(cells[0]) == len(lines[0].split()) > 1 and looks_numeric(cells[0][0]):
        return " ", float(all(looks_numeric(row[0]) for row in cells))
    return ("," if any(line.startswith('"') for line in lines) else "\t"), 0.0
