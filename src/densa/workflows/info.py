"""What a saved model holds."""

from typing import Any

from densa import analysis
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
    """For each output of a model with no hidden layer, its bias and the weight of each encoded input."""
    if (found := analysis.weights(model)) is None:
        return []
    return [
        {"output": output, "bias": float(column.iloc[-1]), "weights": column.iloc[:-1].to_dict()}
        for output, (_, column) in zip(_output_names(model, found.shape[1]), found.items(), strict=True)
    ]


def _output_names(model: Model, n_outputs: int) -> list[Any]:
    if model.classes is not None:
        return list(model.classes[-n_outputs:].tolist())
    name = model.origin.target or "target"
    return [name] if n_outputs == 1 else [f"{name} {number + 1}" for number in range(n_outputs)]
