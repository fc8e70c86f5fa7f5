"""Keeping a network's best epoch without flattering its held-out score."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from densa.encoding.base import State
from densa.engine.rows import Rows
from densa.models.decision import class_logits
from densa.models.ensemble import network_outputs

WHOLE = 2


class EpochChooser:
    """A callback that watches held-out rows, and chooses an epoch three times over.

    The best epoch on some rows scores too well on those same rows. So all the rows choose the weights that are kept,
    but each half reports its outputs from the epoch that the other half chose. Classifiers are judged by Brier score,
    which is steadier than accuracy and, unlike log-loss, is not ruled by a few confident mistakes.
    """

    def __init__(self, X: Rows, y: NDArray[Any], half: NDArray[np.bool_], patience: int | None, saved: State | None):
        self._X, self._y, self._patience = X, y, patience or np.inf
        self._judges = [~half, half, np.ones_like(half)]
        self.state: State = saved or {
            "errors": [np.inf] * 3,
            "epochs": [0] * 3,
            "val_loss": [],
            "val_score": [],
            "outputs": None,
            "network": None,
        }

    def __call__(self, network: Any) -> bool:
        """Look at a new epoch. Returns whether every judge has run out of patience."""
        before = self.state
        outputs = network_outputs(network, self._X)
        row_errors, loss, score = _measure(outputs, self._y)
        # A new dict each time, so that a checkpoint on another thread can hold the old one.
        state = before | {name: list(before[name]) for name in ("errors", "epochs")}
        state |= {"val_loss": [*before["val_loss"], loss], "val_score": [*before["val_score"], score]}
        epoch = len(state["val_loss"])
        for judge, rows in enumerate(self._judges):
            error = float(row_errors[rows].sum())
            if error <= state["errors"][judge] and epoch - state["epochs"][judge] <= self._patience:
                state["errors"][judge], state["epochs"][judge] = error, epoch
                if judge == WHOLE:
                    state["network"] = network.get_state()
                else:
                    kept = outputs if state["outputs"] is None else state["outputs"]
                    state["outputs"] = np.where(rows[:, None], kept, outputs)
        self.state = state
        return bool(epoch - max(state["epochs"]) >= self._patience)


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
