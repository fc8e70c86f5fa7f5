"""Scoring a model on rows, with what a reader must know before believing the score."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from densa import analysis
from densa._util.messages import counted
from densa._util.types import Array, Indices
from densa.analysis.wording import about_unseen
from densa.errors import InputError
from densa.io.dataset import Dataset
from densa.io.values.labels import as_numbers, match_labels
from densa.models.ensemble import Ensemble
from densa.models.heads import ClassHead
from densa.models.targets import as_labels
from densa.models.validation import Validation
from densa.workflows import Result
from densa.workflows.model import Origin, predict_rows

Part = Literal["test", "validation", "train"]


def true_values(y: ArrayLike, classes: Array | None) -> Array:
    """Convert `y` to numbers, or to labels that are spelt as `classes` are."""
    return as_numbers(y) if classes is None else match_labels(as_labels(y), classes)


def score_data(ensemble: Ensemble, data: Dataset, on: str, rows: Indices | None = None) -> Result:
    """Predict `data`, or some `rows` of it, and score the predictions. `on` says what the rows are."""
    assert data.y is not None
    # Rows are picked after predicting, because picking them from a memory-mapped file would copy it.
    values, probabilities = predict_rows(ensemble, data.X)
    picked = slice(None) if rows is None else rows
    probabilities = None if probabilities is None else probabilities[picked]
    y = true_values(data.y, ensemble.classes)[picked]
    return score_validation(
        ensemble, data, Validation(np.arange(len(data))[picked], y, values[picked], probabilities, on)
    )


def score_validation(ensemble: Ensemble, data: Dataset, held: Validation) -> Result:
    """Score predictions that were made for rows of `data`, as `Scores.as_dict()` with `on` and `cautions`."""
    y, values, head = held.y, held.predictions, ensemble.head
    groups = None if data.groups is None else data.groups[held.rows]
    if isinstance(head, ClassHead) and held.probabilities is not None:
        rarer = Origin.of(ensemble).rarer
        scores = analysis.classification_scores(
            y, held.probabilities, head.classes, predicted=values, positive=head.positive, rarer=rarer, groups=groups
        )
    elif y.size == values.size:
        scores = analysis.regression_scores(y, values, groups=groups)
    else:
        raise InputError(
            f"The model predicts {counted(values.size // len(y), 'value')} for each row, but {held.method} has "
            f"{y.size // len(y)}. Give the same targets as in training."
        )
    return {**scores.as_dict(), "on": held.method, "cautions": about_unseen(scores.unseen_labels)}
