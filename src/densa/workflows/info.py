"""What a saved model holds."""

from densa import analysis
from densa.encoding.base import Encoder
from densa.encoding.table import TableEncoder
from densa.models.ensemble import Estimator
from densa.workflows import Result
from densa.workflows.model import Origin, load_model, summarise
from densa.workflows.notes import Notes


def info(path: str, notes: Notes) -> Result:
    """Describe the model at `path`: its data, scores, inputs and settings."""
    model = load_model(path)
    ensemble = model.ensemble_
    origin, weights = Origin.of(ensemble), _weights(model)
    return summarise(model, path) | {
        "estimator": type(model).__name__,
        "source": origin.source,
        "scores": origin.scores or {part: scores.as_dict() for part, scores in ensemble.scores.items()},
        "inputs": ensemble.encoder.describe() if ensemble.encoder else [],
        "stored_columns": _stored_columns(ensemble.encoder, origin.column),
        "settings": _settings(model),
        **({"weights": weights} if weights else {}),
        "history": ensemble.record.history,
    }


def _stored_columns(encoder: Encoder | None, column: str | None) -> list[str]:
    """The inputs whose categories or words the file holds."""
    if isinstance(encoder, TableEncoder):
        return encoder.stored_columns
    return [column or "text"] if encoder and encoder.kind == "text" and not encoder.is_pretrained else []


def _settings(model: Estimator) -> Result:
    """An Auto estimator's settings, or the parameters of an MLP estimator that differ from the defaults."""
    params, ensemble = model.get_params(), model.ensemble_
    if ensemble.encoder:
        return {"plain": params["plain"], "random_state": params["random_state"], **ensemble.record.settings}
    usual = type(model)().get_params()
    changed = {name: value for name, value in params.items() if repr(value) != repr(usual[name])}
    return changed | ({"init": "given"} if isinstance(changed.get("init"), tuple | list) else {})


def _weights(model: Estimator) -> list[Result]:
    """For each output of a model with no hidden layer, its bias and the weight of each encoded input."""
    if (found := analysis.weights(model)) is None:
        return []
    classes, target, n_outputs = model.ensemble_.classes, Origin.of(model.ensemble_).target or "target", found.shape[1]
    targets = [target] if n_outputs == 1 else [f"{target} {number + 1}" for number in range(n_outputs)]
    return [
        {"output": output, "bias": float(column.iloc[-1]), "weights": column.iloc[:-1].to_dict()}
        for output, (_, column) in zip(
            targets if classes is None else classes[-n_outputs:].tolist(), found.items(), strict=True
        )
    ]
