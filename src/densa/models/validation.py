"""Predictions for training rows by networks that did not train on them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from densa._util.types import Array, Floats, Indices, Mask
from densa.models.splitting import SplitScheme


@dataclass(frozen=True)
class Validation:
    """An honest preview of new data: no row's label had a say in its own prediction.

    The epoch, the calibration and the decision rule behind each row were chosen on other rows.

    Attributes
    ----------
    rows : the positions in the training data, ascending
    y : their true labels or values
    predictions : labels or values, as `predict` gives them
    probabilities : as `predict_proba` gives them; None for regression
    method : how the rows were held out, such as "5-fold cross-validation"
    """

    rows: Indices
    y: Array
    predictions: Array
    probabilities: Floats | None
    method: str


@dataclass(frozen=True)
class HeldOut:
    """The networks' raw outputs, (n, n_outputs), for the rows that are scored."""

    rows: Indices
    half: Mask
    outputs: Array
    method: str


def gather(scheme: SplitScheme, outputs: Sequence[Sequence[Array]]) -> HeldOut | None:
    """Join the scored splits. `outputs[i]` holds an array from each member that trained on split i."""
    pairs = zip(scheme.splits, outputs, strict=True)
    scored = [(split, np.mean(found, axis=0)) for split, found in pairs if split.scored]
    if not scored:
        return None
    rows = np.concatenate([split.held for split, _ in scored])
    order = np.argsort(rows)
    half = np.concatenate([split.half for split, _ in scored])
    return HeldOut(rows[order], half[order], np.concatenate([mean for _, mean in scored])[order], scheme.method)
