"""A frame to a `Dataset`: splitting off the target, and seeing whether the inputs are really texts or images."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from densa.errors import InputError
from densa.io.cells import as_cells, as_strings, is_text, listed, quoted, sample
from densa.io.dataset import Dataset
from densa.io.guess import is_free_text, is_id_name, is_number_identifier, is_text_identifier
from densa.io.labels import clean_labels
from densa.io.layout import blank_rows
from densa.io.numbers import table_mark
from densa.io.spelling import column_lookup, find_columns

Names = Sequence[str] | str | None

_TARGET_NAMES = ("target", "label", "labels", "class")
_IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pgm", ".ppm", ".avif")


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
    labelled: bool = True

    def find_target(self, names: Sequence[str]) -> str | None:
        """The target's column: by name, else by position; or with no target given, the one that is named as such."""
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

    def kept_as_text(self, names: Sequence[str]) -> set[str]:
        """The columns whose exact spelling matters."""
        if not self.labelled:
            return set(names)
        stated = find_columns(self.categorical, names, "to read as categories") + find_columns(
            self.text, names, "to read as text"
        )
        return {*stated, self.find_target(names) or ""}


def table_dataset(frame: Any, options: TableOptions, name: str, folder: Path, notes: list[str]) -> Dataset:
    """`name` is for messages, and paths of images are relative to `folder`."""
    if not len(frame):
        raise InputError(f"{name} has column names but no data rows. Add rows below the header.")
    empty = [column for column in frame if column.startswith("Unnamed: ") and blank_rows(frame[[column]]).all()]
    frame = frame.drop(columns=empty)
    names = frame.columns.tolist()
    target = options.find_target(names)
    dropped = find_columns(options.drop, names, "to drop")
    if target in dropped:
        raise InputError(f"{quoted(target)} is the target, so it can't be dropped.")
    X, y = frame.drop(columns=dropped if target is None else [*dropped, target]), None
    if not X.shape[1]:
        raise InputError(f"{name} has no column to learn from besides the target. Check its separator and header.")
    if options.labelled and target is not None:
        if options.target is None:
            notes.append(f"Took the column {quoted(target)} as the target, by its name.")
        X, y = _split_labels(X, frame[target], name, notes)
    data = Dataset(X, y, "table", target=target, notes=notes, options=_encoder_options(options, names, X))
    if options.column is not None:
        return _single_input(data, find_columns(options.column, X.columns.tolist(), "to read")[0], folder)
    column = _only_input(data)
    return data if column is None else _single_input(data, column, folder)


def _split_labels(X: Any, target: Any, name: str, notes: list[str]) -> tuple[Any, Any]:
    blank = blank_rows(target.to_frame())
    if blank.any() and (blank := blank & blank_rows(X)).any():
        X, target = X[~blank].reset_index(drop=True), target[~blank]
    decimal = table_mark(as_cells(column) for _, column in X.iloc[:1000, :50].items())
    y, keep, label_notes = clean_labels(target, decimal=decimal)
    if not keep.any():
        raise InputError(f"The target {quoted(target.name)} is empty in every row of {name}. Choose another column.")
    notes += label_notes
    return X if keep.all() else X[keep], y


def _encoder_options(options: TableOptions, names: list[str], X: Any) -> dict[str, Any]:
    stated: dict[str, Any] = {"date_format": options.date_format}
    for kind, purpose in (("categorical", "categories"), ("numeric", "numbers"), ("text", "text")):
        stated[kind] = [
            name for name in find_columns(getattr(options, kind), names, f"to read as {purpose}") if name in X
        ]
    return {option: value for option, value in stated.items() if value}


def _holds_image_paths(cells: Any) -> bool:
    paths = sample(cells, 20) if is_text(cells) else []
    return sum(path.lower().endswith(_IMAGE_SUFFIXES) for path in paths) > len(paths) / 2


def _only_input(data: Dataset) -> str | None:
    """The column of texts or image paths, if all that stands beside it is identifiers."""
    stated = {name: kind for kind in ("categorical", "numeric", "text") for name in data.options.get(kind, ())}
    inputs = []
    for name, column in data.X.items():
        cells = as_cells(column)
        if stated.get(name, "text") != "text":
            return None
        if name in stated or _holds_image_paths(cells) or is_free_text(cells):
            inputs.append(name)
        elif not _is_identifier(name, cells):
            return None
    return inputs[0] if len(inputs) == 1 else None


def _is_identifier(name: str, cells: Any) -> bool:
    if is_text(cells):
        return is_id_name(name) and (len(cells) == 1 or is_text_identifier(name, cells))
    return cells.dtype.kind in "iuf" and is_number_identifier(name, cells)


def _single_input(data: Dataset, column: str, folder: Path) -> Dataset:
    table, cells = data.X, as_strings(as_cells(data.X[column]))
    if column not in data.options.get("text", ()) and _holds_image_paths(cells):
        from densa.io.media import image_paths

        paths = image_paths(table[column], folder)
        if paths is None:
            return data
        data.X, data.kind, data.ids = paths, "image", table
    else:
        data.X, data.kind, data.ids = [text or "" for text in cells.to_pylist()], "text", table.drop(columns=column)
    data.ids = data.ids.set_axis(np.arange(len(table))) if data.ids.shape[1] else None
    data.column, data.options = column, {}
    return data
