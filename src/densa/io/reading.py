"""`densa.read`: choosing the reader for a source."""

import gzip
import os
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from densa.errors import InputError
from densa.io import samples
from densa.io.array import datasets as arrays
from densa.io.array import numpy_files
from densa.io.dataset import Dataset
from densa.io.media import is_media, read_media
from densa.io.pipes import as_file
from densa.io.table import frames, parquet
from densa.io.table.columns import gather
from densa.io.table.datasets import Names, TableOptions, table_dataset
from densa.io.table.delimited import Delimited
from densa.io.table.frames import as_frame, unique_names
from densa.io.table.json_lines import read_records, record_parts
from densa.io.table.layout import drop_repeated_headers, drop_subtotals, trim_footer
from densa.io.text.lines import line_parts
from densa.io.textfile import TextFile
from densa.io.values.numbers import looks_numeric
from densa.io.values.spelling import column_lookup

_FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv"), "delimited"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), "workbook"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "json"),
    ".npy": "npy",
    ".npz": "npz",
}
_PART_ROWS = 50_000


def read(
    source: Any,
    target: str | int | None = None,
    *,
    drop: Names = None,
    categorical: Names = None,
    numeric: Names = None,
    text: Names = None,
    date_format: str | None = None,
    sheet: str | int | None = None,
    column: str | None = None,
    as_table: bool = False,
    x_key: str | None = None,
    y_key: str | None = None,
    labels: Any = None,
    ordered_labels: Sequence[str] | None = None,
    labelled: bool = True,
) -> Dataset:
    """Read a table, images or texts.

    Parameters
    ----------
    source : a file, folder or pipe; `"sample:NAME"` or `"openml:NAME"`; a pandas or polars frame; or a NumPy array
    target : the column to predict, by name or else by position (0 is the first, -1 the last). By default it is the
        column named target, label or class; with no such column, `y` is None
    drop : columns to leave out
    categorical, numeric, text : columns whose type is not to be guessed
    date_format : how dates are written, such as `"%d/%m/%Y"`
    sheet : a workbook's sheet, by name or by number from 1
    column : a table's column of texts or image paths, to be the only input
    as_table : keep a table as a table, even if it holds image paths or only texts
    x_key, y_key : the arrays of inputs and labels in a .npz or HDF5 file
    labels : a file of labels, one for each line of a text file or row of an array
    ordered_labels : the labels of equal blocks of lines
    labelled : False reads for prediction: `y` is None, no row is dropped, and a CSV file's cells stay as written
    """
    options = TableOptions(target, drop, categorical, numeric, text, date_format, column, as_table, labelled)
    if isinstance(source, str) and source.startswith(("sample:", "openml:")):
        home, _, name = source.partition(":")
        return samples.read_sample(name, options) if home == "sample" else samples.read_openml(name, options)
    if frames.is_frame(source):
        return table_dataset(frames.to_pandas(source), options, "The frame", Path(), [])
    if isinstance(source, np.ndarray):
        return arrays.array_dataset(numpy_files.unmasked(source), arrays.load_labels(labels), options, "The array")
    with as_file(source) as file, as_file(labels) as labels, _explaining(path := _existing(file)):
        kind = _format(path)
        has_labels = labels is not None or ordered_labels is not None
        if has_labels and kind not in (None, "npy", "npz"):
            raise InputError(f"{path.name} is a table, so its labels are one of its columns. Name that with --target.")
        if kind == "npz":
            data = arrays.read_npz(path, options, x_key, y_key, arrays.load_labels(labels))
        elif kind == "npy":
            data = arrays.array_dataset(numpy_files.load_array(path), arrays.load_labels(labels), options, path.name)
        elif (table := _read_table(path, options, sheet, has_labels)) is not None:
            data = table
        else:
            keys = {"x_key": x_key, "y_key": y_key, "target": None if target is None else str(target)}
            data = read_media(path, **keys, labels=labels, ordered_labels=ordered_labels, labelled=labelled)
            data.options = options.for_array if data.kind == "table" else {}
    data.files = list(dict.fromkeys([path, *([Path(labels)] if isinstance(labels, str | Path) else []), *data.files]))
    return data


def read_parts(
    source: Any,
    target: str | None = None,
    *,
    column: str | None = None,
    as_table: bool = False,
    names: Sequence[str] = (),
    **options: Any,
) -> Iterator[Dataset]:
    """Read for prediction, as `read(..., labelled=False)` does, but a part at a time where the format allows it.

    CSV, Parquet, JSON Lines and text lines allow it. The parts' frames are indexed by position in the whole file.
    `names` are for the columns of a CSV file that has no header and just that many.
    """
    table_options, notes = TableOptions(target, column=column, as_table=as_table, labelled=False), list[str]()
    with as_file(source) as file:
        path = Path(file).expanduser() if isinstance(file, str | os.PathLike) else None
        if path is None or not os.path.isfile(path) or any(options.values()):  # noqa: PTH113 (never raises)
            yield read(file, target, column=column, as_table=as_table, labelled=False, **options)
            return
        with _explaining(path):
            kind = _format(path)
            if kind == "parquet":
                yield from _tables(parquet.parquet_parts(path, _PART_ROWS), path, table_options, notes)
            elif kind == "json":
                yield from _tables(record_parts(TextFile(path)), path, table_options, notes)
            elif kind in ("delimited", None) and (table := _as_delimited(path, table_options, has_labels=False)):
                if not table.has_header and len(names) == len(table.names):
                    table.names = list(names)
                yield from _tables(_delimited_parts(table, notes), path, table_options, notes)
            elif kind is None and not is_media(path):
                yield from line_parts(path)
            else:
                yield read(path, target, column=column, as_table=as_table, labelled=False)


def _tables(parts: Iterator[Any], path: Path, options: TableOptions, notes: list[str]) -> Iterator[Dataset]:
    n_rows = 0
    for frame in parts:
        frame.index = pd.RangeIndex(n_rows, n_rows := n_rows + len(frame))
        data = table_dataset(frame, options, path.name, path.parent, notes.copy())
        options = replace(options, column=data.column, as_table=data.column is None)
        notes.clear()
        yield replace(data, files=[path, *data.files])


def _delimited_parts(table: Delimited, notes: list[str]) -> Iterator[Any]:
    names = unique_names(table.names)
    held = as_frame(names, [pa.array([], pa.string())] * len(names))
    for block in table.blocks():
        # What follows the last data row is known only at the end, so a part waits until a full one is behind it.
        if len(held) and len(block[0]) >= 1000:
            yield held
            held = held.iloc[:0]
        held = pd.concat([held, drop_repeated_headers(as_frame(names, block), table.names, notes)], ignore_index=True)
    notes += table.notes
    yield trim_footer(held, notes)


def _existing(source: Any) -> Path:
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Can't read a {type(source).__name__}. Give a path, a pandas or polars frame, or an array.")
    path = Path(source).expanduser()
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long)
        raise InputError(f"No file or folder at {os.fspath(source)!r}. Check the path, or try sample:iris.")
    return path


def _format(path: Path) -> str | None:
    return None if path.is_dir() else _FORMATS.get(Path(path.name.lower().removesuffix(".gz")).suffix)


@contextmanager
def _explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise InputError(f"{path.name} mixes text encodings, or is not text. Save it again as UTF-8.") from None
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, pa.ArrowException) as error:
        raise InputError(f"{path.name} is damaged or cut short ({error}). Copy or save it again.") from None
    except OSError as error:
        raise InputError(f"Can't read {error.filename or path}: {error.strerror or error}.") from None


def _read_table(path: Path, options: TableOptions, sheet: str | int | None, has_labels: bool) -> Dataset | None:
    """None if the path holds images or texts rather than a table."""
    kind, notes = _format(path), list[str]()
    if kind == "workbook":
        from densa.io.table.workbooks import read_sheet

        frame = read_sheet(path, sheet, None if options.target is None else str(options.target), notes)
    elif kind == "parquet":
        frame = parquet.read_parquet(path)
    elif kind == "json":
        frame = read_records(TextFile(path))
    elif (table := _as_delimited(path, options, has_labels)) is not None:
        names = unique_names(table.names)
        frame = gather(table, names, options.kept_as_text(names))
        notes += table.notes
        frame = trim_footer(drop_repeated_headers(frame, table.names, notes), notes)
    else:
        return None
    if options.labelled and kind not in ("parquet", "json"):
        frame = drop_subtotals(frame, notes)
    data = table_dataset(frame, options, path.name, path.parent, notes)
    del frame
    pa.default_memory_pool().release_unused()
    return data


def _as_delimited(path: Path, options: TableOptions, has_labels: bool) -> Delimited | None:
    """A file whose name doesn't say what it holds is a table, unless it may be one text a line and looks it."""
    if _format(path) == "delimited":
        return Delimited(TextFile(path))
    if has_labels or is_media(path):
        return None
    table, is_txt = Delimited(TextFile(path)), path.name.lower().removesuffix(".gz").endswith((".txt", ".text"))
    find = column_lookup(table.names).find
    has_target, has_column = (n is not None and find(str(n)) is not None for n in (options.target, options.column))
    if options.as_table or has_column or (has_target and (options.labelled or len(table.names) > 1)):
        return table
    if options.labelled and not is_txt:
        return table
    cells = [cell.strip() for row in table.head[1:] for cell in row]
    has_numbers = sum(map(looks_numeric, cells)) > len(cells) / 10
    return table if table.regularity >= 0.9 and (table.separator == "\t" or has_numbers) else None
