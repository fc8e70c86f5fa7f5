"""JSON Lines, and a JSON array of the same records."""

import json
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import pandas as pd

from densa._util import progress
from densa.errors import InputError
from densa.io.options import ReadOptions
from densa.io.table.frames import as_frame, unique_names
from densa.io.textfile import TextFile
from densa.io.values.cells import Cells, as_cells, as_strings, from_objects, is_text
from densa.io.values.spelling import fold

_BLOCK_ROWS = 20_000

_Record = dict[str, object]
_Part = tuple[int, dict[str, Cells]]
"""A block's number of rows, and its columns."""


def read_records(path: Path, options: ReadOptions, notes: list[str]) -> pd.DataFrame:
    """Read a column for each key, in order of first appearance. A nested key is named `outer.inner`."""
    file, spellings = TextFile(path), dict[str, str]()
    return _as_frame(file, spellings, [_as_columns(block, spellings) for block in _blocks(file)])


def record_parts(path: Path, options: ReadOptions, notes: list[str]) -> Iterator[pd.DataFrame]:
    """Read records a part at a time. A key may first appear on the last line, so a first pass finds them."""
    file, spellings = TextFile(path), dict[str, str]()
    blocks = _blocks(file)
    first = [_as_columns(block, spellings) for block in islice(blocks, 1)]
    n_more = sum(_as_columns(block, spellings)[0] for block in blocks)
    yield _as_frame(file, spellings, first)
    for block in islice(_blocks(file), 1, None) if n_more else ():
        yield _as_frame(file, spellings, [_as_columns(block, spellings)])


def _blocks(file: TextFile) -> Iterator[list[_Record]]:
    records = _records(file)
    while block := list(islice(records, _BLOCK_ROWS)):
        yield block


def _as_frame(file: TextFile, spellings: dict[str, str], parts: list[_Part]) -> pd.DataFrame:
    if not spellings:
        raise InputError(f"{file.path.name} has no records. Each line should be an object of column names and values.")
    names = list(spellings.values())
    return as_frame(unique_names(names), (_joined(name, parts) for name in names))


def _records(file: TextFile) -> Iterator[_Record]:
    name = file.path.name
    with file.open() as text, progress.step(f"Reading {name}", file.size) as advance:
        for number, line in enumerate(text, 1):
            advance(len(line))
            if not (line := line.lstrip()):
                continue
            try:
                values = json.loads(line + text.read()) if line[0] == "[" else [json.loads(line)]
            except (json.JSONDecodeError, RecursionError) as error:
                number += getattr(error, "lineno", 1) - 1 if line[0] == "[" else 0
                cause = getattr(error, "msg", "nested too deeply")
                raise InputError(
                    f"Line {number} of {name} is not valid JSON ({cause}). Each line should be one whole object."
                ) from None
            if not all(isinstance(value, dict) for value in values):
                raise InputError(f"Line {number} of {name} does not hold an object of column names and values.")
            yield from values


def _flat(record: _Record, prefix: str = "") -> Iterable[tuple[str, object]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _as_columns(block: list[_Record], spellings: dict[str, str]) -> _Part:
    block = [dict(_flat(record)) if dict in map(type, record.values()) else record for record in block]
    columns: dict[str, list[object]] = {}
    for key in dict.fromkeys(key for record in block for key in record):
        values = [record.get(key) for record in block]
        name = spellings.setdefault(fold(key), key)
        if name in columns and any(key in record and name in record for record in block):
            name = spellings.setdefault(f"\0{key}", key)
        if name in columns:
            values = [old if new is None else new for old, new in zip(columns[name], values, strict=True)]
        columns[name] = values
    return len(block), {name: from_objects(values) for name, values in columns.items()}


def _joined(name: str, parts: list[_Part]) -> Cells:
    pieces = [columns[name] if name in columns else from_objects([None] * n) for n, columns in parts]
    if any(is_text(piece) and piece.null_count < len(piece) for piece in pieces):
        series = [as_frame([name], [as_strings(piece)])[name] for piece in pieces]
    else:
        series = [
            pd.Series(float("nan"), range(len(piece))) if is_text(piece) else pd.Series(piece) for piece in pieces
        ]
    return as_cells(pd.concat(series))
