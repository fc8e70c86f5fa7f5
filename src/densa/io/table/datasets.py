"""A frame to a `Dataset`: splitting off the target, and seeing whether the inputs are really texts or images."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from densa._util.messages import counted, listed, quoted
from densa._util.types import Array
from densa.errors import InputError
from densa.io.dataset import Dataset, Names, StatedTypes
from densa.io.image.files import find_unreadable, image_paths, is_image_name
from densa.io.table.layout import blank_rows
from densa.io.values.cells import Cells, as_cells, as_strings, is_text, sample
from densa.io.values.guess import is_free_text, is_id_name, is_number_identifier, is_text_identifier
from densa.io.values.labels import clean_labels, unlabelled_notes
from densa.io.values.numbers import table_mark
from densa.io.values.spelling import column_lookup, find_columns

_TARGET_NAMES = ("target", "label", "labels", "class")
_COLUMN_TYPES = {"categorical": "categories", "numeric": "numbers", "text": "text"}


@dataclass(frozen=True)
class TableOptions:
    """What `read` was told about a table."""

    target: str | int | None = None
    drop: Names = None
    categorical: Names = None
    numeric: Names = None
    text: Names = None
    date_format: str | None = None
    column: str | None = None
    as_table: bool = False
    labelled: bool = True

    def find_target(self, names: Sequence[str]) -> str | None:
        """Find the target by name, else by position; or with no target given, the column that is named as such."""
        lookup = column_lookup(names)
        if self.target is None:
            found = [at for name in _TARGET_NAMES if self.labelled and (at := lookup.find(name)) is not None]
            return names[found[0]] if len(found) == 1 else None
        wanted, position = str(self.target), lookup.find(str(self.target))
        if position is not None:
            return names[position]
        if not self.labelled:
            return None
        if wanted.removeprefix("-").isdecimal() and -len(names) <= int(wanted) < len(names):
            return names[int(wanted)]
        raise InputError(f"No column named {quoted(wanted)}. Choose the target from: {listed(names, 40)}.")

    @property
    def for_array(self) -> StatedTypes:
        """The encoder's options for an array, whose columns are x0, x1 and so on, and none is dropped in reading."""
        stated = {name: getattr(self, name) for name in ("drop", *_COLUMN_TYPES, "date_format")}
        return {name: value for name, value in stated.items() if value}

    def kept_as_text(self, names: Sequence[str]) -> set[str]:
        """List the columns whose exact spelling matters."""
        if not self.labelled:
            return set(names)
        categories = find_columns(self.categorical, names, "to read as categories")
        return {*categories, *find_columns(self.text, names, "to read as text"), self.find_target(names) or ""}


def table_dataset(frame: pd.DataFrame, options: TableOptions, name: str, folder: Path, notes: list[str]) -> Dataset:
    """Split off the target and decide the kind. `name` is for messages, and image paths are relative to `folder`."""
    if not len(frame):
        raise InputError(f"{name} has column names but no data rows. Add rows below the header.")
    names = frame.columns.tolist()
    empty = [column for column in names if column.startswith("Unnamed: ") and blank_rows(frame[[column]]).all()]
    names = [column for column in names if column not in empty]
    target = options.find_target(names)
    dropped = find_columns(options.drop, names, "to drop")
    if target in dropped:
        raise InputError(f"{quoted(target)} is the target, so it can't be dropped.")
    X, y = frame.copy(deep=False), None
    for column in {*empty, *dropped, target} - {None}:
        del X[column]
    if not X.shape[1]:
        raise InputError(f"{name} has no column to learn from besides the target. Check its separator and header.")
    if options.labelled and target is not None:
        if options.target is None:
            notes.append(f"Took the column {quoted(target)} as the target, by its name.")
        X, y = _split_labels(X, frame[target], name, notes)
    data = Dataset(X, y, "table", target=target, notes=notes, options=_encoder_options(options, names, X))
    if options.as_table:
        return data
    if options.column is not None:
        column = find_columns(options.column, X.columns.tolist(), "to read")[0]
        holds_images = _holds_image_paths(data, column)
        return _images(data, column, folder, required=True) if holds_images else _texts(data, column)
    pictures = [column for column, dtype in X.dtypes.items() if dtype.kind == "O" and _holds_image_paths(data, column)]
    if len(pictures) == 1:
        return _images(data, pictures[0], folder, required=set(_inputs(data)) <= {*pictures})
    inputs = list(islice(_inputs(data), 2))
    is_one_text = len(inputs) == 1 and (inputs == data.options.get("text") or _is_text_column(data, inputs[0]))
    return _texts(data, inputs[0]) if is_one_text else data


def _split_labels(X: pd.DataFrame, target: pd.Series, name: str, notes: list[str]) -> tuple[pd.DataFrame, Array]:
    decimal = None
    if is_text(cells := as_cells(target.iloc[:200])) and any("," in text or "." in text for text in sample(cells, 200)):
        decimal = table_mark(as_cells(column) for _, column in X.iloc[:200, :50].items())
    y, keep, label_notes = clean_labels(target, decimal=decimal)
    if not keep.all() and (blank := blank_rows(X[~keep]) & blank_rows(target[~keep].to_frame())).any():
        rows = np.delete(np.arange(len(X)), np.flatnonzero(~keep)[blank])
        X = X.iloc[rows].reset_index(drop=True)
        y, keep, label_notes = clean_labels(target.iloc[rows], decimal=decimal)
    if not keep.any():
        raise InputError(f"The target {quoted(target.name)} is empty in every row of {name}. Choose another column.")
    notes += unlabelled_notes(keep) + label_notes
    return X if keep.all() else X[keep], y


def _encoder_options(options: TableOptions, names: list[str], X: pd.DataFrame) -> StatedTypes:
    stated: StatedTypes = {"date_format": options.date_format or ""}
    for option, purpose in _COLUMN_TYPES.items():
        found = find_columns(getattr(options, option), names, f"to read as {purpose}")
        stated[option] = [name for name in found if name in X]
    return {option: value for option, value in stated.items() if value}


def _is_stated(data: Dataset, column: str) -> bool:
    return any(column in data.options.get(option, ()) for option in _COLUMN_TYPES)


def _holds_image_paths(data: Dataset, column: str) -> bool:
    if _is_stated(data, column):
        return False
    paths = sample(as_strings(as_cells(data.X[column].iloc[:20])), 20)
    return sum(map(is_image_name, paths)) > len(paths) / 2


def _is_text_column(data: Dataset, column: str) -> bool:
    return not _is_stated(data, column) and is_free_text(as_cells(data.X[column]))


def _inputs(data: Dataset) -> Iterator[str]:
    """The columns that are not identifiers."""
    return (name for name in data.X if _is_stated(data, name) or not _is_identifier(name, as_cells(data.X[name])))


def _is_identifier(name: str, cells: Cells) -> bool:
    if is_text(cells):
        return is_id_name(name) and (len(cells) == 1 or is_text_identifier(name, cells))
    return cells.dtype.kind in "iuf" and is_number_identifier(name, cells)


def _texts(data: Dataset, column: str) -> Dataset:
    texts = [text or "" for text in as_strings(as_cells(data.X[column])).to_pylist()]
    ids = data.X.drop(columns=column).reset_index(drop=True) if data.X.shape[1] > 1 else None
    return replace(data, X=texts, kind="text", ids=ids, column=column, options={})


def _images(data: Dataset, column: str, folder: Path, required: bool) -> Dataset:
    paths = image_paths(data.X[column], folder) or image_paths(data.X[column], Path())
    if paths is None:
        problem = f"The column {quoted(column)} names images, but most of them are not in {os.fspath(folder)!r}."
        if required:
            raise InputError(f"{problem} Give each path in full, or relative to that folder.")
        data.notes.append(f"{problem} They were not read.")
        return data
    ids, y = data.X, data.y
    if y is not None:
        if set(_inputs(data)) - {column}:
            data.notes.append(f"Only the images in {quoted(column)} are inputs. Drop it to learn from the others.")
        if unreadable := find_unreadable(paths):
            named = listed([*unreadable.values()], width=200)
            data.notes.append(f"Left out {counted(len(unreadable), 'unreadable image')}: {named}.")
            rows = np.delete(np.arange(len(paths)), list(unreadable))
            paths, ids, y = [paths[row] for row in rows], ids.iloc[rows], y[rows]
    return replace(
        data, X=paths, y=y, kind="image", ids=ids.reset_index(drop=True), column=column, options={}, files=paths
    )
