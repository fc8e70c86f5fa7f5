"""Warning when new rows differ from the training rows."""

import math
import warnings
from collections.abc import Sequence

import numpy as np

from densa._util.messages import quoted
from densa._util.types import Floats
from densa.encoding.table.columns import ABSENT, UNSEEN, Boolean, LevelCodes
from densa.encoding.table.matrix import MatrixLayout
from densa.errors import DataWarning

FEWEST_ROWS = 5

_SMALLEST_JUMP = 0.1  # As a fraction of the rows. Less hardly moves the predictions.
_RANGE_MARGIN = 0.1  # As a fraction of the training range, which new rows overstep a little by chance.
_MOST_WARNINGS = 10


def warn_of_drift(layout: MatrixLayout, x: Floats, levels: Sequence[LevelCodes], n_trained: int) -> None:
    """Warn of each column that has changed. `x` and `levels` are the scaled columns and categories of new rows."""
    # A quantity in other units may be much nearer zero, yet not far outside a wide range.
    below, above = (
        np.minimum(_RANGE_MARGIN * (layout.high - layout.low), np.abs(end) / 2) for end in (layout.low, layout.high)
    )
    outside = ((x < layout.low - below) | (x > layout.high + above)).sum(axis=0)
    missing = np.isnan(x).sum(axis=0)
    found = []
    for at in np.flatnonzero(np.maximum(outside, missing) >= FEWEST_ROWS):
        column = layout.scaled[at]
        absent = "is missing or is neither true nor false" if isinstance(column, Boolean) else "is missing"
        found.append((column.name, absent, missing[at], column.missing_share))
        found.append((column.name, "is well outside the range seen in training", outside[at], 0.0))
    for category, positions in zip(layout.categories, levels, strict=True):
        found.append((category.name, "is missing", np.sum(positions == ABSENT), category.missing_share))
        unknown = "has a value that the model does not know"
        found.append((category.name, unknown, np.sum(positions == UNSEEN), category.rare_share))
    jumps = [jump for jump in found if _is_jump(int(jump[2]), len(x), jump[3], n_trained)]
    for name, change, count, usual in jumps[:_MOST_WARNINGS]:
        warnings.warn(
            f"The column {quoted(name)} {change} in {count / len(x):.0%} of these rows, against {usual:.0%} of the "
            "training rows. Check that it is recorded in the same way; predictions for these rows are less certain.",
            DataWarning,
            stacklevel=4,
        )
    if len(jumps) > _MOST_WARNINGS:
        warnings.warn(f"There are {len(jumps) - _MOST_WARNINGS:,} more such changes.", DataWarning, stacklevel=4)


def _is_jump(count: int, n_rows: int, usual: float, n_trained: int) -> bool:
    """Large enough to matter, and four standard errors more than chance would give."""
    likely = (usual * n_trained + 1) / (n_trained + 2)
    error = math.sqrt(likely * (1 - likely) * (1 / n_rows + 1 / n_trained))
    return count >= FEWEST_ROWS and count / n_rows - usual > max(_SMALLEST_JUMP, 4 * error)
