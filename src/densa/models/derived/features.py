"""The fitted step from a table encoder's matrix to the matrix that its networks read."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from densa._util.types import Array, Floats, Indices, State
from densa.encoding.table.columns import BEND
from densa.engine.maths.activations import Value
from densa.engine.rows import Rows
from densa.errors import InputError
from densa.models.derived.trend import unbent

PAIR_BASE = 2.0**24  # above any level's number, so that a pair of them is one exact float64
KEY_STEPS = 2048  # in a scaled number's unit: values that differ only by rounding share a key
LARGEST_DIFFERENCE = 5.0
CHUNK_CELLS = 2**19


@dataclass(frozen=True, eq=False)
class Differences:
    """`asinh(w_1 g(x_1) + w_2 g(x_2) + offset)` for each pair of numbers, where `g` is the logarithm if it has a floor.

    `offsets` has an entry for each pair. The other arrays have all the first numbers, and then all the second ones.
    A number `x` is its feature, with the log tails of this `bend` undone, times `spreads` plus `centres`.
    """

    columns: Indices
    bend: float
    centres: Floats
    spreads: Floats
    floors: Floats
    weights: Floats
    offsets: Floats

    def terms(self, features: Value) -> Value:
        """From `columns` of the matrix, as float64: an array, or a tensor of an ONNX graph."""
        x, is_ratio = unbent(features, self.bend) * self.spreads + self.centres, self.floors > 0
        return np.where(is_ratio, np.log(np.maximum(x, np.where(is_ratio, self.floors, 1))), x)

    def of(self, features: Value) -> Value:
        terms, (first, second) = self.terms(features) * self.weights, np.split(np.arange(len(self.columns)), 2)
        z = terms.take(first, axis=1) + terms.take(second, axis=1) + self.offsets
        return np.clip(BEND * np.arcsinh(z / BEND), -LARGEST_DIFFERENCE, LARGEST_DIFFERENCE)


@dataclass(frozen=True, eq=False)
class Cosines:
    """`amplitudes * cos(frequencies * u)`. `u` is the sum of one number's bins, which rises with its rank.

    `bins` has the first column and the end of each number's bins, and `numbers` which of them each cosine reads.
    """

    bins: Indices
    numbers: Indices
    frequencies: Floats
    amplitudes: Floats

    def of(self, sums: Value) -> Value:
        return np.cos(sums.take(self.numbers, axis=1) * self.frequencies.astype(sums.dtype)) * self.amplitudes.astype(
            sums.dtype
        )


@dataclass(frozen=True, eq=False)
class TargetMeans:
    """What the targets of the training rows were, for each value of one column or of a pair.

    `values` has a row for each of `keys`: the shrunken means, then the logarithm of the count. Other keys get zeros.
    For a number, the means are of what a smooth curve leaves, so that a new value falls back on that curve.
    """

    columns: Indices
    is_number: bool
    keys: Floats
    values: Array

    @cached_property
    def _index(self) -> tuple[pd.Index, Array]:
        return pd.Index(self.keys), np.vstack([self.values, np.zeros((1, self.values.shape[1]), self.values.dtype)])

    def keys_of(self, features: Value) -> Value:
        """A key for each row, from `columns` of the matrix as float64: an array, or a tensor of an ONNX graph."""
        first = features.take(0, axis=1)
        if self.is_number:
            return np.floor(first * KEY_STEPS + 0.5)
        return first + PAIR_BASE * features.take(1, axis=1) if len(self.columns) > 1 else first

    def of(self, matrix: Array) -> Array:
        (index, values), keys = self._index, self.keys_of(matrix[:, self.columns].astype(np.float64))
        return np.asarray(values.take(index.get_indexer(keys), axis=0))


@dataclass(frozen=True, eq=False)
class WordScores:
    """A linear model of the targets on the `words` of one text column, which are columns of the encoder's matrix."""

    words: Indices
    weights: Array


@dataclass(frozen=True, eq=False)
class Indicators:
    """1 where each of `columns` has its level's number in `codes`, and then where a text has each of `words`.

    Means and scores carry a level's or a word's own effect. These let a network learn how it changes other effects.
    """

    columns: Indices
    codes: Floats
    words: Indices

    def __len__(self) -> int:
        return len(self.columns) + len(self.words)


@dataclass(frozen=True, eq=False)
class Derived:
    """The networks' matrix is: indicators, the encoder's `runs`, differences, means, word scores, and cosines.

    The first run is the bins. In this order, each kind of network reads neighbouring columns.
    `n_dense` is the number of the encoder's columns that are not words.
    """

    n_dense: int
    indicators: Indicators
    runs: Indices
    differences: Differences
    means: list[TargetMeans]
    words: list[WordScores]
    cosines: Cosines

    @cached_property
    def origins(self) -> Indices:
        """For each of its columns, the first of the encoder's that it comes from."""
        parts = [self.indicators.columns, self.indicators.words, *(np.arange(*run) for run in self.runs)]
        parts += [self.differences.columns[: len(self.differences.offsets)]]
        parts += [np.full(table.values.shape[1], table.columns[0]) for table in self.means]
        parts += [np.full(scores.weights.shape[1], scores.words[0]) for scores in self.words]
        return np.concatenate([*parts, self.cosines.bins[self.cosines.numbers, 0]])

    @property
    def width(self) -> int:
        return len(self.origins)

    @property
    def learned(self) -> slice:
        """The columns that depend on the targets."""
        start = len(self.indicators) + int(np.diff(self.runs).sum()) + len(self.differences.offsets)
        return slice(start, self.width - len(self.cosines.numbers))

    def transform(self, rows: Rows, learned: Array | None = None, wanted: slice = slice(None)) -> Rows:
        """The `wanted` columns for encoded rows. `learned` stands in for the means and the word scores."""
        first, end, _ = wanted.indices(self.width)
        out, size = np.empty((len(rows), end - first), rows.dtype), max(256, CHUNK_CELLS // self.width)
        for chunk in (slice(start, start + size) for start in range(0, len(rows), size)):
            data, at = rows.data[chunk if rows.index is None else rows.index[chunk]], 0
            for width, make in self._blocks(data, None if learned is None else learned[chunk]):
                low, high = max(first, at), min(end, at + width)
                if low < high:
                    out[chunk, low - first : high - first] = make()[:, low - at : high - at]
                at += width
        return Rows(out, is_finite=rows.is_finite)

    def _blocks(self, data: Array, learned: Array | None) -> list[tuple[int, Callable[[], Array]]]:
        """The width of each kind of feature, and how to compute it."""
        dense, pairs, cosines = dense_part(data, self.n_dense), self.differences, self.cosines

        def looked_up() -> Array:
            scores = [data[:, own.words] @ own.weights for own in self.words]
            return np.hstack([*(table.of(dense) for table in self.means), *scores])

        def indicated() -> Array:
            own, has_level = self.indicators, dense[:, self.indicators.columns] == self.indicators.codes
            return np.hstack([has_level, dense_part(data[:, own.words], len(own.words)) != 0])

        def sums() -> Array:
            # In float64 a sum of bins is exact, whatever its order.
            return np.column_stack([dense[:, a:b].sum(axis=1, dtype=np.float64) for a, b in cosines.bins])

        return [
            (len(self.indicators), indicated),
            *((end - start, lambda run=slice(start, end): dense[:, run]) for start, end in self.runs),
            (len(pairs.offsets), lambda: pairs.of(dense[:, pairs.columns].astype(np.float64))),
            (self.learned.stop - self.learned.start, looked_up if learned is None else lambda: learned),
            (len(cosines.numbers), lambda: cosines.of(sums().astype(np.float32))),
        ]

    def get_state(self) -> State:
        return asdict(self)

    @classmethod
    def from_state(cls, state: State, n_features: int) -> Self:
        """Rebuild it for an encoder of that width. A malformed part raises as it is tried on a row."""
        derived = cls(
            int(state["n_dense"]),
            Indicators(**state["indicators"]),
            state["runs"],
            Differences(**state["differences"]),
            [TargetMeans(**table) for table in state["means"]],
            [WordScores(**scores) for scores in state["words"]],
            Cosines(**state["cosines"]),
        )
        tables = derived.means
        if not (
            derived.n_dense <= n_features
            and 0 <= derived.runs.min() <= derived.runs.max() <= derived.n_dense
            and all(len(table.keys) == len(table.values) and table._index[0].is_unique for table in tables)
            and np.isfinite(derived.transform(Rows(np.zeros((1, n_features)))).data).all()
        ):
            raise InputError("its derived features don't fit its encoder.")
        return derived


def dense_part(data: Array, n_dense: int) -> Array:
    """The first columns of an encoder's matrix, which is sparse if it also has words."""
    return data if isinstance(data, np.ndarray) else data[:, :n_dense].toarray()
