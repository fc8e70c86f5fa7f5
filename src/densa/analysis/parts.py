"""Inputs cut into the parts that a person would name: a table's columns, a picture's regions, a text's words.

Occlusion and permutation both ask what the model says when one part of a row comes from another row.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise, product
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from densa.analysis.subject import Subject, count_rows
from densa.encoding.table.columns import ABSENT, Category, Date, LeftOut, Number, Scaled
from densa.encoding.text.tokens import PLAIN, RICH, Tokeniser
from densa.io.values.cells import as_strings, is_text

Index = NDArray[np.int64]

MOST_COLUMNS = 1_000

# A frame costs time for each of its columns, once for every few columns that are tried.
_FRAME_CELLS = 200_000
_BATCH_VALUES = 2**22
_MILLISECONDS_A_DAY = 86_400_000
_TYPICAL_ROWS = 12


@dataclass(frozen=True, eq=False)
class Parts:
    """`values` holds rows that the model takes, and `names` has an entry for each part of a row."""

    values: Any
    names: list[str]

    def mixed(self, rows: Index, parts: Index, donors: Index) -> Any:
        """For each i, the row `rows[i]` with its part `parts[i]` taken from the row `donors[i]`."""
        raise NotImplementedError

    def batches(self, rows: Index, parts: Index, donors: Index) -> Iterator[Any]:
        """The same, a few megabytes at a time."""
        is_sparse = sparse.issparse(self.values)
        width = self.values.nnz // self.values.shape[0] + 1 if is_sparse else math.prod(self.values.shape[1:])
        size = min(max(16, _BATCH_VALUES // width), 16_384)
        for start in range(0, len(rows), size):
            yield self.mixed(*(index[start : start + size] for index in (rows, parts, donors)))

    def followed_by(self, more: Any) -> Self:
        if isinstance(self.values, pd.DataFrame):
            return replace(self, values=pd.concat([self.values, more], ignore_index=True))
        if sparse.issparse(self.values):
            return replace(self, values=sparse.vstack([self.values, sparse.csr_matrix(more)], format="csr"))
        return replace(self, values=np.concatenate([self.values, more.toarray() if sparse.issparse(more) else more]))


@dataclass(frozen=True, eq=False)
class Columns(Parts):
    """`values` is a parsed frame, or where all are numbers a matrix, with each named column at one of `places`."""

    places: Index

    def frame(self, chosen: Index) -> pd.DataFrame:
        if isinstance(self.values, pd.DataFrame):
            return self.values.iloc[:, chosen]
        return pd.DataFrame(self.values[:, self.places[chosen]], columns=[self.names[at] for at in chosen])

    def mixed(self, rows: Index, parts: Index, donors: Index) -> Any:
        values = self.values
        if isinstance(values, pd.DataFrame):
            columns = enumerate(values.items())
            return pd.DataFrame({name: c.array.take(np.where(parts == at, donors, rows)) for at, (name, c) in columns})
        mixed, at, parts = values[rows], np.arange(len(rows)), self.places[parts]
        if not sparse.issparse(values):
            mixed[at, parts] = values[donors, parts]
            return mixed
        change = np.ravel(values[donors, parts]).astype(np.float64) - np.ravel(values[rows, parts])
        return mixed + sparse.csr_matrix((change, (at, parts)), mixed.shape)


@dataclass(frozen=True, eq=False)
class Regions(Parts):
    """`values` is (n, height, width, channels). Each of `boxes` is a region's top, bottom, left and right."""

    boxes: Index

    def mixed(self, rows: Index, parts: Index, donors: Index) -> Any:
        mixed = self.values[rows]
        for part in np.unique(parts):
            top, bottom, left, right = self.boxes[part]
            mixed[parts == part, top:bottom, left:right] = self.values[donors[parts == part], top:bottom, left:right]
        return mixed


def columns_of(subject: Subject, X: Any) -> Columns:
    """Parsed once, a cell means the same beside any other, whatever its file's decimal mark or order of dates."""
    if not subject.encoder:
        return Columns(X, subject.names(), np.arange(subject.n_features))
    cells = subject.encoder.cells(X)
    mark = subject.encoder.decimal_mark(cells)
    used, known = used_columns(subject), subject.encoder.columns
    parsed = {column.name: _parsed(column, cells[column.name], mark) for column in used}
    if not all(isinstance(column, Number) for column in used):
        return Columns(pd.DataFrame(parsed), list(parsed), np.arange(len(used)))
    # The encoder takes a matrix many times faster than a wide frame.
    matrix = np.zeros((count_rows(X), len(known)))
    places = np.flatnonzero([column.name in parsed for column in known])
    matrix[:, places] = np.transpose(list(parsed.values()))
    return Columns(matrix, list(parsed), places)


def worth_trying(subject: Subject, cut: Columns) -> Index:
    """Every column; or of very many, those whose first-layer weights, and spread, give them most say."""
    say, values = strengths(subject), cut.values
    most = min(MOST_COLUMNS, max(50, _FRAME_CELLS // len(say))) if isinstance(values, pd.DataFrame) else MOST_COLUMNS
    if len(say) <= most:
        return np.arange(len(say))
    if sparse.issparse(values):
        say = say * np.ravel(abs(values).mean(axis=0))
    elif not subject.encoder and len(values) > 1:
        say = say * values.std(axis=0)
    return np.sort(np.argsort(-say, kind="stable")[:most])


def as_written(subject: Subject, X: Any, chosen: Index) -> pd.DataFrame:
    """Some of the columns that the model reads, with their cells as they came. No other column can be had."""
    if not subject.encoder:
        names, values = subject.names(), X[:, chosen]
        return pd.DataFrame(values.toarray() if sparse.issparse(X) else values, columns=[names[at] for at in chosen])
    cells = list(subject.encoder.cells(X).items())
    return pd.DataFrame({name: _as_array(own) for name, own in (cells[at] for at in chosen)})


def used_columns(subject: Subject) -> list[Any]:
    return [column for column in subject.encoder.columns if not isinstance(column, LeftOut)]


def typical_rows(subject: Subject) -> Any:
    """What stands in for other rows when there are none: training medians, a spread of categories, and no text.

    A bare network keeps nothing about its training rows, so it gets zeros.
    """
    if not subject.encoder:
        return np.zeros((1, subject.n_features), np.uint8)
    places, rows = (np.arange(_TYPICAL_ROWS) + 0.5) / _TYPICAL_ROWS, {}
    for column in used_columns(subject):
        if isinstance(column, Number | Date):
            rows[column.name] = _quantities(column, np.full(_TYPICAL_ROWS, column.fill))
        elif isinstance(column, Scaled):
            rows[column.name] = pd.array(np.where(places < column.fill, "true", "false"), "str")
        else:
            levels = getattr(column, "levels", None) or [""]
            rows[column.name] = pd.array([levels[int(place * len(levels))] for place in places], "str")
    return pd.DataFrame(rows)


def strengths(subject: Subject) -> NDArray[np.float64]:
    """How large each column's first-layer weights are."""
    squares = np.zeros(subject.n_features)
    for columns, weights in subject.first_layers():
        squares[columns] += np.square(weights, dtype=np.float64).sum(axis=1)
    if subject.encoder:
        squares = np.array([squares[features].sum() for features in subject.encoder.groups.values()])
    return np.asarray(np.sqrt(squares))


def pixels_of(subject: Subject, X: Any) -> NDArray[Any]:
    """Images as (n, height, width, channels), with values that the model takes."""
    if subject.encoder:
        return np.asarray(subject.encoder.pictures(X))
    return np.asarray(X.toarray() if sparse.issparse(X) else X).reshape(count_rows(X), *subject.picture_shape)


def regions_of(subject: Subject, X: Any, most_across: int) -> Regions:
    """A grid of regions, each at least two pixels a side."""
    pixels = pixels_of(subject, X)
    downs, acrosses = (
        list(pairwise(np.linspace(0, side, max(1, min(most_across, side // 2)) + 1).round().astype(int).tolist()))
        for side in pixels.shape[1:3]
    )
    boxes = [(*down, *across) for down, across in product(downs, acrosses)]
    names = [f"rows {top + 1}-{bottom}, columns {left + 1}-{right}" for top, bottom, left, right in boxes]
    return Regions(pixels, names, np.array(boxes))


def tokeniser(subject: Subject) -> Tokeniser:
    return PLAIN if subject.encoder.plain else RICH


def _parsed(column: Any, cells: Any, mark: str | None) -> Any:
    if isinstance(column, Number | Date):
        return _quantities(column, np.asarray(column.read(cells, mark), np.float64))
    written = _as_array(as_strings(cells))
    if isinstance(column, Category):
        positions = column.read(cells)
        written[positions >= 0] = np.array(column.levels, object)[positions[positions >= 0]]
        written[positions == ABSENT] = None
    return written


def _quantities(column: Any, values: NDArray[np.float64]) -> NDArray[Any]:
    return np.round(values * _MILLISECONDS_A_DAY).astype("datetime64[ms]") if isinstance(column, Date) else values


def _as_array(cells: Any) -> Any:
    return pd.array(cells.to_pandas(), "str") if is_text(cells) else cells
