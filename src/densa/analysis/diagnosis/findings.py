"""Faults in a network's units, gradients and inputs. They explain a verdict, and can also come with a healthy one."""

from dataclasses import dataclass

import numpy as np

from densa.analysis.diagnosis.curves import median
from densa.analysis.diagnosis.summary import FitSummary

MOSTLY_DEAD = 0.5  # a sound ReLU layer loses some units, but not half
ALL_DEAD = 0.99  # on a handful of rows, half of a sound layer's ReLUs are off by chance
SATURATED = 0.6  # a confident network saturates many of its outputs too
VANISHED = 0.01  # of the last layer's gradient: the first layer then hardly moves
USUAL_GRADIENT = 0.1  # times the root of the loss: the least that a usual start gives
UNLEARNED = 0.9  # above this loss, small gradients are not those of a finished fit
SWOLLEN = 20  # times a usual start's norm: weights grow so far only in a blow-up
SAME_WEIGHTS = 1e-4  # the relative difference that rounding leaves between units that began alike
LARGE_INPUT = 30.0  # a rare value in a standardised column can reach half of this
LARGE_TYPICAL_INPUT = 2.5  # the median column is about 1 or less after any usual scaling
SMALL_INPUT = 0.003  # the first layer would have to grow several hundredfold
SMALL_TARGET = 0.02  # the starting outputs would be many deviations off


@dataclass(frozen=True)
class Finding:
    """A fault. `value` is the figure that `message` quotes, and `layer` counts hidden layers from 1.

    `kind` is "unscaled_inputs", "unscaled_targets", "identical_units", "dead_units", "saturated_units" or
    "vanishing_gradients".
    """

    kind: str
    message: str
    value: float
    layer: int | None = None

    def __str__(self) -> str:
        return self.message


Findings = dict[str, Finding]


def find(fit: FitSummary) -> Findings:
    """Return the faults of a fit, by their kind."""
    found = (_unscaled_inputs(fit), _unscaled_targets(fit), _identical(fit), _flat_units(fit), _vanishing(fit))
    return {finding.kind: finding for finding in found if finding}


def _unscaled_inputs(fit: FitSummary) -> Finding | None:
    if "input_scale" not in fit.history:
        return None
    largest, typical = map(float, fit.history["input_scale"])
    if largest > LARGE_INPUT or typical > LARGE_TYPICAL_INPUT or 0 < largest < SMALL_INPUT:
        sizes = f"the largest column's values are about {largest:.3g} in size, and a typical column's {typical:.3g}"
        return Finding("unscaled_inputs", f"The inputs are not scaled: {sizes}. About 1 trains best.", largest)
    return None


def _unscaled_targets(fit: FitSummary) -> Finding | None:
    is_raw = not fit.ensemble.encoder and fit.network.loss.name == "squared_error"
    if not is_raw or "baseline" not in fit.history or fit.curves.n_rows < 2:
        return None
    deviation = float(np.sqrt(2 * fit.history["baseline"][0]))
    if deviation > LARGE_INPUT or 0 < deviation < SMALL_TARGET:
        message = f"The targets are not scaled: their standard deviation is {deviation:.3g}. About 1 trains best."
        return Finding("unscaled_targets", message, deviation)
    return None


def _identical(fit: FitSummary) -> Finding | None:
    # A heavy penalty also leaves equal weights, all 0, but that is no fault of the start.
    if isinstance(fit.params.init, str) and fit.params.init != "zeros":
        return None
    for layer, coefs in enumerate(fit.member.weights.coefs[:-1], 1):
        if coefs.shape[1] > 1 and np.allclose(coefs, coefs[:, :1], rtol=SAME_WEIGHTS, atol=0):
            message = f"All {coefs.shape[1]} units of hidden layer {layer} have the same weights, so they act as one."
            return Finding("identical_units", message, coefs.shape[1], layer)
    return None


def _flat_units(fit: FitSummary) -> Finding | None:
    saturates = fit.network.activation in ("logistic", "tanh")
    fractions = fit.history.get("saturation" if saturates else "dead_units", np.zeros(0))
    # A trend may leave a network nothing to learn.
    if (
        fit.member.trend
        or not len(fractions)
        or fractions.max() < (SATURATED if saturates else ALL_DEAD if fit.is_trickle else MOSTLY_DEAD)
    ):
        return None
    fraction, layer = float(fractions.max()), int(fractions.argmax()) + 1
    name = {"logistic": "sigmoid", "relu": "ReLU"}.get(fit.network.activation, fit.network.activation)
    units = f"{fraction:.0%} of hidden layer {layer}'s {name}"
    if saturates:
        message = f"{units} outputs are saturated, and pass on almost no gradient."
        return Finding("saturated_units", message, fraction, layer)
    return Finding("dead_units", f"{units} units are dead: no sampled row turns them on.", fraction, layer)


@np.errstate(all="ignore")
def _vanishing(fit: FitSummary) -> Finding | None:
    norms = fit.history["gradient_norm"]
    if len(fit.hidden) < 2 or not np.isfinite(norms).all():
        return None
    # A tiny start shrinks every layer's gradient alike, so it is also held against the size of the loss.
    usual = np.maximum(norms[:, -1], USUAL_GRADIENT * np.sqrt(fit.history["loss"]) if fit.curves.end > UNLEARNED else 0)
    ratio = median(norms[:, 0] / usual)
    if not 0 < ratio < VANISHED or fit.curves.growth > SWOLLEN:
        return None
    first, last = median(norms[:, 0]), median(norms[:, -1])
    message = f"Gradients vanish: their norm is {first:.1g} in the first layer and {last:.1g} in the last."
    return Finding("vanishing_gradients", message, float(first), 1)
