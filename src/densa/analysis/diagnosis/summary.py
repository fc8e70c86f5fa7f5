"""What diagnosis knows of a model, whether it is one network or an ensemble."""

from dataclasses import asdict, dataclass
from math import nan
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline

from densa.analysis.diagnosis.curves import Curves, anneals, has_overflowed, is_stream, measure, median
from densa.engine.history import History
from densa.errors import InputError
from densa.models.auto.base import AutoEstimator
from densa.models.ensemble import Ensemble, ensemble_of
from densa.models.member import Member
from densa.models.mlp.base import BaseMLP
from densa.models.params import activation_name, hidden_widths


@dataclass(frozen=True)
class Run:
    """An ensemble is described by its median network, and its settings by those of its first.

    Attributes
    ----------
    members : each network's own curves
    keeps_best : whether the weights come from the best epoch on validation rows
    is_recipe : whether an Auto recipe chose whatever the user didn't
    can_scale : whether the model has a `scale` setting for its inputs
    """

    network: Member
    history: History
    members: list[Curves]
    curves: Curves
    overflowed: bool
    keeps_best: bool
    is_auto: bool
    is_recipe: bool
    can_scale: bool
    commonest_prediction: float

    @property
    def is_classifier(self) -> bool:
        return self.network.network.loss.is_classification

    @property
    def is_validated(self) -> bool:
        return self.curves.n_val_rows > 0

    @property
    def is_stream(self) -> bool:
        return is_stream(self.network)

    @property
    def is_trickle(self) -> bool:
        """Whether each call of `partial_fit` has too few rows to describe the network by."""
        return self.is_stream and self.curves.n_rows < 64

    @property
    def hidden(self) -> tuple[int, ...]:
        return hidden_widths(self.network.params.hidden_layer_sizes)

    @property
    def activation(self) -> str:
        return activation_name(self.network.params.activation)

    @property
    def anneals(self) -> bool:
        return anneals(self.network)

    @property
    def momentum(self) -> float:
        return float(self.network.params.momentum if self.network.params.solver == "sgd" else 0.0)

    @property
    def usual_rate(self) -> float:
        """A learning rate that suits most scaled data, for this solver and momentum."""
        if self.network.params.solver != "sgd":
            return 0.003 if self.hidden else 0.03
        return (0.1 if self.is_classifier else 0.03) * max(1 - self.momentum, 0.01)

    @property
    def haste(self) -> float:
        """The learning rate over the usual one. NaN for L-BFGS, which has none."""
        return (
            nan
            if self.network.params.solver == "lbfgs"
            else float(self.network.params.learning_rate_init / self.usual_rate)
        )


def read_run(model: Any) -> Run:
    if isinstance(model, Pipeline):
        model = model[-1]
    if not isinstance(model, AutoEstimator | BaseMLP | Ensemble):
        raise InputError(f"diagnose got a {type(model).__name__}. Give one of densa's estimators, after fitting it.")
    if not isinstance(model, Ensemble) and not hasattr(model, "history_"):
        raise NotFittedError(f"This {type(model).__name__} has no training history to diagnose. Call fit first.")
    ensemble = ensemble_of(model)
    is_auto, networks = ensemble.encoder is not None, ensemble.members
    histories = [_with_an_epoch(network) for network in networks]
    members = [measure(*pair) for pair in zip(networks, histories, strict=True)]
    first, history = networks[0], histories[0]
    # An Auto classifier records how its own decisions fell, which a threshold can set apart from its networks'.
    shares = [part.get("commonest_prediction", [nan])[0] for part in histories]
    return Run(
        network=first,
        history=history,
        members=members,
        curves=_typical(members),
        overflowed=any(map(has_overflowed, networks, histories)),
        keeps_best="best_epoch" in history or bool(first.params.early_stopping and first.params.solver != "lbfgs"),
        is_auto=is_auto,
        is_recipe=is_auto and not ensemble.record.params["plain"],
        can_scale=is_auto and ensemble.kind != "text",
        commonest_prediction=float(ensemble.record.history.get("commonest_decision", [median(shares)])[0]),
    )


def _with_an_epoch(network: Member) -> History:
    """A run that ended within its first epoch, or L-BFGS that could take no step, gets one from what there is."""
    history: History = network.history
    if len(history["loss"]):
        return history
    steps = history["batch_loss"] if len(history["batch_loss"]) else np.array([network.loss])
    blank = np.full((1, history["weight_norm"].shape[1]), nan)
    return {name: values for name, values in history.items() if not name.startswith("val_")} | {
        "loss": np.array([steps.mean()]),
        "score": np.array([nan]),
        "weight_norm": blank,
        "gradient_norm": blank,
        "batch_loss": steps,
    }


def _typical(members: list[Curves]) -> Curves:
    if len(members) == 1:
        return members[0]
    table = {name: [getattr(member, name) for member in members] for name in asdict(members[0])}
    medians = {name: median(values) for name, values in table.items()}
    # Scores on a few rows move in steps, which a mean smooths and a median doesn't.
    means = {
        name: float(np.mean(table[name])) for name in ("score", "val_score", "best_val_score", "val_baseline_score")
    }
    return Curves(
        **medians | means | {"n_val_rows": min(sum(table["n_val_rows"]), medians["n_rows"] + medians["n_val_rows"])}
    )
