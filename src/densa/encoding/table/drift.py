"""Counting how a table's new rows differ from its training rows."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from densa._util.messages import quoted
from densa._util.types import Floats, Indices, Mask
from densa.encoding.drift import Change
from densa.encoding.table.columns import ABSENT, UNSEEN, Boolean, Date, LevelCodes, Words
from densa.encoding.table.matrix import MatrixLayout

_RANGE_MARGIN = 0.1  # As a fraction of the training range, which new rows overstep a little by chance.
# One value is far out at this many ranges beyond the end: the more, the longer the tail on that side.
_FAR_RANGES = (1.5, 10)
_SCARCE = 0.02  # Where one category is this scarce, others may have been missed.
_FAR_DAYS = 3653  # A model is meant for later dates than it saw.


class DriftCounter:
    """Counts missing, unseen and out-of-range values."""

    def __init__(self, layout: MatrixLayout, n_trained: int) -> None:
        self._layout, self._n_trained = layout, n_trained
        low, high = layout.low, layout.high
        # A quantity in other units may be much nearer zero, yet not far outside a wide range.
        below, above = (np.minimum(_RANGE_MARGIN * (high - low), np.abs(end) / 2) for end in (low, high))
        self._near = low - below, high + above
        tails = np.maximum([layout.fill - low, high - layout.fill], 1e-150)
        far = (tails / tails[::-1]).clip(*_FAR_RANGES) * (high - low)
        far = np.maximum(far, [_FAR_DAYS * isinstance(column, Date) for column in layout.scaled])
        self._far = low - far[0], high + far[1]

    def count(self, x: Floats, levels: Sequence[LevelCodes], has_words: Mask | None) -> Indices:
        """Count in some rows, given their scaled columns and categories. The counts of several chunks add up."""
        missing = np.isnan(x)
        outside = (x < self._near[0]) | (x > self._near[1])
        far = (x < self._far[0]) | (x > self._far[1]) if outside.any() else outside
        empty = missing.all(axis=1) if has_words is None else missing.all(axis=1) & ~has_words
        categories = []
        for positions in levels:
            empty &= (absent := positions == ABSENT)
            categories += [np.count_nonzero(absent), np.count_nonzero(positions == UNSEEN)]
        scaled = (mask.sum(axis=0) if mask.any() else np.zeros(x.shape[1]) for mask in (missing, outside, far))
        return np.concatenate([[len(x), np.count_nonzero(empty)], *scaled, categories]).astype(np.int64)

    def changes(self, counts: Indices, third_answers: Mapping[str, int]) -> Iterator[Change]:
        """Say what the sum of some results of `count` shows. `third_answers` counts the booleans that are neither."""
        layout, (n_rows, n_empty) = self._layout, counts[:2].tolist()
        n_scaled = 3 * len(layout.scaled)
        missing, outside, far = counts[2 : 2 + n_scaled].reshape(3, -1)

        def change(
            name: str, what: str, count: int, usual: float, n_glaring: int = 0, possible: bool = False
        ) -> Change:
            about = f"The column {quoted(name)} {what}"
            return Change(about, int(count), n_rows, usual, self._n_trained, int(n_glaring), possible)

        if n_empty:
            shares = [column.missing_share for column in layout.categories if not isinstance(column, Words)]
            usual = math.prod([*layout.missing_share.tolist(), *shares])
            yield Change("Every input is missing", n_empty, n_rows, usual, self._n_trained, n_empty)
        for at in np.flatnonzero(missing + outside):
            column = layout.scaled[at]
            absent = "is missing or is neither true nor false" if isinstance(column, Boolean) else "is missing"
            yield change(column.name, absent, missing[at], column.missing_share, third_answers.get(column.name, 0))
            yield change(column.name, "is well outside the range seen in training", outside[at], 0, far[at])
        for category, (n_absent, n_unseen) in zip(
            layout.categories, counts[2 + n_scaled :].reshape(-1, 2), strict=True
        ):
            if n_absent and not isinstance(category, Words):
                yield change(category.name, "is missing", n_absent, category.missing_share)
            if n_unseen:
                what, n_glaring = "has a value that the model does not know", 0 if category.rare_share else n_unseen
                yield change(
                    category.name, what, n_unseen, category.rare_share, n_glaring, category.least_share < _SCARCE
                )
