"""Training one member of the ensemble on one split."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from densa.encoding.base import State
from densa.engine.rows import Rows
from densa.models.ensemble import network_outputs
from densa.models.epochs import EpochChooser
from densa.models.recipes import Member
from densa.models.splitting import Split
from densa.models.targets import Task
from densa.models.training import Pause


@dataclass(frozen=True)
class NetworkJob:
    """Returns the trained `network`, as its state, and its `outputs` for the held-out rows."""

    network_type: Any
    member: Member
    rows: Rows
    task: Task
    split: Split
    seed: int

    def __call__(self, saved: State | None, pause: Pause, *, n_jobs: int, max_time: float | None) -> State:
        settings, split, y = dict(self.member.settings), self.split, self.task.y
        weights = _naive_bayes_weights(self.rows, y, split.train) if self.member.naive_bayes else None
        rows = self.rows if weights is None else replace(self.rows, scale=weights)
        extra = self._training_arguments(rows)
        chooser = None
        if settings.pop("early_stopping"):
            patience, settings["n_iter_no_change"] = settings["n_iter_no_change"], None
            chooser = EpochChooser(rows[split.held], y[split.held], split.half, patience, saved and saved["chooser"])
            settings["callbacks"] = [chooser]
        elif len(split.held):
            extra |= {"X_val": rows[split.held], "y_val": _network_targets(y[split.held])}

        def on_pause(model: Any) -> None:
            done = min(getattr(model, "n_iter_", 0) / model.max_iter, 1.0)
            pause(done, lambda: {"network": model.get_state(resumable=True), "chooser": chooser and chooser.state})

        network = self.network_type(**settings, random_state=self.seed, n_jobs=n_jobs, max_time=max_time)
        network.fit(**extra, on_pause=on_pause, resume=saved and saved["network"])
        state = network.get_state()
        if chooser:
            outputs = chooser.state["outputs"]
            history = state["history"] | {name: np.array(chooser.state[name]) for name in ("val_loss", "val_score")}
            state = chooser.state["network"] | {"history": history}
        else:
            outputs = network_outputs(network, rows[split.held]) if len(split.held) else None
        return {"network": state, "outputs": outputs}

    def _training_arguments(self, rows: Rows) -> dict[str, Any]:
        """A class that is wholly held out still needs its output, so one of its rows joins in, with no weight."""
        train, y = self.split.train, self.task.y
        if not self.task.n_classes:
            return {"X": rows[train], "y": _network_targets(y[train])}
        missing = np.flatnonzero(np.bincount(y[train], minlength=self.task.n_classes) == 0)
        return {
            "X": rows[np.append(train, np.full(len(missing), train[0]))],
            "y": np.append(y[train], missing),
            "sample_weight": np.repeat([1.0, 0.0], [len(train), len(missing)]) if len(missing) else None,
        }


def _network_targets(y: NDArray[Any]) -> NDArray[Any]:
    return y[:, 0] if y.ndim == 2 and y.shape[1] == 1 else y
