"""Scoring a model on rows, with what a reader must know before believing the score."""

from dataclasses import replace

import numpy as np

from densa import analysis
from densa._util.messages import counted
from densa._util.types import Indices
from densa.analysis.evaluation import Evaluation, Part
from densa.analysis.wording import about_unseen
from densa.encoding.drift import DriftWatch
from densa.errors import InputError
from densa.io.dataset import Dataset
from densa.models.ensemble import Estimator
from densa.models.metrics import Scores
from densa.workflows import Result
from densa.workflows.model import require_one_label


def score(model: Estimator, data: Dataset, on: str, part: Part | None, rows: Indices | None = None) -> Evaluation:
    """Score on `data`, or on some `rows` of it, which `on` names. With no `part`, the model tells which it is."""
    ensemble, y = model.ensemble_, np.asarray(data.y)
    require_one_label(ensemble)
    if ensemble.classes is None and y.size != len(y) * ensemble.head.n_outputs:
        raise InputError(
            f"The model predicts {counted(ensemble.head.n_outputs, 'value')} for each row, but {on} has "
            f"{y.size // len(y)}. Give the same targets as in training."
        )
    with (drift := DriftWatch()).counting(len(data)):
        found = analysis.evaluate(model, data.X, y, groups=data.groups, scored_on=part)
    drift.warn()
    if rows is not None:
        # Rows are picked after predicting, because picking them from a memory-mapped file would copy it.
        probabilities, groups = (None if x is None else x[rows] for x in (found.probabilities, found.groups))
        found = replace(found, rows=rows, truth=found.truth[rows], predicted=found.predicted[rows])
        found = replace(found, probabilities=probabilities, groups=groups)
    return found


def as_result(scores: Scores, on: str) -> Result:
    """Put scores as the jobs print them."""
    return {**scores.as_dict(), "on": on, "cautions": about_unseen(scores.unseen_labels)}
