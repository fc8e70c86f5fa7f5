"""Scores, each with a 95% interval and beside the best constant guess.

Every score here is, to first order, a sum of one term per row (its influence). The spread of those terms gives the
standard error with no resampling, and adding them up by group first gives the wider one that related rows call for.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from densa.errors import InputError

Z_95 = 1.959963984540054
UNBALANCED_RATIO = 1.5
"""Classes count as unbalanced from this many rows of the commonest for each of the rarest."""

Floats = NDArray[np.float64]
Codes = NDArray[np.intp]


@dataclass(frozen=True)
class Estimate:
    """A score, its 95% interval (None where the rows can't give one), and what the constant guess scores."""

    value: float
    interval: tuple[float, float] | None
    baseline: float


@dataclass(frozen=True)
class Scores:
    """How well a model did on some rows.

    Attributes
    ----------
    n_rows : the rows scored
    metrics : an estimate for each score that these rows define
    guess : the baseline's answer: the commonest label, or the mean, of the scored rows themselves
    positive : the class that precision and recall are about; None where they are averaged over classes
    unseen_labels : labels that the model has no class for, and their numbers of rows
    """

    n_rows: int
    metrics: dict[str, Estimate]
    guess: Any
    positive: Any = None
    unseen_labels: dict[str, int] = field(default_factory=dict)

    def as_dict(self) -> dict[str, Any]:
        """The same as JSON values, with each score directly under its name."""
        return {
            "n_rows": self.n_rows,
            **{name: estimate.value for name, estimate in self.metrics.items()},
            "interval": {name: estimate.interval for name, estimate in self.metrics.items()},
            "baseline": {"guess": self.guess} | {name: estimate.baseline for name, estimate in self.metrics.items()},
            **({} if self.positive is None else {"positive": self.positive}),
            **({"unseen_labels": self.unseen_labels} if self.unseen_labels else {}),
        }


def classification_scores(
    y: ArrayLike,
    probabilities: NDArray[Any],
    classes: ArrayLike,
    *,
    predicted: ArrayLike | None = None,
    positive: Any = None,
    rarer: Any = None,
    groups: ArrayLike | None = None,
) -> Scores:
    """Accuracy and log loss; for unbalanced classes or a stated `positive`, also the scores that weigh rare classes.

    `probabilities` is (n_rows, n_classes), in the order of `classes`. `predicted` defaults to the likeliest class.
    Without `positive`, precision and recall are averaged over the classes or, of two, are about the one that is
    `rarer` (in these rows, by default).
    A label outside `classes` is a mistake in the accuracy, and is left out of the log loss, which would be infinite.
    """
    labels: list[Any] = np.asarray(classes).tolist()
    written: list[Any] = np.asarray(y).tolist()
    truth = _class_numbers(written, labels)
    known = truth >= 0
    unseen = Counter(str(written[row]) for row in np.flatnonzero(~known))
    if not known.any():
        raise InputError(
            f"None of these labels ({_some(unseen)}) is one that the model learned ({_some(labels)}). "
            "Check that the target is the right column."
        )
    chosen = probabilities.argmax(axis=1) if predicted is None else _class_numbers(np.asarray(predicted), labels)
    counts = np.bincount(truth[known], minlength=len(labels))
    spread = _Spread(groups)
    metrics = {
        "accuracy": spread.proportion(truth == chosen, np.ones_like(known), counts.max() / len(truth)),
        "log_loss": _log_loss(truth, probabilities, counts, spread),
    }
    present = counts[counts > 0]
    if len(present) > 1 and (positive is not None or present.max() >= UNBALANCED_RATIO * present.min()):
        if positive is None and len(labels) == 2:
            positive = labels[counts.argmin()] if rarer is None else rarer
        of_interest = np.flatnonzero(counts) if positive is None else np.array([labels.index(positive)])
        metrics |= _rare_class_scores(truth, chosen, probabilities, counts, of_interest, spread)
    return Scores(len(truth), metrics, labels[counts.argmax()], positive, dict(unseen.most_common()))


def regression_scores(y: ArrayLike, predictions: ArrayLike, *, groups: ArrayLike | None = None) -> Scores:
    """Root mean squared error, mean absolute error and R², averaged over the outputs if there are several."""
    truth = np.asarray(y, dtype=np.float64)
    truth = truth.reshape(len(truth), -1)
    errors = np.asarray(predictions, dtype=np.float64).reshape(truth.shape) - truth
    deviations = truth - truth.mean(axis=0)
    # Squares of squares appear below, so work in units that keep them finite.
    unit = float(max(np.abs(errors).max(), np.abs(deviations).max())) or 1.0
    squared, variation = ((errors / unit) ** 2).mean(axis=1), ((deviations / unit) ** 2).mean(axis=1)
    spread, every_row = _Spread(groups), np.ones(len(truth), dtype=bool)

    mse = spread.positive_mean(squared, every_row, variation.mean())
    mae = spread.positive_mean(np.abs(errors / unit).mean(axis=1), every_row, np.abs(deviations / unit).mean())
    metrics = {
        "rmse": _transformed(mse, lambda value: math.sqrt(value) * unit),
        "mae": _transformed(mae, lambda value: value * unit),
        "r2": _r2(squared, variation, spread) if np.ptp(truth, axis=0).any() else _constant_r2(squared),
    }
    return Scores(len(truth), metrics, truth.mean(axis=0).squeeze().tolist())


class _Spread:
    """Intervals from the influence of each row, where the rows of one group don't count as independent."""

    def __init__(self, groups: ArrayLike | None) -> None:
        self._groups = None
        if groups is not None:
            names: list[Any] = np.asarray(groups).tolist()
            self._groups = _class_numbers(names, list(dict.fromkeys(names)))

    def variance(self, influence: Floats) -> float | None:
        totals = influence if self._groups is None else np.bincount(self._groups, influence)
        return float(totals @ totals) * len(totals) / (len(totals) - 1) if len(totals) > 1 else None

    def proportion(self, hits: NDArray[np.bool_], among: NDArray[np.bool_], baseline: float) -> Estimate:
        """The share of `among` that are `hits`. It is 0 where `among` is empty."""
        n_rows = int(among.sum())
        if n_rows == 0:
            return Estimate(0.0, None, float(baseline))
        share = float(hits[among].mean())
        if self._groups is None:
            return Estimate(share, wilson(share, n_rows), float(baseline))
        return self.bounded(share, among * (hits - share) / n_rows, among, baseline, most_rows=n_rows)

    def bounded(
        self, value: float, influence: Floats, among: NDArray[np.bool_], baseline: float, most_rows: float = math.inf
    ) -> Estimate:
        """A score from 0 to 1, with the interval of a proportion that is as uncertain as it is.

        A perfect score has no spread to measure, and is as sure as the independent rows in `among` make it.
        """
        variance = self.variance(influence)
        if variance is not None and variance > 1e-24:
            n_rows = min(value * (1 - value) / variance, most_rows)
        else:
            n_rows = int(among.sum()) if self._groups is None else len(np.unique(self._groups[among]))
        return Estimate(float(value), wilson(value, n_rows), float(baseline))

    def positive_mean(self, values: Floats, among: NDArray[np.bool_], baseline: float) -> Estimate:
        """The mean of `values` over `among`. Losses are skewed, so the interval is symmetric in the logarithm."""
        mean = float(values[among].mean())
        variance = self.variance(among * (values - mean) / among.sum())
        return Estimate(mean, _log_interval(mean, variance), float(baseline))


def wilson(share: float, n_rows: float) -> tuple[float, float]:
    """Wilson's (1927) score interval for a proportion."""
    pull = Z_95**2 / n_rows
    centre = (share + pull / 2) / (1 + pull)
    half = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return float(max(0.0, min(share, centre - half))), float(min(1.0, max(share, centre + half)))


def _log_interval(value: float, variance: float | None) -> tuple[float, float] | None:
    if variance is None:
        return None
    factor = math.exp(Z_95 * math.sqrt(variance) / value) if value > 0 else 1.0
    return value / factor, value * factor


def _transformed(estimate: Estimate, increasing: Callable[[float], float]) -> Estimate:
    interval = estimate.interval and (increasing(estimate.interval[0]), increasing(estimate.interval[1]))
    return Estimate(increasing(estimate.value), interval, increasing(estimate.baseline))


def _r2(squared: Floats, variation: Floats, spread: _Spread) -> Estimate:
    unexplained = float(squared.sum() / variation.sum())
    interval = _log_interval(unexplained, spread.variance((squared - unexplained * variation) / variation.sum()))
    return Estimate(1 - unexplained, interval and (1 - interval[1], 1 - interval[0]), 0.0)


def _constant_r2(squared: Floats) -> Estimate:
    """With nothing to explain, R² is by convention 1 for no error and 0 for any."""
    return Estimate(0.0 if squared.any() else 1.0, None, 1.0)


def _log_loss(truth: Codes, probabilities: NDArray[Any], counts: Codes, spread: _Spread) -> Estimate:
    given = probabilities[np.arange(len(truth)), truth].astype(np.float64)
    losses = np.abs(np.log(np.clip(given, np.finfo(probabilities.dtype).eps, 1)))
    shares = counts[counts > 0] / counts.sum()
    return spread.positive_mean(losses, truth >= 0, abs(shares @ np.log(shares)))


def _rare_class_scores(
    truth: Codes, chosen: Codes, probabilities: NDArray[Any], counts: Codes, of_interest: Codes, spread: _Spread
) -> dict[str, Estimate]:
    """Balanced accuracy, and the AUC, precision and recall of the classes `of_interest`, averaged."""
    hits, present = truth == chosen, np.flatnonzero(counts)
    scores = {"balanced_accuracy": _mean_share(hits, truth, present, spread, 1 / len(present))}
    if not counts[of_interest].all():
        return scores
    guessed = float(counts.argmax() in of_interest) / len(of_interest)
    return scores | {
        "auc": _auc(truth, probabilities, of_interest, spread),
        "precision": _mean_share(hits, chosen, of_interest, spread, guessed * counts.max() / len(truth)),
        "recall": _mean_share(hits, truth, of_interest, spread, guessed),
    }


def _mean_share(hits: NDArray[np.bool_], by: Codes, classes: Codes, spread: _Spread, baseline: float) -> Estimate:
    """The share of hits among the rows with `by == c`, averaged over `classes`."""
    among = np.isin(by, classes)
    if len(classes) == 1 or not among.any():
        return spread.proportion(hits, among, baseline)
    members = by[among]
    sizes = np.maximum(np.bincount(members, minlength=classes.max() + 1), 1)
    shares = np.bincount(members, hits[among], minlength=len(sizes)) / sizes
    influence = np.zeros(len(by))
    influence[among] = (hits[among] - shares[members]) / sizes[members] / len(classes)
    # A class of a few rows, all right or all wrong, shows no spread. It still limits how much can be known.
    most_rows = len(classes) ** 2 / float((1 / sizes[classes]).sum())
    return spread.bounded(float(shares[classes].mean()), influence, among, baseline, most_rows)


def _auc(truth: Codes, probabilities: NDArray[Any], classes: Codes, spread: _Spread) -> Estimate:
    """Each class against the rest, averaged, with the influence of DeLong, DeLong and Clarke-Pearson (1988)."""
    total, influence = 0.0, np.zeros(len(truth))
    for number in classes:
        inside, column = truth == number, np.ascontiguousarray(probabilities[:, number])
        members, others = column[inside], column[~inside]
        beaten, losing = _share_below(others, members), 1 - _share_below(members, others)
        area = float(beaten.mean())
        total += area
        influence[inside] += (beaten - area) / len(members)
        influence[~inside] += (losing - area) / len(others)
    return spread.bounded(total / len(classes), influence / len(classes), np.isin(truth, classes), 0.5)


def _share_below(population: NDArray[Any], values: NDArray[Any]) -> Floats:
    """The share of `population` below each value, with a tie counted as half."""
    ordered = np.sort(population)
    twice = np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
    return np.asarray(twice / (2 * len(ordered)), dtype=np.float64)


def _class_numbers(values: Iterable[Any], labels: list[Any]) -> Codes:
    """Each value's position in `labels`, or -1."""
    positions = {label: number for number, label in enumerate(labels)}
    return np.fromiter((positions.get(value, -1) for value in values), dtype=np.intp)


def _some(labels: Iterable[Any]) -> str:
    names = [repr(str(label)) for label in labels]
    return ", ".join(names if len(names) <= 5 else [*names[:5], "..."])
