"""One setting with one seed, and what came of it."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from densa._util.types import State
from densa.analysis.diagnosis import diagnose
from densa.engine.history import History
from densa.errors import DivergenceError, InputError
from densa.models.plan import FitPlan, JobResult
from densa.models.scheduler import Outcome

MEASURES = ("train_loss", "train_score", "val_score")


@dataclass(frozen=True, kw_only=True)
class RunOutcome:
    """A run's `MEASURES`, its diagnosis and curves, and the `results` that its model is made of."""

    train_loss: float = math.nan
    train_score: float = math.nan
    val_score: float = math.nan
    verdict: str
    remark: str
    history: History | None = None
    results: list[JobResult] | None = None

    def get_state(self) -> State:
        """What a journal keeps."""
        return vars(self) | {"results": JobResult.states(self.results)}

    @classmethod
    def from_state(cls, state: State) -> Self:
        return replace(cls(**state), results=JobResult.from_states(state["results"]))

    @classmethod
    def of_failure(cls, error: DivergenceError | InputError | MemoryError) -> Self:
        """A setting that is at fault becomes a row of the table that says so."""
        if isinstance(error, DivergenceError):
            when = f" in epoch {max(len(error.history['loss']), 1)}" if error.history else ""
            return cls(verdict="diverged", remark=f"The loss overflowed{when}.", history=error.history)
        too_large = "The network doesn't fit in memory. Make it smaller."
        return cls(verdict="invalid", remark=too_large if isinstance(error, MemoryError) else str(error))


class Run(NamedTuple):
    """A plan, and the metric that it is scored by."""

    plan: FitPlan
    metric: str

    def conclude(self, outcomes: list[Outcome]) -> RunOutcome:
        """Score and diagnose what the plan's jobs gave."""
        if failures := [outcome for outcome in outcomes if not isinstance(outcome, JobResult)]:
            return RunOutcome.of_failure(failures[0])
        results = [outcome for outcome in outcomes if isinstance(outcome, JobResult)]
        ensemble = self.plan.ensemble(results)
        try:
            train_score = self.plan.training_score(ensemble, self.metric)
            val_score = self.plan.validation_score(ensemble, self.metric)
        except InputError:
            # The rows were checked before training, so it is the outputs that overflowed.
            return RunOutcome.of_failure(DivergenceError(history=ensemble.record.history))
        diagnosis = diagnose(ensemble)
        return RunOutcome(
            train_loss=float(np.mean([member.loss for member in ensemble.members])),
            train_score=train_score,
            val_score=val_score,
            verdict=diagnosis.verdict,
            remark=diagnosis.remark,
            history=ensemble.record.history,
            results=results,
        )
