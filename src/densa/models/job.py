"""Training one member of the ensemble on one split."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from densa.encoding.base import State
from densa.encoding.text import column_weights
from densa.engine.rows import Rows
from densa.errors import DivergenceError
from densa.models.epochs import EpochChooser, held_outputs
from densa.models.recipes import Member
from densa.models.splitting import Split
from densa.models.targets import Task
from densa.models.training import Pause


@dataclass(frozen=True)
class NetworkJob:
    """Returns the trained `network`, as its state, and its `outputs` for the held-out rows.

    Where the split holds out none, `watched` may give other rows and their targets, for the validation curves alone.
    """

    network_type: Any
    member: Member
    rows: Rows
    task: Task
    split: Split
    seed: int
    watched: tuple[Rows, NDArray[Any]] | None = None

    def __call__(self, saved: State | None, pause: Pause, *, n_jobs: int, max_time: float | None) -> State:
        split, task, rows = self.split, self.task, self.rows
        if self.member.naive_bayes:
            rows = replace(rows, scale=column_weights(rows.data, task.strata, split.train))
        network = self.network_type(**self.member.settings, random_state=self.seed, n_jobs=n_jobs, max_time=max_time)
        if isinstance(network.batch_size, Integral):
            network.batch_size = min(int(network.batch_size), len(split.train))
        arguments, held, chooser = self._training_arguments(rows), rows[split.held], None
        if network.early_stopping:
            chooser = EpochChooser(held, task[split.held], split.half, self.member.settings, saved and saved["epochs"])
            network.set_params(early_stopping=False, n_iter_no_change=None, callbacks=[chooser])
        elif len(held):
            arguments |= {"X_val": held, "y_val": _flattened(task.y[split.held])}
        elif self.watched:
            arguments |= {"X_val": replace(self.watched[0], scale=rows.scale), "y_val": _flattened(self.watched[1])}

        def snapshot() -> State:
            return {"network": network.get_state(resumable=True), "epochs": chooser and chooser.state}

        def on_pause(_: Any) -> None:
            # The network hears of the chooser's verdict only after this, so a snapshot now would run on past it.
            if not (chooser and chooser.is_finished):
                pause(network.n_iter_ / network.max_iter, snapshot)

        try:
            network.fit(**arguments, on_pause=on_pause, resume=saved and saved["network"])
            outputs = held_outputs(network, held) if len(held) and not chooser else None
        except DivergenceError as error:
            error.history = network.history_
            raise
        state = network.set_params(n_jobs=None, max_time=None).get_state()
        if chooser:
            state, outputs = chooser.conclude(state)
        if self.member.naive_bayes:
            state["coefs"] = [state["coefs"][0] * np.asarray(rows.scale)[:, None], *state["coefs"][1:]]
        return {"network": state, "outputs": outputs}

    def _training_arguments(self, rows: Rows) -> dict[str, Any]:
        """A class that is wholly held out still needs its output, so it joins in on a row with no weight."""
        train, task = self.split.train, self.task[self.split.train]
        missing = np.flatnonzero(np.bincount(task.y, minlength=task.n_classes) == 0) if task.n_classes else np.arange(0)
        if not len(missing):
            return {"X": rows[train], "y": _flattened(task.y), "sample_weight": task.weights}
        weights = np.ones(len(train)) if task.weights is None else task.weights
        return {
            "X": rows[np.append(train, np.full(len(missing), train[0]))],
            "y": np.append(task.y, missing),
            "sample_weight": np.append(weights, np.zeros(len(missing))),
        }


def _flattened(y: NDArray[Any]) -> NDArray[Any]:
    return y[:, 0] if y.ndim == 2 and y.shape[1] == 1 else y
