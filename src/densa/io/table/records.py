"""Lines of delimited text to rows of cells: the separator, and quotes that do or don't quote."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from importlib.util import find_spec, module_from_spec
from types import ModuleType

from densa.io.options import ReadOptions
from densa.io.table.layout import count_named, is_value
from densa.io.values.numbers import looks_numeric

SPACES = " "
"""The separator of aligned columns, which stands for any run of spaces and tabs."""

_SEPARATORS = "\t;,|"


def _own_parser() -> ModuleType:
    """Load a second copy of Python's CSV parser, whose limit on a cell's length can be raised for densa alone."""
    spec = find_spec("_csv")
    assert spec is not None
    assert spec.loader is not None
    parser = module_from_spec(spec)
    spec.loader.exec_module(parser)
    # The default of 128 KiB is shorter than some documents that people keep in a cell.
    parser.field_size_limit(2**30)
    return parser


_PARSER = _own_parser()


class LineError(Exception):
    """A line's number, and what is wrong with it."""


class Records:
    """Rows of cells from lines of text, each with the number of its first line. A row may run on into `more`.

    `are_rows` says whether some lines are each a row of the table. Without it, no stray quote is an error.
    """

    def __init__(
        self,
        lines: list[str],
        separator: str,
        n_read: int = 0,
        more: Callable[[], list[str]] = list,
        are_rows: Callable[[list[str]], bool] | None = None,
    ) -> None:
        self.n_read = n_read
        self._waiting, self._more, self._separator, self._are_rows = deque(lines), more, separator, are_rows
        self._taken: list[str] = []

    def _take(self) -> str:
        if not self._waiting:
            self._waiting.extend(self._more())
        self._taken.append(self._waiting.popleft() if self._waiting else "")
        return self._taken[-1]

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        while self._waiting:
            self._taken = []
            try:
                row = self._parse(iter(self._take, ""), strict=True)
                if len(self._taken) > 1 and self._are_rows and self._are_rows(self._taken):
                    last = self.n_read + len(self._taken)
                    row = self._literal_row(f"opens a quote that swallows the rows up to line {last}")
            except _PARSER.Error:
                row = self._literal_row("has a quote that is never closed")
            first, self.n_read = self.n_read + 1, self.n_read + len(self._taken)
            yield first, row

    def _parse(self, lines: Iterable[str], strict: bool) -> list[str]:
        if self._separator == SPACES:
            lines = (line.replace("\t", " ").replace("\xa0", " ").strip() + "\n" for line in lines)
        row: list[str] = next(_PARSER.reader(lines, delimiter=self._separator, skipinitialspace=True, strict=strict))
        if self._separator == SPACES and row[:1] == ["#"]:
            return [" ".join(row[:2]), *row[2:]]
        return row

    def _literal_row(self, problem: str) -> list[str]:
        """Read one line by itself. Tab-separated files often hold quotes that quote nothing."""
        line, *rest = self._taken
        self._waiting.extendleft(filter(None, reversed(rest)))
        self._taken = [line]
        if self._separator == "\t":
            return line.rstrip("\n").split("\t")
        if line.count('"') % 2 and self._are_rows:
            raise LineError(self.n_read + 1, f"{problem}. Close it or remove it")
        return self._parse([line.rstrip("\n")], strict=False)


class _Split:
    """Some lines, split by one separator."""

    def __init__(self, lines: list[str], separator: str, options: ReadOptions) -> None:
        self.separator, self.rows = separator, [row for _, row in Records(lines, separator)]
        self.width, count = Counter(map(len, self.rows)).most_common(1)[0]
        self.regularity = count / len(self.rows)
        headers = (row for row in self.rows[:20] if len(row) >= max(2, self.width - 1) and self.regularity >= 0.5)
        self.has_names = any(count_named(row, options) for row in headers)


def find_separator(lines: list[str], options: ReadOptions) -> tuple[str, float]:
    """Choose the separator that shows the expected names, or else most often gives lines the same number of cells.

    Also returns the fraction of the lines that have that number.
    """
    lines = [line for line in lines if line.strip()]
    lines = [line for line in lines if not line.startswith("#")] or lines
    if not lines:
        return ",", 0.0
    splits = [_Split(lines, separator, options) for separator in _SEPARATORS if separator in "".join(lines)]
    is_named = count_named([lines[0].strip().strip('"')], options) > 0
    if is_named and not any(split.has_names for split in (*splits, _Split(lines[1:] or lines, SPACES, options))):
        return "\t", 0.0  # One column, whose cells may hold any punctuation.
    # A separator that the header lacks is a decimal comma or punctuation, unless titles come first.
    is_one_column = all(looks_numeric(line.strip()) for line in lines[1:])
    splits = [
        split
        for split in splits
        if len(split.rows[0]) > 1 or (split.width > 1 and split.regularity >= 0.5 and not is_one_column)
    ]
    best = max(splits, key=lambda split: (split.has_names, split.regularity * (split.width > 1)), default=None)
    if best is None or not best.has_names:
        spaced = _Split(lines, SPACES, options)
        if _is_aligned(spaced, best, options):
            return SPACES, 1.0
    if best is None:
        return ("," if any(line.startswith('"') for line in lines) else "\t"), 0.0
    return best.separator, best.regularity * (best.width > 1)


def _is_aligned(spaced: _Split, rival: _Split | None, options: ReadOptions) -> bool:
    """Whether white space parts the columns, and not just the words of texts or of the `rival` separator's cells."""
    rows = [row for row in spaced.rows[1:] if len(row) == spaced.width]
    if spaced.width < 2 or options.kind == "text" or len(rows) < 0.9 * (len(spaced.rows) - 1):
        return False
    if spaced.has_names:
        return True
    n_valued = sum(all(map(is_value, cells)) for cells in zip(*(rows or spaced.rows)[-12:], strict=False))
    if rival is None or rival.regularity < 0.5 or rival.width < 2:
        starts_alike = len(spaced.rows[0]) >= max(2, spaced.width - 1) or 2 * n_valued > spaced.width
        return starts_alike and (n_valued > 0 or options.target_is_position or options.expects_no_header)
    return rival.separator == "\t" and all(any(map(_is_crowded, row)) for row in rival.rows)


def _is_crowded(cell: str) -> bool:
    """Several numbers in one cell show that tabs are only part of the spacing."""
    words = cell.split()
    return sum(map(looks_numeric, words)) > max(1, len(words) / 2) and not is_value(cell.strip())
