"""Scoring a model on rows, with what a reader must know before believing the score."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from densa._util.messages import counted
from densa.analysis.metrics import classification_scores, regression_scores
from densa.analysis.subject import true_values as true_values
from densa.analysis.wording import about_unseen
from densa.errors import InputError
from densa.io.dataset import Dataset
from densa.workflows.model import Model

Scored = dict[str, Any]
"""`Scores.as_dict()`, with `on`, which says what the rows were, and `cautions`, a list of sentences."""

_ALL = slice(None)


def score_data(model: Model, data: Dataset, on: str, rows: NDArray[np.int64] | slice = _ALL) -> Scored:
    """Score on `data`, or on some `rows` of it."""
    assert data.y is not None
    # Rows are picked after predicting, because picking them from a memory-mapped file would copy it.
    predictions, probabilities = model.predict(data.X)
    return _scored(
        model,
        true_values(data.y, model.classes)[rows],
        predictions[rows],
        None if probabilities is None else probabilities[rows],
        None if data.groups is None else data.groups[rows],
        on,
    )


def score_validation(model: Model, data: Dataset) -> Scored:
    """Score on the rows of the training data that the fit held out."""
    held = model.estimator.validation_
    groups = None if data.groups is None else data.groups[held.rows]
    return _scored(model, held.y, held.predictions, held.probabilities, groups, held.method)


def _scored(
    model: Model, y: NDArray[Any], predictions: NDArray[Any], probabilities: Any, groups: Any, on: str
) -> Scored:
    if model.classes is not None:
        scores = classification_scores(
            y,
            probabilities,
            model.classes,
            predicted=predictions,
            positive=model.positive,
            rarer=model.origin.rarer,
            groups=groups,
        )
    elif y.size == predictions.size:
        scores = regression_scores(y, predictions, groups=groups)
    else:
        raise InputError(
            f"The model predicts {counted(predictions.size // len(y), 'value')} for each row, but {on} has "
            f"{y.size // len(y)}. Give the same targets as in training."
        )
    return {**scores.as_dict(), "on": on, "cautions": about_unseen(scores.unseen_labels)}
