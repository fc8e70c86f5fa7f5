"""CSV, TSV and their kin, a block of lines at a time.

Arrow parses each block. One that is not plainly a row to a line goes to Python's slower parser, which can follow a
quoted cell over many lines and can say which line is wrong.
"""

import re
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cached_property, partial
from io import StringIO
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import NDArray

from densa._util import progress
from densa._util.messages import counted, listed
from densa._util.threads import Work, WorkerPool, count_cores
from densa.errors import InputError
from densa.io.options import ReadOptions
from densa.io.table.frames import would_round
from densa.io.table.layout import HEAD_ROWS, find_layout, is_value
from densa.io.table.records import SPACES, LineError, Records, find_separator
from densa.io.textfile import TextFile
from densa.io.values.cells import Cells

TEXT, WHOLE, DECIMAL = pa.large_string(), pa.int64(), pa.float64()

_HEAD_CHARACTERS, _FEWEST_HEAD_ROWS = 2**16, 16
_MAX_THREADS = 5  # One can read and hand on about as much as four can parse.
_SURELY_ROWS = 8  # So many lines of one cell don't each have a row's separators by chance.
_BLOCK_CHARACTERS = 2**20
_SCAN_BYTES = 2**16
_FEWEST_BLOCK_ROWS = 2000
_BLANK = " \t\xa0\x1a"  # Old programs end a file with Ctrl-Z.
_SEPARATOR_HINT = re.compile(r'"?sep=(.)"?\s*')


class Delimited:
    """A delimited text file whose separator and header have been found.

    Attributes
    ----------
    head : the first data rows
    regularity : the fraction of the first lines that have the usual number of cells
    """

    def __init__(self, file: TextFile, options: ReadOptions) -> None:
        self._file = file
        with file.open() as text:
            lines = list(islice(text, _FEWEST_HEAD_ROWS + (options.header or 0)))
            lines += islice(text, min(HEAD_ROWS, _HEAD_CHARACTERS // len(lines[-1])) if lines else 0)
            hint = _SEPARATOR_HINT.fullmatch(lines[0]) if lines else None
            from_header = lines[max(0, (options.header or 0) - 1) :]
            self.separator, self.regularity = (hint[1], 1.0) if hint else find_separator(from_header, options)
            rows = dict(Records(lines[bool(hint) :], self.separator, bool(hint), lambda: list(islice(text, 1))))
        widths = Counter(len(row) for row in rows.values() if "".join(row).strip())
        if not widths:
            raise InputError(f"{file.path.name} is empty. A table needs a row of column names and rows of data.")
        usual = widths.most_common(1)[0][0]
        if self.separator == "\t" and len(widths) > 1:
            filled = {sum(map(bool, row)) for row in rows.values()} - {0}
            usual = min(filled) if len(filled) == 1 else usual
        layout = find_layout({line: self._closed_up(row, usual) for line, row in rows.items()}, options)
        self.names, self._notes, self._n_above = layout.names, layout.notes, layout.n_above
        self.head = [row for line, row in rows.items() if line > self._n_above and "".join(row).strip()]
        self._comments: set[int] = set()
        self._remarks: set[int] = set()
        self._padded = self.separator == SPACES or any(f'{self.separator} "' in line for line in lines)
        self.estimated_rows = file.size * len(rows) // sum(map(len, lines))
        self._block_size = max(
            _BLOCK_CHARACTERS, _FEWEST_BLOCK_ROWS * min(len(lines[-1]), 20 * len(self.names), 10_000)
        )

    @property
    def notes(self) -> list[str]:
        """Name each line that has been passed over so far."""
        return self._notes + [
            f"Passed over {counted(len(lines), what)}: line{'s' * (len(lines) > 1)} {listed(sorted(lines))}."
            for lines, what in ((self._comments, "comment"), (self._remarks, "closing remark"))
            if lines
        ]

    def _closed_up(self, row: list[str], width: int) -> list[str]:
        """People who line columns up with tabs sometimes need two."""
        if self.separator == "\t" and len(row) > width == sum(map(bool, row)):
            return list(filter(None, row))
        return row

    def _are_rows(self, lines: list[str]) -> bool:
        """Whether lines that a pair of quotes makes one row are each a row by themselves."""
        rows = [line.rstrip("\n").split(self.separator) for line in lines if line.strip()]
        if len(self.names) < 2 or any(len(row) != len(self.names) for row in rows):
            return False
        if self.separator == "\t" or len(rows) >= _SURELY_ROWS:
            return True
        return any(
            usual.issuperset(cells) or (holds_values and all(is_value(cell.strip()) for cell in cells))
            for cells, (usual, holds_values) in zip(zip(*rows, strict=True), self._columns, strict=False)
        )

    @cached_property
    def _columns(self) -> list[tuple[set[str], bool]]:
        """Each column's first cells, and whether they are numbers or dates."""
        columns = zip(*(row for row in self.head if len(row) == len(self.names)), strict=True)
        return [(set(cells), is_value(cells[0].strip())) for cells in columns]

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
        if any(dtype is WHOLE and would_round(column) for column, dtype in zip(table.columns, types, strict=True)):
            return self._parse_plain(block, [])
        columns = (column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns)
        return [
            _empty_as_null(cells) if dtype is TEXT else cells.to_numpy(zero_copy_only=False)
            for cells, dtype in zip(columns, types, strict=True)
        ]

    def _parse_carefully(
        self, block: bytes, next_lines: Callable[[], list[str]], n_read: int
    ) -> tuple[list[Cells], int]:
        width, rows = len(self.names), []
        n_named = max((at + 1 for at, name in enumerate(self.names) if name), default=width)
        records = Records(_lines(block), self.separator, n_read, next_lines, self._are_rows)
        remark = None
        try:
            for line, cells in records:
                row = cells if len(cells) == width else self._closed_up(cells, width)
                if (len(row) >= n_named and not "".join(row[width:]).strip()) or (width == 1 and not row):
                    if remark and any(row):
                        raise remark
                    rows.append(row + [""] * (width - len(row)))
                elif not "".join(row).strip(_BLANK):
                    continue
                elif row[0].startswith(("# ", "##", "```")) or (row[0].startswith("#") and len(row) == 1):
                    self._comments.add(line)
                else:
                    error = LineError(line, _wrong_width(len(row), width, self.separator))
                    # A phrase is a remark if no data follows it. Anything else may be a row that was cut short.
                    if len(row) > 1 or (" " not in row[0].strip() and not row[0].endswith(":")):
                        raise error
                    remark = remark or error
                    self._remarks.add(line)
            if remark and next_lines():
                raise remark
        except LineError as error:
            raise InputError(f"Line {error.args[0]} of {self._file.path.name} {error.args[1]}.") from None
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
