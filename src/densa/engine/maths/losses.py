"""Losses: each maps one output z and its target y to (loss, dloss/dz, miss).

`miss` is what a score counts: 1 for a wrong class, or the squared error. With y = 0 the derivative is the prediction
itself, which is how the engine predicts. Reported losses clip probabilities to [eps, 1 - eps]; derivatives don't.
"""

import numpy as np

from densa.engine.maths.activations import Value, logistic


def _clip(p: Value, eps: Value) -> Value:
    return np.minimum(np.maximum(p, eps), 1 - eps)


def weighted(value: Value, weight: Value) -> Value:
    """A row with no weight counts for nothing, even if its value is not finite."""
    return np.where(weight == 0, 0.0, value * weight)


def squared_error(z: Value, y: Value, smoothing: Value, eps: Value) -> tuple[Value, Value, Value]:
    error = z - y
    return 0.5 * error * error, error, error * error


def poisson(z: Value, y: Value, smoothing: Value, eps: Value) -> tuple[Value, Value, Value]:
    """Half the Poisson deviance of the mean e^z."""
    error = np.exp(z) - y
    return y * (np.log(np.where(y > 0, y, 1.0)) - z) + error, error, error * error


def binary(z: Value, y: Value, smoothing: Value, eps: Value) -> tuple[Value, Value, Value]:
    """Cross-entropy of logistic(z). Smoothing moves the target towards 1/2."""
    p, _ = logistic(z)
    target = y + smoothing * (0.5 - y)
    clipped = _clip(p, eps)
    loss = -(target * np.log(clipped) + (1 - target) * np.log(1 - clipped))
    return loss, p - target, np.where(p > 0.5, 1 - y, y)


ELEMENTWISE_LOSSES = {f.__name__: f for f in (squared_error, poisson, binary)}
LOSSES = (*ELEMENTWISE_LOSSES, "softmax")
SQUARED_ERROR, POISSON, BINARY, SOFTMAX = range(len(LOSSES))


# Softmax couples a row's outputs, so a device loops over the classes and applies these three parts.


def softmax_leader(top: Value, leader: Value, z: Value, j: Value) -> tuple[Value, Value]:
    """The largest logit and its class, having also seen class j."""
    return np.where(z > top, z, top), np.where(z > top, j, leader)


def softmax_delta(p: Value, j: Value, label: Value, smoothing: Value, n: Value, p_label: Value) -> tuple[Value, Value]:
    """dloss/dz for class j of n, and the label's probability, having also seen class j."""
    return p - (np.where(label == j, 1 - smoothing, 0.0) + smoothing / n), np.where(label == j, p, p_label)


def softmax_loss(
    p_label: Value, total: Value, mean_gap: Value, leader: Value, label: Value, smoothing: Value, eps: Value
) -> tuple[Value, Value]:
    """(loss, miss), given total = sum_j e^(z_j - top) and mean_gap = mean_j (z_j - top)."""
    loss = (smoothing - 1) * np.log(_clip(p_label, eps)) + smoothing * (np.log(total) - mean_gap)
    return loss, np.where(leader == label, 0.0, 1.0)
