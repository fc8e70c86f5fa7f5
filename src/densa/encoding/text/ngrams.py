"""Counting runs of consecutive symbols (words or characters) in many rows at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from densa._util.threads import thread_map

Block = tuple[NDArray[np.int32], NDArray[np.int64]]
"""A few rows, small enough for the cache: their symbols end to end (negative if unknown), and where each begins."""

_SYMBOL_BITS = 32
_SYMBOL_MASK = (1 << _SYMBOL_BITS) - 1


@dataclass(frozen=True)
class NGrams:
    """The known runs, as a tree with one sorted array of keys for each length. Columns follow the same order.

    A run's key is `parent * 2**32 + symbol`: `symbol` is its last, and `parent` is the position, among the runs that
    are one shorter, of the run before that symbol (0 for a run of one).

    Only runs that two rows share are learnt, so that a model never holds what one row alone said.
    """

    levels: list[NDArray[np.int64]]

    def __len__(self) -> int:
        return sum(map(len, self.levels))

    @classmethod
    def learn(cls, blocks: Sequence[Block], longest: int) -> tuple[Self, sparse.csr_matrix]:
        """Find the runs that occur in two rows or more, and count them in each row."""
        searches = [_Search(*block) for block in blocks]
        levels = []
        for _ in range(longest):
            sightings = np.concatenate(thread_map(_Search.sightings, searches))
            sightings.sort()
            repeats = sightings[1:][sightings[1:] == sightings[:-1]]
            levels.append(repeats[_firsts(repeats)])
            thread_map(partial(_Search.match, level=levels[-1]), searches)
        return cls(levels), _stack(thread_map(partial(_Search.count, levels=levels), searches))

    def count(self, blocks: Sequence[Block]) -> sparse.csr_matrix:
        """How often each row has each known run."""
        return _stack(thread_map(lambda block: self._search(block).count(self.levels), blocks))

    def find(self, block: Block) -> list[NDArray[np.int32]]:
        """For each length, the position in its level of the run that ends at each symbol, or -1."""
        return self._search(block).found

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
        return np.flatnonzero(np.bincount(np.concatenate(self.levels) & _SYMBOL_MASK))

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

    def _search(self, block: Block) -> "_Search":
        search = _Search(*block)
        for level in self.levels:
            search.extend()
            search.match(level)
        return search


class _Search:
    """The runs of one block, found a length at a time: `extend` or `sightings`, and then `match`."""

    def __init__(self, symbols: NDArray[Any], starts: NDArray[Any]) -> None:
        self.symbols, self.starts = symbols, starts
        self.found: list[NDArray[np.int32]] = []

    def extend(self) -> None:
        """List the candidates: wherever a known run is followed by a known symbol in the same row."""
        self.at = at = self.symbols >= 0
        parents = np.zeros(1, np.int64)
        if self.found:
            at[1:] &= self.found[-1][:-1] >= 0
            at[self.starts[self.starts < len(at)]] = False
            parents = self.found[-1][:-1][at[1:]].astype(np.int64)
        coded = pc.dictionary_encode(parents << _SYMBOL_BITS | self.symbols[at])
        self.candidates, self.codes = coded.dictionary.to_numpy(), coded.indices.to_numpy()

    def sightings(self) -> NDArray[np.int64]:
        """Extend, and give each candidate once, or twice if more than one row has it."""
        self.extend()
        rows = self._rows()[self.at]
        some_row = np.empty(len(self.candidates), rows.dtype)
        some_row[self.codes] = rows
        shared = np.zeros(len(self.candidates), bool)
        shared[self.codes[some_row[self.codes] != rows]] = True
        return np.concatenate([self.candidates, self.candidates[shared]])

    def match(self, level: NDArray[np.int64]) -> None:
        runs = np.full(len(self.symbols), -1, np.int32)
        if len(level):
            order = np.argsort(self.candidates)  # searching in order stays in the cache
            position = np.empty(len(order), np.int32)
            position[order] = np.searchsorted(level, self.candidates[order]).clip(max=len(level) - 1)
            position[level[position] != self.candidates] = -1
            runs[self.at] = position[self.codes]
        self.found.append(runs)
        del self.at, self.candidates, self.codes

    def count(self, levels: list[NDArray[np.int64]]) -> sparse.csr_matrix:
        n_rows, first_columns = len(self.starts) - 1, np.cumsum([0, *map(len, levels)])
        rows = self._rows().astype(np.int64) << _SYMBOL_BITS
        cells = np.concatenate(
            [(rows + runs + first)[runs >= 0] for runs, first in zip(self.found, first_columns, strict=False)]
        )
        self.found = []
        cells.sort()
        firsts = np.flatnonzero(_firsts(cells))
        counts, cells = np.diff(firsts, append=len(cells)).astype(np.float32), cells[firsts]
        row_starts = np.searchsorted(cells, np.arange(n_rows + 1) << _SYMBOL_BITS)
        return sparse.csr_matrix((counts, cells.astype(np.int32), row_starts), shape=(n_rows, first_columns[-1]))

    def _rows(self) -> NDArray[np.int32]:
        return np.repeat(np.arange(len(self.starts) - 1, dtype=np.int32), np.diff(self.starts))


def _firsts(ordered: NDArray[Any]) -> NDArray[np.bool_]:
    firsts = np.ones(len(ordered), bool)
    firsts[1:] = ordered[1:] != ordered[:-1]
    return firsts


def _stack(parts: list[sparse.csr_matrix]) -> sparse.csr_matrix:
    return parts[0] if len(parts) == 1 else sparse.vstack(parts, format="csr")
