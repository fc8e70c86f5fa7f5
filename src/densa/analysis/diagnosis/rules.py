"""From a run's numbers to a verdict. The first rule that applies decides.

Losses and thresholds are shares of a constant prediction's loss. `benchmarks/diagnosis.py` measures how often the
rules are right.
"""

import math
from typing import NamedTuple

from densa.analysis.diagnosis.curves import Curves
from densa.analysis.diagnosis.findings import Finding
from densa.analysis.diagnosis.run import Run

USELESS = 0.93  # a loss above this is next to no better than a constant's
POOR = 0.25
CLOSE_FIT = 0.1  # below this, too little is left to call a fault
HASTY = 8  # times the usual learning rate

Findings = dict[str, Finding]


class Ruling(NamedTuple):
    """`cause` says which form of the verdict it is, and selects the advice."""

    verdict: str
    cause: str
    remark: str


def judge(run: Run, findings: Findings) -> Ruling:
    rules = (_diverged, _not_learning, _oscillating, _overfit, _undertrained, _underfit, _crippled, _no_use)
    for rule in rules:
        if ruling := rule(run, findings):
            return ruling
    return _healthy(run)


def _diverged(run: Run, findings: Findings) -> Ruling | None:
    if run.overflowed:
        return Ruling("diverged", "overflow", f"The loss overflowed in epoch {run.curves.n_epochs:,.0f}.")
    # L-BFGS takes no step that raises the loss. One wild network is enough to spoil an ensemble's mean.
    for c in run.members if run.network.solver != "lbfgs" else ():
        # In a stream, a high loss may be only a hard batch.
        start = max(c.start, 1) + (3 * c.noise if run.is_stream and not run.haste > HASTY else 0)
        if c.end + c.penalty > 1.3 * start:
            return Ruling("diverged", "blow-up", "The loss blows up, and ends above where it began.")
        if c.end > 0.85 and _has_blown_up(run, c, start):
            return Ruling("diverged", "blow-up", "The loss blows up, then sits at about a constant guess's or above.")
    return None


def _has_blown_up(run: Run, c: Curves, start: float) -> bool:
    if c.peak > (1.3 if run.haste > HASTY else 2) * start or (c.lowest < 0.6 and c.end > 0.97 and not run.is_stream):
        return True
    # Log-loss is clipped, and a blow-up can be over in a few steps, so it may show only in the weights.
    return c.growth > 20 and not c.fall > 0.05 * c.end and (run.is_classifier or run.haste > HASTY)


def _not_learning(run: Run, findings: Findings) -> Ruling | None:
    c = run.curves
    has_just_begun = c.n_steps < 8 and _is_brief(run) and not findings and not run.haste < 0.01
    # Behind a dead layer, a fall is only the last biases finding the constant.
    is_falling = c.fall > 0.03 * c.end and not ("dead_units" in findings and findings["dead_units"].value == 1)
    if c.end < USELESS or is_falling or has_just_begun:
        return None
    if _wobble(run) > 0.05 * c.end:
        return None
    is_too_small = not findings and _is_too_small(run) and c.end < 1.02 and not _is_brief(run)
    if cause := _restraint(run) or ("size" if is_too_small else None):
        return Ruling("underfit", cause, "The loss levels off at about a constant guess's.")
    if c.end > 1.05:
        return Ruling("stalled", "flat", "The loss is flat, and above a constant guess's.")
    return Ruling("stalled", "flat", "The loss is flat, at about a constant guess's.")


def _is_brief(run: Run) -> bool:
    """Whether the steps add up to too little for a level loss to mean that there is nothing more to find."""
    network, c = run.network, run.curves
    if network.solver == "lbfgs":
        return bool(network.max_iter <= c.n_steps < 20)
    return c.distance / max(1 - run.momentum, 0.01) < (6 if network.solver == "sgd" else 0.25)


def _wobble(run: Run) -> float:
    """Less what comes of measuring each epoch with other dropout masks, or on other rows."""
    c = run.curves
    is_sampled = run.is_stream and not (run.haste > HASTY and c.n_rows >= 64)
    allowed = 1.5 * c.noise if run.network.dropout or is_sampled else 0.0
    return math.sqrt(max(c.wobble**2 - allowed**2, 0))


def _oscillating(run: Run, findings: Findings) -> Ruling | None:
    c = run.curves
    if run.network.solver == "lbfgs":
        return None
    # An epoch's mean hides most of the swings within it, so a suspect rate needs less proof.
    slack = 0.5 if run.haste > HASTY else 1.0
    if _wobble(run) > slack * (0.015 + 0.04 * c.end):
        return Ruling("oscillating", "steps", "The training loss jumps up and down instead of settling.")
    if c.val_wobble > slack * (0.04 + 0.04 * c.val_end) and c.end > 0.02 and (slack < 1 or not run.keeps_best):
        return Ruling("oscillating", "steps", "The validation loss jumps up and down from epoch to epoch.")
    return None


def _overfit(run: Run, findings: Findings) -> Ruling | None:
    c = run.curves
    if not run.is_validated:
        return None
    gap, rise, luck = c.score - c.val_score, c.val_end - c.val_lowest, _score_error(run)
    # A classifier's loss also rises when it only grows surer of the same answers, which a recipe's calibration undoes.
    is_worse = not run.is_recipe or c.best_val_score - c.val_score > max(0.03, 2 * luck)
    if rise > 0.05 + 0.1 * c.val_lowest and gap > 0.05 + luck and is_worse:
        remark = f"The validation loss is lowest at epoch {c.best_epoch:,.0f}, then climbs as the training loss falls."
        return Ruling("overfit", "late", remark)
    # Where the best epoch was kept, or a recipe holds the network back, a gap is the price of the best score.
    is_held_back = run.keeps_best or run.is_recipe
    is_no_use = c.val_score < c.val_baseline_score + luck and c.val_end > USELESS
    if gap > 0.2 + 2 * luck and c.end < 0.5 * c.val_end and (is_no_use or not is_held_back):
        return Ruling("overfit", "gap", "It fits the training rows far better than the validation rows.")
    return None


def _score_error(run: Run) -> float:
    """Roughly the standard error of the validation score."""
    c = run.curves
    miss = min(max(1 - c.val_score, 0.0), 1.0)
    return math.sqrt((miss * (1 - miss) if run.is_classifier else 4 * miss**2) / max(c.n_val_rows, 1))


def _undertrained(run: Run, findings: Findings) -> Ruling | None:
    c = run.curves
    if c.end < CLOSE_FIT or c.kept_epoch <= 0.75 * c.n_epochs:
        return None
    # Without validation rows, some of a fall may be rows learnt by heart.
    fall = 0.8 * c.fall if math.isnan(c.val_fall) else min(c.fall, c.val_fall)
    # Some of a schedule's last gains come from its ending, and a longer run would not repeat them.
    enough = 0.01 if _is_brief(run) or c.end > USELESS else 0.1 if run.is_recipe else 0.08 if run.anneals else 0.05
    if fall > enough:
        return Ruling("undertrained", "short", "The loss is still falling when training ends.")
    if _is_brief(run) and (c.n_epochs < 3 or c.end > USELESS):
        return Ruling("undertrained", "short", "Training ends too soon for the loss to level off.")
    return None


def _underfit(run: Run, findings: Findings) -> Ruling | None:
    c = run.curves
    if c.end < CLOSE_FIT or c.score - c.val_score > 0.1 + 2 * _score_error(run):
        return None
    is_too_small = _is_too_small(run) and not _is_damaged(run, findings)
    if cause := _restraint(run) or ("size" if is_too_small or "identical_units" in findings else None):
        return Ruling("underfit", cause, "The loss levels off with the training rows still poorly fitted.")
    return None


def _restraint(run: Run) -> str | None:
    """The setting that holds the network back too hard, if one does."""
    c, network = run.curves, run.network
    if c.end < 0.2:
        return None
    pull = network.alpha * c.n_steps / c.n_epochs / c.n_rows  # on each weight, in each step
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
    return bool(narrowest <= 4 and narrowest < run.network.n_outputs_ and run.curves.end > 0.2)


def _is_damaged(run: Run, findings: Findings) -> bool:
    """Whether steps or inputs that were too large have put most of a layer out of action."""
    has_cause = run.haste > HASTY or "unscaled_inputs" in findings
    return has_cause and ("dead_units" in findings or "saturated_units" in findings)


def _crippled(run: Run, findings: Findings) -> Ruling | None:
    if run.curves.end > POOR and _is_damaged(run, findings):
        return Ruling("stalled", "damage", "The loss stops falling early, with most of a layer out of action.")
    return None


def _no_use(run: Run, findings: Findings) -> Ruling | None:
    """Whatever its curves look like, a model that does no better than a constant is not healthy."""
    c = run.curves
    # A stream's predictions are looked at only now and then, and it may have learnt since.
    has_moved_on = run.is_stream and (c.score > c.baseline_score + 0.02 or c.n_rows < 64) and c.end < 0.7
    if run.commonest_prediction == 1 and not has_moved_on:
        return Ruling("underfit", "one class", "The loss falls, but every row still gets the same class.")
    if c.end > USELESS:
        return Ruling("stalled", "flat", "The loss ends no lower than a constant guess's.")
    if c.val_end > 0.99 and c.val_score < c.val_baseline_score + _score_error(run):
        verdict = "overfit" if c.score - c.val_score > 0.1 else "underfit"
        return Ruling(verdict, "no signal", "It does no better on the validation rows than a constant guess.")
    return None


def _healthy(run: Run) -> Ruling:
    c = run.curves
    if c.kept_epoch < 0.75 * c.n_epochs:
        return Ruling("healthy", "", f"Validation is best at epoch {c.kept_epoch:,.0f}, whose weights were kept.")
    manner = "with some noise" if c.wobble > 0.005 or c.val_wobble > 0.01 else "smoothly"
    ending = "is flattening out" if c.fall > 0.02 or c.n_epochs < 3 else "levels off"
    return Ruling("healthy", "", f"The loss falls {manner} and {ending}.")
