"""A saved model as the jobs see it, whether the command or a Python program trained it."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import densa
from densa.errors import InputError
from densa.io.cells import as_cells, is_text, quoted
from densa.io.dataset import Dataset, Kind
from densa.io.labels import Task
from densa.io.numbers import parse_numbers
from densa.io.spelling import find_columns
from densa.models.auto_base import AutoEstimator

_KINDS = {"table": "a table", "image": "images", "text": "texts"}


@dataclass(frozen=True)
class Origin:
    """What `train` keeps in a model's `metadata_`, so that later jobs read new data as it read the old.

    Attributes
    ----------
    source : the data's name, without its folder
    target, column, group : the columns that held the labels, the texts or image paths, and the groups
    identifiers : the columns that tell the rows, or their groups, apart
    rarer : of two classes, the one with fewer training rows
    n_rows, fingerprint : the training rows' number and joint checksum, from which no row can be recovered
    scores : the scores that training gave, by what they were measured on
    """

    source: str | None = None
    target: str | None = None
    column: str | None = None
    group: str | None = None
    identifiers: list[str] | None = None
    rarer: Any = None
    n_rows: int | None = None
    fingerprint: str | None = None
    scores: dict[str, Any] | None = None


@dataclass(frozen=True)
class Model:
    """An Auto estimator, or a bare network, which takes tables of numbers as they are."""

    estimator: Any

    @classmethod
    def load(cls, path: str | Path) -> Self:
        return cls(densa.load(Path(path).expanduser()))

    @property
    def encoder(self) -> Any:
        return self.estimator.encoder_ if isinstance(self.estimator, AutoEstimator) else None

    @property
    def networks(self) -> list[Any]:
        return list(self.estimator.networks_) if self.encoder else [self.estimator]

    @property
    def kind(self) -> Kind:
        return self.encoder.kind if self.encoder else "table"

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
    def identifiers(self) -> list[str]:
        return [*getattr(self.encoder, "identifier_columns", ()), *(self.origin.identifiers or ())]

    @property
    def origin(self) -> Origin:
        stored = getattr(self.estimator, "metadata_", {}).get("origin")
        return (
            Origin(**{item.name: stored.get(item.name) for item in fields(Origin)})
            if isinstance(stored, dict)
            else Origin()
        )

    def summary(self) -> dict[str, Any]:
        """The networks' layer sizes, inputs first, and the decision rule if one was asked for."""
        layers = [[len(network.coefs_[0]), *map(len, network.intercepts_)] for network in self.networks]
        rule = {
            "positive": self.positive,
            "metric": getattr(self.estimator, "metric", None),
            "threshold": getattr(self.estimator, "threshold_", None),
        }
        return {
            "layers": layers,
            "n_parameters": sum(part.size for net in self.networks for part in (*net.coefs_, *net.intercepts_)),
            **({"decision_rule": rule} if any(value is not None for value in rule.values()) else {}),
        }

    def predict(self, X: Any) -> tuple[NDArray[Any], NDArray[Any] | None]:
        """The predictions, and for a classifier the probabilities."""
        if self.encoder is None:
            return self._predict_bare(X)
        if self.classes is None:
            return self.estimator.predict(X), None
        probabilities = self.estimator.predict_proba(X)
        return self.estimator.decide(probabilities), probabilities

    def _predict_bare(self, X: Any) -> tuple[NDArray[Any], NDArray[Any] | None]:
        names = getattr(self.estimator, "feature_names_in_", None)
        if hasattr(X, "columns"):
            chosen = X if names is None else X[find_columns(names, X.columns.tolist(), "for the model to read")]
            X = np.column_stack(list(_as_numbers(chosen)))
        if X.shape[1] != self.estimator.n_features_in_:
            raise InputError(
                f"The data has {X.shape[1]:,} columns, but the model takes {self.estimator.n_features_in_:,}. "
                "Give the columns that it was trained on, in the same order."
            )
        if names is not None:
            X = pd.DataFrame(X, columns=names)
        predictions = self.estimator.predict(X)
        if self.classes is not None and predictions.ndim > 1:
            raise InputError("This model gives a row several labels, which the command can't show. Use it from Python.")
        return predictions, None if self.classes is None else self.estimator.predict_proba(X)


def spelt_columns(encoder: Any) -> list[str]:
    """The columns of a table whose spelling matters to `encoder`: `1.10` is not the category `1.1`."""
    return [column.name for column in getattr(encoder, "columns", ()) if column.type in ("category", "text")]


def require_kind(data: Dataset, kind: Kind, source: str) -> None:
    if data.kind == kind:
        return
    remedy = "Give it data like its training data."
    if hasattr(data.X, "columns"):
        what = "texts" if kind == "text" else "paths, relative to the table's folder,"
        remedy = f"If a column holds the {what} name it with --column."
    raise InputError(f"The model takes {_KINDS[kind]}, but {source} holds {_KINDS[data.kind]}. {remedy}")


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
