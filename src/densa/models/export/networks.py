"""Networks, and what the estimators make of their outputs, as ONNX."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from densa.engine.maths.activations import ACTIVATIONS
from densa.errors import InputError
from densa.models.auto.estimators import AutoClassifier, AutoRegressor
from densa.models.decision import DecisionRule
from densa.models.export.graph import Graph, concatenate
from densa.models.export.images import image_features
from densa.models.export.tables import table_features
from densa.models.mlp import MLPClassifier, MLPRegressor
from densa.models.mlp.parameters import activation_name

Tensor = Any
"""A `Value`, on its way through NumPy's functions."""


def build(model: Any) -> bytes:
    if not isinstance(model, AutoClassifier | AutoRegressor | MLPClassifier | MLPRegressor):
        raise InputError(f"A {type(model).__name__} can't be exported. Pass one of densa's Auto or MLP estimators.")
    check_is_fitted(model)
    graph = Graph()
    if isinstance(model, AutoClassifier):
        logits = _ensemble(graph, model) / model.temperature_
        _classify(graph, logits, model.classes_, model.decision_rule_)
    elif isinstance(model, AutoRegressor):
        values = model.target_scale_.decode(_ensemble(graph, model))
        _regress(graph, values, len(model.target_scale_.centre), flat=model.flat_target_)
    else:
        _bare(graph, model)
    return graph.serialise({"classes": _labels(model.classes_).tolist()} if hasattr(model, "classes_") else {})


def _forward(network: Any, values: Tensor) -> Tensor:
    """A classifier's logits or a regressor's values."""
    names = [network.activation] * (len(network.coefs_) - 1) + [network.output_activation]
    for weights, biases, name in zip(network.coefs_, network.intercepts_, names, strict=True):
        values, _ = ACTIVATIONS[activation_name(name)](values @ weights + biases)
    return np.exp(values) if network.out_activation_ == "exp" else values


def _bare(graph: Graph, network: Any) -> None:
    outputs = _forward(network, graph.input("X", network.coefs_[0].dtype, network.n_features_in_))
    n_outputs = network.n_outputs_
    if not hasattr(network, "classes_"):
        _regress(graph, outputs, n_outputs, flat=n_outputs == 1)
    elif network.out_activation_ == "logistic" and n_outputs > 1:
        graph.output("label", (outputs > 0).cast(np.int64), n_outputs)
        graph.output("probabilities", ACTIVATIONS["logistic"](outputs)[0], n_outputs)
    else:
        _classify(graph, outputs, network.classes_, DecisionRule())


def _ensemble(graph: Graph, model: Any) -> Tensor:
    if model.encoder_.kind == "text":
        raise InputError(
            "A text model can't be exported: ONNX can't split and normalise words as its encoder does. "
            "Use the .densa file with densa.load or densa predict."
        )
    encode = table_features if model.encoder_.kind == "table" else image_features
    features = encode(graph, model.encoder_).cast(model.settings_["dtype"])
    outputs = [
        _forward(network, features if columns is None else features.take(columns, axis=1)).cast(np.float64)
        for network, columns in zip(model.networks_, model.network_columns_, strict=True)
    ]
    return sum(outputs[1:], outputs[0]) / len(outputs)


def _regress(graph: Graph, values: Tensor, n_targets: int, *, flat: bool) -> None:
    if flat:
        graph.output("prediction", values.reshape(-1))
    else:
        graph.output("prediction", values, n_targets)


def _classify(graph: Graph, logits: Tensor, classes: NDArray[Any], rule: DecisionRule) -> None:
    if len(classes) <= 2:
        logits = concatenate([logits * 0, logits])
    probabilities = logits.op("Softmax", axis=1)
    scores = probabilities if rule.weights is None else probabilities * rule.weights
    if rule.threshold is not None:
        is_positive = np.arange(len(classes)) == rule.positive
        reached = (probabilities >= rule.threshold).cast(probabilities.dtype)
        scores = np.where(is_positive, 3 * reached - 1, scores)
    labels = _labels(np.resize(classes, max(len(classes), 2)))
    chosen = scores.op("ArgMax", dtype=np.int64, axis=1, keepdims=0)
    graph.output("label", graph.constant(labels, labels.dtype).op("Gather", chosen))
    graph.output("probabilities", probabilities, len(labels))


def _labels(classes: NDArray[Any]) -> NDArray[Any]:
    return classes if classes.dtype.kind in "biuf" else np.array([str(label) for label in classes], object)
