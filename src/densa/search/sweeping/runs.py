"""One setting with one seed, and what came of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from densa._util.types import State
from densa.analysis.diagnosis import diagnose
from densa.errors import DeviceError, DivergenceError, InputError
from densa.models.scheduler import Job, Pause

MEASURES = ("train_loss", "train_score", "val_score")


class Run(Protocol):
    """Holds references to the data that it shares with other runs, and pickles with only what it needs."""

    @property
    def n_networks(self) -> int: ...

    @property
    def time_limit(self) -> float | None: ...

    @property
    def dtype(self) -> Any: ...

    @property
    def device(self) -> str: ...

    def n_at_once(self, n_cores: int) -> int:
        """How many networks like its own to train side by side."""

    def identity(self) -> State:
        """Plain data that, with the raw rows, decides the outcome."""

    def jobs(self) -> Sequence[Job]: ...

    def measure(self, results: list[State]) -> tuple[Any, float, float, float]:
        """From the results of `jobs`: a model to diagnose, and its `MEASURES`."""

    def model(self, results: list[State]) -> Any:
        """The fitted model, which takes raw inputs."""


@dataclass(frozen=True)
class Runs:
    """For each setting, a run for each seed, or the reason why it has none.

    Attributes
    ----------
    metric, method : what the scores are, and how the validation rows were chosen
    data : the raw inputs and targets, for a journal to recognise
    """

    by_setting: list[list[Run] | InputError]
    metric: str
    method: str
    data: tuple[Any, ...]


def attempt(job: Job, pause: Pause, *, n_jobs: int, max_time: float | None) -> State:
    """The job's result. If its setting is at fault, that has only a `failure`, which is an outcome."""
    try:
        return job(None, pause, n_jobs=n_jobs, max_time=max_time)
    except DivergenceError as error:
        return {"failure": _diverged(error.history)}
    except DeviceError:
        raise
    except InputError as error:
        return {"failure": invalid(error)}
    except MemoryError:
        return {"failure": invalid("The network doesn't fit in memory. Make it smaller.")}


def conclude(run: Run, results: list[State]) -> State:
    """An outcome: the `MEASURES`, `verdict`, `remark` and `history`, and the `results` that the model is made of."""
    if failures := [result["failure"] for result in results if "failure" in result]:
        return dict(failures[0])
    try:
        model, *measures = run.measure(results)
    except InputError:
        # The rows were checked before training, so it is the outputs that overflowed.
        return _diverged(results[0]["network"]["history"])
    diagnosis = diagnose(model)
    described = {"verdict": diagnosis.verdict, "remark": diagnosis.remark, "history": model.history_}
    return dict(zip(MEASURES, map(float, measures), strict=True)) | described | {"results": results}


def invalid(reason: object) -> State:
    return _failure("invalid", str(reason), None)


def _diverged(history: State | None) -> State:
    when = f" in epoch {max(len(history['loss']), 1)}" if history else ""
    return _failure("diverged", f"The loss overflowed{when}.", history)


def _failure(verdict: str, remark: str, history: State | None) -> State:
    return dict.fromkeys(MEASURES, math.nan) | {
        "verdict": verdict,
        "remark": remark,
        "history": history,
        "results": None,
    }


def accuracy(y: NDArray[Any], predictions: NDArray[Any]) -> float:
    """A row with several labels is right if all of them are."""
    return float((y == predictions).reshape(len(y), -1).all(axis=1).mean())


def r2(y: NDArray[Any], predictions: NDArray[Any]) -> float:
    """As scikit-learn's `r2_score`, whose checks take as long as training a small network does."""
    y = y.reshape(len(y), -1).astype(np.float64)
    with np.errstate(all="ignore"):
        errors, spreads = np.square(y - predictions.reshape(y.shape)).mean(axis=0), y.var(axis=0)
        return float(np.where(spreads > 0, 1 - errors / spreads, errors == 0).mean())
