"""From a run's numbers to a verdict. The first rule that applies decides.

Losses and thresholds are shares of a constant prediction's loss. `benchmarks/diagnosis.py` measures how often the
rules are right.
"""

import math
from typing import NamedTuple

from densa.analysis.diagnosis.curves import Curves
from densa.analysis.diagnosis.findings import Finding
from densa.analysis.diagnosis.summary import Run

USELESS = 0.93  # a loss above this is next to no better than a constant's
NO_SIGNAL = 0.98  # likewise for validation rows, where a weak signal is still worth having
POOR = 0.25
CLOSE_FIT = 0.14  # below this, too little is left to call a fault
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
    for c in run.members if run.network.params.solver != "lbfgs" else ():
        if not (remark := _blow_up(run, c)):
            continue
        if run.is_classifier and c.score > 0.7 + 0.3 * c.baseline_score:
            return Ruling("oscillating", "steps", "The loss swings wildly, though most rows still get the right class.")
        return Ruling("diverged", "blow-up", remark)
    return None


def _blow_up(run: Run, c: Curves) -> str | None:
    # In a stream, a high loss may be only a hard batch.
    if run.is_trickle and c.growth < 1.5:
        return None
    start = max(c.start, 1) + (3 * c.noise if run.is_stream and not run.haste > HASTY else 0)
    # Single rows give a regressor no baseline but its first losses, and those may be the blow-up itself.
    is_wild = run.is_trickle and run.haste > HASTY and c.growth > 20 and c.peak > 1000 * c.start
    if c.end + c.penalty > 1.3 * start or is_wild:
        return "The loss blows up, and ends above where it began."
    has_spiked = c.peak > (1.3 if run.haste > HASTY else 2) * start
    # Weights that shrank were crushed by a penalty, whose first epoch is too uneven to subtract exactly.
    has_collapsed = c.lowest < 0.6 and c.end > 0.97 and c.growth > 1 and not run.is_stream
    # Log-loss is clipped, and a blow-up can be over in a few steps, so it may show only in the weights.
    has_swollen = c.growth > 20 and not c.fall > 0.05 * c.end and (run.is_classifier or run.haste > HASTY)
    if c.end > 0.85 and (has_spiked or has_collapsed or has_swollen):
        return "The loss blows up, then sits at about a constant guess's or above."
    return None


def _not_learning(run: Run, findings: Findings) -> Ruling | None:
    c = run.curves
    has_just_begun = c.n_steps < 8 and _is_brief(run) and not findings and not run.haste < 0.01
    # Behind a dead layer, a fall is only the last biases finding the constant.
    is_falling = c.fall > 0.03 * c.end and not ("dead_units" in findings and findings["dead_units"].value == 1)
    has_not_moved = run.haste < 0.001 and _reach(run) < 0.003 and c.end > 0.5 and not findings
    if (c.end < USELESS and not has_not_moved) or is_falling or has_just_begun:
        return None
    if _wobble(run) > 0.05 * c.end:
        return None
    is_linear = not run.hidden or run.activation == "identity"
    is_too_small = not findings and (is_linear or _is_too_small(run)) and c.end < 1.05 and not _is_brief(run)
    if cause := _restraint(run) or ("size" if is_too_small else None):
        return Ruling("underfit", cause, "The loss levels off at about a constant guess's.")
    if c.end > 1.05:
        return Ruling("stalled", "flat", "The loss is flat, and above a constant guess's.")
    return Ruling("stalled", "flat", "The loss is flat, at about a constant guess's.")


def _reach(run: Run) -> float:
    """The sum of the steps, over what it usually takes for a loss to level off."""
    return run.curves.distance / max(1 - run.momentum, 0.01) / (6 if run.network.params.solver == "sgd" else 0.25)


def _is_brief(run: Run) -> bool:
    """Whether training was too short for a level loss to mean that there is nothing more to find."""
    if run.network.params.solver == "lbfgs":
        return bool(run.network.params.max_iter <= run.curves.n_steps < 20)
    return _reach(run) < 1


def _wobble(run: Run) -> float:
    """Less what comes of measuring each epoch with other dropout masks, or on other rows."""
    c = run.curves
    is_sampled = run.is_stream and (run.is_trickle or not run.haste > HASTY)
    allowed = 1.5 * c.noise if run.network.params.dropout or is_sampled else 0.0
    return math.sqrt(max(c.wobble**2 - allowed**2, 0))


def _oscillating(run: Run, findings: Findings) -> Ruling | None:
    c = run.curves
    if run.network.params.solver == "lbfgs":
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
    gap, rise, luck = _gap(run), c.val_end - c.val_lowest, _score_error(run)
    is_apart = c.end < 0.5 * c.val_lowest if math.isnan(gap) else gap > 0.05 + luck
    # A classifier's loss also rises when it only grows surer of the same answers, which a recipe's calibration undoes.
    is_worse = not run.is_recipe or c.best_val_score - c.val_score > max(0.03, 2 * luck)
    if rise > 0.05 + 0.1 * c.val_lowest and is_apart and is_worse:
        remark = f"The validation loss is lowest at epoch {c.best_epoch:,.0f}, then climbs as the training loss falls."
        return Ruling("overfit", "late", remark)
    # Where the best epoch was kept, or a recipe holds the network back, a gap is the price of the best score.
    is_held_back = run.keeps_best or run.is_recipe
    is_no_use = c.val_score < c.val_baseline_score + luck and c.val_end > USELESS
    if gap > 0.2 + 2 * luck and c.end < 0.5 * c.val_end and (is_no_use or not is_held_back):
        return Ruling("overfit", "gap", "It fits the training rows far better than the validation rows.")
    return None


def _gap(run: Run) -> float:
    """Training less validation score. NaN where the classes' shares differ, as when only training rows are weighted."""
    c = run.curves
    is_unlike = abs(c.baseline_score - c.val_baseline_score) > 0.05 + 1.5 / math.sqrt(max(c.n_val_rows, 1))
    return math.nan if is_unlike else c.score - c.val_score


def _score_error(run: Run) -> float:
    """Roughly the standard error of the validation score."""
    c = run.curves
    miss = min(max(1 - c.val_score, 0.0), 1.0)
    return math.sqrt((miss * (1 - miss) if run.is_classifier else 4 * miss**2) / max(c.n_val_rows, 1))


def _undertrained(run: Run, findings: Findings) -> Ruling | None:
    c = run.curves
    # Accuracy on a few rows can stand still, and stop a run, while their loss is falling fast.
    is_stopped_too_soon = c.best_epoch > 0.9 * c.n_epochs and c.end > POOR
    if c.end < CLOSE_FIT or (c.kept_epoch <= 0.75 * c.n_epochs and not is_stopped_too_soon):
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
    if c.end < 0.1 or _gap(run) > 0.1 + 2 * _score_error(run):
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
    pull = network.params.alpha * c.n_steps / c.n_epochs / c.n_rows  # on each weight, in each step
    if pull > 0.02 and (c.penalty > 0.1 or c.growth < 0.5) and c.growth < 2:
        return "alpha"
    if network.params.weight_decay >= 1 and c.growth < 1:
        return "weight_decay"
    return "dropout" if network.params.dropout >= 0.75 and run.hidden else None


def _is_too_small(run: Run) -> bool:
    end, narrowest = run.curves.end, min(run.hidden, default=math.inf)
    if end > 0.2 and (narrowest <= 2 or narrowest < min(run.network.network.widths[-1], 5)):
        return True
    share, error = run.history.get("missed_pattern", (0.0, 0.0))
    return bool(share > 0.05 + 2 * error and share * end > 0.03)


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
    has_moved_on = run.is_stream and (c.score > c.baseline_score + 0.02 or run.is_trickle) and c.end < 0.7
    if run.commonest_prediction == 1 and not has_moved_on:
        return Ruling("underfit", "one class", "The loss falls, but every row still gets the same class.")
    if c.end > USELESS:
        return Ruling("stalled", "flat", "The loss ends no lower than a constant guess's.")
    is_level = c.val_score < c.val_baseline_score + 2 * _score_error(run) and not math.isnan(_gap(run))
    if c.val_end > NO_SIGNAL and is_level:
        verdict = "overfit" if _gap(run) > 0.1 else "underfit"
        return Ruling(verdict, "no signal", "It does no better on the validation rows than a constant guess.")
    return None


def _healthy(run: Run) -> Ruling:
    c = run.curves
    if c.kept_epoch < 0.75 * c.n_epochs:
        return Ruling("healthy", "", f"Validation is best at epoch {c.kept_epoch:,.0f}, whose weights were kept.")
    if c.val_end > 1.15 * c.val_lowest + 0.005 and not run.keeps_best:
        remark = f"The loss levels off. The validation loss drifts up after epoch {c.best_epoch:,.0f}."
        return Ruling("healthy", "", remark)
    manner = "with some noise" if c.wobble > 0.005 or c.val_wobble > 0.001 + 0.03 * c.val_end else "smoothly"
    ending = "is flattening out" if c.fall > 0.02 or c.n_epochs < 3 else "levels off"
    return Ruling("healthy", "", f"The loss falls {manner} and {ending}.")
