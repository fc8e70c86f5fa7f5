"""Rounding the ranges and bin edges that a model stores, which would otherwise be single rows' exact values."""

import numpy as np

from densa._util.types import Floats


def outwards(ends: Floats, inner: float | Floats) -> Floats:
    """Round numbers beyond `ends` as seen from `inner`, by at most a third of the way there or to zero."""
    step = _round_step(np.minimum(np.abs(ends - inner), np.abs(ends)))
    above, below = np.maximum(np.ceil(ends / step) * step, ends), np.minimum(np.floor(ends / step) * step, ends)
    return np.where(ends > inner, above, np.where(ends < inner, below, ends))


def rounded_edges(edges: Floats) -> Floats:
    """Round numbers near three or more rising `edges`, in the same order and over no less a range."""
    gaps = np.diff(edges)
    step = _round_step(np.minimum(gaps[:-1], gaps[1:]))
    first, last = outwards(edges[[0, -1]], edges[[1, -2]])
    return np.concatenate([[first], np.round(edges[1:-1] / step) * step, [last]])


def unless_shared(exact: Floats, rounded: Floats, ordered: Floats) -> Floats:
    """Keep exact the values that several of `ordered` have: they are no one row's, and mark a real level."""
    return np.where(np.searchsorted(ordered, exact, "right") - np.searchsorted(ordered, exact) > 1, exact, rounded)


def _round_step(distances: Floats) -> Floats:
    return np.asarray(10 ** np.floor(np.log10(np.maximum(distances / 3, 1e-150))))
