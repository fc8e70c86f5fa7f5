"""The model under study: one view of an Auto estimator and of a bare network."""

import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from densa._util import progress
from densa._util.messages import quoted
from densa.errors import DataWarning, InputError
from densa.io.dataset import Kind
from densa.io.table.frames import is_frame, to_pandas
from densa.io.values.cells import as_cells, is_text
from densa.io.values.labels import Task, as_numbers, match_labels
from densa.io.values.numbers import parse_numbers
from densa.io.values.spelling import find_columns
from densa.models.auto.base import AutoEstimator
from densa.models.inputs import as_inputs
from densa.models.mlp import MLPClassifier, MLPRegressor
from densa.models.scores import class_logits
from densa.models.targets import one_hot_classes, one_hot_codes

# What encoding costs, roughly, in a network's multiply-adds. Budgets count these and never seconds, so that the same
# model and data always give the same report.
_FEATURE_COST, _PIXEL_COST, _TEXT_COST, _PRETRAINED_COST = 200, 2_000, 4e6, 2e9
_ACTIVE_SPARSE_INPUTS = 500


@dataclass(frozen=True, eq=False)
class Subject:
    """A fitted model. The other fields say what a bare network's columns are: pixels of this shape, or these names."""

    estimator: Any
    image_shape: Sequence[int] | None = None
    feature_names: Sequence[str] | None = None

    @property
    def encoder(self) -> Any:
        return self.estimator.encoder_ if isinstance(self.estimator, AutoEstimator) else None

    @property
    def networks(self) -> list[Any]:
        return list(self.estimator.networks_) if self.encoder else [self.estimator]

    @property
    def layers(self) -> list[list[int]]:
        """Each network's widths, inputs first."""
        return [[len(network.coefs_[0]), *map(len, network.intercepts_)] for network in self.networks]

    @property
    def kind(self) -> Kind:
        return self.encoder.kind if self.encoder else "table" if self.image_shape is None else "image"

    @property
    def classes(self) -> NDArray[Any] | None:
        return getattr(self.estimator, "classes_", None)

    @property
    def task(self) -> Task:
        return "regression" if self.classes is None else "classification"

    @property
    def positive(self) -> Any:
        return getattr(self.estimator, "positive_", None)

    @property
    def leaks(self) -> list[str]:
        return list(getattr(self.encoder, "leaks", ()))

    @property
    def is_multilabel(self) -> bool:
        return bool(getattr(self.estimator, "out_activation_", "") == "logistic" and self.estimator.n_outputs_ > 1)

    @property
    def is_pretrained(self) -> bool:
        return self.kind != "table" and getattr(self.encoder, "_backbone", None) is not None

    @property
    def n_features(self) -> int:
        return int(self.encoder.n_features_out if self.encoder else self.estimator.n_features_in_)

    @property
    def picture_shape(self) -> tuple[int, ...]:
        return tuple(self.encoder.shape) if self.encoder else (*(self.image_shape or ()), 1)[:3]

    @property
    def cost(self) -> float:
        """Roughly how many multiply-adds one prediction is worth."""
        is_sparse = self.encoder and self.estimator.settings_.get("sparse_input")
        n_read = min(self.n_features, _ACTIVE_SPARSE_INPUTS) if is_sparse else self.n_features
        networks = sum(int(np.dot([n_read, *widths[1:-1]], widths[1:])) for widths in self.layers)
        if self.is_pretrained:
            return _PRETRAINED_COST
        if self.encoder and self.kind == "image":
            return networks + _PIXEL_COST * math.prod(self.picture_shape)
        return networks + _FEATURE_COST * n_read + (_TEXT_COST if is_sparse else 0)

    def names(self) -> list[str]:
        """What each column of the networks' matrix is."""
        if self.encoder:
            return list(self.encoder.feature_names())
        names = getattr(self.estimator, "feature_names_in_", None) if self.feature_names is None else self.feature_names
        return [f"x{at}" for at in range(self.n_features)] if names is None else list(map(str, names))

    def first_layers(self) -> Iterator[tuple[Any, NDArray[Any]]]:
        """For each network, the columns of the matrix that it reads, and their weights."""
        read = self.estimator.network_columns_ if self.encoder else [None]
        for columns, network in zip(read, self.networks, strict=True):
            yield slice(None) if columns is None else columns, network.coefs_[0]

    def inputs(self, X: Any) -> Any:
        """`X` in a form whose rows can be picked. For a bare network that is a matrix of numbers."""
        if self.encoder:
            return as_inputs(X)
        if is_frame(X):
            X, names = to_pandas(X), getattr(self.estimator, "feature_names_in_", None)
            chosen = X if names is None else X[find_columns(names, X.columns.tolist(), "for the model to read")]
            X = np.column_stack(list(_as_numbers(chosen)))
        X = sparse.csr_matrix(X) if sparse.issparse(X) else np.asanyarray(X)
        X = X.reshape(len(X), -1) if X.ndim > 2 else X
        if X.ndim != 2 or X.dtype.kind not in "biuf":
            raise InputError(f"This model takes rows of numbers, but X holds {X.dtype} of shape {X.shape}.")
        if X.shape[1] != self.n_features:
            raise InputError(
                f"The data has {X.shape[1]:,} columns, but the model takes {self.n_features:,}. "
                "Give the columns that it was trained on, in the same order."
            )
        return X

    def codes(self, labels: Any) -> NDArray[np.intp]:
        """Each label's position among the classes, or -1."""
        return np.asarray(pd.Index(self.classes, dtype=object).get_indexer(pd.Index(labels, dtype=object)))

    def predict(self, X: Any) -> tuple[NDArray[Any], NDArray[Any] | None]:
        """The predictions, and for a classifier the probabilities. One-hot outputs stand for one class a row."""
        X = self._for_estimator(X)
        if self.classes is None:
            return self.estimator.predict(X), None
        probabilities = self.estimator.predict_proba(X)
        if self.encoder:
            return self.estimator.decide(probabilities), probabilities
        if self.is_multilabel:
            probabilities = probabilities.clip(min=np.finfo(probabilities.dtype).tiny)
            probabilities /= probabilities.sum(axis=1, keepdims=True)
        return self.classes[probabilities.argmax(axis=1)], probabilities

    def probe(self, X: Any) -> tuple[NDArray[Any], NDArray[Any] | None]:
        """`predict` for rows that an analysis made up, which are no reason for a warning or a progress bar."""
        with warnings.catch_warnings(action="ignore", category=DataWarning), progress.shown_by(None):
            return self.predict(X)

    def outputs(self, X: Any) -> NDArray[np.float64]:
        """As (n, n_outputs): the predicted amounts, or numbers whose differences are the log-odds between classes."""
        if self.classes is not None and not self.encoder:
            logits = self.estimator.decision_function(self._for_estimator(X))
            return np.asarray(class_logits(logits.reshape(len(logits), -1)), np.float64)
        values, probabilities = self.probe(X)
        if probabilities is None:
            return values.reshape(len(values), -1).astype(np.float64)
        return np.asarray(np.log(probabilities.clip(min=np.finfo(np.float64).tiny)))

    def _for_estimator(self, X: Any) -> Any:
        X, names = self.inputs(X), getattr(self.estimator, "feature_names_in_", None)
        if self.encoder or names is None:
            return X
        return pd.DataFrame(X.toarray() if sparse.issparse(X) else X, columns=names, copy=False)


def as_subject(
    model: Any, image_shape: Sequence[int] | None = None, feature_names: Sequence[str] | None = None
) -> Subject:
    """Check what a caller passed as a model."""
    if isinstance(model, Subject):
        return model
    if not isinstance(model, AutoEstimator | MLPClassifier | MLPRegressor):
        raise InputError(
            f"The model is a {type(model).__name__}. Give one of densa's Auto or MLP estimators; for a pipeline, its "
            "last step, with X as that step receives it."
        )
    if hasattr(model, "history_") and not hasattr(model, "coefs_") and not isinstance(model, AutoEstimator):
        raise InputError("The model diverged, so it has no weights to predict with. densa.diagnose(model) says why.")
    check_is_fitted(model)
    subject = Subject(model, image_shape, feature_names)
    if subject.encoder and (image_shape is not None or feature_names is not None):
        raise InputError("An Auto estimator knows what its inputs are. Leave out image_shape and feature_names.")
    if image_shape is not None and (len(image_shape) not in (2, 3) or math.prod(image_shape) != subject.n_features):
        raise InputError(
            f"image_shape is {tuple(image_shape)}, but the model takes {subject.n_features:,} values. "
            "Give (height, width) or (height, width, channels) with that product."
        )
    if feature_names is not None and len(feature_names) != subject.n_features:
        raise InputError(
            f"feature_names has {len(feature_names):,} names, but the model takes {subject.n_features:,} columns."
        )
    return subject


def true_values(y: Any, classes: NDArray[Any] | None) -> NDArray[Any]:
    """`y` as numbers, or spelt as `classes` are."""
    if classes is None:
        return as_numbers(y)
    if np.ndim(y) == 2 and np.shape(y)[1] > 1:
        y = one_hot_classes(y)[one_hot_codes(np.asarray(y))]
    return match_labels(y, classes)


def count_rows(X: Any) -> int:
    return len(X) if isinstance(X, list) else int(X.shape[0])


def some_rows(n_rows: int, most: int) -> NDArray[np.int64]:
    """All the rows, or a fixed random choice of `most`, in order."""
    return np.arange(n_rows) if n_rows <= most else np.sort(np.random.default_rng(0).choice(n_rows, most, False))


def _as_numbers(frame: Any) -> Iterator[NDArray[Any]]:
    for name, column in frame.items():
        cells = as_cells(column)
        values = parse_numbers(cells).values if is_text(cells) else cells.astype(np.float64)
        if len(wrong := np.flatnonzero(~np.isfinite(values))):
            raise InputError(
                f"This model takes only numbers, but the column {quoted(name)} has {quoted(column.iloc[wrong[0]])}. "
                "Correct the cell, or train with densa train, which handles text and missing values."
            )
        yield values
