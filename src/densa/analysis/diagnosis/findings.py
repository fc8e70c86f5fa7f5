"""Faults in a network's units, gradients and inputs. They explain a verdict, and can also come with a healthy one."""

from dataclasses import dataclass

import numpy as np

from densa.analysis.diagnosis.run import Run

MOSTLY = 0.5
SATURATED = 0.6
VANISHED = 0.01
LARGE_INPUT = 30.0
SMALL_INPUT = 0.003


@dataclass(frozen=True)
class Finding:
    """`kind` is "unscaled_inputs", "identical_units", "dead_units", "saturated_units" or "vanishing_gradients".

    `value` is the figure that `message` quotes, and `layer` counts hidden layers from 1.
    """

    kind: str
    message: str
    value: float
    layer: int | None = None

    def __str__(self) -> str:
        return self.message


def find(run: Run) -> dict[str, Finding]:
    found = (_unscaled(run), _identical(run), _flat_units(run), _vanishing(run))
    return {finding.kind: finding for finding in found if finding}


def _unscaled(run: Run) -> Finding | None:
    if "input_scale" not in run.history:
        return None
    largest, typical = map(float, run.history["input_scale"])
    if largest > LARGE_INPUT or 0 < largest < SMALL_INPUT:
        sizes = f"the largest column's values are about {largest:.3g} in size, and a typical column's {typical:.3g}"
        return Finding("unscaled_inputs", f"The inputs are not scaled: {sizes}. About 1 trains best.", largest)
    return None


def _identical(run: Run) -> Finding | None:
    for layer, coefs in enumerate(getattr(run.network, "coefs_", [])[:-1], 1):
        if coefs.shape[1] > 1 and np.array_equal(coefs[:, 0], coefs[:, -1]) and (coefs == coefs[:, :1]).all():
            message = f"All {coefs.shape[1]} units of hidden layer {layer} have the same weights, so they act as one."
            return Finding("identical_units", message, coefs.shape[1], layer) if run.network.init != "glorot" else None
    return None


def _flat_units(run: Run) -> Finding | None:
    saturates = run.activation in ("logistic", "tanh")
    shares = run.history.get("saturation" if saturates else "dead_units", np.zeros(0))
    if not len(shares) or shares.max() < (SATURATED if saturates else MOSTLY):
        return None
    share, layer = float(shares.max()), int(shares.argmax()) + 1
    if saturates:
        name = "sigmoid" if run.activation == "logistic" else "tanh"
        message = f"{share:.0%} of hidden layer {layer}'s {name} outputs are saturated, and pass on almost no gradient."
        return Finding("saturated_units", message, share, layer)
    name = "ReLU" if run.activation == "relu" else run.activation
    message = (
        f"{share:.0%} of hidden layer {layer}'s {name} units are dead: no training row that was tried turns them on."
    )
    return Finding("dead_units", message, share, layer)


@np.errstate(all="ignore")
def _vanishing(run: Run) -> Finding | None:
    norms = run.history["gradient_norm"]
    if len(run.hidden) < 2 or not np.isfinite(norms).all():
        return None
    ratio = float(np.median(norms[:, 0] / norms[:, -1]))
    if not 0 < ratio < VANISHED:
        return None
    message = f"Gradients vanish on the way back: the first layer's is {ratio:.1g} times the size of the last layer's."
    return Finding("vanishing_gradients", message, ratio, 1)
