"""What the model learned: the inputs that it relies on, the words that sway it, and the weights of a single layer."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

from densa.analysis import parts
from densa.analysis.evaluation import Evaluation
from densa.analysis.subject import Subject, as_subject, count_rows, some_rows
from densa.encoding.text.encoder import as_texts

INTERCEPT = "(intercept)"

_WORK = 4e10
_MOST_TRIALS, _FEWEST_TRIALS = 4_000, 60
_SMALLEST_PROBABILITY = 1e-7
_TEXTS_READ, _WORDS_TRIED, _FEWEST_SIGHTINGS = 2_000, 2_000, 5


def importance(evaluation: Evaluation) -> pd.DataFrame | None:
    """Permutation importance (Breiman, 2001) of each original column, or of each region of the pictures; largest first.

    `importance` is the rise in log loss, or in mean absolute error, when that `input` comes from another row, and
    `standard_error` is its uncertainty. `accuracy_lost` is the same fall in accuracy. It is None for texts, and for
    pretrained networks, which would take minutes.
    """
    subject = evaluation.subject
    if subject.kind == "text" or subject.is_pretrained or len(evaluation) < 2:
        return None
    across = 7 if _WORK / subject.cost > 49 * 2 * _FEWEST_TRIALS else 4
    n_parts = across**2 if subject.kind == "image" else min(len(parts.strengths(subject)), parts.MOST_COLUMNS)
    n_trials = int(np.clip(_WORK / subject.cost / n_parts, _FEWEST_TRIALS, _MOST_TRIALS))
    chosen = some_rows(len(evaluation), n_trials)
    X = evaluation.inputs(chosen)
    cut = parts.regions_of(subject, X, across) if subject.kind == "image" else parts.columns_of(subject, X)
    tried = parts.worth_trying(subject, cut) if isinstance(cut, parts.Columns) else np.arange(len(cut.names))
    n_repeats, rng = min(max(1, n_trials // len(chosen)), 10), np.random.default_rng(0)
    donors = np.concatenate([rng.permutation(len(chosen)) for _ in range(n_repeats * len(tried))])
    rows, which = np.tile(np.arange(len(chosen)), n_repeats * len(tried)), tried.repeat(n_repeats * len(chosen))
    found, done = [], 0
    for batch in cut.batches(rows, which, donors):
        found.append(_losses(evaluation, batch, chosen[rows[done : (done := done + count_rows(batch))]]))
    shuffled = np.concatenate(found, axis=1).reshape(2, len(tried), n_repeats, len(chosen)).mean(axis=2)
    rises, more_errors = shuffled - _losses(evaluation, cut.values, chosen)[:, None]
    frame = pd.DataFrame({"input": [cut.names[at] for at in tried]})
    if isinstance(cut, parts.Regions):
        frame[["top", "bottom", "left", "right"]] = cut.boxes
    unit = np.abs(rises).max() or 1  # keeps the squares of huge amounts finite
    frame["importance"], frame["standard_error"] = rises.mean(axis=1), unit * stats.sem(rises / unit, axis=1)
    if subject.classes is not None:
        frame["accuracy_lost"] = more_errors.mean(axis=1)
    return frame.sort_values("importance", ascending=False, kind="stable", ignore_index=True)


def weights(model: Any) -> pd.DataFrame | None:
    """With no hidden layer: a line for each feature and then the intercept, and a column for each class or output.

    Two classes share one column, the second's. An ensemble's weights are averaged, as its outputs are. They apply to
    the encoded features, and give calibrated logits or the target's own units. It is None with a hidden layer.
    """
    subject = as_subject(model)
    if any(len(widths) > 2 for widths in subject.layers):
        return None
    total = np.zeros((subject.n_features + 1, subject.layers[0][-1]))
    for columns, layer in subject.first_layers():
        total[:-1][columns] += layer
    total[-1] = sum(network.intercepts_[0] for network in subject.networks)
    factor, shift = _output_units(subject)
    total *= factor / len(subject.networks)
    total[-1] += shift
    return _by_output(subject, total, pd.Index([*subject.names(), INTERCEPT], name="feature"))


def telling_words(evaluation: Evaluation) -> pd.DataFrame | None:
    """For the texts' commonest words, how far each alone moves the model from its answer for an empty text.

    The columns are as in `weights`. It is None for tables, images and pretrained networks.
    """
    subject = evaluation.subject
    if subject.kind != "text" or subject.is_pretrained:
        return None
    tokens = parts.tokeniser(subject)(as_texts(evaluation.inputs(some_rows(len(evaluation), _TEXTS_READ))), frozenset())
    counts = np.bincount(np.concatenate([codes for codes, _ in tokens.blocks]), minlength=len(tokens.words))
    commonest = np.argsort(-counts, kind="stable")[:_WORDS_TRIED]
    words = [tokens.words[code] for code in commonest if counts[code] >= _FEWEST_SIGHTINGS]
    outputs = subject.outputs(["", *words])
    moves = outputs[1:] - outputs[0]
    if subject.classes is not None:
        moves = moves[:, 1:] - moves[:, :1] if moves.shape[1] == 2 else moves - moves.mean(axis=1, keepdims=True)
    return _by_output(subject, moves, pd.Index(words, name="word"))


def _output_units(subject: Subject) -> tuple[Any, Any]:
    """The factor and shift from a network's last layer to the model's output, as far as that step is linear."""
    estimator = subject.estimator
    if subject.encoder is None or estimator.output_activation not in (None, "identity"):
        return 1.0, 0.0
    if subject.classes is not None:
        return 1 / estimator.temperature_, 0.0
    scale = estimator.target_scale_
    if estimator.loss == "poisson":
        return 1.0, np.log(scale.spread)
    return np.where(scale.heavy, 1.0, scale.spread), np.where(scale.heavy, 0.0, scale.centre)


def _by_output(subject: Subject, values: NDArray[Any], index: pd.Index) -> pd.DataFrame:
    n_outputs = values.shape[1]
    if subject.classes is not None:
        return pd.DataFrame(values, index, subject.classes[-n_outputs:].tolist())
    return pd.DataFrame(values, index, ["target"] if n_outputs == 1 else [f"output {at}" for at in range(n_outputs)])


def _losses(evaluation: Evaluation, X: Any, chosen: NDArray[np.int64]) -> NDArray[np.float64]:
    """Two lines: the loss and the error of each row of `X`, whose labels are those of the scored rows `chosen`."""
    predicted, probabilities = evaluation.subject.probe(X)
    errors = evaluation.errors_of(predicted, chosen)
    if probabilities is None:
        return np.array([errors, errors])
    codes = evaluation.true_codes[chosen]
    given = probabilities[np.arange(len(chosen)), codes].clip(min=_SMALLEST_PROBABILITY)
    return np.array([np.where(codes >= 0, -np.log(given), 0), errors])
