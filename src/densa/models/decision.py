"""From a classifier's logits to calibrated probabilities, and from those to a class."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from densa.errors import InputError

Counts = NDArray[Any]
MAX_CALIBRATION_VALUES = 2**20


def _f_score(beta: float) -> Callable[[Counts, Counts, Counts, Counts], Counts]:
    return lambda tp, fp, fn, tn: (1 + beta**2) * tp / np.maximum((1 + beta**2) * tp + beta**2 * fn + fp, 1e-9)


# Each takes the counts of true positives, false positives, false negatives and true negatives.
METRICS: dict[str, Callable[[Counts, Counts, Counts, Counts], Counts]] = {
    "accuracy": lambda tp, fp, fn, tn: (tp + tn) / (tp + fp + fn + tn),
    "balanced_accuracy": lambda tp, fp, fn, tn: (tp / np.maximum(tp + fn, 1) + tn / np.maximum(tn + fp, 1)) / 2,
    "f1": _f_score(1),
    "f2": _f_score(2),
    "f0.5": _f_score(0.5),
    "mcc": lambda tp, fp, fn, tn: (
        (tp * tn - fp * fn) / np.sqrt(np.maximum((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn), 1))
    ),
}


def class_logits(outputs: NDArray[Any]) -> NDArray[Any]:
    """A logit for each class: two classes have one output between them, the second's logit."""
    return np.hstack([np.zeros_like(outputs), outputs]) if outputs.shape[1] == 1 else outputs


def probabilities(outputs: NDArray[Any], temperature: float) -> NDArray[np.float64]:
    return np.asarray(softmax(class_logits(outputs).astype(np.float64) / temperature, axis=1))


def fit_temperature(outputs: NDArray[Any], codes: NDArray[np.int64]) -> float:
    """The divisor of the logits that minimises log-loss on these rows (Guo et al., 2017).

    A weak pull towards 1 keeps it finite when the rows are few, or all classified correctly.
    """
    every = max(1, outputs.size // MAX_CALIBRATION_VALUES)
    logits = class_logits(outputs[::every]).astype(np.float64)
    logits -= logits[np.arange(len(logits)), codes[::every]][:, None]
    # The loss is convex in 1 / temperature, so Newton's method needs only a bound on its steps.
    inverse, pull = 1.0, 4.0
    for _ in range(30):
        weighted = softmax(inverse * logits, axis=1) * logits
        means = weighted.sum(axis=1)
        slope = means.sum() + pull * (1 - 1 / inverse)
        curvature = np.vdot(weighted, logits) - means @ means + pull / inverse**2
        previous, inverse = inverse, float(np.clip(inverse - slope / curvature, inverse / 2, inverse * 2))
        if abs(inverse - previous) < 1e-4 * inverse:
            break
    return 1 / inverse


@dataclass(frozen=True)
class DecisionRule:
    """Picks the likeliest class, unless a field says otherwise.

    Attributes
    ----------
    positive : the number of the class that matters
    threshold : `positive` is picked exactly when its probability reaches this
    weights : multiply the probabilities first; they favour rare classes when there is no positive one
    """

    positive: int | None = None
    threshold: float | None = None
    weights: NDArray[np.float64] | None = None

    def decide(self, probability: NDArray[np.float64]) -> NDArray[np.int64]:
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
    classes: NDArray[Any], counts: NDArray[Any], *, positive: Any, metric: Any, threshold: Any
) -> DecisionRule:
    """Check the options, and return the rule as far as they fix it. Of two classes, the rarer is the positive one."""
    if metric is not None and metric not in list(METRICS):
        raise InputError(
            f"No metric named {metric!r} can set a decision rule. Choose from: {', '.join(METRICS)}. "
            "f2 favours recall and f0.5 favours precision."
        )
    if threshold is not None and not (isinstance(threshold, float | np.floating) and 0 < threshold < 1):
        raise InputError(f"threshold is {threshold!r}. Give a probability between 0 and 1.")
    threshold = None if threshold is None else float(threshold)
    if positive is not None:
        return DecisionRule(find_class(positive, classes, "positive"), threshold)
    if len(classes) == 2 and (metric is not None or threshold is not None):
        return DecisionRule(int(counts[1] <= counts[0]), threshold)
    if threshold is not None:
        raise InputError(f"A threshold applies to one class, and there are {len(classes)}. Name it with positive.")
    return DecisionRule()


def find_class(label: Any, classes: NDArray[Any], option: str) -> int:
    """The place of `label` in `classes`. Its text is enough, because a command line has nothing else."""
    known = classes.tolist()
    texts = [str(name) for name in known]
    if label in known or str(label) in texts:
        return int(known.index(label) if label in known else texts.index(str(label)))
    shown = ", ".join(map(repr, known[:20])) + (", ..." if len(known) > 20 else "")
    raise InputError(f"{option} names the class {label!r}, which no row has. Choose from: {shown}.")


def tuned_rule(
    stated: DecisionRule, metric: str | None, probability: NDArray[np.float64], codes: NDArray[np.int64]
) -> DecisionRule:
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
    return DecisionRule(stated.positive, float(levels[best] + levels[best + 1]) / 2)


def _best_weights(metric: str, probability: NDArray[np.float64], codes: NDArray[np.int64]) -> DecisionRule:
    """Divide by a power of the classes' shares: one number to choose, however many classes there are."""
    n_rows, n_classes = probability.shape
    actual = np.bincount(codes, minlength=n_classes).astype(np.float64)

    def quality(rule: DecisionRule) -> float:
        chosen = rule.decide(probability)
        tp = np.bincount(codes, chosen == codes, n_classes)
        fp = np.bincount(chosen, minlength=n_classes) - tp
        return float(METRICS[metric](tp, fp, actual - tp, n_rows - actual - fp)[actual > 0].mean())

    return max((DecisionRule(weights=(actual + 1) ** -power) for power in np.linspace(0, 1.25, 6)), key=quality)
