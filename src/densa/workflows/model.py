"""A saved model as the jobs see it, whether the command or a Python program trained it."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

import densa
from densa.analysis.subject import Subject
from densa.errors import InputError
from densa.io.dataset import Dataset, Kind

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


class Model(Subject):
    """An Auto estimator, or a bare network, which takes tables of numbers as they are."""

    @classmethod
    def load(cls, path: str | Path) -> Self:
        return cls(densa.load(Path(path).expanduser()))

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

    @property
    def numbered_inputs(self) -> list[str]:
        """If the training data had no header: its columns' names, x0, x1 and so on, less the target's."""
        n_inputs, target = getattr(self.estimator, "n_features_in_", 0), self.origin.target
        names = [f"x{at}" for at in range(n_inputs + 1) if f"x{at}" != target]
        trained = list(getattr(self.estimator, "feature_names_in_", names))
        return names if len(names) == n_inputs and names == trained else []

    def without_target(self, X: Any) -> Any:
        """Rows of an array that, like the training array, may still hold the target."""
        inputs = self.numbered_inputs if isinstance(X, np.ndarray) else []
        return X[:, [int(name[1:]) for name in inputs]] if inputs and X.shape[1] == len(inputs) + 1 else X

    def summary(self) -> dict[str, Any]:
        """The networks' layer sizes, inputs first, and the decision rule if one was asked for."""
        rule = {
            "positive": self.positive,
            "metric": getattr(self.estimator, "metric", None),
            "threshold": getattr(self.estimator, "threshold_", None),
        }
        return {
            "layers": self.layers,
            "n_parameters": sum(part.size for net in self.networks for part in (*net.coefs_, *net.intercepts_)),
            **({"decision_rule": rule} if any(value is not None for value in rule.values()) else {}),
        }

    def predict(self, X: Any) -> tuple[NDArray[Any], NDArray[Any] | None]:
        if self.is_multilabel:
            raise InputError("This model gives a row several labels, which the command can't show. Use it from Python.")
        return super().predict(X)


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
