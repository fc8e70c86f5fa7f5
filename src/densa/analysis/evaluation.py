"""Labelled rows beside what a model says of them, and whether it had seen them."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from densa._util.messages import counted
from densa.analysis.metrics import Scores, classification_scores, regression_scores
from densa.analysis.subject import Subject, as_subject, count_rows, some_rows, true_values
from densa.errors import DataWarning, InputError
from densa.models.duplicates import fingerprint, row_keys, sample_fingerprint
from densa.models.inputs import blocks, group_numbers, side_column, take

Part = Literal["test", "validation", "train"]

_ROWS_COMPARED = 1_000
_BLOCK_ROWS = 2_000


@dataclass(frozen=True, eq=False)
class Evaluation:
    """What every analysis starts from.

    Attributes
    ----------
    X, rows : the data, and the positions in it of the rows that were scored
    truth, predicted, probabilities : for each of `rows`; the last is None for regression
    groups : for each of `rows`, a number that related rows share; or None
    part : "train" for the model's own training rows, "validation" for those rows as networks that did not train on them
        predicted them, and otherwise "test"
    """

    subject: Subject
    X: Any
    rows: NDArray[np.int64]
    truth: NDArray[Any]
    predicted: NDArray[Any]
    probabilities: NDArray[Any] | None
    groups: NDArray[np.int64] | None
    part: Part

    def __len__(self) -> int:
        return len(self.rows)

    def inputs(self, chosen: NDArray[np.int64]) -> Any:
        """The inputs of some of the scored rows."""
        return take(self.X, self.rows[chosen])

    @cached_property
    def scores(self) -> Scores:
        subject = self.subject
        if self.probabilities is None or subject.classes is None:
            return regression_scores(self.truth, self.predicted, groups=self.groups)
        origin = getattr(subject.estimator, "metadata_", {}).get("origin")
        return classification_scores(
            self.truth,
            self.probabilities,
            subject.classes,
            predicted=self.predicted,
            positive=subject.positive,
            rarer=origin.get("rarer") if isinstance(origin, dict) else None,
            groups=self.groups,
        )

    @cached_property
    def true_codes(self) -> NDArray[np.intp]:
        """Each row's position among the classes, or -1 for a label that the model never saw."""
        return self.subject.codes(self.truth)

    @cached_property
    def units(self) -> NDArray[np.float64]:
        """What makes the errors of a regression's outputs comparable: their mean deviations; for one output, 1."""
        truth = self.truth.reshape(len(self), -1)
        deviations = np.abs(truth - truth.mean(axis=0)).mean(axis=0)
        return np.where((deviations > 0) & (len(deviations) > 1), deviations, 1.0)

    @cached_property
    def errors(self) -> NDArray[np.float64]:
        """For each row, 1 for a mistake and 0 for none; or its absolute error."""
        return self.errors_of(self.predicted, np.arange(len(self)))

    def errors_of(self, predicted: NDArray[Any], chosen: NDArray[np.int64]) -> NDArray[np.float64]:
        if self.probabilities is not None:
            return np.asarray(self.subject.codes(predicted) != self.true_codes[chosen], np.float64)
        gaps = predicted.reshape(len(chosen), -1) - self.truth[chosen].reshape(len(chosen), -1)
        return np.asarray((np.abs(gaps) / self.units).mean(axis=1))

    @cached_property
    def seen_share(self) -> float | None:
        """About what share of the rows have the inputs of a training row. Only a model not yet saved can tell."""
        known = getattr(self.subject.estimator, "row_keys_", None)
        if known is None:
            return None
        n_compared = 50 if self.subject.is_pretrained else _ROWS_COMPARED
        return float(np.isin(keys_of(self.subject, self.inputs(some_rows(len(self), n_compared))), known).mean())


@dataclass(frozen=True, eq=False)
class Labelled:
    """Checked data: inputs whose rows can be picked, labels spelt as the model's classes, and numbered groups."""

    X: Any
    truth: NDArray[Any]
    groups: NDArray[np.int64] | None


def labelled(subject: Subject, X: Any, y: Any, groups: Any = None) -> Labelled:
    inputs = subject.inputs(X)
    n_rows, n_labels = count_rows(inputs), 0 if y is None or not np.ndim(y) else np.shape(y)[0]
    if n_rows != n_labels or not n_rows:
        raise InputError(f"X has {counted(n_rows, 'row')}, and y has {n_labels:,}. Give rows, and a label for each.")
    if subject.is_multilabel and np.ndim(y) == 2 and (np.asarray(y).sum(axis=1) != 1).any():
        raise InputError("Some rows of y have several labels or none. A report needs exactly one class for each row.")
    if groups is not None:
        groups = group_numbers(side_column(X if isinstance(groups, str) else range(n_rows), groups, "groups"))
    return Labelled(inputs, true_values(np.asarray(y) if subject.is_multilabel else y, subject.classes), groups)


def evaluate(model: Any, X: Any, y: Any, *, groups: Any = None, scored_on: Part | None = None) -> Evaluation:
    """Predict `X`. `groups` and `scored_on` are as for `densa.report`."""
    if scored_on not in (None, "test", "validation", "train"):
        raise InputError(f"scored_on is {scored_on!r}. Choose from: test, validation, train.")
    subject = as_subject(model)
    data = labelled(subject, X, y, groups)
    if scored_on == "validation":
        return from_validation(subject, data)
    predicted, probabilities = subject.predict(data.X)
    n_rows = len(predicted)
    if predicted.size != data.truth.size:
        raise InputError(
            f"The model predicts {counted(predicted.size // n_rows, 'value')} for each row, but y has "
            f"{data.truth.size // n_rows}. Give the same targets as in training."
        )
    part = scored_on or ("train" if is_training_data(subject, data.X) else "test")
    return Evaluation(subject, data.X, np.arange(n_rows), data.truth, predicted, probabilities, data.groups, part)


def from_validation(subject: Subject, data: Labelled) -> Evaluation:
    """The model's training data, as the networks that held it out predicted it."""
    held = held_out_predictions(subject, data.truth)
    if held is None:
        raise InputError(
            "scored_on='validation' needs an Auto estimator that held rows out and has not been saved and loaded "
            "since, with the X and y that it was fitted on. Otherwise give rows that it has not seen."
        )
    groups = None if data.groups is None else data.groups[held.rows]
    return Evaluation(subject, data.X, held.rows, held.y, held.predictions, held.probabilities, groups, "validation")


def is_training_data(subject: Subject, X: Any) -> bool:
    """An Auto estimator knows its training rows in any order, and a bare network only in their own."""
    stored = getattr(subject.estimator, "fingerprint_", None)
    if not isinstance(stored, str) or not stored.startswith(f"{count_rows(X)}:"):
        return False
    return stored == (fingerprint(keys_of(subject, X)) if subject.encoder else sample_fingerprint(X))


def held_out_predictions(subject: Subject, truth: NDArray[Any]) -> Any:
    """The model's `validation_`, if it has one and `truth` holds the labels that it was fitted on, in that order."""
    held, keys = getattr(subject.estimator, "validation_", None), getattr(subject.estimator, "row_keys_", None)
    if held is None or keys is None or len(keys) != len(truth):
        return None
    return held if np.array_equal(np.ravel(held.y), np.ravel(truth[held.rows])) else None


def keys_of(subject: Subject, X: Any) -> NDArray[np.uint64]:
    """A hash of each row as an Auto estimator encodes it."""
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        return np.concatenate([row_keys(subject.encoder.transform(block)) for _, block in blocks(X, _BLOCK_ROWS)])
