"""The one change to try next."""

import math
from typing import Any, NamedTuple

from densa.analysis.diagnosis.findings import Finding
from densa.analysis.diagnosis.rules import Ruling
from densa.analysis.diagnosis.run import Run

USUAL_STEPS = 2000  # enough for a small network at a usual rate
WIDTH = 64


class Advice(NamedTuple):
    """`change` holds the arguments for `set_params`, and is empty where the remedy is not a setting."""

    text: str
    change: dict[str, Any]


def advise(run: Run, ruling: Ruling, findings: dict[str, Finding]) -> Advice:
    if ruling.verdict == "healthy":
        return _scale(run) if "unscaled_inputs" in findings else Advice("Nothing needs changing.", {})
    if "unscaled_inputs" in findings and ruling.verdict != "overfit":
        return _scale(run)
    if "identical_units" in findings:
        return _set("Start from random weights", init="glorot")
    if ruling.verdict in ("diverged", "oscillating"):
        return _calm(run, ruling)
    if ruling.verdict == "stalled":
        return _unstick(run, findings)
    if ruling.verdict == "overfit":
        return _restrain(run, ruling)
    return _go_on(run) if ruling.verdict == "undertrained" else _free(run, ruling)


def _set(action: str, **change: Any) -> Advice:
    return Advice(f"{action}: {', '.join(f'{name}={value!r}' for name, value in change.items())}.", change)


def _rounded(value: float) -> float:
    return float(f"{value:.1g}")


def _usual_rate(run: Run) -> float:
    if run.network.solver != "sgd":
        return 0.003 if run.hidden else 0.03
    return (0.1 if run.is_classifier else 0.03) * max(1 - run.momentum, 0.01)


def _scale(run: Run) -> Advice:
    if run.is_auto:
        return _set("Scale the inputs", scale="standard")
    return Advice("Scale the inputs, for example with scikit-learn's StandardScaler.", {})


def _calm(run: Run, ruling: Ruling) -> Advice:
    network = run.network
    if run.momentum > 0.97:
        return _set("Lower the momentum, so that old steps die away", momentum=0.9)
    rate, usual = network.learning_rate_init, _usual_rate(run)
    if network.solver == "lbfgs" or (ruling.cause == "overflow" and rate <= usual and not run.is_auto):
        what = "inputs" if run.is_classifier else "inputs and the targets"
        return Advice(f"Scale the {what}, for example with scikit-learn's StandardScaler.", {})
    lower = min(rate / 10, usual) if ruling.verdict == "diverged" else min(rate / 4, max(usual, rate / 10))
    return _set("Lower the learning rate", learning_rate_init=_rounded(lower))


def _unstick(run: Run, findings: dict[str, Finding]) -> Advice:
    network, usual = run.network, _usual_rate(run)
    has_rate = network.solver != "lbfgs"
    if has_rate and network.learning_rate_init < usual / 20:
        return _set("Raise the learning rate", learning_rate_init=_rounded(usual))
    if has_rate and network.learning_rate_init > usual * 10:
        return _set("Lower the learning rate", learning_rate_init=_rounded(usual))
    if network.solver == "sgd" and network.learning_rate == "invscaling":
        return _set("Stop the learning rate from dwindling", learning_rate="constant")
    if run.hidden and network.init not in ("glorot", "he"):
        return _set("Start from weights of the usual size", init="glorot")
    if run.activation == "logistic" and run.hidden:
        return _set(
            "Use an activation that passes gradients back whole", activation="tanh" if len(run.hidden) > 3 else "relu"
        )
    if "dead_units" in findings:
        return _set("Use an activation whose units can't die", activation="tanh")
    if has_rate and network.learning_rate_init < usual / 2:
        return _set("Raise the learning rate", learning_rate_init=_rounded(usual))
    return Advice("The settings look sound, so check that the inputs say something about the target.", {})


def _restrain(run: Run, ruling: Ruling) -> Advice:
    c, network = run.curves, run.network
    if ruling.cause == "late" and not run.keeps_best and network.solver != "lbfgs":
        return _set("Keep the weights of the best epoch", early_stopping=True)
    if ruling.cause == "late" and run.keeps_best and not run.is_auto and network.monitor == "score":
        return _set("Choose the best epoch by its loss", monitor="loss")
    batch_size = c.n_rows * c.n_epochs / max(c.n_steps, 1)
    return _set(
        "Add rows if you can, or penalise large weights", alpha=_rounded(max(network.alpha * 10, batch_size / 30))
    )


def _go_on(run: Run) -> Advice:
    c, network = run.curves, run.network
    if run.is_stream:
        return Advice("Go on calling partial_fit.", {})
    if network.solver != "lbfgs" and network.learning_rate_init < _usual_rate(run) / 5:
        return _set("Raise the learning rate", learning_rate_init=_rounded(_usual_rate(run)))
    if network.n_iter_ < network.max_iter:
        if network.n_iter_no_change is not None and run.history["stalled"][-1]:
            return _set("Wait longer before stopping", n_iter_no_change=int(5 * network.n_iter_no_change))
        return Advice(
            f"It was cut short after {network.n_iter_:,} of {network.max_iter:,} epochs. Allow more time.", {}
        )
    factor = min(max(4, USUAL_STEPS / max(c.n_steps, 1)), 30)
    return _set("Train for longer", max_iter=math.ceil(_rounded(network.max_iter * factor)))


def _free(run: Run, ruling: Ruling) -> Advice:
    network = run.network
    if ruling.cause in ("alpha", "weight_decay"):
        return _set(
            "Weaken the penalty on the weights",
            **{ruling.cause: _rounded(min(getattr(network, ruling.cause) / 100, 0.01))},
        )
    if ruling.cause == "dropout":
        return _set("Drop fewer units", dropout=0.2)
    if ruling.cause == "no signal":
        return Advice("Check that the inputs say something about the target, or add rows.", {})
    if ruling.cause == "one class":
        if network.out_activation_ == "logistic" and network.n_outputs_ > 1:
            return Advice("Give rows with rare labels more sample_weight, or add inputs that tell them apart.", {})
        return _set("Give the rarer classes more weight", class_weight="balanced")
    if run.hidden and run.activation == "identity":
        return _set("Use an activation that can bend", activation="relu")
    wider = tuple(max(WIDTH, 2 * width) if width < WIDTH else width for width in run.hidden) or (WIDTH,)
    return _set("Widen the network" if run.hidden else "Add a hidden layer", hidden_layer_sizes=wider)
