"""What a trained network's units and inputs look like, on a sample of the training rows."""

import numpy as np

from densa.engine.cpu.predictor import hidden_slopes
from densa.engine.history import History
from densa.engine.network import Network, Weights
from densa.engine.rows import Rows

SAMPLE_ROWS = 256
SAMPLE_ELEMENTS = 2**17
FLAT = 0.02  # a slope below this share of the activation's usual one passes on next to no gradient


def describe(network: Network, weights: Weights, X: Rows) -> History:
    """Entries for the history.

    dead_units : per hidden layer, the share of units whose activation is flat for every row
    saturation : per hidden layer, the share of all (row, unit) pairs where it is flat
    input_scale : the root mean square of the largest column, and of the median non-zero one
    """
    flat = []
    if len(network.widths) > 2:
        usual = 0.25 if network.activation == "logistic" else 1.0
        flat = [np.abs(slopes) < FLAT * usual for slopes in hidden_slopes(network, weights, X.sample(SAMPLE_ROWS))]
    inputs = X.sample(min(SAMPLE_ROWS, SAMPLE_ELEMENTS // X.shape[1] + 2)).toarray()
    squares = np.sort(np.einsum("ij,ij->j", inputs, inputs, dtype=np.float64)) / len(inputs)
    median = (len(squares) + np.count_nonzero(squares == 0) - 1) // 2
    return {
        "dead_units": np.array([np.count_nonzero(layer.all(axis=0)) / layer.shape[1] for layer in flat]),
        "saturation": np.array([np.count_nonzero(layer) / layer.size for layer in flat]),
        "input_scale": np.sqrt(squares[[-1, median]]),
    }
