"""Tables, as their original columns; and an MLP's matrix, dense or sparse, as its own."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray
from scipy import sparse

from densa._util.types import Array, Floats, Indices, State
from densa.analysis.kinds.base import MOST_MEASURED, Ends, View
from densa.analysis.probing import Parts, some_rows
from densa.encoding.table import TableEncoder
from densa.encoding.table.column_fitting import DROPPED
from densa.encoding.table.columns import ABSENT, Category, Column, Date, LeftOut, Mixed, Number, Scaled, Text
from densa.io.dataset import Inputs
from densa.io.values.cells import Cells, as_strings, is_text
from densa.models.inputs import count_rows, take

_MOST_COLUMNS = 1_000
_MOST_COMPARED = 20_000  # a sketch then shows an overlap of 4%
_MOST_CELLS_MEASURED = 2**23
# A frame costs time for each of its columns, once for every few columns that are tried.
_FRAME_CELLS = 200_000
_BUDGET_PER_ROW, _MOST_DONORS, _TYPICAL_ROWS = 2e9, 24, 12
_TYPE_OPTIONS = {"categorical": Category, "numeric": Number, "text": Text}


@dataclass(frozen=True, eq=False)
class TableParts(Parts):
    """`values` is a parsed frame, or where all are numbers a matrix, with each column at one of `places`."""

    places: Indices

    def mixed(self, rows: Indices, parts: Indices, donors: Indices) -> Inputs:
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


class TableView(View):
    kind = "table"
    encoder: TableEncoder | None

    @cached_property
    def used(self) -> list[Column]:
        """The encoder's columns that are not left out."""
        return [column for column in self.encoder.columns if not isinstance(column, LeftOut)] if self.encoder else []

    @cached_property
    def names(self) -> list[str]:
        """The columns that the model reads."""
        return [column.name for column in self.used] or self.feature_names()

    @cached_property
    def strengths(self) -> Floats:
        """How large each column's first-layer weights are. A trend's columns need none, so they rank first."""
        ensemble, squares = self.ensemble, np.zeros(self.ensemble.n_features)
        origins = ensemble.derived.origins if ensemble.derived else np.arange(len(squares))
        reads = [origins if member.columns is None else origins[member.columns] for member in ensemble.members]
        for member, read in zip(ensemble.members, reads, strict=True):
            np.add.at(squares, read, np.square(member.weights.coefs[0], dtype=np.float64).sum(axis=1))
        for member, read in zip(ensemble.members, reads, strict=True):
            if member.trend:
                squares[read[member.trend.columns]] = squares.max() + 1
        return np.sqrt([squares[group].sum() for group in self.encoder.groups.values()] if self.encoder else squares)

    @property
    def n_compared(self) -> int:
        return max(super().n_compared, min(_MOST_COMPARED, _MOST_CELLS_MEASURED // self.ensemble.n_features))

    def as_written(self, X: Inputs, chosen: Indices) -> pd.DataFrame:
        """Return some of the columns that the model reads, with their cells as they came. No other can be had."""
        names = [self.names[at] for at in chosen]
        if self.encoder:
            cells = self.encoder.cells(X)
            return pd.DataFrame({name: _as_array(cells[name]) for name in names})
        values = X[:, chosen].toarray() if isinstance(X, sparse.csr_matrix) else np.asarray(X)[:, chosen]
        return pd.DataFrame(values, columns=names)

    def parts(self, X: Inputs) -> TableParts:
        """Take every column; or of very many, those whose first-layer weights, and spread, give them most say."""
        values, places = self._parsed(X)
        tried, most = np.arange(len(places)), _MOST_COLUMNS
        if isinstance(values, pd.DataFrame):
            most = min(most, max(50, _FRAME_CELLS // len(places)))
        if len(places) > most:
            say = self.strengths
            if sparse.issparse(values):
                say = say * np.ravel(abs(values).mean(axis=0))
            elif not self.encoder and len(values) > 1:
                say = say * values.std(axis=0)
            tried = np.sort(np.argsort(-say, kind="stable")[:most])
        return TableParts(values, pd.DataFrame({"input": [self.names[at] for at in tried]}, tried), places)

    def shuffling_cost(self) -> float:
        return self.cost() * min(len(self.names), _MOST_COLUMNS)

    def effects(self, X: Inputs, contrasts: Floats, background: object) -> pd.DataFrame:
        """Give each column other rows' values. A sparse row can lose only the columns that it has."""
        cut, n_rows = self.parts(X), len(contrasts)
        if isinstance(X, sparse.csr_matrix):
            tried = [row.indices[np.argsort(-abs(row.data) * self.strengths[row.indices])[:_MOST_COLUMNS]] for row in X]
            values = sparse.vstack([X, sparse.csr_matrix(self._typical_rows())], format="csr")
        else:
            tried, others = [cut.labels.index.to_numpy()] * n_rows, self._donors(background, len(cut.labels))
            is_frame = isinstance(others, pd.DataFrame)
            values = pd.concat([cut.values, others], ignore_index=True) if is_frame else np.vstack([cut.values, others])
        rows, parts = np.arange(n_rows).repeat(list(map(len, tried))), np.concatenate(tried)
        donors = np.tile(np.arange(n_rows, values.shape[0]), (len(rows), 1))
        effects = replace(cut, values=values).effects(self.ensemble, contrasts, rows, parts, donors)
        shown, places = np.unique(parts, return_inverse=True)
        cells = pd.Series(self.as_written(X, shown).astype(object).to_numpy()[rows, places], dtype=object)
        return pd.DataFrame({"row": rows, "input": [self.names[at] for at in parts], "value": cells, "effect": effects})

    def measure(self, X: Inputs, rows: Indices) -> tuple[Indices, pd.DataFrame, dict[str, Ends]]:
        if isinstance(X, sparse.csr_matrix):
            chosen = some_rows(len(rows), MOST_MEASURED)
            ends = {"inputs that are not zero": ("rows with few entries", "rows with many entries")}
            return chosen, pd.DataFrame(X[rows[chosen]].getnnz(axis=1), columns=list(ends)), ends
        chosen = some_rows(len(rows), min(MOST_MEASURED, max(1_000, _MOST_CELLS_MEASURED // np.shape(X)[1])))
        cut = self.parts(take(X, rows[chosen]))
        frame = pd.DataFrame(cut.values, copy=False).iloc[:, cut.places[cut.labels.index]]
        frame.columns = cut.labels["input"].tolist()
        texts = [column.name for column in self.used if isinstance(column, Text) and column.name in frame]
        lengths = pd.DataFrame({f"characters in {name}": frame[name].str.len().astype(float) for name in texts})
        return chosen, pd.concat([frame.drop(columns=texts), lengths], axis=1), {}

    def treatments(self) -> pd.DataFrame | None:
        """A column that the user dropped is not so much as named."""
        if not self.encoder:
            return None
        dropped = {c.name for c in self.encoder.columns if isinstance(c, LeftOut) and c.reason == DROPPED}
        return pd.DataFrame([line for line in self.encoder.describe() if line["input"] not in dropped])

    def for_refit(self, X: Inputs) -> tuple[Inputs, State]:
        types = {name: [c.name for c in self.used if type(c) is kind] or None for name, kind in _TYPE_OPTIONS.items()}
        if isinstance(X, pd.DataFrame):
            return self.as_written(X, np.arange(len(self.used))), types | {"drop": None}
        return X, types

    def _parsed(self, X: Inputs) -> tuple[pd.DataFrame | sparse.csr_matrix, Indices]:
        """Parsed once, a cell means the same beside any other, whatever its file's decimal mark or order of dates."""
        if not self.encoder:
            return X, np.arange(len(self.names))
        cells = self.encoder.cells(X)
        mark = self.encoder.decimal_mark(cells)
        parsed = {column.name: _parsed_column(column, cells[column.name], mark) for column in self.used}
        if not all(type(column) is Number for column in self.used):
            return pd.DataFrame(parsed), np.arange(len(parsed))
        # The encoder takes a matrix many times faster than a wide frame.
        matrix = np.zeros((count_rows(X), len(self.encoder.columns)))
        places = np.flatnonzero([column.name in parsed for column in self.encoder.columns])
        matrix[:, places] = np.transpose(list(parsed.values()))
        return matrix, places

    def _donors(self, background: object, n_tried: int) -> pd.DataFrame | Array:
        if background is None:
            return self._parsed(self._typical_rows())[0]
        X, n_donors = (
            self.ensemble.inputs(background),
            np.clip(_BUDGET_PER_ROW / self.cost() / n_tried, 2, _MOST_DONORS),
        )
        X = take(X, some_rows(count_rows(X), int(n_donors)))
        return X.toarray() if isinstance(X, sparse.csr_matrix) else self._parsed(X)[0]

    def _typical_rows(self) -> Inputs:
        """Training medians, a spread of categories, and no text. An MLP keeps nothing of its rows, so it gets zeros."""
        if not self.encoder:
            return np.zeros((1, self.ensemble.n_features), np.uint8)
        places, rows = (np.arange(_TYPICAL_ROWS) + 0.5) / _TYPICAL_ROWS, {}
        for column in self.used:
            if isinstance(column, Number | Date):
                rows[column.name] = _quantities(column, np.full(_TYPICAL_ROWS, column.fill))
            elif isinstance(column, Scaled):
                rows[column.name] = pd.array(np.where(places < column.fill, "true", "false"), "str")
            else:
                levels = column.levels if isinstance(column, Category) and column.levels else [""]
                rows[column.name] = pd.array([levels[int(place * len(levels))] for place in places], "str")
        return pd.DataFrame(rows)


def _parsed_column(column: Column, cells: Cells, mark: str | None) -> ExtensionArray | Array:
    if isinstance(column, Number | Date) and not isinstance(column, Mixed):
        return _quantities(column, np.asarray(column.read(cells, mark), np.float64))
    written = _as_array(as_strings(cells))
    if isinstance(column, Category):
        positions = column.read(cells)
        written[positions >= 0] = np.array(column.levels, object)[positions[positions >= 0]]
        written[positions == ABSENT] = None
    return written


def _quantities(column: Column, values: Floats) -> ExtensionArray | Array:
    return column.as_times(values).array if isinstance(column, Date) else values


def _as_array(cells: Cells) -> ExtensionArray | Array:
    return pd.array(cells.to_pandas(), "str") if is_text(cells) else cells
