"""Scaling each input by how much it matters, as a small scout network finds.

A dense network treats all directions of its input alike, so idle columns cost it accuracy that they don't cost a
tree. Shrinking them by the size of the scout's gradients wins much of that back. The scale is folded into the first
layer afterwards, so a finished model needs nothing extra.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from densa.engine.cpu.predictor import outputs_and_slopes
from densa.engine.maths.losses import LOSSES
from densa.engine.network import Network, Weights
from densa.engine.rows import Rows

SAMPLE_ROWS = 600
LEAST_SCALE, MOST_SCALE = 0.03, 5.0


def rescaled(rows: Rows, scale: Any, centre: Any = None) -> Rows:
    """`(rows - centre) * scale`, still without a copy."""
    shift = rows.shift if centre is None else (0.0 if rows.shift is None else rows.shift) - centre
    return replace(
        rows, scale=scale if rows.scale is None else rows.scale * scale, shift=None if shift is None else shift * scale
    )


def fold_in(state: dict[str, Any], scale: Any, centre: Any = None) -> None:
    """Make a network that trained on `rescaled` rows read the rows themselves."""
    coefs, intercepts = list(state["coefs"]), list(state["intercepts"])
    dtype = coefs[0].dtype
    coefs[0] = coefs[0] * np.asarray(scale, dtype)[:, None]
    if centre is not None:
        intercepts[0] = (intercepts[0] - np.einsum("i,ij->j", centre, coefs[0], dtype=np.float64)).astype(dtype)
    state["coefs"], state["intercepts"] = coefs, intercepts


def input_scales(scout: Any, rows: Rows, sources: NDArray[np.int64]) -> NDArray[np.float64]:
    """A scale for each column, which leaves their total variance about as it was.

    Columns of one source, such as a number and its bins, share a scale: the root mean square of the change in the
    scout's output, to first order, when they take another row's values, per unit of their own spread.
    """
    X, rng = rows.sample(SAMPLE_ROWS).toarray(), np.random.default_rng(0)
    weights = Weights(scout.coefs_, scout.intercepts_)
    network = Network(weights.widths, scout.activation, "identity", LOSSES["squared_error"])
    _, slopes = outputs_and_slopes(network, weights, Rows(X))
    # Random signs give the summed squares over all outputs for the price of one.
    gradient = rng.choice([-1.0, 1.0], (len(X), scout.n_outputs_))
    for coefs, slope in zip(scout.coefs_[::-1], [*slopes[::-1], 1.0], strict=True):
        gradient = np.einsum("ij,kj->ik", gradient, coefs.astype(np.float64)) * slope
    changes = np.zeros((sources.max() + 1, len(X)))
    np.add.at(changes, sources, (gradient * (X - X[rng.permutation(len(X))])).T)
    variances, effects = np.bincount(sources, X.var(axis=0, dtype=np.float64)), np.mean(changes**2, axis=1)
    if not effects.sum() > 0:
        return np.ones(len(sources))
    # A column that never varies in the sample may still matter where it does, so it is left as it is.
    squares = np.divide(
        effects * variances.sum() / effects.sum(), variances, np.ones_like(effects), where=variances > 0
    )
    scales: NDArray[np.float64] = np.sqrt(squares).clip(LEAST_SCALE, MOST_SCALE)[sources]
    return scales
