"""Predictions for training rows by networks that did not train on them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from densa._util.types import Array, Floats, Indices, Mask, State
from densa.models.metrics import Scores, classification_scores, regression_scores
from densa.models.splitting import Split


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
    folds : for each row, the number of the split that held it out, from 0
    groups : for each row, a number that related rows share, if the fit was given groups
    rarer : of two classes, the one with fewer training rows, which may have more of these
    """

    rows: Indices
    y: Array
    predictions: Array
    probabilities: Floats | None
    method: str
    folds: Indices
    groups: Indices | None = None
    rarer: object = None

    def __getitem__(self, chosen: Mask) -> Self:
        parts: State = {name: part[chosen] for name, part in vars(self).items() if isinstance(part, np.ndarray)}
        return replace(self, **parts)

    def scores(self, classes: Array | None, positive: object) -> Scores:
        """Score the predictions. The arguments are those of `classification_scores`."""
        if classes is None or self.probabilities is None:
            return replace(regression_scores(self.y, self.predictions, groups=self.groups), on=self.method)
        found = classification_scores(
            self.y,
            self.probabilities,
            classes,
            predicted=self.predictions,
            positive=positive,
            rarer=self.rarer,
            groups=self.groups,
            folds=self.folds,
        )
        return replace(found, on=self.method)


@dataclass(frozen=True)
class HeldOut:
    """The outputs, (n, n_outputs), of the networks that held each of these `rows` out."""

    rows: Indices
    half: Mask
    folds: Indices
    outputs: Array


def gather(splits: Sequence[tuple[Split, Array | None]]) -> HeldOut | None:
    """Join splits whose held-out rows differ, each with its network's outputs for them."""
    if not (splits := [(split, outputs) for split, outputs in splits if len(split.held)]):
        return None
    parts = [(s.held, s.half, np.full(len(s.held), i), found) for i, (s, found) in enumerate(splits)]
    rows, *others = (np.concatenate(column) for column in zip(*parts, strict=True))
    order = np.argsort(rows)
    return HeldOut(rows[order], *(column[order] for column in others))
