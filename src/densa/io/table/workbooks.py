"""Excel and OpenDocument workbooks."""

import zipfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import pandas as pd
from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from densa._util.messages import argument, listed, quoted
from densa.errors import InputError
from densa.io.archives import check_archive
from densa.io.options import ReadOptions
from densa.io.table.footers import blank_rows, drop_repeated_headers, drop_subtotals, trim_footer
from densa.io.table.frames import as_frame, unique_names
from densa.io.table.layout import HEAD_ROWS, Row, count_named, find_layout
from densa.io.table.sheet_xml import Merges, check_excel_sheet, survey_open_document
from densa.io.values.cells import from_objects, shown
from densa.io.values.spelling import Lookup

Cell = TypeVar("Cell")


def read_sheet(path: Path, options: ReadOptions, notes: list[str]) -> pd.DataFrame:
    """Read one sheet: the one asked for, or else the first with the expected names, or else the first with a table."""
    sheet, merges = _load_sheet(path, options, notes)
    rows, (top, left) = sheet.to_python(), sheet.start or (0, 0)
    while rows and _is_blank(rows[-1]):
        rows.pop()
    if not rows:
        raise InputError(f"The sheet in {path.name} is empty. Choose another with {argument('sheet')}.")
    layout = find_layout(_head(rows, top, options), options, "row")
    notes += layout.notes
    body = rows[layout.n_above - top :]
    _fill_merged(body, merges, layout.n_above, left)
    columns = (from_objects([_cell(row[at]) for row in body]) for at in range(len(layout.names)))
    frame = as_frame(unique_names(layout.names), columns)
    frame = trim_footer(drop_repeated_headers(frame, layout.names, notes), notes)
    # In prediction a blank row keeps its place, so that the results line up with the sheet.
    return drop_subtotals(frame[~blank_rows(frame)].reset_index(drop=True), notes) if options.labelled else frame


def _load_sheet(path: Path, options: ReadOptions, notes: list[str]) -> tuple[CalamineSheet, Merges]:
    with ExitStack() as stack:
        archive = stack.enter_context(zipfile.ZipFile(path)) if zipfile.is_zipfile(path) else None
        if archive:
            check_archive(archive, path)
        merges = survey_open_document(archive) if archive and "content.xml" in archive.namelist() else None
        workbook = stack.enter_context(CalamineWorkbook.from_filelike(stack.enter_context(path.open("rb"))))

        @lru_cache(1)
        def load(name: str) -> CalamineSheet:
            if archive:
                check_excel_sheet(archive, name)
            return workbook.get_sheet_by_name(name, load_merged_cells=merges is None)

        sheet = load(name := _choose_sheet(workbook, load, options, notes))
        return sheet, (sheet.merged_cell_ranges or []) if merges is None else merges[name]


def _is_blank(row: Sequence[object]) -> bool:
    return row.count("") == len(row) or not "".join(map(str, row)).strip()


def _fill_merged(body: Sequence[list[Cell]], ranges: Merges, first_row: int, first_column: int) -> None:
    """A cell merged over several rows belongs to each, though the file stores it in the first alone."""
    for (top, left), (bottom, _) in ranges:
        start, column = top - first_row, left - first_column
        if 0 <= start < len(body) and 0 <= column < len(body[start]):
            for row in body[start + 1 : bottom - first_row + 1]:
                if not _is_blank(row):
                    row[column] = body[start][column]


def _cell(value: object) -> object:
    if type(value) is float and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return None if value == "" else value


def _head(rows: Sequence[list[Cell]], top: int, options: ReadOptions) -> dict[int, Row]:
    head = rows[: HEAD_ROWS + (options.header or 0)]
    return {number: [shown(cell) or "" for cell in row] for number, row in enumerate(head, top + 1)}


def _choose_sheet(
    workbook: CalamineWorkbook, load: Callable[[str], CalamineSheet], options: ReadOptions, notes: list[str]
) -> str:
    names = [sheet.name for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if (wanted := options.sheet) is not None:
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
    name = max(names, key=lambda name: _merit(load(name), options))
    notes.append(f"Read the sheet {quoted(name)} of {listed(names)}. Choose another with {argument('sheet')}.")
    return name


def _merit(sheet: CalamineSheet, options: ReadOptions) -> tuple[int, bool]:
    """A sheet that describes the columns has their names too, but down its side, under a header of its own."""
    head = _head(sheet.to_python(nrows=HEAD_ROWS), 0, options)
    is_filled = any(cell.strip() for row in head.values() for cell in row)
    names = find_layout(head, ReadOptions()).names if is_filled else []
    return count_named(names, options), sheet.width > 1 and sheet.height > 1
