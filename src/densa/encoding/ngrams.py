"""Counting runs of consecutive symbols (words or characters) in many rows at once."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

MIN_ROWS = 2
"""A run is learnt only if this many rows have it, so that a model never holds what only one row said."""

_SYMBOL_BITS = 32
_SYMBOL_MASK = (1 << _SYMBOL_BITS) - 1


@dataclass(frozen=True)
class NGrams:
    """The known runs, as a tree with one sorted array of keys for each length. Columns follow the same order.

    A run's key is `parent * 2**32 + symbol`: `symbol` is its last, and `parent` is the position, among the runs that
    are one shorter, of the run before that symbol (0 for a run of one).

    Methods take `symbols`, all rows end to end (negative where unknown), and `starts`, where each row begins.
    """

    levels: list[NDArray[np.int64]]

    def __len__(self) -> int:
        return sum(map(len, self.levels))

    @classmethod
    def learn(cls, symbols: NDArray[Any], starts: NDArray[Any], longest: int) -> tuple[Self, sparse.csr_matrix]:
        """Find the runs that occur in `MIN_ROWS` rows or more, and count them in each row."""
        levels, blocks = [], []
        runs = None
        for length in range(1, longest + 1):
            at, keys = _extend(runs, symbols, starts)
            coded = pc.dictionary_encode(keys)
            codes, distinct = coded.indices.to_numpy(), coded.dictionary.to_numpy()
            counts = _count(at, codes, starts, len(distinct))
            kept = np.flatnonzero(np.diff(counts.indptr) >= MIN_ROWS)
            kept = kept[np.argsort(distinct[kept])]
            levels.append(distinct[kept])
            blocks.append(counts[:, kept])
            if length < longest:
                position = np.full(len(distinct), -1, np.int32)
                position[kept] = np.arange(len(kept))
                runs = np.full(len(symbols), -1, np.int32)
                runs[at] = position[codes]
        return cls(levels), sparse.hstack(blocks, format="csc").tocsr()

    def count(self, symbols: NDArray[Any], starts: NDArray[Any]) -> sparse.csr_matrix:
        """How often each row has each known run."""
        blocks = [
            _count(at := runs >= 0, runs[at], starts, len(level))
            for level, runs in zip(self.levels, self.find(symbols, starts), strict=True)
        ]
        return sparse.hstack(blocks, format="csc").tocsr()

    def find(self, symbols: NDArray[Any], starts: NDArray[Any]) -> list[NDArray[np.int32]]:
        """For each length, the position in its level of the run that ends at each symbol, or -1."""
        found: list[NDArray[np.int32]] = []
        for level in self.levels:
            at, keys = _extend(found[-1] if found else None, symbols, starts)
            runs = np.full(len(symbols), -1, np.int32)
            if len(level):
                coded = pc.dictionary_encode(keys)
                distinct = coded.dictionary.to_numpy()
                position = np.searchsorted(level, distinct).clip(max=len(level) - 1)
                runs[at] = np.where(level[position] == distinct, position, -1)[coded.indices.to_numpy()]
            found.append(runs)
        return found

    def select(self, columns: NDArray[np.bool_]) -> Self:
        """Only the chosen runs, which must include the parent of each."""
        levels = []
        renumbered = np.zeros(1, np.int64)
        for level, chosen in zip(self.levels, self._by_level(columns), strict=True):
            levels.append(renumbered[level[chosen] >> _SYMBOL_BITS] << _SYMBOL_BITS | level[chosen] & _SYMBOL_MASK)
            renumbered = np.cumsum(chosen) - 1
        return type(self)(levels)

    def renumber(self, new_symbol: NDArray[Any]) -> Self:
        """The same runs with other numbers for their symbols, which must keep their order."""
        return type(self)([level & ~_SYMBOL_MASK | new_symbol[level & _SYMBOL_MASK] for level in self.levels])

    def symbols(self) -> NDArray[np.int64]:
        """Each symbol that some run has, in order."""
        return np.unique(np.concatenate(self.levels) & _SYMBOL_MASK)

    def spell(self) -> list[tuple[int, ...]]:
        """The symbols of each run."""
        spelt: list[tuple[int, ...]] = []
        parents: list[tuple[int, ...]] = [()]
        for level in self.levels:
            parents = [(*parents[key >> _SYMBOL_BITS], key & _SYMBOL_MASK) for key in level.tolist()]
            spelt += parents
        return spelt

    def is_consistent(self, n_symbols: int) -> bool:
        n_parents = [1, *map(len, self.levels)]
        return all(
            level.dtype == np.int64
            and level.ndim == 1
            and (np.diff(level, prepend=-1) > 0).all()
            and (level >> _SYMBOL_BITS < n).all()
            and (level & _SYMBOL_MASK < n_symbols).all()
            for level, n in zip(self.levels, n_parents, strict=False)
        )

    def _by_level(self, values: NDArray[Any]) -> list[NDArray[Any]]:
        return np.split(values, np.cumsum([len(level) for level in self.levels], dtype=np.intp))[:-1]


def _extend(
    shorter: NDArray[Any] | None, symbols: NDArray[Any], starts: NDArray[Any]
) -> tuple[NDArray[np.bool_], NDArray[np.int64]]:
    """Where a known shorter run is followed by a symbol in the same row, and the key of each such longer run."""
    at = symbols >= 0
    if shorter is None:
        return at, symbols[at].astype(np.int64)
    at[1:] &= shorter[:-1] >= 0
    at[starts[starts < len(symbols)]] = False
    keys = shorter[:-1][at[1:]].astype(np.int64)
    keys <<= _SYMBOL_BITS
    keys |= symbols[at]
    return at, keys


def _count(at: NDArray[np.bool_], columns: NDArray[Any], starts: NDArray[Any], n_columns: int) -> sparse.csc_matrix:
    """Count `columns`, which has an entry wherever `at` is true. Transposing brings the repeats together unsorted."""
    row_starts = starts - np.searchsorted(np.flatnonzero(~at), starts)
    ones = np.ones(len(columns), np.float32)
    counts = sparse.csr_matrix((ones, columns, row_starts), shape=(len(starts) - 1, n_columns)).tocsc()
    counts.sum_duplicates()
    return counts
