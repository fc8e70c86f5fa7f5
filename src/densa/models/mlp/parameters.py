"""The estimators' parameters: which values are allowed, and what they mean to the engine."""

import threading
import warnings
from functools import lru_cache
from itertools import pairwise
from numbers import Integral, Real
from operator import is_
from typing import Any

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import (
    Interval,
    InvalidParameterError,
    Options,
    StrOptions,
    validate_parameter_constraints,
)

from densa._util import limits
from densa.engine.devices import DEVICES
from densa.engine.maths.activations import ACTIVATIONS
from densa.engine.maths.control import SCHEDULES
from densa.engine.network import TrainingSettings, Weights
from densa.errors import InputError

_COUNT = Interval(Integral, 1, None, closed="left")
_POSITIVE = Interval(Real, 0, None, closed="neither")
_NOT_NEGATIVE = Interval(Real, 0, None, closed="left")
_BELOW_ONE = Interval(Real, 0, 1, closed="left")
_ACTIVATION = StrOptions({*ACTIVATIONS, "sigmoid"})
_per_thread = threading.local()

CONSTRAINTS: dict[str, list[Any]] = {
    "hidden_layer_sizes": ["array-like", _COUNT],
    "solver": [StrOptions({"sgd", "adam", "lazy_adam", "lbfgs"})],
    "batch_size": [StrOptions({"auto", "full"}), _COUNT],
    "learning_rate": [StrOptions(set(SCHEDULES))],
    "momentum": [Interval(Real, 0, 1, closed="both")],
    "n_iter_no_change": [_COUNT, Options(Real, {np.inf}), None],
    "init": [StrOptions({"glorot", "he", "zeros"}), _NOT_NEGATIVE, tuple, list],
    "monitor": [StrOptions({"score", "loss"})],
    "max_time": [_POSITIVE, None],
    "n_jobs": [_COUNT, Interval(Integral, None, -1, closed="right"), None],
    "device": [StrOptions(set(DEVICES))],
    "callbacks": [list, tuple, None],
    "random_state": ["random_state"],
    "verbose": ["verbose"],
    **{name: [_ACTIVATION] for name in ("activation", "output_activation")},
    **{name: [_COUNT] for name in ("max_iter", "max_fun")},
    **{name: [_POSITIVE] for name in ("learning_rate_init", "epsilon")},
    **{name: [_NOT_NEGATIVE] for name in ("alpha", "power_t", "tol", "weight_decay")},
    **{name: [_BELOW_ONE] for name in ("validation_fraction", "beta_1", "beta_2", "dropout")},
    **{
        name: ["boolean"]
        for name in ("shuffle", "warm_start", "nesterovs_momentum", "early_stopping", "fade", "progress")
    },
}
CLASSIFIER_CONSTRAINTS = CONSTRAINTS | {
    "label_smoothing": [_BELOW_ONE],
    "class_weight": [dict, StrOptions({"balanced"}), None],
}
REGRESSOR_CONSTRAINTS = CONSTRAINTS | {"loss": [StrOptions({"squared_error", "poisson"})]}


class SettingError(InputError, InvalidParameterError):  # type: ignore[misc]
    """A parameter has a value that it can't take."""


def check_values(model: Any) -> None:
    """scikit-learn's check of each parameter, skipped for values that have passed: it outlasts a small fit."""
    kind: Any = type(model)
    values = list(map(vars(model).get, kind._parameter_constraints))
    if all(map(is_, values, vars(model).get("_checked") or [model])):
        return
    for name, value in zip(kind._parameter_constraints, values, strict=True):
        is_simple = value is None or type(value) in (bool, int, float, str)
        (_check_value if is_simple else _check_value.__wrapped__)(kind, name, value)
    # Callbacks may not pickle, so nothing holds on to them once `set_params` has removed them.
    model._checked = None if model.callbacks else values


@lru_cache(maxsize=1024, typed=True)
def _check_value(kind: Any, name: str, value: Any) -> None:
    try:
        validate_parameter_constraints(kind._parameter_constraints, {name: value}, kind.__name__)
    except InvalidParameterError as error:
        raise SettingError(str(error)) from None


def generator(random_state: Any) -> np.random.RandomState:
    """A Mersenne Twister, which is what the engine shuffles with."""
    if isinstance(random_state, Integral):
        # Seeding a generator takes far less time than making one. A fit draws from it only to set up.
        if not hasattr(_per_thread, "rng"):
            _per_thread.rng = np.random.RandomState()
        _per_thread.rng.seed(random_state)
        random_state = _per_thread.rng
    rng: Any = check_random_state(random_state)
    is_twister = isinstance(rng._bit_generator, np.random.MT19937)
    return rng if is_twister else np.random.RandomState(rng.randint(2**31))


def activation_name(given: str) -> str:
    return "logistic" if given == "sigmoid" else given


def hidden_widths(sizes: Any) -> tuple[int, ...]:
    sizes = list(sizes) if hasattr(sizes, "__iter__") else [sizes]
    if not all(isinstance(size, int | np.integer) and size > 0 for size in sizes):
        raise InputError(f"hidden_layer_sizes must be > 0, got {sizes}. Give whole numbers, or () for no hidden layer.")
    return tuple(map(int, sizes))


def check_combination(model: Any, *, incremental: bool) -> None:
    """Refuse settings that would otherwise be ignored in silence."""
    if incremental and model.early_stopping:
        raise InputError("partial_fit does not support early_stopping=True. Turn it off, or call fit.")
    if incremental and (model.learning_rate in ("cosine", "one_cycle") or model.fade):
        what = "fade=True" if model.fade else f"learning_rate={model.learning_rate!r}"
        raise InputError(f"{what} needs to know the length of the run, which partial_fit doesn't. Call fit.")
    if model.solver == "lbfgs" and model.device != "cpu":
        raise InputError(f"solver='lbfgs' can't run on device={model.device!r}. Use 'adam' or 'sgd', or device='cpu'.")
    for name in ("dropout", "weight_decay"):
        if model.solver == "lbfgs" and getattr(model, name):
            raise InputError(f"solver='lbfgs' can't use {name}={getattr(model, name)}. Use 'adam', or alpha instead.")
    for callback in model.callbacks or ():
        if not callable(callback):
            raise InputError(f"callbacks holds {callback!r}, which can't be called. Give functions of the model.")


def settings_of(model: Any, n_rows: int, *, incremental: bool) -> TrainingSettings:
    batch_size = n_rows if model.solver == "lbfgs" else model.batch_size
    if isinstance(batch_size, str):
        batch_size = n_rows if batch_size == "full" else min(200, n_rows)
    elif batch_size > n_rows:
        message = "Got `batch_size` less than 1 or larger than sample size. It is going to be clipped"
        warnings.warn(message, stacklevel=4)
    # As in scikit-learn, only SGD follows these two.
    ignored = model.solver != "sgd" and model.learning_rate in ("invscaling", "adaptive")
    return TrainingSettings(
        solver=model.solver,
        batch_size=int(min(batch_size, n_rows)),
        epochs=1 if incremental else int(model.max_iter),
        rate=model.learning_rate_init,
        schedule="constant" if ignored else model.learning_rate,
        power_t=model.power_t,
        momentum=model.momentum,
        nesterov=model.nesterovs_momentum,
        beta_1=model.beta_1,
        beta_2=model.beta_2,
        epsilon=model.epsilon,
        alpha=model.alpha,
        weight_decay=model.weight_decay,
        dropout=model.dropout,
        fade=model.fade,
        loss_parameter=getattr(model, "label_smoothing", 0.0),
        shuffle=model.shuffle,
        monitor=model.monitor if stops_early(model) else "training_loss",
        tol=model.tol,
        patience=np.inf if model.n_iter_no_change is None else model.n_iter_no_change,
        max_time=model.max_time,
        n_jobs=model.n_jobs,
        device=model.device,
    )


def stops_early(model: Any) -> bool:
    return bool(model.early_stopping and model.solver != "lbfgs")


def starting_weights(model: Any, widths: tuple[int, ...], dtype: np.dtype[Any], rng: np.random.RandomState) -> Weights:
    limits.check_parameters(sum((fan_in + 1) * width for fan_in, width in pairwise(widths)))
    if isinstance(model.init, tuple | list):
        return checked_weights(model.init, widths, dtype, "init")
    weights = Weights([], [])
    for fan_in, width in pairwise(widths):
        coefs, intercepts = np.zeros((fan_in, width), dtype), np.zeros(width, dtype)
        if model.init == "glorot":
            bound = np.sqrt((2.0 if activation_name(model.activation) == "logistic" else 6.0) / (fan_in + width))
            coefs[:] = rng.uniform(-bound, bound, (fan_in, width))
            intercepts[:] = rng.uniform(-bound, bound, width)
        elif model.init != "zeros":
            deviation = np.sqrt(2 / fan_in) if model.init == "he" else model.init
            # A unit at a time, as textbooks draw them, so that their seeds give their numbers.
            coefs[:] = deviation * rng.randn(width, fan_in).T
        weights.coefs.append(coefs)
        weights.intercepts.append(intercepts)
    return weights


def checked_weights(pair: Any, widths: tuple[int, ...], dtype: Any, name: str) -> Weights:
    """`(coefs, intercepts)` as arrays of `dtype`, if they are finite and fit a network of `widths`."""
    wanted = [list(pairwise(widths)), [(width,) for width in widths[1:]]]
    try:
        weights = Weights(*([np.asarray(part, dtype) for part in parts] for parts in pair))
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a pair (coefs, intercepts), each a list with an array per layer.") from None
    if (found := [[part.shape for part in parts] for parts in weights]) != wanted:
        raise InputError(f"{name} has shapes {found}, but this data and hidden_layer_sizes need {wanted}.")
    if not weights.is_finite():
        raise InputError(f"{name} holds NaN or infinity. Give finite weights.")
    return weights
