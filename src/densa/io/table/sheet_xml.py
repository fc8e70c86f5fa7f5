"""What calamine can't say about a sheet: how far its cells reach, before it loads them, and OpenDocument's merges."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath
from xml.etree import ElementTree
from xml.parsers import expat

from densa._util.limits import check_empty_cells, is_too_empty
from densa._util.messages import quoted
from densa.io.compression import BLOCK_BYTES

Corner = tuple[int, int]
Merges = list[tuple[Corner, Corner]]

_REMEDY = "Delete the stray cells far from the table, or copy it to a new sheet"
_ROW = re.compile(rb'row r="(\d+)"')
_WIDE_COLUMN = re.compile(rb' r="[A-Z]{2}')
_MOST_COLUMNS = 16_384
_FAR_COLUMN = re.compile(rb' r="[A-Z]{3}')
_FILLED_CELL = re.compile(rb' r="([A-Z]+)(\d+)"[^>/]*>(?!</)')
_SPAN_OR_GAP = re.compile(rb'number-rows-spanned="(?!1")|number-rows-repeated="\d{4}')


def check_excel_sheet(archive: zipfile.ZipFile, name: str) -> None:
    """Refuse a sheet whose farthest cells span a rectangle that is almost all empty."""
    member = _member_of(archive, name)
    if member is None or _is_surely_small(archive, member):
        return
    n_rows, last_column, n_filled = 0, b"A", 0
    for block in _blocks(archive, member):
        if cells := _FILLED_CELL.findall(block):
            columns = {last_column, *(column for column, _ in cells)}
            last_column = max(columns, key=lambda letters: (len(letters), letters))
            n_rows, n_filled = max(n_rows, int(cells[-1][1])), n_filled + len(cells)
    n_columns = sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(last_column)))
    reach = f"The sheet {quoted(name)}, whose cells reach to column {last_column.decode()} and row {n_rows},"
    check_empty_cells(n_rows * n_columns, n_filled, reach, _REMEDY)


def _is_surely_small(archive: zipfile.ZipFile, member: str) -> bool:
    """A quick bound from the last row's number and the count of values, which settles all ordinary sheets."""
    n_rows, n_columns, n_values = 0, 26, 0
    for block in _blocks(archive, member):
        if row := _ROW.match(block, block.rfind(b'row r="')):
            n_rows = max(n_rows, int(row[1]))
        if n_columns < _MOST_COLUMNS and _WIDE_COLUMN.search(block):
            n_columns = _MOST_COLUMNS if _FAR_COLUMN.search(block) else 702
        n_values += block.count(b"</c>")
    return n_rows > 0 and not is_too_empty(n_rows * n_columns, n_values)


def _member_of(archive: zipfile.ZipFile, name: str) -> str | None:
    if "xl/workbook.xml" not in archive.namelist():
        return None
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    links = [
        link for sheet in sheets if sheet.get("name") == name for key, link in sheet.items() if key.endswith("}id")
    ]
    relations = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = (PurePosixPath("/xl", item.get("Target", "")) for item in relations if item.get("Id") in links)
    return next((member for target in targets if (member := str(target)[1:]) in archive.namelist()), None)


def _blocks(archive: zipfile.ZipFile, member: str) -> Iterator[bytes]:
    """Blocks overlap a little, so that no tag is missed."""
    with archive.open(member) as file:
        block = b""
        while more := file.read(BLOCK_BYTES):
            yield (block := block[-200:] + more)


class _OpenDocumentCells:
    """Follows the position through the tags, in which one row or cell may stand for many."""

    def __init__(self) -> None:
        self.merges: dict[str, Merges] = defaultdict(list)
        self._sheet, self._row, self._next_row, self._column, self._width, self._n_filled = "", 0, 0, 0, 0, 0

    def start(self, tag: str, about: dict[str, str]) -> None:
        if tag == "table:table":
            self._sheet, self._next_row, self._width, self._n_filled = about.get("table:name", ""), 0, 0, 0
        elif tag == "table:table-row":
            self._row, self._column = self._next_row, 0
            self._next_row += int(about.get("table:number-rows-repeated", 1))
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            if (span := int(about.get("table:number-rows-spanned", 1))) > 1:
                self.merges[self._sheet].append(((self._row, self._column), (self._row + span - 1, self._column)))
            self._column += int(about.get("table:number-columns-repeated", 1))
            if "office:value-type" in about:
                self._width, self._n_filled = max(self._width, self._column), self._n_filled + 1
                check_empty_cells(self._next_row * self._width, self._n_filled, "A sheet", _REMEDY)


def survey_open_document(archive: zipfile.ZipFile) -> dict[str, Merges]:
    """Find each sheet's cells that are merged over rows, and refuse a sheet that is almost all empty."""
    cells, parser = _OpenDocumentCells(), expat.ParserCreate()
    if any(map(_SPAN_OR_GAP.search, _blocks(archive, "content.xml"))):
        parser.StartElementHandler = cells.start
        with archive.open("content.xml") as file:
            parser.ParseFile(file)
    return cells.merges
