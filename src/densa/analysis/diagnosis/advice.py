"""The one change to try next."""

import math
from typing import Any, NamedTuple

from densa.analysis.diagnosis.findings import LARGE_INPUT
from densa.analysis.diagnosis.rules import HASTY, NO_SIGNAL, Findings, Ruling
from densa.analysis.diagnosis.summary import Run

USUAL_STEPS = 2000  # enough for a small network at a usual rate
WIDTH = 24


class Advice(NamedTuple):
    """`change` holds the arguments for `set_params`, and is empty where the remedy is not a setting."""

    text: str
    change: dict[str, Any]


NOTHING = Advice("Nothing needs changing.", {})
CHECK_INPUTS = Advice(
    "The settings look sound, so check that the inputs say something about the target, or add rows.", {}
)


def advise(run: Run, ruling: Ruling, findings: Findings) -> Advice:
    if ruling.verdict == "overfit":
        return _restrain(run, ruling)
    if "identical_units" in findings:
        return _set("Start from random weights", init="glorot")
    if rescale := _rescale(run, ruling, findings):
        return rescale
    if ruling.verdict == "healthy":
        is_wasteful = run.haste > 2 and ("dead_units" in findings or "saturated_units" in findings)
        return _set_rate(run, "A lower learning rate may keep more units at work") if is_wasteful else NOTHING
    if ruling.verdict in ("diverged", "oscillating"):
        return _calm(run, ruling)
    if ruling.verdict == "stalled":
        return _unstick(run, findings)
    return _go_on(run) if ruling.verdict == "undertrained" else _free(run, ruling)


def as_arguments(change: dict[str, Any]) -> str:
    """How a sentence of advice spells its change."""
    return ", ".join(f"{name}={value!r}" for name, value in change.items())


def _set(action: str, **change: Any) -> Advice:
    return Advice(f"{action}: {as_arguments(change)}.", change)


def _set_rate(run: Run, action: str) -> Advice:
    return _set(action, learning_rate_init=_rounded(run.usual_rate))


def _rounded(value: float) -> float:
    return float(f"{value:.1g}")


def _rescale(run: Run, ruling: Ruling, findings: Findings) -> Advice | None:
    """No rate suits badly scaled data, so scaling comes first, unless another cause is plainer."""
    if inputs := findings.get("unscaled_inputs"):
        is_mild = 1 < inputs.value <= LARGE_INPUT
        if not (is_mild and (run.haste > HASTY or run.haste < 0.01 or ruling.verdict == "underfit")):
            if run.can_scale:
                return _set("Scale the inputs", scale="standard")
            return Advice("Scale the inputs, for example with scikit-learn's StandardScaler.", {})
    if "unscaled_targets" in findings and ruling.verdict not in ("healthy", "underfit"):
        return Advice("Scale the targets, for example with scikit-learn's TransformedTargetRegressor.", {})
    return None


def _calm(run: Run, ruling: Ruling) -> Advice:
    if run.momentum > 0.97:
        return _set("Lower the momentum, so that old steps die away", momentum=0.9)
    # An overflow leaves no weights from which to learn the size of the inputs, but at a modest rate they are to blame.
    if ruling.cause == "overflow" and not run.haste > 1 and not run.is_auto:
        what = "inputs" if run.is_classifier else "inputs and the targets"
        return Advice(f"Scale the {what}, for example with scikit-learn's StandardScaler.", {})
    rate, usual = run.network.params.learning_rate_init, run.usual_rate
    # A run that only wobbles still learns fast, and too low a rate would leave it undertrained.
    lower = min(rate / 10, usual) if ruling.verdict == "diverged" else min(rate / 3, 5 * usual)
    return _set("Lower the learning rate", learning_rate_init=_rounded(lower))


def _unstick(run: Run, findings: Findings) -> Advice:
    network = run.network
    if run.haste < 0.05:
        return _set_rate(run, "Raise the learning rate")
    if run.haste > HASTY:
        return _set_rate(run, "Lower the learning rate")
    if _has_dwindled(run):
        return _set("Stop the learning rate from dwindling", learning_rate="constant")
    if run.hidden and not (isinstance(network.params.init, str) and network.params.init in ("glorot", "he")):
        return _set("Start from weights of the usual size", init="glorot")
    if run.hidden and run.activation == "logistic":
        return _set("Use an activation that passes more of the gradient back", activation="tanh")
    if "dead_units" in findings:
        return _set("Use an activation whose units can't die", activation="tanh")
    if network.params.output_activation != "identity":
        return _set("Let the outputs take any value", output_activation="identity")
    if min(run.hidden, default=WIDTH) < 8:
        return _widen(run)
    return _set_rate(run, "Raise the learning rate") if run.haste < 0.3 else CHECK_INPUTS


def _has_dwindled(run: Run) -> bool:
    return bool(run.network.params.solver == "sgd" and run.network.params.learning_rate == "invscaling")


def _batch_size(run: Run) -> float:
    """The L2 penalty is divided by this."""
    return run.curves.n_rows * run.curves.n_epochs / max(run.curves.n_steps, 1)


def _restrain(run: Run, ruling: Ruling) -> Advice:
    network = run.network
    if ruling.cause == "no signal" or (run.is_recipe and ruling.cause == "gap"):
        return CHECK_INPUTS
    if (
        ruling.cause == "late"
        and network.params.solver != "lbfgs"
        and not (run.keeps_best and network.params.monitor == "loss")
    ):
        if not run.is_auto:
            return _set("Keep the epoch with the lowest validation loss", early_stopping=True, monitor="loss")
        if not run.keeps_best:
            return _set("Stop early, at the best epoch", early_stopping=True, n_iter_no_change=20)
    alpha = max(network.params.alpha * 10, _batch_size(run) / 30)
    return _set("Add rows if you can, or penalise large weights", alpha=_rounded(alpha))


def _go_on(run: Run) -> Advice:
    c, network = run.curves, run.network
    if run.is_stream:
        return Advice("Go on calling partial_fit.", {})
    if _has_dwindled(run):
        return _set("Stop the learning rate from dwindling", learning_rate="constant")
    if run.haste < 0.2:
        return _set_rate(run, "Raise the learning rate")
    if network.n_epochs < network.params.max_iter:
        if network.params.solver == "lbfgs" and network.params.max_time is None:
            return _set("Ask for closer convergence", tol=_rounded(network.params.tol / 100))
        if run.keeps_best and not run.is_auto and network.params.monitor == "score" and run.is_classifier:
            return _set("Stop by the validation loss, which moves when accuracy doesn't", monitor="loss")
        if network.params.n_iter_no_change is not None and run.history["stalled"][-1]:
            return _set("Wait longer before stopping", n_iter_no_change=int(5 * network.params.n_iter_no_change))
        return Advice(f"It ran for {network.n_epochs:,} of {network.params.max_iter:,} epochs. Let it go on.", {})
    factor = min(max(4, USUAL_STEPS / max(c.n_steps, 1)), 30)
    return _set("Train for longer", max_iter=math.ceil(_rounded(network.params.max_iter * factor)))


def _free(run: Run, ruling: Ruling) -> Advice:
    network = run.network
    if ruling.cause in ("alpha", "weight_decay"):
        # Enough is left that noisy data isn't then learnt by heart.
        mild = _batch_size(run) / 300 if ruling.cause == "alpha" else 0.3
        weaker = _rounded(min(getattr(network.params, ruling.cause) / 10, mild))
        return _set("Weaken the penalty on the weights", **{ruling.cause: weaker})
    if ruling.cause == "dropout":
        return _set("Drop fewer units", dropout=0.2)
    if ruling.cause == "no signal":
        return CHECK_INPUTS
    if network.params.output_activation != "identity":
        return _set("Let the outputs take any value", output_activation="identity")
    if ruling.cause == "one class":
        if len(network.attributes["classes_"]) == 1:
            return Advice("Add rows of another class: the training rows all have the same one.", {})
        if network.network.loss.link == "logistic" and network.network.widths[-1] > 1:
            return Advice("Give rows with rare labels more sample_weight, or add inputs that tell them apart.", {})
        if run.curves.val_end > NO_SIGNAL:
            return CHECK_INPUTS
        return _set("Give the rarer classes more weight", class_weight="balanced")
    if run.hidden and run.activation == "identity":
        return _set("Use an activation that can bend", activation="relu")
    return _widen(run)


def _widen(run: Run) -> Advice:
    least = max(WIDTH, run.network.network.widths[-1])
    if not run.hidden:
        return _set("Add a hidden layer", hidden_layer_sizes=(least,))
    wider = tuple(
        width if width > 2 * min(run.hidden) and width >= least else max(least, 4 * width) for width in run.hidden
    )
    return _set("Widen the network", hidden_layer_sizes=wider)
