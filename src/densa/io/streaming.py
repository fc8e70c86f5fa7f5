"""Reading for prediction in bounded memory, for every format that can be read a part at a time."""

import io
import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from densa import progress
from densa.io import json_lines, reading
from densa.io.columns import as_frame, unique_names
from densa.io.dataset import Dataset
from densa.io.table import TableOptions, table_dataset
from densa.io.textfile import TextFile, open_bytes

STREAM_FROM_BYTES = 2**21
"""A smaller file is read whole."""

_PART_RECORDS = 20_000
_PART_CHARACTERS = 2**22


def stream(source: str, target: str | None, *, column: str | None, as_table: bool, **options: Any) -> Iterator[Dataset]:
    """`read_parts`, which streams CSV and Parquet, extended to JSON Lines and to `.txt` files of either kind."""
    path = Path(source).expanduser()
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    is_large = os.path.isfile(path) and path.stat().st_size > STREAM_FROM_BYTES  # noqa: PTH113 (never raises)
    if not is_large or suffix not in (".jsonl", ".ndjson", ".txt") or any(options.values()):
        yield from reading.read_parts(source, target, column=column, as_table=as_table, **options)
        return
    table_options, notes = TableOptions(target, column=column, as_table=as_table, labelled=False), list[str]()
    with reading._explaining(path):
        if suffix != ".txt":
            yield from _tables(_record_frames(TextFile(path)), path, table_options, notes)
        elif reading._as_delimited(path, table_options, has_labels=False) is not None:
            yield from _tables(reading._delimited_parts(path, notes), path, table_options, notes)
        else:
            yield from _texts(TextFile(path))


def _tables(frames: Iterator[Any], path: Path, options: TableOptions, notes: list[str]) -> Iterator[Dataset]:
    n_rows = 0
    for frame in frames:
        frame.index = pd.RangeIndex(n_rows, n_rows := n_rows + len(frame))
        data = table_dataset(frame, options, path.name, path.parent, notes.copy())
        options = replace(options, column=data.column, as_table=data.column is None)
        yield replace(data, files=[path, *data.files])


def _record_frames(file: TextFile) -> Iterator[Any]:
    """A key may first appear on the last line, so one pass finds the columns and a second fills them."""
    keys = dict.fromkeys(key for record in json_lines._records(file) for key, _ in json_lines._flat(record))
    spellings: dict[str, str] = {}
    json_lines._as_columns([{key: None} for key in keys], spellings)
    records = json_lines._records(file)
    while block := list(islice(records, _PART_RECORDS)):
        part = json_lines._as_columns(block, spellings)
        names = list(spellings.values())
        yield as_frame(unique_names(names), (json_lines._joined(name, [part]) for name in names))


def _texts(file: TextFile) -> Iterator[Dataset]:
    n_lines = 0
    with (
        io.TextIOWrapper(open_bytes(file.path), file.encoding, newline="\n") as text,
        progress.step(f"Reading {file.path.name}", file.size) as advance,
    ):
        lines = text.readlines(_PART_CHARACTERS)
        if not lines[0].endswith("\n"):  # Carriage returns end the lines, if anything does.
            yield reading.read(file.path, labelled=False)
            return
        while lines:
            ids = pd.DataFrame({"line": range(n_lines + 1, n_lines + len(lines) + 1)})
            n_lines += len(lines)
            texts = [line.removesuffix("\r\n").removesuffix("\n") for line in lines]
            yield Dataset(texts, None, "text", ids=ids, files=[file.path])
            advance(sum(map(len, lines)))
            lines = text.readlines(_PART_CHARACTERS)
