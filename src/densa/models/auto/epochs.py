"""Keeping a network's best epoch without flattering its held-out score."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from densa._util.types import State
from densa.engine.maths.losses import LOSSES
from densa.engine.rows import Rows
from densa.errors import DivergenceError, InputError
from densa.models.auto.recipes import Settings
from densa.models.decision import class_logits
from densa.models.ensemble import network_outputs
from densa.models.targets import Task

WHOLE = 2


class EpochChooser:
    """A callback that watches held-out rows, and chooses an epoch three times over.

    The best epoch on some rows scores too well on those same rows. So all the rows choose the weights that are kept,
    but each half reports its outputs from the epoch that the other half chose. Classifiers are judged by Brier score,
    which is steadier than accuracy and, unlike log-loss, is not ruled by a few confident mistakes.
    """

    def __init__(self, X: Rows, task: Task, half: NDArray[np.bool_], settings: Settings, saved: State | None):
        self._X, self._task = X, task
        self._patience, self._tol = settings.get("n_iter_no_change") or np.inf, settings.get("tol", 0.0)
        self._judges = [~half, half, np.ones_like(half)]
        # Replaced and never changed, so that a checkpoint on another thread can hold on to it.
        self.state: State = saved or {
            "errors": [np.inf] * 3,
            "epochs": [0] * 3,
            "curves": np.empty((0, 2)),
            "outputs": None,
            "weights": None,
        }

    @property
    def is_finished(self) -> bool:
        """Whether every judge has run out of patience."""
        return bool(len(self.state["curves"]) - max(self.state["epochs"]) > self._patience)

    def __call__(self, network: Any) -> bool:
        outputs = held_outputs(network, self._X)
        row_errors, *curves = _measure(outputs, self._task.y)
        if self._task.weights is not None:
            row_errors = row_errors * self._task.weights
        state = self.state | {name: list(self.state[name]) for name in ("errors", "epochs")}
        state["curves"] = np.vstack([state["curves"], curves])
        epoch = len(state["curves"])
        for judge, rows in enumerate(self._judges):
            error = float(row_errors[rows].sum())
            is_gain = error <= state["errors"][judge] - self._tol * np.count_nonzero(rows)
            if is_gain and epoch - 1 - state["epochs"][judge] <= self._patience:
                state["errors"][judge], state["epochs"][judge] = error, epoch
                if judge == WHOLE:
                    state["weights"] = {"coefs": network.coefs_, "intercepts": network.intercepts_}
                else:
                    kept = outputs if state["outputs"] is None else state["outputs"]
                    state["outputs"] = np.where(rows[:, None], kept, outputs)
        self.state = state
        return self.is_finished

    def conclude(self, last: State) -> tuple[State, NDArray[Any]]:
        """From the network's state after its last epoch: the state to keep, and the held-out outputs to report."""
        val_loss, val_score = self.state["curves"].T
        history = last["history"] | {"val_loss": val_loss, "val_score": val_score}
        history["best_epoch"] = np.array([self.state["epochs"][WHOLE]])
        history["val_baseline"] = _baseline(self._task.y)
        return last | self.state["weights"] | {"history": history}, self.state["outputs"]


def held_outputs(network: Any, X: Rows) -> NDArray[Any]:
    try:
        return network_outputs(network, X)
    except InputError:
        # The encoder's rows are finite, so the weights are to blame.
        raise DivergenceError(
            f"The outputs overflowed in epoch {network.n_iter_}. Lower the learning rate, or scale the inputs."
        ) from None


def _baseline(y: NDArray[Any]) -> NDArray[Any]:
    """As `densa.engine.statistics.baseline`, for the loss and the score of `_measure`."""
    if y.dtype.kind == "f":
        return np.array([*LOSSES["squared_error"].baseline(y, None, y.shape[1], 0), len(y)])
    return np.array([*LOSSES["softmax"].baseline(y[:, None], None, int(y.max()) + 1, 0), len(y)])


def _measure(outputs: NDArray[Any], y: NDArray[Any]) -> tuple[NDArray[Any], float, float]:
    """Each row's error, then the loss and the score as `history_` records them."""
    if y.dtype.kind == "f":
        squares = np.square(outputs - y, dtype=np.float64)
        return squares.sum(axis=1), float(squares.mean() / 2), float(1 - squares.mean() / (y.var(axis=0).mean() or 1))
    logits = class_logits(outputs)
    best = logits.argmax(axis=1)
    rows = np.arange(len(y))
    shifted = logits - logits[rows, best][:, None]
    weights = np.exp(shifted)
    totals = weights.sum(axis=1)
    brier = 1 - 2 * weights[rows, y] / totals + np.einsum("ij,ij->i", weights, weights) / totals**2
    return brier, float(np.mean(np.log(totals) - shifted[rows, y])), float(np.mean(best == y))
