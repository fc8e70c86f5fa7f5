"""Labels that are probably wrong: those that a model which never saw them disbelieves most."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from densa._util import progress
from densa.analysis import parts, performance
from densa.analysis.evaluation import Evaluation, Labelled, from_validation, held_out_predictions, keys_of, labelled
from densa.analysis.subject import Subject, as_subject, some_rows
from densa.errors import InputError
from densa.models import splitting
from densa.models.duplicates import related_rows, row_keys
from densa.models.inputs import take

N_FOLDS = 3
"""Enough that each network learns from most of the rows, and few enough to take about twice one fit."""

_TOO_FEW_GROUPS = f"Suspect labels need {N_FOLDS} folds, but these rows are in fewer groups, or are copies. Give more."
_COLUMN_TYPES = {"categorical": "category", "numeric": "number", "text": "text"}
_ROWS_COMPARED = 64
_UNUSUAL_DEVIATIONS = 4
_MEDIAN_ERROR_IN_DEVIATIONS = 0.6745


def suspect_labels(model: Any, X: Any, y: Any, *, groups: Any = None) -> pd.DataFrame:
    """Rank the doubtful labels among `y` by out-of-fold predictions; see `rank_suspects`.

    A model that was just cross-validated on these rows has the predictions already. Otherwise copies of it are fitted
    on three folds. `model` itself never changes.
    """
    subject = as_subject(model)
    data = labelled(subject, X, y, groups)
    return rank_suspects(known_out_of_fold(subject, data) or refit_out_of_fold(subject, data))


def rank_suspects(out_of_fold: Evaluation) -> pd.DataFrame:
    """The rows whose label the model disputes, most doubtful first: `row`, `label` and `suggested`.

    Classes are ranked by `label_probability` less `suggested_probability`, the normalised margin of Northcutt et al.,
    "Confident Learning" (2021). Amounts are ranked by `error`, from four robust deviations of the errors up.
    """
    e = out_of_fold
    if e.probabilities is None or e.subject.classes is None:
        lines = performance.mistakes(e).rename(columns={"true": "label", "predicted": "suggested"})
        errors = np.abs(e.predicted.reshape(len(e), -1) - e.truth.reshape(len(e), -1))
        limits = _UNUSUAL_DEVIATIONS * np.median(errors, axis=0) / _MEDIAN_ERROR_IN_DEVIATIONS
        return lines[lines["error"].abs() > limits[lines.get("output", 0)]].reset_index(drop=True)
    likeliest = replace(e, predicted=e.subject.classes[e.probabilities.argmax(axis=1)])
    lines = performance.mistakes(likeliest)
    lines.columns = ["row", "label", "suggested", "suggested_probability", "label_probability"]
    margins = lines["label_probability"] - lines["suggested_probability"]
    return lines.iloc[np.argsort(margins.to_numpy(), kind="stable")].reset_index(drop=True)


def known_out_of_fold(subject: Subject, data: Labelled) -> Evaluation | None:
    """Out-of-fold predictions for all of these rows, if the model's own cross-validation made them."""
    held = held_out_predictions(subject, data.truth)
    if held is None or len(held.rows) < len(data.truth):
        return None
    # Two files that are sorted by label can have the same labels, so some inputs are compared too.
    chosen = some_rows(len(data.truth), _ROWS_COMPARED)
    is_same = keys_of(subject, take(data.X, chosen)) == subject.estimator.row_keys_[chosen]
    return from_validation(subject, data) if is_same.mean() > 0.5 else None


def refit_out_of_fold(subject: Subject, data: Labelled) -> Evaluation:
    """Fit copies of the model, each without one fold of the rows."""
    if len(data.truth) < 2 * N_FOLDS:
        raise InputError(f"Suspect labels need {N_FOLDS} folds, and there are only {len(data.truth)} rows. Give more.")
    if not subject.encoder:
        return _refit_bare(subject, data)
    copy = clone(subject.estimator).set_params(n_folds=N_FOLDS, validation_fraction=None)
    X = data.X
    if subject.kind == "table":
        # The copy reads the columns that the model reads, as the model reads them, whatever else the table holds.
        used = parts.used_columns(subject)
        X = parts.as_written(subject, X, np.arange(len(used))) if isinstance(X, pd.DataFrame) else X
        types = {option: [c.name for c in used if c.type == kind] or None for option, kind in _COLUMN_TYPES.items()}
        copy.set_params(**types, drop=None if isinstance(X, pd.DataFrame) else copy.drop)
    if copy.fit(X, data.truth, groups=data.groups).validation_ is None:
        raise InputError(_TOO_FEW_GROUPS)
    return from_validation(Subject(copy), data)


def _refit_bare(subject: Subject, data: Labelled) -> Evaluation:
    X, truth, classes = data.X, data.truth.squeeze(), subject.classes
    strata = truth.reshape(len(truth), -1)[:, 0] if classes is None else subject.codes(truth)
    if classes is not None and strata.min() < 0:
        raise InputError("Some labels are not among the model's classes. Correct those rows first, or leave them out.")
    targets = np.eye(subject.estimator.n_outputs_, dtype=int)[strata] if subject.is_multilabel else truth
    related = related_rows(row_keys(X), data.groups)
    if related.max() + 1 < N_FOLDS:
        raise InputError(_TOO_FEW_GROUPS)
    outputs = np.zeros(truth.shape if classes is None else (len(truth), len(classes)))
    with progress.step("Refitting on folds", N_FOLDS) as advance:
        for split in splitting.folds(related, strata, N_FOLDS, seed=0):
            copy = clone(subject.estimator).set_params(callbacks=None, verbose=False)
            fitted = Subject(copy.fit(X[split.train], targets[split.train]))
            predicted, probabilities = fitted.predict(X[split.held])
            if fitted.classes is None:
                outputs[split.held] = predicted.reshape(outputs[split.held].shape)
            else:
                outputs[np.ix_(split.held, subject.codes(fitted.classes))] = probabilities
            advance(1)
    said, probabilities = (outputs, None) if classes is None else (classes[outputs.argmax(axis=1)], outputs)
    return Evaluation(subject, X, np.arange(len(truth)), truth, said, probabilities, data.groups, "validation")
