"""Faults in a network's units, gradients and inputs. They explain a verdict, and can also come with a healthy one."""

from dataclasses import dataclass

import numpy as np

from densa.analysis.diagnosis.curves import median
from densa.analysis.diagnosis.summary import Run

MOSTLY = 0.5
SATURATED = 0.6
VANISHED = 0.01
LARGE_INPUT = 30.0  # a rare value in a standardised column can reach half of this
LARGE_TYPICAL_INPUT = 2.5
SMALL_INPUT = 0.003
SMALL_TARGET = 0.02


@dataclass(frozen=True)
class Finding:
    """`value` is the figure that `message` quotes, and `layer` counts hidden layers from 1.

    `kind` is "unscaled_inputs", "unscaled_targets", "identical_units", "dead_units", "saturated_units" or
    "vanishing_gradients".
    """

    kind: str
    message: str
    value: float
    layer: int | None = None

    def __str__(self) -> str:
        return self.message


def find(run: Run) -> dict[str, Finding]:
    found = (_unscaled_inputs(run), _unscaled_targets(run), _identical(run), _flat_units(run), _vanishing(run))
    return {finding.kind: finding for finding in found if finding}


def _unscaled_inputs(run: Run) -> Finding | None:
    if "input_scale" not in run.history:
        return None
    largest, typical = map(float, run.history["input_scale"])
    if largest > LARGE_INPUT or typical > LARGE_TYPICAL_INPUT or 0 < largest < SMALL_INPUT:
        sizes = f"the largest column's values are about {largest:.3g} in size, and a typical column's {typical:.3g}"
        return Finding("unscaled_inputs", f"The inputs are not scaled: {sizes}. About 1 trains best.", largest)
    return None


def _unscaled_targets(run: Run) -> Finding | None:
    if (
        run.is_auto
        or run.network.network.loss.link != "identity"
        or "baseline" not in run.history
        or run.curves.n_rows < 2
    ):
        return None
    deviation = float(np.sqrt(2 * run.history["baseline"][0]))
    if deviation > LARGE_INPUT or 0 < deviation < SMALL_TARGET:
        message = f"The targets are not scaled: their standard deviation is {deviation:.3g}. About 1 trains best."
        return Finding("unscaled_targets", message, deviation)
    return None


def _identical(run: Run) -> Finding | None:
    # A heavy penalty also leaves equal weights, all 0, but that is no fault of the start.
    if isinstance(run.network.params.init, str) and run.network.params.init != "zeros":
        return None
    for layer, coefs in enumerate(run.network.weights.coefs[:-1], 1):
        if coefs.shape[1] > 1 and np.allclose(coefs, coefs[:, :1], rtol=1e-4, atol=0):
            message = f"All {coefs.shape[1]} units of hidden layer {layer} have the same weights, so they act as one."
            return Finding("identical_units", message, coefs.shape[1], layer)
    return None


def _flat_units(run: Run) -> Finding | None:
    saturates = run.activation in ("logistic", "tanh")
    shares = run.history.get("saturation" if saturates else "dead_units", np.zeros(0))
    # On a handful of rows, half of a sound layer's ReLUs are off by chance.
    if not len(shares) or shares.max() < (SATURATED if saturates else 0.99 if run.is_trickle else MOSTLY):
        return None
    share, layer = float(shares.max()), int(shares.argmax()) + 1
    if saturates:
        name = "sigmoid" if run.activation == "logistic" else "tanh"
        message = f"{share:.0%} of hidden layer {layer}'s {name} outputs are saturated, and pass on almost no gradient."
        return Finding("saturated_units", message, share, layer)
    name = "ReLU" if run.activation == "relu" else run.activation
    message = f"{share:.0%} of hidden layer {layer}'s {name} units are dead: no sampled row turns them on."
    return Finding("dead_units", message, share, layer)


@np.errstate(all="ignore")
def _vanishing(run: Run) -> Finding | None:
    norms = run.history["gradient_norm"]
    if len(run.hidden) < 2 or not np.isfinite(norms).all():
        return None
    # A tiny start shrinks every layer's gradient alike, so it is also held against the size of the loss.
    usual = np.maximum(norms[:, -1], 0.1 * np.sqrt(run.history["loss"]) if run.curves.end > 0.9 else 0)
    ratio = median(norms[:, 0] / usual)
    if not 0 < ratio < VANISHED or run.curves.growth > 20:
        return None
    first, last = median(norms[:, 0]), median(norms[:, -1])
    message = f"Gradients vanish: their norm is {first:.1g} in the first layer and {last:.1g} in the last."
    return Finding("vanishing_gradients", message, float(first), 1)
