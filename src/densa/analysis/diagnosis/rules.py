"""From a run's numbers to a verdict. The first rule that applies decides.

Losses and thresholds are shares of a constant prediction's loss.
"""

import math
from typing import NamedTuple

from densa.analysis.diagnosis.curves import Curves
from densa.analysis.diagnosis.findings import Finding
from densa.analysis.diagnosis.run import Run

USELESS = 0.93  # a loss above this is next to no better than a constant's
CLOSE_FIT = 0.1  # and below this there is too little left to call a fault


class Ruling(NamedTuple):
    """`cause` says which form of the verdict it is, and selects the advice."""

    verdict: str
    cause: str
    remark: str


def judge(run: Run, findings: dict[str, Finding]) -> Ruling:
    for rule in (_diverged, _not_learning, _oscillating, _overfit, _undertrained, _underfit, _one_class):
        if ruling := rule(run, findings):
            return ruling
    return _healthy(run)


def _diverged(run: Run, findings: dict[str, Finding]) -> Ruling | None:
    if run.overflowed:
        return Ruling("diverged", "overflow", f"The loss overflowed in epoch {run.curves.n_epochs:,.0f}.")
    # One wild network is enough to spoil an ensemble's mean.
    for curves in run.members:
        if _has_blown_up(curves) and run.network.solver != "lbfgs":
            if curves.end > 1.5:
                return Ruling("diverged", "blow-up", "The loss blew up and stayed far above a constant guess's.")
            return Ruling("diverged", "blow-up", "The loss blew up, then settled no lower than a constant guess's.")
    return None


def _has_blown_up(c: Curves) -> bool:
    if c.end < USELESS - 0.08:
        return False
    rose = c.peak > 2 * max(c.start, 1) or c.end > 1.3 * max(c.start, 1)
    collapsed = c.lowest < 0.6 and c.end > 0.97
    return rose or collapsed or (c.growth > 20 and not c.fall > 0.05 * c.end)


def _not_learning(run: Run, findings: dict[str, Finding]) -> Ruling | None:
    c = run.curves
    if c.end < USELESS or c.fall > 0.03 * c.end or c.wobble > 0.05 or (c.n_steps < 8 and not findings):
        return None
    if cause := _restraint(run):
        return Ruling("underfit", cause, "The loss levels off no lower than a constant guess's.")
    if not findings and _is_too_small(run) and c.end < 1.02 and _has_had_time(run):
        return Ruling("underfit", "size", "The loss levels off no lower than a constant guess's.")
    if c.val_end > c.val_lowest + 0.1:
        return None
    if c.end > 1.05:
        return Ruling("stalled", "flat", "The loss barely moves, and is still above a constant guess's.")
    return Ruling("stalled", "flat", "The loss is flat at about a constant guess's.")


def _has_had_time(run: Run) -> bool:
    """Whether the steps add up to enough that a flat loss means there was nothing more to find."""
    if run.network.solver == "lbfgs":
        return True
    distance = run.network.learning_rate_init * run.curves.n_steps / max(1 - run.momentum, 0.01)
    return bool(distance > (3 if run.network.solver == "sgd" else 0.3))


def _oscillating(run: Run, findings: dict[str, Finding]) -> Ruling | None:
    c = run.curves
    if run.network.solver == "lbfgs":
        return None
    if c.wobble > 0.015 + 0.04 * c.end:
        return Ruling("oscillating", "steps", "The training loss jumps up and down instead of settling.")
    if c.val_wobble > 0.04 + 0.04 * c.val_end and not run.keeps_best and c.end > 0.02:
        return Ruling("oscillating", "steps", "The validation loss jumps up and down from epoch to epoch.")
    return None


def _overfit(run: Run, findings: dict[str, Finding]) -> Ruling | None:
    c = run.curves
    if not run.is_validated:
        return None
    gap, rise, luck = c.score - c.val_score, c.val_end - c.val_lowest, _score_error(run)
    # A classifier's loss also rises when it only grows surer of the same answers, which calibration undoes.
    is_worse = c.best_val_score - c.val_score > 0.03 if run.is_recipe else True
    if rise > 0.05 + 0.1 * c.val_lowest and gap > 0.05 + luck and is_worse:
        remark = f"The validation loss is lowest at epoch {c.best_epoch:,.0f}, then climbs as the training loss falls."
        return Ruling("overfit", "late", remark)
    if gap > 0.2 + 2 * luck and c.end < 0.5 * c.val_end and (not run.keeps_best or c.val_end > USELESS):
        return (
            None
            if run.is_recipe and c.val_end < USELESS
            else Ruling("overfit", "gap", "It fits the training rows far better than the validation rows.")
        )
    return None


def _score_error(run: Run) -> float:
    """Roughly the standard error of the validation score."""
    c = run.curves
    miss = min(max(1 - c.val_score, 0.0), 1.0)
    return math.sqrt((miss * (1 - miss) if run.is_classifier else 4 * miss**2) / c.n_val_rows)


def _undertrained(run: Run, findings: dict[str, Finding]) -> Ruling | None:
    c = run.curves
    fall = c.fall if math.isnan(c.val_fall) else min(c.fall, c.val_fall) if c.n_epochs >= 6 else c.val_fall
    if c.end > CLOSE_FIT and fall > (0.08 if run.anneals else 0.04) and c.kept_epoch > 0.75 * c.n_epochs:
        return Ruling("undertrained", "short", "The loss is still falling when training ends.")
    if c.end > 0.75 and (c.n_steps < 30 or c.fall > 0.02):
        return Ruling("undertrained", "short", "The loss has only begun to fall when training ends.")
    return None


def _underfit(run: Run, findings: dict[str, Finding]) -> Ruling | None:
    c = run.curves
    if c.end < CLOSE_FIT or c.score - c.val_score > 0.1 + 2 * (_score_error(run) if run.is_validated else 0):
        return None
    cause = _restraint(run) or ("size" if _is_too_small(run) or "identical_units" in findings else None)
    if cause:
        return Ruling("underfit", cause, "The loss levels off early, with the training rows still poorly fitted.")
    return None


def _restraint(run: Run) -> str | None:
    """The setting that holds the weights down too hard, if one does."""
    c, network = run.curves, run.network
    if c.end < 0.2:
        return None
    pull = network.alpha * c.n_steps / c.n_epochs / c.n_rows
    if pull > 0.02 and (c.penalty > 0.1 or c.growth < 0.5) and c.growth < 2:
        return "alpha"
    if network.weight_decay >= 1 and c.growth < 1:
        return "weight_decay"
    return "dropout" if network.dropout >= 0.75 and run.hidden else None


def _is_too_small(run: Run) -> bool:
    if "missed_pattern" in run.history:
        share, error = run.history["missed_pattern"]
        return bool(share > 0.05 + 2 * error and share * run.curves.end > 0.03)
    narrowest = min(run.hidden, default=math.inf)
    return narrowest <= 4 and narrowest < run.network.n_outputs_ and run.curves.end > 0.2


def _one_class(run: Run, findings: dict[str, Finding]) -> Ruling | None:
    c = run.curves
    # A stream's predictions are looked at only now and then, and its score may have moved on since.
    if run.commonest_prediction == 1 and not (run.is_stream and c.end < 0.5):
        verdict = "undertrained" if c.fall > 0.02 and not run.keeps_best else "underfit"
        return Ruling(verdict, "one class", "The loss falls, but every row still gets the same class.")
    if c.val_end > 0.99 and c.val_score < c.val_baseline_score + _score_error(run):
        return Ruling("underfit", "no signal", "It never does better on the validation rows than a constant guess.")
    return None


def _healthy(run: Run) -> Ruling:
    c = run.curves
    if c.kept_epoch < 0.75 * c.n_epochs:
        return Ruling("healthy", "", f"Validation is best at epoch {c.kept_epoch:,.0f}, whose weights were kept.")
    if c.wobble > 0.005 or c.val_wobble > 0.02:
        return Ruling("healthy", "", "The loss falls and levels off, with some noise.")
    if c.fall > 0.02:
        return Ruling("healthy", "", "The loss falls smoothly and is flattening out.")
    return Ruling("healthy", "", "The loss falls smoothly and levels off.")
