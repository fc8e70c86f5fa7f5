"""A model's fitted state: where it begins, and how it becomes plain data and comes back."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any

import numpy as np

from densa._util.types import State
from densa.engine import history
from densa.engine.cpu.predictor import Predictor
from densa.errors import InputError
from densa.models.mlp import parameters

_STOCHASTIC_ATTRIBUTES = ("loss_curve_", "validation_scores_", "best_loss_", "best_validation_score_")
_SAVED_ATTRIBUTES = (
    *("n_features_in_", "feature_names_in_", "n_outputs_", "out_activation_", "classes_", "fingerprint_"),
    *("n_iter_", "t_", "loss_", *_STOCHASTIC_ATTRIBUTES),
)
_CURVES = ("loss_curve_", "validation_scores_")


def begin(model: Any, n_layers: int) -> None:
    """Forget every earlier fit."""
    for name in (*_STOCHASTIC_ATTRIBUTES, "coefs_", "intercepts_", "loss_", "_watched", "_optimiser"):
        vars(model).pop(name, None)
    model.n_layers_, model.n_iter_, model.t_ = n_layers, 0, 0
    model._histories, model._predictor = [], Predictor()


def export(model: Any, *, resumable: bool) -> State:
    attributes = {name: vars(model)[name] for name in _SAVED_ATTRIBUTES if name in vars(model)}
    attributes.setdefault("n_features_in_", len(model.coefs_[0]))
    curves = [name for name in _CURVES if attributes.get(name) is not None]
    state = {
        "params": _plain_parameters(model),
        "coefs": list(model.coefs_),
        "intercepts": list(model.intercepts_),
        "attributes": attributes | {name: np.array(attributes[name]) for name in curves},
        "watched": model._watched,
        "history": getattr(model, "history_", None),
    }
    if resumable:
        state |= _unfinished(model)
    return state


def _plain_parameters(model: Any) -> State:
    """Functions and generators can't be stored."""
    params = {name: vars(model)[name] for name in model._parameter_constraints}
    params["callbacks"] = None
    if not isinstance(model.hidden_layer_sizes, Integral | list):
        params["hidden_layer_sizes"] = parameters.hidden_widths(model.hidden_layer_sizes)
    if not isinstance(model.random_state, Integral):
        params["random_state"] = None
    return params


def _unfinished(model: Any) -> State:
    if model._fit and not model._fit.incremental:
        return model._fit.unfinished()  # type: ignore[no-any-return]
    if model._interrupted is None:
        raise InputError("This model has no unfinished call of fit, so there is nothing to resume.")
    return model._interrupted  # type: ignore[no-any-return]


@contextmanager
def reading() -> Iterator[None]:
    """Report a missing or malformed field of a state as bad input."""
    try:
        yield
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"a field of its state is missing or malformed ({error!r}).") from None


def load(model: Any, state: State) -> None:
    """Give `model` the fitted attributes in `state`, having checked all that a kernel would rely on."""
    attributes = {name: state["attributes"][name] for name in _SAVED_ATTRIBUTES if name in state["attributes"]}
    parameters.check_values(model)
    dtype = state["coefs"][0].dtype
    if dtype not in (np.float32, np.float64) or any(
        part.dtype != dtype for part in state["coefs"] + state["intercepts"]
    ):
        raise InputError("its weights are not all float32 or all float64.")
    widths = (
        attributes["n_features_in_"],
        *parameters.hidden_widths(model.hidden_layer_sizes),
        attributes["n_outputs_"],
    )
    weights = parameters.checked_weights((state["coefs"], state["intercepts"]), widths, dtype, "its network")
    n_names = len(attributes.get("feature_names_in_", range(widths[0])))
    if min(widths) < 1 or n_names != widths[0] or not model._outputs_fit(attributes):
        raise InputError("its outputs, classes and feature names don't fit its network.")
    begin(model, len(widths))
    vars(model).update(
        attributes | {name: attributes[name].tolist() for name in _CURVES if attributes.get(name) is not None}
    )
    model.coefs_, model.intercepts_ = weights
    model._watched = tuple(state["watched"])
    if state["history"] is not None:
        model._histories.append(history.join([state["history"]]))
    if set(model._watched[1]) - {"best", "stale"}:
        raise InputError("its record of the best epoch is malformed.")


def rewind(model: Any, state: State) -> np.random.RandomState:
    """Put `model` back as it was when an unfinished fit began. Returns the generator as it was then."""
    if "run" not in state:
        raise InputError("This state can't be resumed. Take it with get_state(resumable=True).")
    rng = np.random.RandomState()
    with reading():
        load(model, state)
        model._histories = list(state["earlier"])
        # The resumed fit reports its epochs again from the first.
        for name in _CURVES if model.solver != "lbfgs" and model.n_iter_ else ():
            if name == "loss_curve_" or parameters.stops_early(model):
                del vars(model)[name][-model.n_iter_ :]
        rng.set_state(state["rng"])
    return rng
