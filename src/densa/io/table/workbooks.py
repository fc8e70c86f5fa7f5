"""Excel and OpenDocument workbooks."""

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import pandas as pd
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from densa._util.limits import check_decompressed_size
from densa._util.messages import argument, listed, quoted
from densa.errors import InputError
from densa.io.options import ReadOptions
from densa.io.table.frames import as_frame, unique_names
from densa.io.table.layout import HEAD_ROWS, blank_rows, drop_subtotals, find_layout, trim_footer
from densa.io.values.cells import from_objects, shown
from densa.io.values.spelling import Lookup, column_lookup

Cell = TypeVar("Cell")
Corner = tuple[int, int]


def read_sheet(path: Path, options: ReadOptions, notes: list[str]) -> pd.DataFrame:
    """Read one sheet: the one asked for, or else the first that has the target, or else the first with a table."""
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            check_decompressed_size(sum(member.file_size for member in archive.infolist()), path.name)
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            # calamine can't tell an OpenDocument sheet's merged cells.
            has_merges = path.suffix.lower() != ".ods"
            name = _choose_sheet(workbook, options.sheet, options.target, notes)
            chosen = workbook.get_sheet_by_name(name, load_merged_cells=has_merges)
            rows = chosen.to_python()
    except CalamineError as error:
        raise InputError(f"{path.name} can't be read as a workbook ({error}). Save it again as xlsx or CSV.") from None
    head = _head(rows)
    if not any(cell.strip() for row in head for cell in row):
        raise InputError(f"The sheet in {path.name} is empty. Choose another with {argument('sheet')}.")
    layout = find_layout(head)
    notes += layout.notes
    body = rows[layout.start :]
    if has_merges and chosen.start and chosen.merged_cell_ranges:
        _fill_merged(body, chosen.merged_cell_ranges, chosen.start[0] + layout.start, chosen.start[1])
    columns = (from_objects([_cell(row[at]) for row in body]) for at in range(len(layout.names)))
    frame = trim_footer(as_frame(unique_names(layout.names), columns), notes)
    frame = frame[~blank_rows(frame)].reset_index(drop=True)
    return drop_subtotals(frame, notes) if options.labelled else frame


def _fill_merged(
    body: Sequence[list[Cell]], ranges: list[tuple[Corner, Corner]], first_row: int, first_column: int
) -> None:
    """A cell merged over several rows belongs to each, though the file stores it in the first alone."""
    for (top, left), (bottom, _) in ranges:
        start, column = top - first_row, left - first_column
        if 0 <= start < len(body) and 0 <= column < len(body[start]):
            for row in body[start + 1 : bottom - first_row + 1]:
                if any(cell != "" for cell in row):
                    row[column] = body[start][column]


def _cell(value: object) -> object:
    if type(value) is float and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return None if value == "" else value


def _head(rows: Sequence[list[Cell]]) -> list[list[str]]:
    return [[shown(cell) or "" for cell in row] for row in rows[:HEAD_ROWS]]


def _choose_sheet(
    workbook: CalamineWorkbook, wanted: str | int | None, target: str | int | None, notes: list[str]
) -> str:
    names = [sheet.name for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is not None:
        position = Lookup(names).find(str(wanted))
        if position is None and str(wanted).isdecimal() and 1 <= int(wanted) <= len(names):
            position = int(wanted) - 1
        if position is None:
            raise InputError(f"No sheet named {quoted(wanted)}. The sheets, counted from 1, are: {listed(names, 40)}.")
        return names[position]
    visible = {sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible}
    names = [name for name in names if name in visible] or names
    if not names:
        raise InputError("The workbook has no sheet of cells. Save the table as a sheet of its own.")
    if len(names) == 1:
        return names[0]
    name = max(names, key=lambda name: _merit(workbook.get_sheet_by_name(name, load_merged_cells=False), target))
    notes.append(f"Read the sheet {quoted(name)} of {listed(names)}. Choose another with {argument('sheet')}.")
    return name


def _merit(sheet: CalamineSheet, target: str | int | None) -> tuple[bool, bool]:
    is_table = sheet.width > 1 and sheet.height > 1
    head = _head(sheet.to_python(nrows=HEAD_ROWS))
    if target is None or not any(cell.strip() for row in head for cell in row):
        return False, is_table
    return column_lookup(unique_names(find_layout(head).names)).find(str(target)) is not None, is_table
