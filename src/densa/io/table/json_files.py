"""JSON Lines, and the layouts in which pandas writes a table as one JSON value."""

import json
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeGuard

import numpy as np
import pandas as pd

from densa._util import progress
from densa.errors import InputError
from densa.io.compression import inner_suffix
from densa.io.options import ReadOptions
from densa.io.table.frames import as_frame, unique_names
from densa.io.textfile import TextFile
from densa.io.values.cells import Cells, as_cells, as_strings, from_objects, is_text
from densa.io.values.spelling import fold

_BLOCK_ROWS = 20_000

_Record = dict[str, object]
_Part = tuple[int, dict[str, Cells]]
"""A block's number of rows, and its columns."""


def read_json(file: TextFile, options: ReadOptions, notes: list[str]) -> pd.DataFrame:
    """Read a column for each key, in order of first appearance. A nested key is named `outer.inner`."""
    spellings: dict[str, str] = {}
    return _as_frame(file, spellings, [_as_columns(block, spellings) for block in _blocks(file, options)])


def json_parts(file: TextFile, options: ReadOptions, notes: list[str]) -> Iterator[pd.DataFrame]:
    """Read records a part at a time. A key may first appear on the last line, so a first pass finds them."""
    spellings: dict[str, str] = {}
    blocks = _blocks(file, options)
    first = [_as_columns(block, spellings) for block in islice(blocks, 1)]
    n_more = sum(_as_columns(block, spellings)[0] for block in blocks)
    yield _as_frame(file, spellings, first)
    for block in islice(_blocks(file, options), 1, None) if n_more else ():
        yield _as_frame(file, spellings, [_as_columns(block, spellings)])


def _blocks(file: TextFile, options: ReadOptions) -> Iterator[list[_Record]]:
    records = _records(file, options)
    while block := list(islice(records, _BLOCK_ROWS)):
        yield block


def _as_frame(file: TextFile, spellings: dict[str, str], parts: list[_Part]) -> pd.DataFrame:
    if not spellings:
        raise InputError(f"{file.path.name} has no records. Each line should be an object of column names and values.")
    names = list(spellings.values())
    return as_frame(unique_names(names), (_joined(name, parts) for name in names))


def _records(file: TextFile, options: ReadOptions) -> Iterator[_Record]:
    name = file.path.name
    with file.open() as text:
        first, *second = list(islice(filter(str.strip, text), 2)) or [""]
    # In one value that spans several lines, the first line is not a whole object.
    is_lines = not first or (bool(second) and first.strip()[0] + first.strip()[-1] == "{}")
    with file.open() as text, progress.step(f"Reading {name}", file.size) as advance:
        if not is_lines:
            yield from _laid_out(_parse(text.read(), 1, name), file, options)
        for number, line in enumerate(text, 1):
            advance(len(line))
            if line.isspace():
                continue
            if not isinstance(record := _parse(line.rstrip(), number, name), dict):
                raise InputError(f"Line {number} of {name} does not hold an object of column names and values.")
            yield record


def _parse(text: str, first_line: int, name: str) -> object:
    try:
        return json.loads(text)
    except (json.JSONDecodeError, RecursionError) as error:
        line, cause = first_line + getattr(error, "lineno", 1) - 1, getattr(error, "msg", "nested too deeply")
        raise InputError(f"Line {line} of {name} is not valid JSON ({cause}). Correct it or remove it.") from None


def _are_records(value: object) -> TypeGuard[list[_Record]]:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _are_rows(value: object) -> TypeGuard[list[list[object]]]:
    return isinstance(value, list) and all(isinstance(row, list) and len(row) == len(value[0]) for row in value)


def _laid_out(value: object, file: TextFile, options: ReadOptions) -> Iterable[_Record]:
    """The records of a file that is one value, by pandas' names for the layouts."""
    if _are_records(value):
        return value
    if _are_rows(value):  # values
        names = options.names if len(options.names) == len(value[0]) else [f"x{at}" for at in range(len(value[0]))]
        return (dict(zip(names, row, strict=True)) for row in value)
    if not isinstance(value, dict):
        raise InputError(f"{file.path.name} does not hold a table. Write an object of names and values for each row.")
    inner = list(value.values())
    if isinstance(value.get("columns"), list) and _are_rows(value.get("data")):  # split
        return (dict(zip(unique_names(value["columns"]), row, strict=True)) for row in value["data"])
    expected = set(map(fold, options.expected_names))
    nested = {fold(key) for key, _ in _flat(value) if "." in key} if options.names else set()
    if inner_suffix(file.path) in (".jsonl", ".ndjson") or expected & nested - set(map(fold, value)):
        return [value]
    lists = [item for item in inner if item and _are_records(item)]
    if len(lists) == 1 and expected.isdisjoint(map(fold, value)):  # table, and any object around the records
        return lists[0]
    if inner and _are_rows(inner) and not any("[" in name for name in options.names):  # a list for each column
        return (dict(zip(value, row, strict=True)) for row in zip(*inner, strict=True))
    if not inner or not _are_records(inner):
        return [value]
    keys = dict.fromkeys(key for item in inner for key in item)
    if expected.isdisjoint(map(fold, value)) and (expected & set(map(fold, keys)) or _by_rows(value, keys)):  # index
        return inner
    return ({name: column.get(key) for name, column in value.items()} for key in keys)  # columns


def _by_rows(outer: _Record, inner: dict[str, None]) -> bool:
    """Whether the outer keys are the rows: they alone are numbers, or else there are more of them."""
    numbered = [all(map(str.isdecimal, keys)) for keys in (outer, inner)]
    return numbered[0] if numbered[0] != numbered[1] else len(outer) > len(inner)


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
    return len(block), {name: _as_cells(values) for name, values in columns.items()}


def _as_cells(values: list[object]) -> Cells:
    """Lists stay lists, since what they mean depends on whether they are inputs or labels."""
    return np.fromiter(values, object) if list in map(type, values) else from_objects(values)


def _joined(name: str, parts: list[_Part]) -> Cells:
    pieces = [columns[name] if name in columns else from_objects([None] * n) for n, columns in parts]
    if any(not is_text(piece) and piece.dtype == object for piece in pieces):
        return np.concatenate([np.array(piece.to_pylist(), object) if is_text(piece) else piece for piece in pieces])
    if any(is_text(piece) and piece.null_count < len(piece) for piece in pieces):
        series = [as_frame([name], [as_strings(piece)])[name] for piece in pieces]
    else:
        series = [
            pd.Series(float("nan"), range(len(piece))) if is_text(piece) else pd.Series(piece) for piece in pieces
        ]
    return as_cells(pd.concat(series))
