"""What a trained network's units, inputs and mistakes look like, on a sample of the training rows."""

import numpy as np

from densa._util.types import Array
from densa.engine.cpu.predictor import Predictor, outputs_and_slopes
from densa.engine.history import History
from densa.engine.maths.losses import LOSSES
from densa.engine.network import Examples, Network, TrainingSettings, Weights
from densa.engine.rows import Rows

SAMPLE_ROWS = 256
SAMPLE_ELEMENTS = 2**17
FLAT = 0.02  # a slope below this fraction of the activation's usual one passes on next to no gradient
SECOND_LOOK_ROWS = 4096
# Only a network this small is searched for patterns that it missed: the search would show in a larger one's fit time.
FEW_UNITS = 32
PATTERN_ROWS = 512
NEIGHBOURS = 4
BRIEF_EPOCHS, BRIEF_ROWS = 10, 10_000  # a run below both has had no chance to learn a pattern


def describe(
    network: Network,
    weights: Weights,
    training: Examples,
    validation: Examples | None,
    settings: TrainingSettings,
    *,
    seeks_pattern: bool = False,
) -> History:
    """Entries for the history.

    dead_units : per hidden layer, the fraction of units whose activation is flat for every row
    saturation : per hidden layer, the fraction of all (row, unit) pairs where it is flat
    input_scale : the root mean square of the largest column, and of the median non-zero one
    baseline, val_baseline : see `baseline`
    commonest_prediction : for classes, the fraction of rows that get the commonest prediction
    missed_pattern : for a small or linear network, or on request, see `_missed_pattern`; any brief run has one
    """
    X = training.X
    logits, slopes = outputs_and_slopes(network, weights, X.sample(SAMPLE_ROWS))
    usual = 0.25 if network.activation == "logistic" else 1.0
    flat = [np.abs(layer) < FLAT * usual for layer in slopes]
    inputs = X.sample(min(SAMPLE_ROWS, SAMPLE_ELEMENTS // X.shape[1] + 2)).toarray()
    squares = np.sort(np.einsum("ij,ij->j", inputs, inputs, dtype=np.float64)) / len(inputs)
    median = (len(squares) + np.count_nonzero(squares == 0) - 1) // 2
    entries = {
        "dead_units": np.array([np.count_nonzero(layer.all(axis=0)) / layer.shape[1] for layer in flat]),
        "saturation": np.array([np.count_nonzero(layer) / layer.size for layer in flat]),
        "input_scale": np.sqrt(squares[[-1, median]]),
        "baseline": baseline(network, training, settings.loss_parameter),
    }
    if validation is not None:
        entries["val_baseline"] = baseline(network, validation, settings.val_loss_parameter(network.loss))
    if network.loss.is_classification:
        entries["commonest_prediction"] = np.array([_commonest_prediction(network, weights, training, logits)])
    is_brief = settings.epochs < BRIEF_EPOCHS and settings.epochs * len(training) < BRIEF_ROWS
    is_sought = seeks_pattern or is_small(network)
    if is_sought and not is_brief and len(X) >= 8 * NEIGHBOURS and X.shape[1] * PATTERN_ROWS <= SAMPLE_ELEMENTS:
        entries["missed_pattern"] = _missed_pattern(network, weights, training)
    return entries


def is_small(network: Network) -> bool:
    """Whether the network may lack the units, or the bends, to follow a pattern."""
    return sum(network.widths[1:-1]) <= FEW_UNITS or network.activation == "identity"


@np.errstate(all="ignore")
def baseline(network: Network, examples: Examples, parameter: float) -> Array:
    """The loss and the score of the best constant prediction, the least loss of any, and the number of rows."""
    terms = network.loss.baseline(examples.whole_targets, examples.weights, network.widths[-1], parameter)
    return np.array([*terms, len(examples)])


def _commonest_prediction(network: Network, weights: Weights, training: Examples, logits: Array) -> float:
    def decide(logits: Array) -> Array:
        return np.asarray(logits.argmax(axis=1)[:, None] if network.loss.link == "softmax" else logits > 0)

    chosen = decide(logits)
    keys = chosen[:, 0] if chosen.shape[1] == 1 else np.unique(chosen, axis=0, return_inverse=True)[1].ravel()
    count = np.bincount(keys).max()
    if count < len(chosen) or len(chosen) == len(training):
        return float(count / len(chosen))
    # The sample may hold no row of a rare class, so look where another prediction is likeliest.
    others = training.X[(training.targets != chosen[0]).any(axis=1)]
    if not len(others):
        return 1.0
    found = Predictor().predict(network, weights, others.sample(SECOND_LOOK_ROWS), 1, raw=True)
    return float(1 - (decide(found) != chosen[0]).any(axis=1).mean() * len(others) / len(training))


@np.errstate(all="ignore")
def _missed_pattern(network: Network, weights: Weights, training: Examples) -> Array:
    """The correlation between the errors of neighbouring rows, and its standard error.

    Noise is independent from row to row, so what neighbours share is a pattern that a better network could learn.
    """
    count = min(len(training), PATTERN_ROWS)
    sample = training[np.arange(count) * len(training) // count]
    inputs = sample.X.toarray()
    inputs -= inputs.mean(axis=0)
    inputs /= np.abs(inputs).max() or 1
    # The nearest rows have the largest x . x' - |x'|^2 / 2, which is a linear layer. BLAS would wake its threads.
    layer = Weights([inputs.T], [-0.5 * np.einsum("ij,ij->i", inputs, inputs)])
    nearness = Predictor().predict(
        Network(layer.widths, "identity", "identity", LOSSES["squared_error"]), layer, Rows(inputs), 1
    )
    outputs = Predictor().predict(network, weights, sample.X, 1).astype(np.float64)
    is_softmax = network.loss.link == "softmax"
    errors = outputs - (sample.targets == np.arange(outputs.shape[1]) if is_softmax else sample.targets)
    if sample.weights is not None:
        errors *= sample.weights[:, None]
    errors -= errors.mean(axis=0)
    rows, nearest, products = np.arange(count), np.arange(count), np.empty((NEIGHBOURS, count))
    for product in products:
        nearness[rows, nearest] = -np.inf
        nearest = nearness.argmax(axis=1)
        product[:] = np.einsum("ij,ij->i", errors, errors[nearest])
    # Most pairs occur both ways round, hence the 2.
    sums = np.array([products.sum(), np.sqrt(2 * np.square(products).sum())])
    return np.asarray(np.nan_to_num(sums / (NEIGHBOURS * np.square(errors).sum())))
