"""What the jobs need to know of a model, whether the command or a Python program trained it."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Self

import densa
from densa.errors import InputError
from densa.io.dataset import Conventions
from densa.io.options import ReadOptions
from densa.models.ensemble import Ensemble, Estimator
from densa.models.heads import ClassHead, MultilabelHead
from densa.workflows import Result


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
    conventions : the fields of `Conventions`: how the training data was written
    """

    source: str | None = None
    target: str | None = None
    column: str | None = None
    group: str | None = None
    identifiers: list[str] | None = None
    rarer: object = None
    n_rows: int | None = None
    fingerprint: str | None = None
    scores: Result | None = None
    conventions: Result | None = None

    @classmethod
    def of(cls, ensemble: Ensemble) -> Self:
        """Read the record. That of a model trained in Python is empty."""
        stored = ensemble.record.metadata.get("origin")
        return cls(**{item.name: stored.get(item.name) for item in fields(cls)}) if isinstance(stored, dict) else cls()


def expectations(ensemble: Ensemble) -> ReadOptions:
    """Say what the model knows about data like its training data."""
    origin = Origin.of(ensemble)
    names = ensemble.feature_names_in if ensemble.feature_names_in is not None else numbered_inputs(ensemble)
    try:
        conventions = Conventions(**origin.conventions or {})
    except TypeError:
        raise InputError("The model's account of its data is damaged. Use another copy, or train again.") from None
    return ReadOptions(
        target=origin.target,
        column=origin.column,
        names=[*map(str, names)] or [*filter(None, [origin.column])],
        kind=ensemble.kind,
        task="regression" if ensemble.classes is None else "classification",
        conventions=conventions,
    )


def numbered_inputs(ensemble: Ensemble) -> list[str]:
    """If the training data had no header: its columns' names, x0, x1 and so on, less the target's."""
    n_inputs, target, trained = ensemble.n_features_in or 0, Origin.of(ensemble).target, ensemble.feature_names_in
    names = [f"x{at}" for at in range(n_inputs + 1) if f"x{at}" != target]
    return names if len(names) == n_inputs and (trained is None or names == list(trained)) else []


def load_model(path: str) -> Estimator:
    """Open a model file."""
    model: Estimator = densa.load(Path(path).expanduser())
    return model


def require_one_label(ensemble: Ensemble) -> None:
    """Refuse a multilabel model."""
    if isinstance(ensemble.head, MultilabelHead):
        raise InputError("This model gives a row several labels, which the command can't show. Use it from Python.")


def identifiers_of(ensemble: Ensemble) -> list[str]:
    """List the columns that tell the model's rows, or their groups, apart."""
    return [*getattr(ensemble.encoder, "identifier_columns", ()), *(Origin.of(ensemble).identifiers or ())]


def summarise(model: Estimator, path: str | Path) -> Result:
    """Describe a model and its training data, as `train` and `info` print them. Other jobs print some of the keys."""
    ensemble = model.ensemble_
    members, head, origin = ensemble.members, ensemble.head, Origin.of(ensemble)
    summary: Result = {
        "task": "regression" if ensemble.classes is None else "classification",
        "kind": ensemble.kind,
        "target": origin.target,
        "n_rows": origin.n_rows,
        **({} if ensemble.classes is None else {"classes": ensemble.classes.tolist()}),
        "model": str(path),
        "leaks": list(getattr(ensemble.encoder, "leaks", ())),
        "layers": [list(member.network.widths) for member in members],
        "n_parameters": sum(array.size for member in members for arrays in member.weights for array in arrays),
    }
    if isinstance(head, ClassHead):
        rule = {"positive": head.positive, "metric": model.get_params().get("metric"), "threshold": head.rule.threshold}
        if any(value is not None for value in rule.values()):
            summary["decision_rule"] = rule
    return summary
