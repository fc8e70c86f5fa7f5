"""Calibrating a classifier's probabilities, and the rule that turns them into a class."""

import math
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax

from densa._util.messages import argument
from densa._util.types import Array, Floats, Indices
from densa.errors import InputError
from densa.models.scores import METRICS, averaged, class_logits

MAX_CALIBRATION_VALUES = 2**20
PULL = 4.0  # towards a slope of 1, in nats
MAX_LOG_SLOPE = 16.0
PRIOR_ROWS, MAX_SCALING_STEPS = 5.0, 30


def fit_temperature(outputs: Array, codes: Indices) -> float:
    """The divisor of the logits that minimises log-loss on these rows (Guo et al., 2017).

    A weak pull towards 1 keeps it finite when the rows are few, or all classified correctly.
    """
    logits = class_logits(_sample(outputs)).astype(np.float64)
    logits -= logits[np.arange(len(logits)), _sample(codes, outputs.shape[1])][:, None]
    # The loss is convex in 1 / temperature, so Newton's method needs only a bound on its steps.
    inverse = 1.0
    for _ in range(30):
        weighted = softmax(inverse * logits, axis=1) * logits
        means = weighted.sum(axis=1)
        slope = means.sum() + PULL * (1 - 1 / inverse)
        curvature = np.vdot(weighted, logits) - means @ means + PULL / inverse**2
        previous, inverse = inverse, float(np.clip(inverse - slope / curvature, inverse / 2, inverse * 2))
        if abs(inverse - previous) < 1e-4 * inverse:
            break
    return 1 / inverse


def fit_biases(outputs: Array, frequencies: Floats) -> Floats:
    """What to add to each output so that each class's mean probability is its frequency, or nearly."""
    odds = _matching_odds(softmax(class_logits(_sample(outputs)).astype(np.float64), axis=1), frequencies)
    return np.asarray(np.log(odds) if outputs.shape[1] > 1 else np.log(odds[1:] / odds[0]))


def fit_slope(outputs: Array, codes: Indices) -> float:
    """The factor on the logits that minimises log-loss when each class also has its own bias (Platt, 1999).

    It is drawn towards 1 by as much as chance could explain, as in James and Stein's estimator.
    """
    logits, codes = class_logits(_sample(outputs)).astype(np.float64), _sample(codes, outputs.shape[1])
    own, frequencies = (
        logits[np.arange(len(codes)), codes].sum(),
        np.bincount(codes, None, logits.shape[1]) / len(codes),
    )

    @cache
    def gradient(log_slope: float) -> float:
        probability = softmax(math.exp(log_slope) * logits, axis=1)
        probability *= _matching_odds(probability, frequencies)
        expected = np.einsum("ij,ij->i", probability, logits) / probability.sum(axis=1)
        return float(expected.sum() - own + PULL * (1 - math.exp(-log_slope)))

    inner, outer = 0.0, -math.copysign(0.5, gradient(0.0))
    while gradient(outer) * gradient(0.0) > 0 and abs(outer) < MAX_LOG_SLOPE:
        inner, outer = outer, 2 * outer
    best = brentq(gradient, inner, outer, xtol=0.005) if gradient(outer) * gradient(0.0) <= 0 else outer
    chi_squared = gradient(0.0) * (1 - math.exp(best))
    return math.exp(best * (1 - 1 / chi_squared)) if chi_squared > 1 else 1.0


def _matching_odds(probability: Floats, frequencies: Floats) -> Floats:
    """Iterative scaling. A few imaginary rows that agree with the logits keep a tiny class from being moved far."""
    counts, odds = frequencies * len(probability), np.ones(len(frequencies))
    for _ in range(MAX_SCALING_STEPS):
        expected = np.einsum("ij,i->j", probability, 1 / np.einsum("ij,j->i", probability, odds))
        before, odds = odds, (counts + PRIOR_ROWS) / (expected + PRIOR_ROWS)
        if np.abs(odds / before - 1).max() < 1e-3:
            break
    return odds


def _sample(values: Array, n_outputs: int = 1) -> Array:
    return values[:: max(1, values.size * n_outputs // MAX_CALIBRATION_VALUES)]


@dataclass(frozen=True)
class DecisionRule:
    """Picks the likeliest class, unless a field says otherwise.

    Attributes
    ----------
    positive : the number of the class that matters
    threshold : `positive` is picked exactly when its probability reaches this
    weights : multiply the probabilities first; they are the class weights, or a metric's
    """

    positive: int | None = None
    threshold: float | None = None
    weights: Floats | None = None

    def decide(self, probability: Floats) -> Indices:
        scores = probability if self.weights is None else probability * self.weights
        if self.threshold is not None:
            scores = scores.copy()
            scores[:, self.positive] = np.where(probability[:, self.positive] >= self.threshold, np.inf, -np.inf)
        return np.asarray(scores.argmax(axis=1), np.int64)

    def check(self, n_classes: int) -> None:
        positive, threshold, weights = self.positive, self.threshold, self.weights
        if not (
            (positive is None or (type(positive) is int and 0 <= positive < n_classes))
            and (threshold is None or (positive is not None and 0 <= threshold <= 1))
            and (weights is None or (weights.shape == (n_classes,) and np.isfinite(weights).all()))
        ):
            raise InputError(f"its decision rule doesn't suit {n_classes} classes.")


def stated_rule(
    classes: Array, counts: Array, *, positive: object, metric: str | None, threshold: float | None
) -> DecisionRule:
    """Check the options, and return the rule as far as they fix it. Of two classes, the rarer is the positive one."""
    if metric is not None and metric not in list(METRICS):
        raise InputError(
            f"No metric named {metric!r} can set a decision rule. Choose from: {', '.join(METRICS)}. "
            "f2 favours recall and f0.5 favours precision."
        )
    if threshold is not None and not (isinstance(threshold, float | np.floating) and 0 < threshold < 1):
        raise InputError(f"{argument('threshold')} is {threshold!r}. Give a probability between 0 and 1.")
    threshold = None if threshold is None else float(threshold)
    if positive is not None:
        return DecisionRule(find_class(positive, classes, "positive"), threshold)
    if len(classes) == 2 and (metric is not None or threshold is not None):
        return DecisionRule(int(counts[1] <= counts[0]), threshold)
    if threshold is not None:
        raise InputError(
            f"A threshold applies to one class, and there are {len(classes)}. Name it with {argument('positive')}."
        )
    return DecisionRule()


def find_class(label: object, classes: Array, option: str) -> int:
    """The place of `label` in `classes`. Its text is enough, because a command line has nothing else."""
    known = classes.tolist()
    texts = [str(name) for name in known]
    if label in known or str(label) in texts:
        return int(known.index(label) if label in known else texts.index(str(label)))
    shown = ", ".join(map(repr, known[:20])) + (", ..." if len(known) > 20 else "")
    raise InputError(f"{argument(option)} names the class {label!r}, which no row has. Choose from: {shown}.")


def tuned_rule(stated: DecisionRule, metric: str | None, probability: Floats, codes: Indices) -> DecisionRule:
    """The rule that scores best on these rows, where `stated` leaves a choice."""
    if metric is None or stated.threshold is not None or len(np.unique(codes)) < 2:
        return stated
    if stated.positive is None:
        return _best_weights(metric, probability, codes)
    scores, truth = probability[:, stated.positive], codes == stated.positive
    levels, level_of = np.unique(scores, return_inverse=True)
    if len(levels) < 2 or not truth.any():
        return stated
    # Cutting just above level i turns the rows up to it negative.
    missed, rejected = (np.cumsum(np.bincount(level_of, rows))[:-1] for rows in (truth, ~truth))
    quality = METRICS[metric](truth.sum() - missed, (~truth).sum() - rejected, missed, rejected)
    ties = np.flatnonzero(quality == quality.max())
    best = ties[len(ties) // 2]
    return replace(stated, threshold=float(levels[best] + levels[best + 1]) / 2)


def _best_weights(metric: str, probability: Floats, codes: Indices) -> DecisionRule:
    """Divide by a power of the classes' frequencies: one number to choose, however many classes there are."""
    counts = np.bincount(codes, minlength=probability.shape[1]) + 1.0
    rules = (DecisionRule(weights=counts**-power) for power in np.linspace(0, 1.25, 6))
    return max(rules, key=lambda rule: averaged(METRICS[metric], codes, rule.decide(probability)))
