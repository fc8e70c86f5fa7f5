"""The runs of a sweep over `MLPClassifier` or `MLPRegressor`."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler

from densa._util.messages import counted
from densa._util.types import State
from densa.engine import devices
from densa.engine.network import Examples
from densa.engine.rows import Rows
from densa.errors import DivergenceError, InputError
from densa.models import splitting
from densa.models.auto.recipes import count_parameters
from densa.models.duplicates import related_rows, row_keys
from densa.models.inputs import group_numbers, side_column
from densa.models.mlp import inputs, parameters
from densa.models.scheduler import Job, Pause
from densa.search.sweeping.grid import Setting, check_readable
from densa.search.sweeping.runs import Run, Runs, accuracy, r2

HELD_FRACTION = 0.2
SCALES = ("minmax", "standard", "robust", "none")
_NO_EFFECT_ON_RESULTS = ("n_jobs", "verbose", "progress", "warm_start")


@dataclass(frozen=True)
class Arrays:
    """The rows as the networks get them, which is `raw * factor + shift`. `attributes` describe the raw rows."""

    X: Rows
    y: NDArray[Any]
    X_val: Rows
    y_val: NDArray[Any]
    attributes: State
    split_seed: int | None
    scale: str = "none"
    factor: Any = None
    shift: Any = None

    def scaled(self, scale: str) -> Self:
        if scale == "none":
            return self
        if self.X.is_sparse:
            raise InputError(f"scale={scale!r} would make the sparse X dense. Scale X before the sweep.")
        scaler = {"minmax": MinMaxScaler, "standard": StandardScaler, "robust": RobustScaler}[scale](copy=False)
        X, X_val = Rows(scaler.fit_transform(self.X.toarray())), Rows(scaler.transform(self.X_val.toarray()))
        if scale == "minmax":
            factor, shift = scaler.scale_, scaler.min_
        else:
            factor = 1 / scaler.scale_.astype(np.float64)
            shift = -factor * (scaler.mean_ if scale == "standard" else scaler.center_)
        return type(self)(X, self.y, X_val, self.y_val, self.attributes, self.split_seed, scale, factor, shift)


@dataclass(frozen=True)
class BareRun:
    """One network, which is also the run's only job."""

    network_type: Any
    params: dict[str, Any]
    arrays: Arrays
    n_networks: int = 1

    @property
    def time_limit(self) -> float | None:
        return self.params["max_time"]  # type: ignore[no-any-return]

    @property
    def dtype(self) -> Any:
        return self.arrays.X.dtype

    @property
    def device(self) -> str:
        return str(self.params["device"])

    def n_at_once(self, n_cores: int) -> int:
        return devices.side_by_side(self.device, n_cores, count_parameters(self.arrays.X.shape[1], self.params, 1))

    def identity(self) -> State:
        params = {name: value for name, value in self.params.items() if name not in _NO_EFFECT_ON_RESULTS}
        params["hidden_layer_sizes"] = parameters.hidden_widths(params["hidden_layer_sizes"])
        params["callbacks"] = [getattr(f, "__qualname__", type(f).__qualname__) for f in params["callbacks"] or ()]
        # Defaults stay out, so that a parameter that a later release adds doesn't disown the runs before it.
        defaults = vars(self.network_type())
        chosen = {name: params[name] for name in sorted(params) if repr(params[name]) != repr(defaults[name])}
        return {"params": chosen, "scale": self.arrays.scale, "split_seed": self.arrays.split_seed}

    def jobs(self) -> list[Job]:
        return [self]

    def __call__(self, saved: State | None, pause: Pause, *, n_jobs: int, max_time: float | None) -> State:
        arrays = self.arrays
        network = self.network_type(**self.params | {"n_jobs": n_jobs, "max_time": max_time, "progress": False})

        def on_pause(_: Any) -> None:
            pause(network.n_iter_ / network.max_iter, dict)

        try:
            network.fit(arrays.X, arrays.y, X_val=arrays.X_val, y_val=arrays.y_val, on_pause=on_pause)
        except DivergenceError as error:
            error.history = network.history_
            raise
        # `measure` takes "fitted" out again. Rebuilding it would hold up the other threads for a tenth of a small run.
        return {"network": network.get_state(), "fitted": network}

    def measure(self, results: list[State]) -> tuple[Any, float, float, float]:
        network, arrays = results[0].pop("fitted"), self.arrays
        score = accuracy if hasattr(network, "classes_") else r2
        recorded, n_held = network.history_["val_score"], len(arrays.y_val)
        is_last_epoch = network.solver != "lbfgs" and not network.early_stopping and not self.time_limit
        if score is accuracy and is_last_epoch and network.class_weight is None:
            # The last epoch has already counted the hits of these weights.
            val_score = round(recorded[-1] * n_held) / n_held
        else:
            val_score = score(arrays.y_val, network.predict(arrays.X_val))
        return network, network.loss_, score(arrays.y, network.predict(arrays.X)), val_score

    def model(self, results: list[State]) -> Any:
        """The scaling moves into the first layer, so that the model is a plain network that takes raw inputs."""
        state, arrays = dict(results[0]["network"]), self.arrays
        if arrays.factor is not None:
            (first, *coefs), (bias, *intercepts) = state["coefs"], state["intercepts"]
            state["coefs"] = [(first * arrays.factor[:, None]).astype(first.dtype), *coefs]
            state["intercepts"] = [(bias + arrays.shift @ first.astype(np.float64)).astype(bias.dtype), *intercepts]
        state["attributes"] = state["attributes"] | arrays.attributes
        return self.network_type.from_state(state).set_params(**self.params)


def bare_runs(
    model: Any, settings: list[Setting], seed: int, repeats: int, X: Any, y: Any, X_val: Any, y_val: Any, groups: Any
) -> Runs:
    raw = _arrays(type(model)(), X, y, X_val, y_val, groups, seed)
    base, scaled = model.get_params(deep=False) | {"random_state": seed}, {}

    def runs_of(setting: Setting) -> list[Run] | InputError:
        params = base | setting
        scale = params.pop("scale", None) or "none"
        try:
            check_readable(setting)
            _check(type(model)(**params), scale)
            if scale not in scaled:
                scaled[scale] = raw.scaled(scale)
        except InputError as error:
            return error
        seeds = [(params["random_state"] + repeat) % 2**32 for repeat in range(repeats)]
        return [BareRun(type(model), params | {"random_state": own}, scaled[scale]) for own in seeds]

    method = f"{counted(len(raw.y_val), 'row')} that were given"
    if X_val is None:
        method = f"a hold-out of {counted(len(raw.y_val), 'row')}{'' if groups is None else ', by group'}"
    metric = "accuracy" if "classes_" in raw.attributes else "r2"
    given = (raw.X, raw.y, raw.X_val, raw.y_val)
    return Runs(list(map(runs_of, settings)), metric, method, (metric, *given))


def _check(network: Any, scale: Any) -> None:
    if not isinstance(scale, str) or scale not in SCALES:
        raise InputError(f"scale is {scale!r}. Choose from: {', '.join(SCALES)}.")
    parameters.check_values(network)
    parameters.check_combination(network, incremental=False)
    parameters.hidden_widths(network.hidden_layer_sizes)
    if not isinstance(network.random_state, int):
        raise InputError(f"random_state is {network.random_state!r}. Give a whole number.")


def _arrays(blank: Any, X: Any, y: Any, X_val: Any, y_val: Any, groups: Any, seed: int) -> Arrays:
    """Check and convert the data once, so that a fault in it is an error and not a table of invalid settings."""
    training, validation = blank._examples(X, y, None, X_val, y_val, "new", is_new=True)
    attributes = {name: vars(blank)[name] for name in ("classes_", "feature_names_in_") if name in vars(blank)}
    labels = _targets(blank, y)
    if validation is not None:
        return Arrays(training.X, labels, validation.X, _targets(blank, y_val), attributes, None)
    groups = (
        None
        if groups is None
        else group_numbers(side_column(X if isinstance(groups, str) else labels, groups, "groups"))
    )
    split = _hold_out(training, groups, seed, has_classes="classes_" in attributes)
    rows = training.X
    return Arrays(rows[split.train], labels[split.train], rows[split.held], labels[split.held], attributes, seed)


def _targets(blank: Any, y: Any) -> NDArray[Any]:
    targets = inputs.as_targets(blank, y, numeric="classes_" not in vars(blank))
    # Every fit sorts its labels, which for Python's strings is slow and holds the other threads up.
    return targets.astype(str) if targets.dtype == object else targets


def _hold_out(examples: Examples, groups: Any, seed: int, *, has_classes: bool) -> splitting.Split:
    related = related_rows(row_keys(examples.X), groups)
    if not related.any():
        raise InputError("All the rows are copies of one row or in one group, so none can be held out. Pass X_val.")
    strata = examples.targets[:, 0].astype(np.int64 if has_classes else np.float64)
    return splitting.holdout(related, strata, HELD_FRACTION, seed)
