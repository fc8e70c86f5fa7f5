"""Which trial's network trains next, so that every core is busy until the time is up."""

import math
import threading
import time
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import optuna
from optuna.trial import TrialState

from densa.models.auto.job import NetworkJob
from densa.models.auto.plan import AutoPlan
from densa.models.auto.recipes.base import count_work
from densa.models.plan import JobResult, MemberRecipe
from densa.models.scheduler import Assignment, Outcome
from densa.search.tuning.trials import Objective, Trial, Trials

PRUNING_FOLDS = 2
# How many suggestions in a row may be too costly, even when cut down, before a core gives up.
MOST_DRAWS = 3
# With a single split, a trial is pruned on a run of this fraction of its epochs.
PROBE_FRACTION = 0.25
# A trial may take this fraction of the whole time or, if that is more, this many times as long as a default member.
LARGEST_FRACTION, LARGEST_FACTOR = 0.15, 2.0


@dataclass(eq=False)
class _Live:
    """The first `n_rungs` jobs run one at a time, each with a decision to prune after it. The rest run side by side."""

    trial: Trial
    handle: optuna.Trial
    jobs: list[NetworkJob]
    n_rungs: int
    n_started: int = 0
    results: dict[int, JobResult] = field(default_factory=dict)

    @property
    def is_ready(self) -> bool:
        return self.n_started < len(self.jobs) and len(self.results) >= min(self.n_started, self.n_rungs)

    def rounds_left(self, n_cores: int) -> int:
        in_turn = max(self.n_rungs - self.n_started, 0)
        return in_turn + math.ceil((len(self.jobs) - self.n_started - in_turn) / n_cores)


def count_rungs(objective: Objective) -> int:
    """After how many of its networks a trial may be pruned."""
    return max(1, min(PRUNING_FOLDS, objective.n_splits - 1))


def work_of(plan: AutoPlan, member: MemberRecipe, result: JobResult | None = None) -> float:
    """The work of one network: as it is planned, or as `result` shows that it ran."""
    if result:
        member = replace(member, settings=member.settings | {"max_iter": max(1, result.member.n_epochs)})
    return count_work(plan.encoded.summary, member)


class TrialQueue:
    """Gives the scheduler its jobs. A trial that has passed a rung goes before a new one.

    Parameters
    ----------
    started, deadline : in `time.monotonic`
    max_trials : counts the finished trials too
    """

    def __init__(
        self,
        plan: AutoPlan,
        trials: Trials,
        objective: Objective,
        n_cores: int,
        started: float,
        deadline: float,
        max_trials: float,
    ) -> None:
        self._plan, self._trials, self._objective, self._n_cores = plan, trials, objective, n_cores
        self._started, self._deadline, self._max_trials = started, deadline, max_trials
        self._study = trials.study()
        self._live: list[_Live] = []
        self._lock = threading.Lock()
        self._next_number = max(trial.number for trial in trials.finished) + 1
        self._seconds = sum(trial.seconds for trial in trials.finished)
        self._work = sum(trial.work for trial in trials.finished)

    def take(self) -> Assignment | None:
        """The next job, with the seconds that it may take, if one is ready and there is time left."""
        with self._lock:
            if (left := self._deadline - time.monotonic()) <= 0:
                return None
            if not (live := next((live for live in self._live if live.is_ready), None) or self._begin(left)):
                return None
            i, allowed = live.n_started, left / live.rounds_left(self._n_cores)
            live.n_started += 1
            return Assignment(live.jobs[i], partial(self._on_done, live, i), allowed)

    def _on_done(self, live: _Live, i: int, outcome: Outcome) -> None:
        with self._lock:
            if live not in self._live:
                return
            if isinstance(outcome, JobResult):
                self._record(live, i, outcome)
            else:
                self._finish(live, "diverged", math.inf)

    def _begin(self, left: float) -> _Live | None:
        """A new trial, cut down to what there is time for."""
        space, most = self._trials.space, self._longest_network(left)

        def fits(member: MemberRecipe) -> bool:
            return self._cost(member) <= most

        has_time = any(space.affordable(space.complete({}, i), fits) for i in range(len(self._plan.members)))
        if not has_time or len(self._trials.finished) + len(self._live) >= self._max_trials:
            return None
        for _ in range(MOST_DRAWS):
            handle = self._study.ask(space.distributions)
            if member := space.affordable(handle.params, fits):
                trial = Trial(self._next_number, handle.params, member)
                self._next_number += 1
                self._live.append(_Live(trial, handle, self._jobs(trial), count_rungs(self._objective)))
                return self._live[-1]
            self._study.tell(handle, state=TrialState.FAIL)
        return None

    def _longest_network(self, left: float) -> float:
        """The seconds that each network of a new trial can have, if every live trial goes on to its end."""
        owed = sum(self._cost(job.recipe) for live in self._live for job in live.jobs[len(live.results) :])
        n_splits, n_rungs = len(self._plan.scheme.splits), count_rungs(self._objective)
        largest = max(
            LARGEST_FRACTION * (self._deadline - self._started) * self._n_cores,
            LARGEST_FACTOR * n_splits * max(map(self._cost, self._plan.members)),
        )
        spare = min(left * self._n_cores - owed, largest)
        if self._objective.n_splits == 1:
            return min(
                spare / (PROBE_FRACTION + n_splits), left / (PROBE_FRACTION + math.ceil(n_splits / self._n_cores))
            )
        return min(spare / n_splits, left / (n_rungs + math.ceil((n_splits - n_rungs) / self._n_cores)))

    def _cost(self, member: MemberRecipe) -> float:
        return work_of(self._plan, member) * self._seconds / self._work

    def _jobs(self, trial: Trial) -> list[NetworkJob]:
        seed = int(np.random.SeedSequence([self._plan.seed, trial.number]).generate_state(1)[0])
        jobs = replace(self._plan, members=[trial.member], seed=seed, later=None).jobs()
        if self._objective.n_splits > 1:
            return jobs
        brief = trial.member.settings | {"max_iter": math.ceil(trial.member.settings["max_iter"] * PROBE_FRACTION)}
        return [replace(jobs[0], recipe=replace(trial.member, settings=brief)), *jobs]

    def _record(self, live: _Live, i: int, result: JobResult) -> None:
        trial, live.results[i], seconds = live.trial, result, result.seconds
        trial.seconds += seconds
        work = work_of(self._plan, live.jobs[i].recipe, result)
        trial.work += work
        self._seconds, self._work = self._seconds + seconds, self._work + work
        if len(live.results) == len(live.jobs):
            results = [live.results[j] for j in range(len(live.jobs))][-len(self._plan.scheme.splits) :]
            error = self._objective.relative_error(results)
            trial.results = results if math.isfinite(error) else None
            self._finish(live, "complete" if trial.results else "diverged", error)
        elif i < live.n_rungs:
            error = self._objective.relative_error([live.results[j] for j in range(i + 1)])
            live.handle.report(error, i)
            if live.handle.should_prune():
                self._finish(live, "pruned", error)
            else:
                trial.errors.append(error)

    def _finish(self, live: _Live, state: str, error: float) -> None:
        live.trial.state = state
        live.trial.errors.append(error)
        self._live.remove(live)
        if state == "complete":
            self._study.tell(live.handle, error)
        else:
            self._study.tell(live.handle, state=TrialState.PRUNED)
        self._trials.add([live.trial], time.monotonic() - self._started)
