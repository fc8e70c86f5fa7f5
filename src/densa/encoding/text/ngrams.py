"""Counting n-grams of symbols (words or characters) in many rows at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy import sparse

from densa._util.threads import thread_map
from densa._util.types import Indices, Mask

Block = tuple[NDArray[np.int32], Indices]
"""A few rows, small enough for the cache: their symbols end to end (negative if unknown), and where each begins."""

_SYMBOL_BITS = 32
_SYMBOL_MASK = (1 << _SYMBOL_BITS) - 1


@dataclass(frozen=True)
class NGrams:
    """The known n-grams, as a tree with one sorted array of keys for each length. Columns follow the same order.

    An n-gram's key is `parent * 2**32 + symbol`: `symbol` is its last, and `parent` is the position, among the
    n-grams that are one shorter, of the one before that symbol (0 for a unigram).

    Only n-grams that two rows share are learnt, so that a model never holds what one row alone said.
    """

    levels: list[Indices]

    def __len__(self) -> int:
        return sum(map(len, self.levels))

    @classmethod
    def learn(cls, blocks: Sequence[Block], longest: int, counted: Mask) -> tuple[Self, sparse.csr_matrix]:
        """Find the n-grams that occur in two or more of the `counted` rows, and count them in every row."""
        searches = [_Search(*block) for block in blocks]
        parts = np.split(counted, np.cumsum([len(starts) - 1 for _, starts in blocks[:-1]], dtype=np.intp))
        levels = []
        for _ in range(longest):
            sightings = np.concatenate(thread_map(lambda at: searches[at].sightings(parts[at]), range(len(parts))))
            sightings.sort()
            repeats = sightings[1:][sightings[1:] == sightings[:-1]]
            levels.append(repeats[_firsts(repeats)])
            thread_map(partial(_Search.match, level=levels[-1]), searches)
        return cls(levels), _stack(thread_map(partial(_Search.count, levels=levels), searches))

    def count(self, blocks: Sequence[Block]) -> sparse.csr_matrix:
        """Count each known n-gram in each row."""
        return _stack(thread_map(lambda block: self._search(block).count(self.levels), blocks))

    def find(self, block: Block) -> list[NDArray[np.int32]]:
        """For each length, find the position in its level of the n-gram that ends at each symbol, or -1."""
        return self._search(block).found

    def select(self, columns: Mask) -> Self:
        """Keep only the chosen n-grams, which must include the parent of each."""
        levels = []
        renumbered = np.zeros(1, np.int64)
        for level, chosen in zip(self.levels, self._by_level(columns), strict=True):
            levels.append(renumbered[level[chosen] >> _SYMBOL_BITS] << _SYMBOL_BITS | level[chosen] & _SYMBOL_MASK)
            renumbered = np.cumsum(chosen) - 1
        return type(self)(levels)

    def renumber(self, new_symbol: Indices) -> Self:
        """Give the symbols other numbers, which must keep their order."""
        return type(self)([level & ~_SYMBOL_MASK | new_symbol[level & _SYMBOL_MASK] for level in self.levels])

    def symbols(self) -> Indices:
        """List each symbol that some n-gram has, in order."""
        return np.flatnonzero(np.bincount(np.concatenate(self.levels) & _SYMBOL_MASK))

    def spell(self) -> list[tuple[int, ...]]:
        """List the symbols of each n-gram."""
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

    def _by_level(self, values: Mask) -> list[Mask]:
        return np.split(values, np.cumsum([len(level) for level in self.levels], dtype=np.intp))[:-1]

    def _search(self, block: Block) -> "_Search":
        search = _Search(*block)
        for level in self.levels:
            search.extend()
            search.match(level)
        return search


class _Search:
    """The n-grams of one block, found a length at a time: `extend` or `sightings`, and then `match`."""

    def __init__(self, symbols: NDArray[np.int32], starts: Indices) -> None:
        self.symbols, self.starts = symbols, starts
        self.found: list[NDArray[np.int32]] = []

    def extend(self) -> None:
        """List the candidates: wherever a known n-gram is followed by a known symbol in the same row."""
        self.at = at = self.symbols >= 0
        parents = np.zeros(1, np.int64)
        if self.found:
            at[1:] &= self.found[-1][:-1] >= 0
            at[self.starts[self.starts < len(at)]] = False
            parents = self.found[-1][:-1][at[1:]].astype(np.int64)
        coded = pc.dictionary_encode(parents << _SYMBOL_BITS | self.symbols[at])
        self.candidates, self.codes = coded.dictionary.to_numpy(), coded.indices.to_numpy()

    def sightings(self, counted: Mask) -> Indices:
        """Extend, and give each candidate once if one of the `counted` rows has it, or twice if more do."""
        self.extend()
        numbers = np.where(counted, np.arange(len(counted), dtype=np.int32), np.int32(-1))
        rows, codes = np.repeat(numbers, np.diff(self.starts))[self.at], self.codes
        if not counted.all():
            rows, codes = rows[kept := rows >= 0], codes[kept]
        some_row = np.full(len(self.candidates), -1, rows.dtype)
        some_row[codes] = rows
        shared = np.zeros(len(self.candidates), bool)
        shared[codes[some_row[codes] != rows]] = True
        return np.concatenate([self.candidates[some_row >= 0], self.candidates[shared]])

    def match(self, level: Indices) -> None:
        ngrams = np.full(len(self.symbols), -1, np.int32)
        if len(level):
            order = np.argsort(self.candidates)  # searching in order stays in the cache
            position = np.empty(len(order), np.int32)
            position[order] = np.searchsorted(level, self.candidates[order]).clip(max=len(level) - 1)
            position[level[position] != self.candidates] = -1
            ngrams[self.at] = position[self.codes]
        self.found.append(ngrams)
        del self.at, self.candidates, self.codes

    def count(self, levels: list[Indices]) -> sparse.csr_matrix:
        n_rows, first_columns = len(self.starts) - 1, np.cumsum([0, *map(len, levels)])
        rows = self._rows().astype(np.int64) << _SYMBOL_BITS
        cells = np.concatenate(
            [(rows + ngrams + first)[ngrams >= 0] for ngrams, first in zip(self.found, first_columns, strict=False)]
        )
        self.found = []
        cells.sort()
        firsts = np.flatnonzero(_firsts(cells))
        counts, cells = np.diff(firsts, append=len(cells)).astype(np.float32), cells[firsts]
        row_starts = np.searchsorted(cells, np.arange(n_rows + 1) << _SYMBOL_BITS)
        return sparse.csr_matrix((counts, cells.astype(np.int32), row_starts), shape=(n_rows, first_columns[-1]))

    def _rows(self) -> NDArray[np.int32]:
        return np.repeat(np.arange(len(self.starts) - 1, dtype=np.int32), np.diff(self.starts))


def _firsts(ordered: Indices) -> Mask:
    firsts = np.ones(len(ordered), bool)
    firsts[1:] = ordered[1:] != ordered[:-1]
    return firsts


def _stack(parts: list[sparse.csr_matrix]) -> sparse.csr_matrix:
    return parts[0] if len(parts) == 1 else sparse.vstack(parts, format="csr")
