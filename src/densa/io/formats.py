"""The table of file formats. A new format is one entry in `FORMATS`, and its reader."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa

from densa._util.messages import argument
from densa.errors import InputError
from densa.io import folders
from densa.io.array import hdf5, idx
from densa.io.array.datasets import read_npy, read_npz
from densa.io.dataset import Dataset
from densa.io.media import is_media
from densa.io.options import ReadOptions
from densa.io.table.columns import delimited_parts, find_table, read_delimited
from densa.io.table.datasets import table_dataset
from densa.io.table.json_lines import read_records, record_parts
from densa.io.table.parquet import parquet_parts, read_parquet
from densa.io.table.workbooks import read_sheet
from densa.io.text.lines import line_parts, read_lines
from densa.io.textfile import inner_suffix, open_bytes

Reader = Callable[[Path, ReadOptions], Dataset]
FrameReader = Callable[[Path, ReadOptions, list[str]], pd.DataFrame]
"""Gives a file's table, and adds to the list a note on whatever it passed over."""
FrameParts = Callable[[Path, ReadOptions, list[str]], Iterable[pd.DataFrame]]

_START_BYTES = 1000  # Room for the white space before a JSON file's first key.


@dataclass(frozen=True)
class Format:
    """One way of storing data, and how to read it.

    Attributes
    ----------
    suffixes : a file with one of these, gzipped or not, has this format
    recognises : whether a file or folder has this format, where no suffix says so
    read_parts : reads for prediction a part at a time; None if the format can only be read whole
    start : a pattern for the first bytes, which identifies piped input
    """

    name: str
    read: Reader
    suffixes: tuple[str, ...] = ()
    recognises: Callable[[Path, ReadOptions], bool] | None = None
    read_parts: Callable[[Path, ReadOptions], Iterator[Dataset]] | None = None
    start: bytes | None = None


def find_format(path: Path, options: ReadOptions) -> Format:
    """Choose a format by the path's suffix, or else the first that recognises it."""
    suffix = None if path.is_dir() else inner_suffix(path)
    by_suffix = next((entry for entry in FORMATS if suffix in entry.suffixes), None)
    return by_suffix or next(entry for entry in FORMATS if entry.recognises and entry.recognises(path, options))


def guess_suffix(path: Path) -> str:
    """Return the suffix that a file's first bytes suggest, or an empty one."""
    with open_bytes(path) as file:
        start = file.read(_START_BYTES)
    return next((entry.suffixes[0] for entry in FORMATS if entry.start and re.match(entry.start, start)), "")


def _table_format(
    name: str, read: FrameReader, suffixes: tuple[str, ...], parts: FrameParts | None = None, start: bytes | None = None
) -> Format:
    read_parts = partial(_table_parts, parts) if parts else None
    return Format(name, partial(_read_table, read), suffixes, read_parts=read_parts, start=start)


def _read_table(read: FrameReader, path: Path, options: ReadOptions) -> Dataset:
    if options.has_labels:
        remedy = f"Name that with {argument('target')}."
        raise InputError(f"{path.name} is a table, so its labels are one of its columns. {remedy}")
    notes: list[str] = []
    data = table_dataset(read(path, options, notes), options, path.name, path.parent, notes)
    pa.default_memory_pool().release_unused()
    return data


def _table_parts(read: FrameParts, path: Path, options: ReadOptions) -> Iterator[Dataset]:
    n_rows, notes = 0, list[str]()
    for frame in read(path, options, notes):
        frame.index = pd.RangeIndex(n_rows, n_rows := n_rows + len(frame))
        data = table_dataset(frame, options, path.name, path.parent, notes.copy())
        # The first part settles the kind for the rest.
        options = replace(options, column=data.column, as_table=data.column is None)
        notes.clear()
        yield replace(data, files=[path, *data.files])


def _read_media(read: Reader, path: Path, options: ReadOptions) -> Dataset:
    _check_keys(path, options)
    if options.has_labels:
        raise InputError(
            f"{argument('labels')} and {argument('ordered_labels')} are for a file with one text a line, "
            f"and {path} is none. Leave them out."
        )
    return read(path, options)


def _read_text(path: Path, options: ReadOptions) -> Dataset:
    if not options.has_labels and (table := find_table(path, options)):
        return _read_table(partial(read_delimited, table=table), path, options)
    _check_keys(path, options)
    return read_lines(path, options)


def _text_parts(path: Path, options: ReadOptions) -> Iterator[Dataset]:
    table = find_table(path, options)
    return _table_parts(partial(delimited_parts, table=table), path, options) if table else line_parts(path, options)


def _check_keys(path: Path, options: ReadOptions) -> None:
    if (options.x_key or options.y_key) and not hdf5.find_files(path):
        keys = f"{argument('x_key')} and {argument('y_key')}"
        raise InputError(f"{keys} name arrays in an HDF5 file, and {path} is none. Leave them out.")


FORMATS = (
    _table_format("delimited text", read_delimited, (".csv", ".tsv", ".tab", ".psv"), delimited_parts),
    _table_format("workbook", read_sheet, (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), start=b"PK\x03\x04"),
    _table_format("Parquet", read_parquet, (".parquet", ".pq"), parquet_parts, start=b"PAR1"),
    _table_format("JSON", read_records, (".jsonl", ".ndjson", ".json"), record_parts, start=rb'\s*(\[\s*)?\{\s*"'),
    Format("NumPy array", read_npy, (".npy",), start=b"\x93NUMPY"),
    Format("NumPy archive", read_npz, (".npz",)),
    Format("IDX", partial(_read_media, idx.read_idx), recognises=lambda path, _: bool(idx.find_files(path))),
    Format("HDF5", partial(_read_media, hdf5.read_hdf5), recognises=hdf5.is_source),
    Format("folder or image", partial(_read_media, folders.read_folder), recognises=lambda path, _: is_media(path)),
    # Any other file holds a delimited table or one text a line, which only its content tells apart.
    Format("text", _read_text, recognises=lambda *_: True, read_parts=_text_parts),
)
