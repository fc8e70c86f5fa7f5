"""One network's history, reduced to the few numbers that the rules read.

Losses are stated as shares of a constant prediction's loss: 1 has learned nothing and 0 is perfect, whatever the task,
the number of classes or the targets' units.
"""

from dataclasses import dataclass
from math import nan
from typing import Any

import numpy as np

from densa.engine.history import History
from densa.engine.network import Array

FEW_EPOCHS = 6  # with fewer, the curve is made from the steps' losses
FEW_ROWS = 16  # the targets of fewer, in one call of a stream, say little about a constant's loss
MOST_POINTS = 2048


@dataclass(frozen=True)
class Curves:
    """NaN stands for what the history doesn't say, and fails every comparison.

    Attributes
    ----------
    start, peak, lowest, end : the training loss, less any L2 penalty: at the first step, and over the epochs
    penalty : the L2 penalty at the end
    fall : how far the training loss fell over the second half of the run, less the noise in that figure
    wobble, val_wobble : how far the loss typically rises from one epoch to the next, late in the run
    val_end, val_lowest : the validation loss of the weights that were kept, and of the best epoch
    val_fall : how far the validation loss fell over the second half of the run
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


def has_overflowed(history: History) -> bool:
    # A `val_loss` of NaN is also how a history marks calls without validation rows, but then at its end it has none.
    last = [history[name][-1:] for name in ("loss", "batch_loss", "val_loss") if name in history]
    if len(last) == 3 and np.isnan(history["val_loss"][-1:]).any() and np.isfinite(history["val_loss"]).any():
        last.pop()
    return not np.isfinite(np.concatenate(last)).all()


@np.errstate(all="ignore")
def measure(network: Any, history: History) -> Curves:
    """`history` has at least one epoch."""
    loss, score, n_epochs = history["loss"], history["score"], len(history["loss"])
    constant, constant_score, least, n_rows = _baseline(network, history)
    n_steps, kept = history["batch_step"].max(initial=0), _kept_epoch(network, history)
    penalty = np.nan_to_num(
        network.alpha / 2 * np.square(history["weight_norm"]).sum(axis=1) * n_steps / n_epochs / n_rows
    )
    penalty = np.minimum(penalty, loss - least)
    span = max(constant - least, np.finfo(float).tiny)
    epochs, steps = (loss - penalty - least) / span, (history["batch_loss"] - penalty[0] - least) / span
    noise = _epoch_noise(network, steps, n_epochs)
    curve = epochs if n_epochs >= FEW_EPOCHS else _blocks(steps + (penalty[0] - penalty[-1]) / span, 8)
    late = max(1, n_epochs // 10)
    return Curves(
        n_epochs=n_epochs,
        n_steps=n_steps,
        n_rows=n_rows,
        kept_epoch=kept + 1,
        baseline_loss=constant,
        baseline_score=constant_score,
        loss=loss[kept],
        score=score[kept] if kept + 1 < n_epochs else np.median(score[-min(late, 5) :]),
        start=steps[0],
        peak=np.fmax.reduce(np.append(epochs, curve)),
        lowest=np.fmin.reduce(_blocks(epochs, 64)),
        end=curve[-max(1, len(curve) // 10) :].mean() if n_epochs >= FEW_EPOCHS else min(epochs[-1], curve[-2:].mean()),
        penalty=penalty[-1] / span,
        fall=_fall(curve),
        wobble=np.sqrt(max(_wobble(epochs) ** 2 - noise**2, 0)),
        growth=_growth(network, history),
        **_validation(history, kept, constant),
    )


def _baseline(network: Any, history: History) -> tuple[float, float, float, float]:
    """Files from before baselines were recorded, runs under way and streams of tiny batches get an estimate."""
    if "baseline" in history and history["baseline"][0] > history["baseline"][2]:
        constant, score, least, n_rows = history["baseline"]
        if n_rows >= FEW_ROWS or network.t_ <= n_rows * network.n_iter_:
            return constant, score, least, n_rows
    n_rows = max(network.t_ / len(history["loss"]), 1) if network.t_ else np.inf
    if hasattr(network, "classes_"):
        n_classes = network.n_outputs_ if network.out_activation_ == "softmax" else 2**network.n_outputs_
        return np.log(float(min(n_classes, 2**1000))), nan, 0.0, n_rows
    # R^2 is 1 - loss / baseline.
    ratios = (history["loss"] / (1 - history["score"]))[history["score"] != 0]
    usable = ratios[np.isfinite(ratios)]
    return float(np.median(usable) if len(usable) else history["batch_loss"][:32].mean()), 0.0, 0.0, n_rows


def _kept_epoch(network: Any, history: History) -> int:
    """The position of the epoch whose weights the network has."""
    last = len(history["loss"]) - 1
    if "best_epoch" in history:
        return int(history["best_epoch"][0]) - 1
    if not network.early_stopping or network.solver == "lbfgs" or "val_score" not in history:
        return last
    watched = history["val_score"] if network.monitor == "score" else -history["val_loss"]
    return int(np.nanargmax(watched)) if np.isfinite(watched).any() else last


def _validation(history: History, kept: int, constant: float) -> dict[str, float]:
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
        "val_fall": _fall(curve) if len(curve) > 2 else nan,
        "val_wobble": _wobble(curve),
    }


def _blocks(values: Array, count: int) -> Array:
    """The means of at most `count` runs of neighbours."""
    starts = np.unique(np.arange(count) * len(values) // count)
    return np.asarray(np.add.reduceat(values, starts) / np.diff(starts, append=len(values)))


def _running_median(values: Array) -> Array:
    """Over three points, so that one lucky or unlucky epoch counts for nothing. A steady curve is left as it is."""
    if len(values) < 3:
        return values
    middle = np.median([values[:-2], values[1:-1], values[2:]], axis=0)
    return np.concatenate([values[:1], middle, values[-1:]])


def _fall(curve: Array) -> float:
    """The drop along a straight line through the second half, less twice its standard error."""
    if len(curve) < 4:
        return float(curve[(len(curve) - 1) // 2] - curve[-1]) if len(curve) > 1 else nan
    half = curve[(len(curve) - 1) // 2 :]
    along = np.linspace(-0.5, 0.5, len(half))
    slope = (along * half).sum() / np.square(along).sum()
    # Second differences measure noise and ignore a smooth bend.
    noise = np.sqrt(np.square(np.diff(half, 2)).mean() / 6)
    return float(-slope - 2 * noise / np.sqrt(np.square(along).sum()))


def _wobble(curve: Array) -> float:
    """The root mean square of the rises in the last third of the run, scaled to equal the deviation of pure noise."""
    if len(curve) < FEW_EPOCHS:
        return nan
    late = curve[-max(len(curve) // 3, FEW_EPOCHS - 1) :]
    rises = np.sort(np.maximum(np.diff(late), 0))
    # One spike is an accident, so the largest rise counts only as much as the next.
    rises[-1] = rises[-2]
    return float(np.sqrt(np.square(rises).mean()))


def _epoch_noise(network: Any, steps: Array, n_epochs: int) -> float:
    """How much an epoch's loss varies only because it is measured with other dropout masks, or on other rows."""
    is_stream = network.n_iter_ < n_epochs and not network.warm_start
    if not (network.dropout or is_stream) or len(steps) < FEW_EPOCHS:
        return 0.0
    late = steps[-max(len(steps) // 3, FEW_EPOCHS) :]
    return float(1.5 * np.sqrt(np.square(np.diff(late)).mean() / 2 * n_epochs / len(steps)))


def _growth(network: Any, history: History) -> float:
    if not hasattr(network, "coefs_"):
        return nan
    shapes = np.array([coefs.shape for coefs in network.coefs_], float)
    glorot = np.sqrt(2 * shapes.prod(axis=1) / shapes.sum(axis=1))
    given = glorot if network.init in ("glorot", "he", "zeros") else history["weight_norm"][0]
    return float((history["weight_norm"][-1] / np.maximum(glorot, given)).max())
