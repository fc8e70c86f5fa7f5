"""Training one member of the ensemble on one split."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from densa._util.types import State
from densa.encoding.text.encoder import column_weights
from densa.engine.rows import Rows
from densa.errors import DivergenceError
from densa.models.auto.epochs import EpochChooser, held_outputs
from densa.models.auto.recipes import SCOUT_ROWS, Member, scout_settings
from densa.models.auto.relevance import fold_in, input_scales, rescaled
from densa.models.scheduler import Pause
from densa.models.splitting import Split
from densa.models.targets import Task

CENTRE_ROWS = 1000
ADAPTIVE_PATIENCE = 2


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
        split, task, started, before = self.split, self.task, time.monotonic(), saved or {}
        scaling = self._scaling(lambda _: pause(0.0, lambda: before), max_time)
        rows = rescaled(self.rows, *scaling) if scaling else self.rows
        max_time = max_time and max(max_time - (time.monotonic() - started), max_time / 2)
        network = self.network_type(**self.member.settings, random_state=self.seed, n_jobs=n_jobs, max_time=max_time)
        if isinstance(network.batch_size, Integral):
            network.batch_size = min(int(network.batch_size), len(split.train))
        arguments, held, chooser = self._training_arguments(rows, split.train), rows[split.held], None
        settings, patience = self.member.settings, None
        if network.learning_rate == "adaptive":
            # Running out of patience then lowers the rate, and does not end the run.
            settings, patience = settings | {"n_iter_no_change": None}, network.n_iter_no_change or ADAPTIVE_PATIENCE
            network.set_params(n_iter_no_change=patience)
        if not split.kept:
            # It is there to score the latest rows. Choosing its epoch on any of them would show it the future.
            network.set_params(early_stopping=False)
        if network.early_stopping:
            chooser = EpochChooser(held, task[split.held], split.half, settings, before.get("epochs"))
            network.set_params(early_stopping=False, n_iter_no_change=patience, callbacks=[chooser])
        elif len(held):
            arguments |= {"X_val": held, "y_val": _flattened(task.y[split.held])}
        elif self.watched:
            watched = rescaled(self.watched[0], *scaling) if scaling else self.watched[0]
            arguments |= {"X_val": watched, "y_val": _flattened(self.watched[1])}

        def snapshot() -> State:
            return {"network": network.get_state(resumable=True), "epochs": chooser and chooser.state}

        def on_pause(_: Any) -> None:
            pause(network.n_iter_ / network.max_iter, snapshot)

        try:
            network.fit(**arguments, on_pause=on_pause, resume=before.get("network"))
            outputs = held_outputs(network, held) if len(held) and not chooser else None
        except DivergenceError as error:
            error.history = network.history_
            raise
        state = network.set_params(n_jobs=None, max_time=None).get_state()
        if chooser:
            state, outputs = chooser.conclude(state)
        if scaling:
            fold_in(state, *scaling)
        return {"network": state, "outputs": outputs}

    def _scaling(self, on_pause: Callable[[Any], None], max_time: float | None) -> tuple[Any, Any] | None:
        """The (scale, centre) of the inputs. Labels shape them, so only this split's training rows may."""
        member, train = self.member, self.split.train
        if member.naive_bayes:
            return column_weights(self.rows.data, self.task.strata, train), None
        if member.sources is None:
            return None
        train = train[:: -(-len(train) // SCOUT_ROWS)]
        centre = self.rows[train].sample(CENTRE_ROWS).toarray().mean(axis=0, dtype=np.float64)
        rows = rescaled(self.rows, member.gain, centre)
        scout = self.network_type(
            **scout_settings(len(train)), random_state=self.seed, n_jobs=1, max_time=max_time and max_time / 5
        )
        scout.fit(**self._training_arguments(rows, train), on_pause=on_pause)
        return member.gain * input_scales(scout, rows[train], np.array(member.sources)), centre

    def _training_arguments(self, rows: Rows, train: NDArray[np.int64]) -> dict[str, Any]:
        """A class that is wholly held out still needs its output, so it joins in on a row with no weight."""
        task = self.task[train]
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
