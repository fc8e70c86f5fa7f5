"""Scores, each with a 95% interval and beside the best constant guess.

Every score here is, to first order, a sum of one term per row (its influence). The spread of those terms gives the
standard error with no resampling, and adding them up by group first gives the wider one that related rows call for.
"""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import astuple, dataclass, field
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from densa._util.messages import listed
from densa._util.types import Array, Floats, Indices, Mask, State
from densa.errors import InputError
from densa.models import scores

Z_95 = 1.959963984540054
UNBALANCED_RATIO = 1.5
"""Classes count as unbalanced from this many rows of the commonest for each of the rarest."""
DOMINANT_FRACTION = 0.7  # with this much in one class, accuracy says more about the classes than about the model
LOSSES = ("log_loss", "rmse", "mae")
# A class that is this small, in all and in each fold, moves its own probabilities by being held out.
TINY_CLASS_ROWS, TINY_CLASS_FRACTION = 50, 0.25


@dataclass(frozen=True)
class Estimate:
    """A score, its 95% interval (None where the rows can't give one), and what the constant guess scores."""

    value: float
    interval: tuple[float, float] | None
    baseline: float

    @property
    def ends(self) -> tuple[float, float]:
        """The interval, or NaN, which fails every comparison."""
        return self.interval or (math.nan, math.nan)

    def skill(self, value: float) -> float:
        """How far `value` is from the baseline to 1, for a score that is perfect at 1."""
        return (value - self.baseline) / (1 - self.baseline) if self.baseline < 1 else math.nan


@dataclass(frozen=True)
class Scores:
    """How well a model did on some rows.

    Attributes
    ----------
    n_rows : the rows scored
    metrics : an estimate for each score that these rows define
    guess : the baseline's answer: the commonest label, or the mean (for MAE, the median), of these rows
    positive : the class that precision and recall are about; None where they are averaged over classes
    unseen_labels : labels that the model has no class for, and their numbers of rows
    on : what the rows were, if the model held them out
    """

    n_rows: int
    metrics: dict[str, Estimate]
    guess: object
    positive: object = None
    unseen_labels: dict[str, int] = field(default_factory=dict)
    on: str = ""

    @property
    def main(self) -> str:
        """The name of the score that suits the task: R², accuracy, or AUC where one class dominates."""
        if "r2" in self.metrics:
            return "r2"
        return "auc" if "auc" in self.metrics and self.metrics["accuracy"].baseline >= DOMINANT_FRACTION else "accuracy"

    @property
    def skill(self) -> float:
        """The main score, from 0 for the constant guess to 1 for no error."""
        return self.metrics[self.main].skill(self.metrics[self.main].value)

    def standing(self, name: str) -> int:
        """1 if a score is clearly better than the constant guess's, -1 if it is clearly worse, and otherwise 0."""
        # R² compares the same errors as RMSE, but row by row, so a few large targets don't blur it.
        if (estimate := self.metrics.get(name := "r2" if name == "rmse" else name)) is None:
            return 0
        sign = int(estimate.ends[0] > estimate.baseline) - int(estimate.ends[1] < estimate.baseline)
        return -sign if name in LOSSES else sign

    def get_state(self, classes: Array | None) -> State:
        """Plain data for a model file, with each label as its place among `classes`."""
        state = {"n_rows": self.n_rows, "on": self.on, "metrics": {k: astuple(v) for k, v in self.metrics.items()}}
        if classes is None:
            return state | {"guess": self.guess, "positive": None}
        places = {label: at for at, label in enumerate(classes.tolist())}
        return state | {"guess": places[self.guess], "positive": places.get(self.positive)}

    @classmethod
    def from_state(cls, state: State, classes: Array | None) -> Self:
        metrics = {
            name: Estimate(float(value), (float(ends[0]), float(ends[1])) if ends else None, float(baseline))
            for name, (value, ends, baseline) in state["metrics"].items()
        }
        if not metrics.keys() >= ({"rmse", "mae", "r2"} if classes is None else {"accuracy", "log_loss"}):
            raise InputError("its scores are not those of its task.")
        guess, positive = (
            at if classes is None or at is None else classes.tolist()[at] for at in (state["guess"], state["positive"])
        )
        return cls(int(state["n_rows"]), metrics, guess, positive, on=str(state["on"]))

    def as_dict(self) -> State:
        """Return the scores as JSON values, with each score directly under its name."""
        return {
            "n_rows": self.n_rows,
            "main": self.main,
            **{name: estimate.value for name, estimate in self.metrics.items()},
            "interval": {name: estimate.interval for name, estimate in self.metrics.items()},
            "baseline": {"guess": self.guess} | {name: estimate.baseline for name, estimate in self.metrics.items()},
            **({} if self.positive is None else {"positive": self.positive}),
            **({"unseen_labels": self.unseen_labels} if self.unseen_labels else {}),
        }


def class_numbers(labels: ArrayLike, classes: ArrayLike | None) -> Indices:
    """Return each label's position among `classes`, or -1."""
    return np.asarray(pd.Index(classes, dtype=object).get_indexer(pd.Index(labels, dtype=object)))


def classification_scores(
    y: ArrayLike,
    probabilities: Array,
    classes: ArrayLike,
    *,
    predicted: ArrayLike | None = None,
    positive: object = None,
    rarer: object = None,
    groups: ArrayLike | None = None,
    folds: Indices | None = None,
) -> Scores:
    """Score accuracy and log loss; for unbalanced classes or a stated `positive`, also what weighs rare classes.

    `probabilities` is (n_rows, n_classes), in the order of `classes`. `predicted` defaults to the likeliest class.
    Without `positive`, precision and recall are averaged over the classes or, of two, are about the one that is
    `rarer` (in these rows, by default).
    A label outside `classes` is a mistake in the accuracy, and is left out of the log loss, which would be infinite.
    For cross-validated probabilities, `folds` numbers each row's fold from 0; see `ranking`.
    """
    labels, written = np.asarray(classes).tolist(), np.asarray(y)
    truth = class_numbers(written, labels)
    known = truth >= 0
    unseen = Counter(map(str, written[~known].tolist()))
    if not known.any():
        raise InputError(
            f"None of these labels ({listed(list(unseen), 5)}) is one that the model learned ({listed(labels, 5)}). "
            "Check that the target is the right column."
        )
    chosen = probabilities.argmax(axis=1) if predicted is None else class_numbers(np.asarray(predicted), labels)
    counts, hits, spread = np.bincount(truth[known], minlength=len(labels)), truth == chosen, _Spread(groups)
    as_one_class, commonest = np.zeros_like(truth), counts.max() / len(truth)
    metrics = {
        "accuracy": spread.rate(scores.accuracy(truth, chosen), hits, as_one_class, as_one_class[:1], commonest),
        "log_loss": _log_loss(truth, probabilities, counts, spread),
    }
    present = np.flatnonzero(counts)
    if len(present) > 1 and (positive is not None or counts.max() >= UNBALANCED_RATIO * counts[present].min()):
        if positive is None and len(labels) == 2:
            positive = labels[counts.argmin()] if rarer is None else rarer
        balanced = scores.score("balanced_accuracy", truth, chosen)
        metrics["balanced_accuracy"] = spread.rate(balanced, hits, truth, present, 1 / len(present))
        number = None if positive is None else labels.index(positive)
        about = present if number is None else np.array([number])
        if counts[about].all():
            guessed = float(counts.argmax() in about) / len(about)
            precision = scores.averaged(lambda tp, fp, fn, tn: tp / np.maximum(tp + fp, 1), truth, chosen, number)
            recall = scores.averaged(lambda tp, fp, fn, tn: tp / (tp + fn), truth, chosen, number)
            metrics["auc"] = _auc(truth, probabilities, about, folds, spread)
            metrics["precision"] = spread.rate(precision, hits, chosen, about, guessed * commonest)
            metrics["recall"] = spread.rate(recall, hits, truth, about, guessed)
    return Scores(len(truth), metrics, labels[counts.argmax()], positive, dict(unseen.most_common()))


def regression_scores(y: ArrayLike, predictions: ArrayLike, *, groups: ArrayLike | None = None) -> Scores:
    """Score root mean squared error, mean absolute error and R². Several outputs pool their errors, and average R²."""
    truth = np.asarray(y, dtype=np.float64)
    truth = truth.reshape(len(truth), -1)
    errors = np.asarray(predictions, dtype=np.float64).reshape(truth.shape) - truth
    deviations = truth - truth.mean(axis=0)
    # Squares of squares appear below, so work in units that keep them finite.
    unit = float(max(np.abs(errors).max(), np.abs(deviations).max())) or 1.0
    squared, variation = ((errors / unit) ** 2).mean(axis=1), ((deviations / unit) ** 2).mean(axis=1)
    spread, every_row = _Spread(groups), np.ones(len(truth), dtype=bool)

    absolute, from_median = np.abs(errors / unit).mean(axis=1), np.abs((truth - np.median(truth, axis=0)) / unit).mean()
    metrics = {
        "rmse": spread.positive_mean(squared, every_row, variation.mean(), lambda mean: math.sqrt(mean) * unit),
        "mae": spread.positive_mean(absolute, every_row, from_median, lambda mean: mean * unit),
        "r2": _r2(errors / unit, np.where(np.ptp(truth, axis=0) > 0, deviations / unit, 0), spread),
    }
    return Scores(len(truth), metrics, truth.mean(axis=0).squeeze().tolist())


def ranking(inside: Mask, probability: Array, folds: Indices | None) -> Array:
    """Return what orders the rows for the AUC of the class whose rows are `inside`.

    The fold that holds out a tiny class's rows has learned from fewer of them, and gives every row less of that class.
    Pooling the folds would count this against the model, so rows are ranked within their own.
    """
    if folds is None or not folds.any() or inside.sum() >= TINY_CLASS_ROWS:
        return probability
    if (np.bincount(folds, inside) > TINY_CLASS_FRACTION * np.bincount(folds)).any():
        return probability
    ranks = np.empty(len(folds))
    for rows in (folds == fold for fold in np.unique(folds)):
        ranks[rows] = _fraction_below(probability[rows], probability[rows])
    return ranks


def rankable(truth: Indices, classes: Indices, folds: Indices | None) -> Indices:
    """Leave out the classes that lie in one fold, whose networks never met them, unless that is all of them."""
    if folds is None:
        return classes
    spanning = np.array([number for number in classes if np.ptp(folds[truth == number])], np.int64)
    return spanning if len(spanning) else classes


class _Spread:
    """Intervals from the influence of each row, where the rows of one group don't count as independent."""

    def __init__(self, groups: ArrayLike | None) -> None:
        self._groups = None if groups is None else pd.factorize(np.asarray(groups), use_na_sentinel=False)[0]

    def variance(self, influence: Floats) -> float | None:
        totals = influence if self._groups is None else np.bincount(self._groups, influence)
        return float(totals @ totals) * len(totals) / (len(totals) - 1) if len(totals) > 1 else None

    def rate(self, value: float, hits: Mask, by: Indices, classes: Indices, baseline: float) -> Estimate:
        """Put an interval on `value`: the fraction of hits among the rows with `by == c`, averaged over `classes`."""
        among = np.isin(by, classes)
        if not among.any():
            return Estimate(value, None, float(baseline))
        if len(classes) == 1 and self._groups is None:
            return Estimate(value, wilson(value, among.sum()), float(baseline))
        members = by[among]
        sizes = np.maximum(np.bincount(members, minlength=classes.max() + 1), 1)
        rates = np.bincount(members, hits[among], minlength=len(sizes)) / sizes
        influence = np.zeros(len(by))
        influence[among] = (hits[among] - rates[members]) / sizes[members] / len(classes)
        # A class of a few rows, all right or all wrong, shows no spread. It still limits how much can be known.
        return self.bounded(value, influence, among, baseline, len(classes) ** 2 / float((1 / sizes[classes]).sum()))

    def bounded(
        self, value: float, influence: Floats, among: Mask, baseline: float, most_rows: float = math.inf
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

    def positive_mean(self, values: Floats, among: Mask, baseline: float, f: Callable[[float], float]) -> Estimate:
        """`f` of the mean of `values` over `among`. Losses are skewed, so its interval is symmetric in logarithms."""
        mean = float(values[among].mean())
        interval = _log_interval(mean, self.variance(among * (values - mean) / among.sum()))
        return Estimate(f(mean), interval and (f(interval[0]), f(interval[1])), f(float(baseline)))


def wilson(fraction: float, n_rows: float) -> tuple[float, float]:
    """Return Wilson's (1927) score interval for a proportion."""
    pull = Z_95**2 / n_rows
    centre = (fraction + pull / 2) / (1 + pull)
    half = math.sqrt(pull * fraction * (1 - fraction) + pull**2 / 4) / (1 + pull)
    return float(max(0.0, min(fraction, centre - half))), float(min(1.0, max(fraction, centre + half)))


def _log_interval(value: float, variance: float | None) -> tuple[float, float] | None:
    if variance is None:
        return None
    factor = math.exp(Z_95 * math.sqrt(variance) / value) if value > 0 else 1.0
    return value / factor, value * factor


def _log_loss(truth: Indices, probabilities: Array, counts: Indices, spread: _Spread) -> Estimate:
    given = probabilities[np.arange(len(truth)), truth].astype(np.float64)
    losses = np.abs(np.log(np.clip(given, np.finfo(probabilities.dtype).eps, 1)))
    fractions = counts[counts > 0] / counts.sum()
    return spread.positive_mean(losses, truth >= 0, abs(fractions @ np.log(fractions)), float)


def _r2(errors: Floats, deviations: Floats, spread: _Spread) -> Estimate:
    squares, variations, r2 = errors**2, deviations**2, scores.r2(deviations, deviations + errors)
    totals = variations.sum(axis=0)
    if not totals.any():
        # With nothing to explain, R² is by convention 1 for no error and 0 for any.
        return Estimate(r2, None, 1.0)
    weights = np.divide(1, totals, np.zeros_like(totals), where=totals > 0)
    influence = ((squares - squares.sum(axis=0) * weights * variations) * weights).mean(axis=1)
    interval = _log_interval(1 - r2, spread.variance(influence))
    return Estimate(r2, interval and (1 - interval[1], 1 - interval[0]), 0.0)


def _auc(truth: Indices, probabilities: Array, classes: Indices, folds: Indices | None, spread: _Spread) -> Estimate:
    """Each class against the rest, averaged, with the influence of DeLong, DeLong and Clarke-Pearson (1988)."""
    total, influence, classes = 0.0, np.zeros(len(truth)), rankable(truth, classes, folds)
    for number in classes:
        inside = truth == number
        column = ranking(inside, np.ascontiguousarray(probabilities[:, number]), folds)
        members, others = column[inside], column[~inside]
        beaten, losing = _fraction_below(others, members), 1 - _fraction_below(members, others)
        area = float(beaten.mean())
        total += area
        influence[inside] += (beaten - area) / len(members)
        influence[~inside] += (losing - area) / len(others)
    return spread.bounded(total / len(classes), influence / len(classes), np.isin(truth, classes), 0.5)


def _fraction_below(population: Array, values: Array) -> Floats:
    """The fraction of `population` below each value, with a tie counted as half."""
    ordered = np.sort(population)
    twice = np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
    return np.asarray(twice / (2 * len(ordered)), dtype=np.float64)
