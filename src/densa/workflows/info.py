"""What a saved model holds."""

from typing import Any

import numpy as np

from densa.workflows.model import Model


def info(path: str) -> dict[str, Any]:
    """docs/command.md describes the result."""
    model = Model.load(path)
    origin, estimator = model.origin, model.estimator
    weights = _weights(model)
    return {
        "model": path,
        "estimator": type(estimator).__name__,
        "task": model.task,
        "kind": model.kind,
        "source": origin.source,
        "target": origin.target,
        "n_rows": origin.n_rows,
        **({} if model.classes is None else {"classes": model.classes.tolist()}),
        **model.summary(),
        "scores": origin.scores or {},
        "leaks": model.leaks,
        "inputs": model.encoder.describe() if model.encoder else [],
        "settings": _settings(estimator) if model.encoder else _changed_parameters(estimator),
        **({"weights": weights} if weights else {}),
        "history": estimator.history_,
    }


def _settings(estimator: Any) -> dict[str, Any]:
    return {"plain": estimator.plain, "random_state": estimator.random_state, **estimator.settings_}


def _changed_parameters(network: Any) -> dict[str, Any]:
    usual = type(network)().get_params()
    changed = {name: value for name, value in network.get_params().items() if repr(value) != repr(usual[name])}
    return changed | ({"init": "given"} if isinstance(changed.get("init"), tuple | list) else {})


def _weights(model: Model) -> list[dict[str, Any]]:
    """For each output of a model with no hidden layer, its bias and the weight of each encoded input.

    The networks' mean is the model's own weight, since it averages their outputs. Weights are in the units of what
    it gives: calibrated logits, or the target's.
    """
    networks, estimator = model.networks, model.estimator
    if any(len(network.coefs_) > 1 for network in networks):
        return []
    names = _input_names(model)
    weights = np.zeros((len(names), len(networks[0].intercepts_[0])))
    for network, columns in zip(networks, getattr(estimator, "network_columns_", [None]), strict=True):
        weights[slice(None) if columns is None else columns] += network.coefs_[0] / len(networks)
    biases = np.mean([network.intercepts_[0] for network in networks], axis=0, dtype=np.float64)
    factor, shift = _output_units(model)
    return [
        {"output": output, "bias": bias, "weights": dict(zip(names, column, strict=True))}
        for output, bias, column in zip(
            _output_names(model, weights.shape[1]),
            (biases * factor + shift).tolist(),
            (weights * factor).T.tolist(),
            strict=True,
        )
    ]


def _input_names(model: Model) -> list[str]:
    if model.encoder:
        return list(model.encoder.feature_names())
    names = getattr(model.estimator, "feature_names_in_", None)
    return [f"x{column}" for column in range(model.estimator.n_features_in_)] if names is None else names.tolist()


def _output_names(model: Model, n_outputs: int) -> list[Any]:
    if model.classes is not None:
        return list(model.classes[-n_outputs:].tolist())
    name = model.origin.target or "target"
    return [name] if n_outputs == 1 else [f"{name} {number + 1}" for number in range(n_outputs)]


def _output_units(model: Model) -> tuple[Any, Any]:
    """The factor and shift from a network's last layer to the model's output, as far as that step is linear."""
    estimator = model.estimator
    if model.encoder is None or estimator.output_activation not in (None, "identity"):
        return 1.0, 0.0
    if model.classes is not None:
        return 1 / estimator.temperature_, 0.0
    scale = estimator.target_scale_
    if estimator.loss == "poisson":
        return 1.0, np.log(scale.spread)
    return np.where(scale.heavy, 1.0, scale.spread), np.where(scale.heavy, 0.0, scale.centre)
