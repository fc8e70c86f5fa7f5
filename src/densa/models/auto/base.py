"""What `AutoClassifier` and `AutoRegressor` share."""

import os
import time as clock
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from densa._util.types import State
from densa.errors import InputError
from densa.io.dataset import Grouped
from densa.models import inputs
from densa.models.auto import fitting
from densa.models.auto.options import Options, check_options, plain_params
from densa.models.duplicates import fingerprint
from densa.models.ensemble import as_rows, mean_outputs
from densa.models.storage import file
from densa.models.storage.checkpoint import Checkpoint
from densa.models.targets import Task
from densa.models.validation import HeldOut

BLOCK_VALUES = 2**23
MAX_BLOCK_ROWS = 65_536
SPARSE_ROW_VALUES = 1_024


@dataclass(kw_only=True, eq=False, repr=False)
class AutoEstimator(BaseEstimator):  # type: ignore[misc]
    """Parameters, fitting and state. A subclass says what its targets are, and what to make of the outputs."""

    plain: bool = False
    random_state: Any = 0
    time_limit: float | None = None
    device: str = "cpu"
    n_jobs: int | None = None
    dtype: Any = None
    n_folds: int | None = None
    validation_fraction: float | None = None
    split_seed: int | None = None

    scale: str | None = None
    drop: Any = None
    categorical: Any = None
    numeric: Any = None
    text: Any = None
    date_format: Any = None
    bins: int | None = None
    features: str | None = None
    size: Any = None
    max_features: int | None = None
    ngrams: Any = None
    binary: bool | None = None
    stop_words: Any = None

    hidden_layer_sizes: Any = None
    activation: str | None = None
    output_activation: str | None = None
    init: Any = None
    solver: str | None = None
    batch_size: int | str | None = None
    max_iter: int | None = None
    learning_rate: str | None = None
    learning_rate_init: float | None = None
    power_t: float | None = None
    momentum: float | None = None
    nesterovs_momentum: bool | None = None
    beta_1: float | None = None
    beta_2: float | None = None
    epsilon: float | None = None
    max_fun: int | None = None
    alpha: float | None = None
    weight_decay: float | None = None
    dropout: float | None = None
    fade: bool | None = None
    shuffle: bool | None = None
    early_stopping: bool | None = None
    n_iter_no_change: int | None = None
    tol: float | None = None

    _network_type: ClassVar[Any]

    def fit(
        self,
        X: Any,
        y: Any,
        *,
        groups: Any = None,
        time: Any = None,
        checkpoint: str | os.PathLike[str] | None = None,
        resume: bool = False,
        started: float | None = None,
    ) -> Self:
        """Choose an encoding and a recipe, and train. A fit that fails leaves the model as it was.

        Parameters
        ----------
        X : a pandas or polars frame, a 2-D array, images (n, h, w[, c]), a list of image paths or a list of texts
        y : a label or value for each row
        groups : a value for each row, or a column's name. Rows that share a value are held out together. A column
            named here is not an input.
        time : a date or number for each row, or a column's name. Validation is then on the latest rows.
        checkpoint : a file to write on Ctrl-C and once a minute. It is removed when the fit ends.
        resume : go on from `checkpoint`, if it exists, to the same bits as an uninterrupted run
        started : the `time.monotonic()` from which `time_limit` counts; by default, now
        """
        started = clock.monotonic() if started is None else started
        if resume and checkpoint is None:
            raise InputError("resume=True needs the checkpoint's path. Pass checkpoint= too.")
        fitted, data, options = self._begin(X, y, groups, time)
        progress_file = None if checkpoint is None else Checkpoint(checkpoint, resume=resume)
        trained = fitting.train(self._network_type, data, options, progress_file, started)
        fitted._adopt(trained, data.X)
        fitted._calibrate(trained.held_out, data.task, y)
        self.__dict__ = {name: value for name, value in vars(self).items() if not name.endswith("_")} | vars(fitted)
        if progress_file:
            progress_file.remove()
        return self

    def _begin(self, X: Any, y: Any, groups: Any, time: Any) -> tuple[Self, fitting.Data, Options]:
        """Check the arguments. Returns with them a copy of the model that has learned its targets, and no more."""
        fitted = type(self)(**self.get_params(deep=False))
        if groups is None and isinstance(X, Grouped):
            groups = [X.group_of.get(item, str(item)) for item in X]
        X = inputs.as_sequence(X)
        kind = inputs.kind_of(X)
        params = self.get_params(deep=False)
        params |= {option: value for option, value in inputs.stated_types(X).items() if params[option] is None}
        options = check_options(params, kind, self._network_type)
        task = fitted._learn_targets(y)
        if len(task.y) != len(X):
            raise InputError(f"X and y have inconsistent numbers of samples: {len(X):,} and {len(task.y):,}.")
        data = fitting.Data(
            X,
            kind,
            task,
            None if groups is None else inputs.group_numbers(inputs.side_column(X, groups, "groups")),
            None if time is None else inputs.moments(inputs.side_column(X, time, "time"), params["date_format"]),
        )
        if isinstance(groups, str):
            options = options.dropping(groups)
        return fitted, data, options

    def _adopt(self, trained: fitting.Trained, X: Any) -> None:
        self.encoder_, self.networks_, self.network_columns_ = trained.encoder, trained.networks, trained.columns
        self.settings_, self.history_, self.notes_ = trained.settings, trained.history, trained.notes
        self.n_iter_ = len(self.history_["loss"])
        self.metadata_: dict[str, Any] = {}
        self.row_keys_: NDArray[np.uint64] | None = trained.keys
        self.fingerprint_: str | None = fingerprint(trained.keys)
        if self.encoder_.kind == "table":
            self.n_features_in_ = int(X.shape[1])
            if hasattr(X, "columns") and all(isinstance(name, str) for name in X.columns):
                self.feature_names_in_ = np.array(list(X.columns), dtype=object)

    def _learn_targets(self, y: Any) -> Task:
        raise NotImplementedError

    def _calibrate(self, held_out: HeldOut | None, task: Task, y: Any) -> None:
        raise NotImplementedError

    def _target_state(self) -> State:
        raise NotImplementedError

    def _set_target_state(self, state: State) -> int:
        """Returns how many outputs each network must have."""
        raise NotImplementedError

    def _outputs(self, X: Any) -> Iterator[tuple[slice, NDArray[np.float64]]]:
        """The mean of the networks' outputs, a block of rows at a time, so that memory stays bounded."""
        is_sparse = self.settings_.get("sparse_input")
        widest = max(self.networks_[0].n_outputs_, SPARSE_ROW_VALUES if is_sparse else self.encoder_.n_features_out)
        size = min(max(BLOCK_VALUES // widest, 16), MAX_BLOCK_ROWS)
        for rows, block in inputs.blocks(X, size):
            encoded = as_rows(self.encoder_.transform(block), self.settings_["dtype"])
            yield rows, mean_outputs(self.networks_, self.network_columns_, encoded)

    def _check_input(self, X: Any) -> Any:
        check_is_fitted(self, "networks_")
        X = inputs.as_sequence(X)
        if self.encoder_.kind == "table" and len(X) and (kind := inputs.kind_of(X)) != "table":
            raise InputError(f"This model was trained on a table, but X is {kind} data. Pass a frame or a 2-D array.")
        if isinstance(X, np.ndarray) and X.shape[1] != getattr(self, "n_features_in_", X.shape[1]):
            raise InputError(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting {self.n_features_in_} features "
                "as input. Give the columns that it was trained on, in the same order."
            )
        return X

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one `.densa` file, which `densa.load` reads."""
        file.save(self, path)

    def get_state(self) -> State:
        """The model as plain data. `validation_`, `row_keys_` and `notes_` stay out: they describe training rows."""
        check_is_fitted(self, "networks_")
        return {
            "params": plain_params(self.get_params(deep=False)),
            "kind": self.encoder_.kind,
            "encoder": self.encoder_.get_state(),
            "networks": [network.get_state() for network in self.networks_],
            "network_columns": self.network_columns_,
            "target": self._target_state(),
            "settings": self.settings_,
            "history": self.history_,
            "metadata": self.metadata_,
            "fingerprint": self.fingerprint_,
            "n_features_in": getattr(self, "n_features_in_", None),
            "feature_names_in": getattr(self, "feature_names_in_", None),
        }

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Rebuild a model from `get_state`. Raises `InputError` if its parts don't fit together."""
        model = cls(**state["params"])
        model.encoder_ = inputs.encoder_type(state["kind"]).from_state(state["encoder"])
        model.networks_ = [cls._network_type.from_state(network) for network in state["networks"]]
        model.network_columns_ = list(state["network_columns"])
        model.settings_, model.history_ = dict(state["settings"]), dict(state["history"])
        model.metadata_, model.notes_, model.validation_ = dict(state["metadata"]), [], None
        model.row_keys_, model.fingerprint_ = None, state.get("fingerprint")
        model.n_iter_ = len(model.history_["loss"])
        if state["n_features_in"] is not None:
            model.n_features_in_ = int(state["n_features_in"])
        if state["feature_names_in"] is not None:
            model.feature_names_in_ = np.array(state["feature_names_in"], dtype=object)
        model._check_parts(model._set_target_state(state["target"]))
        return model

    def _check_parts(self, n_outputs: int) -> None:
        n_features = self.encoder_.n_features_out
        if not self.networks_ or self.settings_["dtype"] not in ("float32", "float64"):
            raise InputError("it has no network, or an unknown dtype.")
        for network, columns in zip(self.networks_, self.network_columns_, strict=True):
            if columns is not None and not (
                columns.ndim == 1 and columns.dtype == np.int64 and 0 <= columns.min() <= columns.max() < n_features
            ):
                raise InputError(f"a network reads columns that are not among the encoder's {n_features}.")
            wanted = (n_features if columns is None else len(columns), n_outputs)
            found = (network.coefs_[0].shape[0], network.coefs_[-1].shape[1])
            if found != wanted:
                raise InputError(
                    f"a network has {found} inputs and outputs, but the encoder and targets need {wanted}."
                )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.three_d_array = True
        return tags
