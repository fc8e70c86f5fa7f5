"""A model's fitted state: where it begins, and how it becomes plain data and comes back."""

from numbers import Integral
from typing import Any

import numpy as np

from densa.engine import history
from densa.engine.cpu.predictor import Predictor
from densa.errors import InputError
from densa.models.mlp import parameters

State = dict[str, Any]

_STOCHASTIC_ATTRIBUTES = ("loss_curve_", "validation_scores_", "best_loss_", "best_validation_score_")
_SAVED_ATTRIBUTES = (
    *("n_features_in_", "feature_names_in_", "n_outputs_", "out_activation_", "classes_"),
    *("n_iter_", "t_", "loss_", *_STOCHASTIC_ATTRIBUTES),
)
_CURVES = ("loss_curve_", "validation_scores_")


def begin(model: Any, n_layers: int) -> None:
    """Forget every earlier fit."""
    for name in (*_STOCHASTIC_ATTRIBUTES, "loss_"):
        vars(model).pop(name, None)
    model.n_layers_, model.n_iter_, model.t_ = n_layers, 0, 0
    model._histories, model._predictor = [], Predictor()
    # What is carried between calls, each with the monitor or solver that it belongs to.
    model._watched, model._optimiser = (None, {}), (None, {})


def export(model: Any, *, resumable: bool) -> State:
    attributes = {name: vars(model)[name] for name in _SAVED_ATTRIBUTES if name in vars(model)}
    curves = [name for name in _CURVES if attributes.get(name) is not None]
    state = {
        "params": _plain_parameters(model),
        "coefs": list(model.coefs_),
        "intercepts": list(model.intercepts_),
        "attributes": attributes | {name: np.array(attributes[name]) for name in curves},
        "watched": model._watched,
        "history": model.history_,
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
    if model._fit:
        return model._fit.unfinished()  # type: ignore[no-any-return]
    if model._interrupted is None:
        raise InputError("This model's fit is complete, so there is nothing to resume.")
    return model._interrupted  # type: ignore[no-any-return]


def load(model: Any, state: State) -> None:
    """Give `model` the fitted attributes in `state`, having checked all that a kernel would rely on."""
    attributes = {name: state["attributes"][name] for name in _SAVED_ATTRIBUTES if name in state["attributes"]}
    try:
        model._validate_params()
    except ValueError as error:
        raise InputError(str(error)) from None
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
    model._histories, model._watched = [history.join([state["history"]])], tuple(state["watched"])
    if set(model._watched[1]) - {"best", "stale"}:
        raise InputError("its record of the best epoch is malformed.")


def rewind(model: Any, state: State) -> np.random.RandomState:
    """Put `model` back as it was when an unfinished fit began. Returns the generator as it was then."""
    if "run" not in state:
        raise InputError("This state can't be resumed. Take it with get_state(resumable=True).")
    load(model, state)
    model._histories = list(state["earlier"])
    # The resumed fit reports its epochs again from the first.
    for name in _CURVES if model.solver != "lbfgs" and model.n_iter_ else ():
        if name == "loss_curve_" or parameters.stops_early(model):
            del vars(model)[name][-model.n_iter_ :]
    rng = np.random.RandomState()
    rng.set_state(state["rng"])
    return rng
