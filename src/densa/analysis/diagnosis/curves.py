"""One network's history, reduced to the few numbers that the rules read.

Losses are stated as shares of a constant prediction's loss: 1 has learned nothing and 0 is perfect, whatever the task,
the number of classes or the targets' units.
"""

from dataclasses import dataclass
from math import nan
from typing import Any

import numpy as np

from densa._util.types import Array
from densa.engine.history import History
from densa.engine.maths.control import WARM_UP
from densa.models.member import Member

FEW_EPOCHS = 6  # too few to tell a wobble from an accident
FEW_ROWS = 16  # the targets of fewer, in one call of a stream, say little about a constant's loss


@dataclass(frozen=True)
class Curves:
    """NaN stands for what the history doesn't say, and fails every comparison.

    Attributes
    ----------
    start, peak, lowest, end : the training loss at the first step and over the epochs; the last two less `penalty`
    penalty : the L2 penalty at the end
    fall, val_fall : how far the loss fell over the second half of the run, less the noise in that figure
    wobble, val_wobble : how far the loss typically rises from one epoch to the next, late in the run
    noise : the wobble that there would be if each step's loss were an independent draw
    distance : the sum of every step's learning rate
    val_end, val_lowest : the validation loss of the weights that were kept, and of the best epoch
    growth : the largest ratio of a layer's weight norm to that of a usual start
    """

    n_epochs: float
    n_steps: float
    n_rows: float
    n_val_rows: float
    kept_epoch: float
    baseline_loss: float
    baseline_score: float
    loss: float
    score: float
    start: float
    peak: float
    lowest: float
    end: float
    penalty: float
    fall: float
    wobble: float
    noise: float
    distance: float
    growth: float
    val_baseline_score: float = nan
    val_loss: float = nan
    val_score: float = nan
    best_val_score: float = nan
    best_epoch: float = nan
    val_end: float = nan
    val_lowest: float = nan
    val_fall: float = nan
    val_wobble: float = nan


def is_stream(network: Member) -> bool:
    """Whether the history's epochs are calls of `partial_fit`, and so may each be on other rows."""
    return bool(network.n_epochs == 1 < len(network.history["loss"]) and not network.params.warm_start)


def anneals(network: Member) -> bool:
    return network.params.solver != "lbfgs" and network.params.learning_rate in ("cosine", "one_cycle")


def has_overflowed(network: Member, history: History) -> bool:
    last = [history["loss"][-1:], history["batch_loss"][-1:]]
    # Early stopping survives an overflow on the validation rows. Otherwise NaN there is a call without any.
    if network.params.early_stopping and network.params.solver != "lbfgs":
        last.append(history.get("val_loss", last[0])[-1:])
    return not (np.isfinite(np.concatenate(last)).all() and network.weights.is_finite())


@np.errstate(all="ignore")
def measure(network: Member, history: History) -> Curves:
    """`history` has at least one epoch."""
    loss, score, n_epochs = history["loss"], history["score"], len(history["loss"])
    n_rows = _rows_per_epoch(network, history)
    n_steps, kept = history["batch_step"].max(initial=0), _kept_epoch(network, history)
    # Each step adds alpha / 2 * sum(W^2), divided by its number of rows.
    penalty = network.params.alpha / 2 * np.square(history["weight_norm"]).sum(axis=1) * n_steps / n_epochs / n_rows
    constant, constant_score, least = _baseline(network, history, loss - penalty, n_rows)
    span = max(constant - least, np.finfo(float).tiny)
    total, steps = (loss - least) / span, (history["batch_loss"] - least) / span
    penalty = np.minimum(np.fmax(penalty / span, 0), total)
    epochs, late = total - penalty, max(1, n_epochs // 10)
    pace = _pace(network, history)
    # One epoch's mean hides how far the loss came within it.
    within = _blocks(steps, 8) - penalty[0]
    return Curves(
        n_epochs=n_epochs,
        n_steps=n_steps,
        n_rows=n_rows,
        kept_epoch=kept + 1,
        baseline_loss=constant,
        baseline_score=constant_score,
        loss=loss[kept],
        score=score[kept] if kept + 1 < n_epochs else score[-(late if is_stream(network) else min(late, 3)) :].mean(),
        start=steps[0],
        peak=np.fmax.reduce(np.append(total, within)),
        lowest=np.fmin.reduce(_blocks(epochs, 64)),
        end=epochs[-late:].mean() if n_epochs > 1 else min(epochs[0], within[-3:].mean()),
        penalty=penalty[-1],
        fall=_fall(epochs, pace.cumsum() - pace / 2) if n_epochs > 1 else _fall(within, np.arange(len(within)) + 0.5),
        wobble=_wobble(epochs),
        noise=_epoch_noise(steps, n_epochs),
        distance=network.params.learning_rate_init * pace.mean() * n_steps,
        growth=_growth(network, history),
        **_validation(history, kept, constant, pace.cumsum()),
    )


def _pace(network: Member, history: History) -> Array:
    """Each epoch's rate over the first or highest. Time is counted in these, since a schedule flattens any curve."""
    n_epochs = len(history["loss"])
    if not anneals(network):
        rates = history.get("learning_rate", np.full(n_epochs, nan)) / network.params.learning_rate_init
        return np.where(rates > 0, rates, 1.0)
    # The history has only the rate of each epoch's last step, which misses most of a short schedule.
    progress = (np.arange(n_epochs) + 0.5) / n_epochs
    warm_up = WARM_UP if network.params.learning_rate == "one_cycle" else 0.0
    falling = 0.5 + 0.5 * np.cos(np.pi * (progress - warm_up) / (1 - warm_up))
    return np.where(progress < warm_up, progress / WARM_UP, falling)


def _rows_per_epoch(network: Member, history: History) -> float:
    if "baseline" in history and not is_stream(network):
        return float(history["baseline"][3])
    return float(max(network.n_rows_seen / len(history["loss"]), 1) if network.n_rows_seen else np.inf)


def _baseline(network: Member, history: History, losses: Array, n_rows: float) -> tuple[float, float, float]:
    """A constant's loss and score, and the least possible loss.

    A run that is under way has no record of them, and a stream's is from one call, so these get an estimate.
    """
    constant, score, least, n_described = history.get("baseline", (0.0, nan, 0.0, 0))
    is_squared_error = network.network.loss.link == "identity"
    if constant > least and not (is_stream(network) and (is_squared_error or n_described < FEW_ROWS)):
        return constant, score, least
    if network.network.loss.is_classification:
        is_softmax = network.network.loss.link == "softmax"
        return np.log(network.network.widths[-1]) if is_softmax else np.log(2) * network.network.widths[-1], nan, 0.0
    # R^2 is 1 - loss / baseline, and is recorded as 0 where the targets don't vary.
    ratios = (losses / (1 - history["score"]))[history["score"] != 0]
    usable = ratios[np.isfinite(ratios) & (ratios > 0)]
    if len(usable) and is_squared_error:
        return float(usable.mean() * (n_rows / (n_rows - 1) if 1 < n_rows < FEW_ROWS else 1)), 0.0, 0.0
    return float(history["batch_loss"][:32].mean()), 0.0, 0.0


def _kept_epoch(network: Member, history: History) -> int:
    """The position of the epoch whose weights the network has."""
    last = len(history["loss"]) - 1
    if "best_epoch" in history:
        return int(history["best_epoch"][0]) - 1
    if not network.params.early_stopping or network.params.solver == "lbfgs" or "val_score" not in history:
        return last
    watched = history["val_score"] if network.params.monitor == "score" else -history["val_loss"]
    return int(np.nanargmax(watched)) if np.isfinite(watched).any() else last


def _validation(history: History, kept: int, constant: float, times: Array) -> dict[str, float]:
    if "val_loss" not in history or not np.isfinite(history["val_loss"][kept]):
        return {"n_val_rows": 0}
    val_constant, constant_score, _, n_rows = history.get("val_baseline", (constant, nan, 0.0, np.inf))
    seen = np.flatnonzero(np.isfinite(history["val_loss"]))
    # A few rows may happen to be much alike, and a constant is fitted to the training rows anyway.
    curve = history["val_loss"][seen] / max(val_constant, constant / 2, np.finfo(float).tiny)
    smooth, scores = _running_median(curve), history["val_score"][seen]
    at = int(np.searchsorted(seen, kept))
    return {
        "n_val_rows": n_rows,
        "val_baseline_score": constant_score,
        "val_loss": history["val_loss"][kept],
        "val_score": history["val_score"][kept],
        "best_val_score": _running_median(scores).max(),
        "best_epoch": seen[smooth.argmin()] + 1,
        "val_end": min(curve[at], smooth[at]),
        "val_lowest": smooth.min(),
        "val_fall": _fall(curve, times[seen]),
        "val_wobble": _wobble(curve),
    }


def _blocks(values: Array, count: int) -> Array:
    """The means of at most `count` runs of neighbours."""
    if len(values) <= count:
        return values
    edges = np.arange(count + 1) * len(values) // count
    return np.asarray(np.add.reduceat(values, edges[:-1]) / (edges[1:] - edges[:-1]))


def median(values: Any) -> float:
    """As `np.median`, whose overhead would be a large part of diagnosing each run of a sweep."""
    ordered = np.sort(values)
    return nan if np.isnan(ordered[-1]) else float(ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2


def _running_median(values: Array) -> Array:
    """Over three points, so that one lucky or unlucky epoch counts for nothing. A steady curve is left as it is."""
    if len(values) < 3:
        return values
    before, own, after = values[:-2], values[1:-1], values[2:]
    middle = np.maximum(np.minimum(before, own), np.minimum(np.maximum(before, own), after))
    return np.concatenate([values[:1], middle, values[-1:]])


def _fall(curve: Array, times: Array) -> float:
    """The drop for each doubling of time, along a line through the run's second half, less twice its standard error."""
    if len(curve) < 2:
        return nan
    first = min(max(int(np.searchsorted(times, times[-1] / 2, side="right")) - 1, 0), len(curve) - 2)
    half, along = curve[first:], np.log2(times[first:])
    along -= along.mean()
    spread = np.square(along).sum()
    # Second differences measure noise and ignore a smooth bend.
    noise = median(np.abs(np.diff(half, 2))) / 1.65 if len(half) > 4 else 0.0
    return float(-(along * half).sum() / spread - 2 * noise / np.sqrt(spread))


def _wobble(curve: Array) -> float:
    """The root mean square of the rises in the last third of the run, scaled to equal the deviation of pure noise."""
    if len(curve) < FEW_EPOCHS:
        return nan
    late = curve[-max(len(curve) // 3, FEW_EPOCHS - 1) :]
    rises = np.sort(np.maximum(np.diff(late), 0))
    # One spike is an accident, so the largest rise counts only as much as the next.
    rises[-1] = rises[-2]
    return float(np.sqrt(np.square(rises).mean()))


def _epoch_noise(steps: Array, n_epochs: int) -> float:
    if len(steps) < FEW_EPOCHS:
        return 0.0
    late = steps[-max(len(steps) // 3, FEW_EPOCHS) :]
    return float(np.sqrt(np.square(np.diff(late)).mean() / 2 * n_epochs / len(steps)))


def _growth(network: Member, history: History) -> float:
    if not network.weights.is_finite():
        return nan
    shapes = np.array([coefs.shape for coefs in network.weights.coefs], float)
    glorot = np.sqrt(2 * shapes.prod(axis=1) / shapes.sum(axis=1))
    given = glorot if isinstance(network.params.init, str) else history["weight_norm"][0]
    return float((history["weight_norm"][-1] / np.maximum(glorot, given)).max())
