"""A fitted model, whichever estimator made it. Nothing here imports scikit-learn."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Protocol, Self, cast

import numpy as np

from densa._util.threads import limited_to
from densa._util.types import Array, DType, Floats, Hashes, State
from densa.encoding.base import Encoder
from densa.encoding.drift import DriftWatch
from densa.encoding.kinds import encoder_type
from densa.engine.history import History
from densa.engine.rows import Rows
from densa.errors import InputError
from densa.io.dataset import Inputs, Kind
from densa.models import inputs
from densa.models.derived.features import Derived
from densa.models.heads import ClassHead, Head, Predictions, RegressionHead
from densa.models.matrices import as_rows
from densa.models.member import Member, mean_outputs, reading_state
from densa.models.metrics import Scores
from densa.models.validation import Validation

# Prediction holds about this many encoded values or outputs at a time.
BLOCK_VALUES = 2**23
MIN_BLOCK_ROWS, MAX_BLOCK_ROWS = 16, 65_536
SPARSE_ROW_VALUES = 1_024  # a generous guess at a sparse row's entries


@dataclass(frozen=True, eq=False)
class FitRecord:
    """How a model came about. Prediction needs none of it.

    Attributes
    ----------
    estimator, params : the name of the estimator's class, and its parameters as plain data
    settings, history, notes, metadata, fingerprint, row_keys, validation, later_rows : as an Auto estimator's
        attributes. The notes, the row keys and the last two describe training rows, so no file holds them.
    sketch : of the row keys, for `duplicates.overlap`; None where new rows are bound to repeat the training rows
    scores : what a file kept of `Ensemble.scores`
    folds : for each of the validation's folds, the members that held it out, and the features that they derived. No
        file holds this either.
    """

    estimator: str
    params: State
    history: History
    settings: State = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    metadata: State = field(default_factory=dict)
    fingerprint: str | None = None
    sketch: Array | None = None
    row_keys: Hashes | None = None
    validation: Validation | None = None
    later_rows: Validation | None = None
    scores: dict[str, Scores] = field(default_factory=dict)
    folds: list[tuple[list[Member], Derived | None]] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Ensemble:
    """An optional encoder, members that read its matrix, and a head that turns their mean into predictions.

    An MLP estimator is an ensemble of one with no encoder, which takes a matrix of numbers as it is.

    Attributes
    ----------
    n_features_in, feature_names_in : for a table or a matrix, its columns in training, and their names if it had any
    derived : for a table, a step between the encoder's matrix and the members'
    """

    encoder: Encoder | None
    members: list[Member]
    head: Head
    record: FitRecord
    n_features_in: int | None = None
    feature_names_in: Array | None = None
    derived: Derived | None = None

    @property
    def kind(self) -> Kind:
        return self.encoder.kind if self.encoder else "table"

    @property
    def classes(self) -> Array | None:
        return None if isinstance(self.head, RegressionHead) else self.head.classes

    @property
    def n_features(self) -> int:
        """The columns of the encoded matrix."""
        return self.encoder.n_features_out if self.encoder else self.members[0].network.widths[0]

    @property
    def dtype(self) -> DType:
        return self.members[0].weights.coefs[0].dtype

    @property
    def is_sparse(self) -> bool:
        """Whether the encoder's matrix is."""
        return bool(self.record.settings.get("sparse_input"))

    @cached_property
    def scores(self) -> dict[str, Scores]:
        """The scores on the rows that the fit held out, as far as it has them: "validation" and "later_rows"."""
        positive = self.head.positive if isinstance(self.head, ClassHead) else None
        parts = {"validation": self.record.validation, "later_rows": self.record.later_rows}
        return self.record.scores | {part: held.scores(self.classes, positive) for part, held in parts.items() if held}

    def inputs(self, X: object) -> Inputs:
        """`X` in a form whose rows can be picked, having checked that it is what this model takes."""
        if not self.encoder:
            return inputs.as_matrix(X, self.n_features, self.feature_names_in)
        found = inputs.as_inputs(X)
        if self.n_features_in is not None:
            inputs.check_table(found, self.n_features_in, self.record.estimator)
        return found

    def encode(self, X: Inputs) -> Rows:
        """What `inputs` returned, as a matrix."""
        with limited_to(self.members[0].params.n_jobs):
            return as_rows(self.encoder.transform(X), self.dtype) if self.encoder else Rows(X)

    def outputs(self, rows: Rows) -> Floats:
        """The mean of the members' outputs for encoded rows, as (n, n_outputs)."""
        return mean_outputs(self.members, self.member_inputs(rows))

    def member_inputs(self, rows: Rows) -> Rows:
        """Encoded rows as the matrix of which each member reads its `columns`."""
        return self.derived.transform(rows) if self.derived else rows

    def of_fold(self, fold: int) -> Self:
        """The model as it predicted one of the validation's folds."""
        members, derived = self.record.folds[fold]
        return replace(self, members=members, derived=derived)

    def blocks(self, X: Inputs | Rows) -> Iterator[Floats]:
        """`outputs` a block of rows at a time, so that memory stays bounded. `X` is from `inputs` or `encode`."""
        widest = max(
            self.head.n_outputs,
            SPARSE_ROW_VALUES if self.is_sparse else self.n_features,
            self.derived.width if self.derived else 0,
        )
        size = min(max(BLOCK_VALUES // widest, MIN_BLOCK_ROWS), MAX_BLOCK_ROWS)
        if not inputs.count_rows(X):
            yield np.empty((0, self.head.n_outputs))
        watch = DriftWatch()
        for _, block in inputs.blocks(X, size):
            with watch.counting(inputs.count_rows(block)):
                rows = block if isinstance(block, Rows) else self.encode(block)
            yield self.outputs(rows)
        watch.warn()

    def decide(self, X: Inputs | Rows) -> Array:
        """The head's decisions, with classes as their numbers. It holds no probabilities beyond a block's."""
        return np.concatenate([self.head.decide(outputs) for outputs in self.blocks(X)])

    def predict(self, X: object) -> Predictions:
        """The labels or values for raw inputs, and a classifier's probabilities."""
        checked = self.inputs(X)
        n_rows, blocks = inputs.count_rows(checked), map(self.head.predict, self.blocks(checked))
        first = next(blocks)
        if len(first.values) == n_rows:
            # The blocks warn of drift as they end.
            return next(blocks, first)
        # Filled in place, since the probabilities of many classes may be most of the memory in use.
        whole, start = [part if part is None else np.empty((n_rows, *part.shape[1:]), part.dtype) for part in first], 0
        for block in chain([first], blocks):
            for target, part in zip(whole, block, strict=True):
                if target is not None:
                    target[start : start + len(block.values)] = part
            start += len(block.values)
        return Predictions._make(whole)

    def get_state(self) -> State:
        """An ensemble that has an encoder, as plain data. docs/model-format.md describes it."""
        assert self.encoder
        assert isinstance(self.head, ClassHead | RegressionHead)
        return {
            "params": self.record.params,
            "kind": self.kind,
            "encoder": self.encoder.get_state(),
            "derived": self.derived and self.derived.get_state(),
            "networks": [member.get_state() for member in self.members],
            "network_columns": [member.columns for member in self.members],
            "target": self.head.get_state(),
            "settings": self.record.settings,
            "history": self.record.history,
            "metadata": self.record.metadata,
            "fingerprint": self.record.fingerprint,
            "sketch": self.record.sketch,
            "scores": {part: scores.get_state(self.classes) for part, scores in self.scores.items()},
            "n_features_in": self.n_features_in,
            "feature_names_in": self.feature_names_in,
        }

    @classmethod
    def from_state(cls, state: State, estimator: str) -> Self:
        """Rebuild what `get_state` described. Raises `InputError` if its parts don't fit together."""
        with reading_state():
            pairs = zip(state["networks"], state["network_columns"], strict=True)
            members = [Member.from_state(network, columns) for network, columns in pairs]
            is_classification = members[0].network.loss.is_classification
            head = (ClassHead if is_classification else RegressionHead).from_state(state["target"])
            history, settings, metadata = (dict(state[name]) for name in ("history", "settings", "metadata"))
            fingerprint, sketch = state.get("fingerprint"), state.get("sketch")
            if sketch is not None and not (sketch.dtype == np.uint8 and sketch.ndim == 1 and len(sketch)):
                raise InputError("its sketch of the training rows is not a list of bytes.")
            record = FitRecord(estimator, state["params"], history, settings, [], metadata, fingerprint, sketch)
            classes = head.classes if isinstance(head, ClassHead) else None
            record.scores.update(
                {part: Scores.from_state(own, classes) for part, own in state.get("scores", {}).items()}
            )
            n_features, names = state["n_features_in"], state["feature_names_in"]
            encoder, derived = encoder_type(state["kind"]).from_state(state["encoder"]), state.get("derived")
            ensemble = cls(
                encoder,
                members,
                head,
                record,
                None if n_features is None else int(n_features),
                None if names is None else np.array(names, dtype=object),
                derived and Derived.from_state(derived, encoder.n_features_out),
            )
            ensemble._check_members()
        return ensemble

    def _check_members(self) -> None:
        n_features = self.derived.width if self.derived else self.n_features
        for member in self.members:
            columns, widths = member.columns, member.network.widths
            if columns is not None and not (
                columns.ndim == 1 and columns.dtype == np.int64 and 0 <= columns.min() <= columns.max() < n_features
            ):
                raise InputError(f"a network reads columns that are not among the encoder's {n_features}.")
            found, wanted = (
                (widths[0], widths[-1]),
                (n_features if columns is None else len(columns), self.head.n_outputs),
            )
            if found != wanted or member.network.loss.is_classification == (self.classes is None):
                raise InputError(
                    f"a network has {found} inputs and outputs, but the encoder and targets need {wanted}."
                )


class Estimator(Protocol):
    """What the Auto and the MLP estimators have in common, once they are fitted."""

    @property
    def ensemble_(self) -> Ensemble: ...

    def get_params(self, deep: bool = True) -> State: ...

    def get_state(self) -> State: ...

    def save(self, path: str | os.PathLike[str]) -> None: ...


def ensemble_of(model: object) -> Ensemble:
    """The ensemble of a fitted estimator that a user passed. An `Ensemble` is returned as it is."""
    if isinstance(model, Ensemble):
        return model
    if not hasattr(type(model), "ensemble_"):
        raise InputError(
            f"The model is a {type(model).__name__}. Give one of densa's Auto or MLP estimators; for a pipeline, its "
            "last step, with X as that step receives it."
        )
    return cast(Estimator, model).ensemble_
