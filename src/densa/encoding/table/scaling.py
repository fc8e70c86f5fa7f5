"""How a column of numbers is centred and scaled, and how far its tails reach."""

import numpy as np

from densa._util.types import Floats
from densa.encoding.table.columns import Scaled
from densa.encoding.table.rounding import outwards

TAILS = ("clip", "log")
WILD_GAP = 8.0  # A value this many times further out than the one before it is no part of the same tail.
_TAIL_FRACTION = 0.01


def fit_scale(column: Scaled, ordered: Floats, scale: str, tails: str) -> None:
    """Set the column's centre, factor and tails from its finite values, in order."""
    center, spread = _center_and_spread(ordered, scale)
    column.center, column.factor = center, 1 / spread if spread > 1e-300 else 1.0
    column.clip, column.log_tails = (scale == "robust" and tails == name for name in TAILS)
    if column.log_tails:
        # A trend is followed for one more range on each side, and no further.
        low, high = outwards(inlier_ends(ordered, WILD_GAP), center).tolist()
        column.reach = [2 * low - high, 2 * high - low]


def inlier_ends(ordered: Floats, gap: float) -> Floats:
    """The lowest and highest of the values, passing over a few that lie `gap` times as far out as all the rest."""
    center, spread = _center_and_spread(ordered, "robust")
    ends, n_tail = [], int(len(ordered) * _TAIL_FRACTION) + 2
    for tail, sign in ((ordered[:n_tail][::-1], -1), (ordered[-n_tail:], 1)):
        distances = np.maximum(sign * (tail - center), spread)
        jumps = np.flatnonzero(distances[1:] > gap * distances[:-1])
        ends.append(tail[jumps[0] if len(jumps) else -1])
    return np.array(ends)


def quantiles(ordered: Floats, fractions: Floats, interpolate: bool = True) -> Floats:
    """Quantiles of values that are already in order."""
    places = fractions * (len(ordered) - 1)
    if not interpolate:
        return np.asarray(ordered[np.round(places).astype(np.intp)])
    below, above = ordered[np.floor(places).astype(np.intp)], ordered[np.ceil(places).astype(np.intp)]
    return np.asarray(below + (above - below) * (places % 1))


def _center_and_spread(ordered: Floats, scale: str) -> tuple[float, float]:
    if scale == "none":
        return 0.0, 1.0
    if scale == "minmax":
        return float(ordered[0]), float(ordered[-1] - ordered[0])
    if scale == "standard":
        return float(ordered.mean()), float(ordered.std()) if ordered[0] < ordered[-1] else 0.0
    lower, median, upper = quantiles(ordered, np.array([0.25, 0.5, 0.75])).tolist()
    if upper > lower or ordered[0] == ordered[-1]:
        return median, upper - lower
    # Most rows share one value, so the unit is about how far the others are from it. There may be only one other.
    return median, float(f"{np.median(np.abs(ordered[ordered != median] - median)):.2g}")
