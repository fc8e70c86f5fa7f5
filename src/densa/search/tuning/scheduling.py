"""Keeping every core busy with one trial's network or another's, until the time is up."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from optuna.trial import TrialState

from densa._util.types import State
from densa.models.auto import recipes
from densa.models.auto.fitting import Design
from densa.models.auto.job import NetworkJob
from densa.models.auto.recipes import Member
from densa.models.scheduler import POLL_SECONDS, Pause
from densa.search.sweeping.runs import attempt
from densa.search.tuning.trials import Judge, Trial, Trials

PRUNING_FOLDS = 2
# How many suggestions in a row may be too costly, even when cut down, before a core gives up.
MOST_DRAWS = 3
# With a single split, a trial is pruned on a run of this share of its epochs.
PROBE_SHARE = 0.25
# A trial may take this share of the whole time or, if that is more, this many times as long as a default member.
LARGEST_SHARE, LARGEST_FACTOR = 0.15, 2.0


@dataclass(eq=False)
class _Live:
    """The first `n_rungs` jobs run one at a time, each with a decision to prune after it. The rest run side by side."""

    trial: Trial
    handle: Any
    jobs: list[NetworkJob]
    n_rungs: int
    n_started: int = 0
    results: dict[int, State] = field(default_factory=dict)

    @property
    def is_ready(self) -> bool:
        return self.n_started < len(self.jobs) and len(self.results) >= min(self.n_started, self.n_rungs)

    def rounds_left(self, n_cores: int) -> int:
        in_turn = max(self.n_rungs - self.n_started, 0)
        return in_turn + math.ceil((len(self.jobs) - self.n_started - in_turn) / n_cores)


def count_rungs(judge: Judge) -> int:
    return max(1, min(PRUNING_FOLDS, judge.n_splits - 1))


def work_of(design: Design, member: Member, result: State | None = None) -> float:
    """Of one network: as it is planned, or as `result` shows that it ran."""
    if result and "network" in result:
        n_epochs = max(1, len(result["network"]["history"]["loss"]))
        member = replace(member, settings=member.settings | {"max_iter": n_epochs})
    return recipes.count_work(design.encoded.problem, member)


class Scheduler:
    """Every core calls `serve`. A trial that has passed a rung goes before a new one.

    Parameters
    ----------
    started, deadline : in `time.monotonic`
    max_trials : counts the finished trials too
    """

    def __init__(
        self,
        design: Design,
        trials: Trials,
        judge: Judge,
        n_cores: int,
        started: float,
        deadline: float,
        max_trials: float,
    ) -> None:
        self._design, self._trials, self._judge, self._n_cores = design, trials, judge, n_cores
        self._started, self._deadline, self._max_trials = started, deadline, max_trials
        self._study = trials.study()
        self._live: list[_Live] = []
        self._changed = threading.Condition()
        self._next_number = max(trial.number for trial in trials.finished) + 1
        self._seconds = sum(trial.seconds for trial in trials.finished)
        self._work = sum(trial.work for trial in trials.finished)

    def serve(
        self, tick: Callable[[], None], saved: State | None, pause: Pause, *, n_jobs: int, max_time: Any
    ) -> State:
        def on_pause(*_: Any) -> None:
            tick()
            pause(0, dict)

        while taken := self._take(on_pause):
            live, i, allowed = taken
            began = time.monotonic()
            result = attempt(live.jobs[i], on_pause, n_jobs=n_jobs, max_time=allowed)
            with self._changed:
                self._record(live, i, result, time.monotonic() - began)
                self._changed.notify_all()
        return {}

    def _take(self, on_pause: Callable[[], None]) -> tuple[_Live, int, float] | None:
        """The next job and the seconds that it may take, or None when no more will come."""
        with self._changed:
            while (left := self._deadline - time.monotonic()) > 0:
                on_pause()
                if live := next((live for live in self._live if live.is_ready), None) or self._begin(left):
                    allowed = left / live.rounds_left(self._n_cores)
                    live.n_started += 1
                    return live, live.n_started - 1, allowed
                if not self._live:
                    break
                self._changed.wait(POLL_SECONDS)
        return None

    def _begin(self, left: float) -> _Live | None:
        """A new trial, cut down to what there is time for."""
        space, most = self._trials.space, self._longest_network(left)

        def fits(member: Member) -> bool:
            return self._cost(member) <= most

        has_time = any(space.affordable(space.complete({}, i), fits) for i in range(len(self._design.members)))
        if not has_time or len(self._trials.finished) + len(self._live) >= self._max_trials:
            return None
        for _ in range(MOST_DRAWS):
            handle = self._study.ask(space.distributions)
            if member := space.affordable(handle.params, fits):
                trial = Trial(self._next_number, handle.params, member)
                self._next_number += 1
                self._live.append(_Live(trial, handle, self._jobs(trial), count_rungs(self._judge)))
                return self._live[-1]
            self._study.tell(handle, state=TrialState.FAIL)
        return None

    def _longest_network(self, left: float) -> float:
        """The seconds that each network of a new trial can have, if every live trial goes on to its end."""
        owed = sum(self._cost(job.member) for live in self._live for job in live.jobs[len(live.results) :])
        n_splits, n_rungs = len(self._design.plan.splits), count_rungs(self._judge)
        largest = max(
            LARGEST_SHARE * (self._deadline - self._started) * self._n_cores,
            LARGEST_FACTOR * n_splits * max(map(self._cost, self._design.members)),
        )
        spare = min(left * self._n_cores - owed, largest)
        if self._judge.n_splits == 1:
            return min(spare / (PROBE_SHARE + n_splits), left / (PROBE_SHARE + math.ceil(n_splits / self._n_cores)))
        return min(spare / n_splits, left / (n_rungs + math.ceil((n_splits - n_rungs) / self._n_cores)))

    def _cost(self, member: Member) -> float:
        return work_of(self._design, member) * self._seconds / self._work

    def _jobs(self, trial: Trial) -> list[NetworkJob]:
        seed = int(np.random.SeedSequence([self._design.options.seed, trial.number]).generate_state(1)[0])
        jobs = replace(self._design, members=[trial.member], options=replace(self._design.options, seed=seed)).jobs()
        if self._judge.n_splits > 1:
            return jobs
        brief = trial.member.settings | {"max_iter": math.ceil(trial.member.settings["max_iter"] * PROBE_SHARE)}
        return [replace(jobs[0], member=replace(trial.member, settings=brief)), *jobs]

    def _record(self, live: _Live, i: int, result: State, seconds: float) -> None:
        if live not in self._live:
            return
        trial, live.results[i] = live.trial, result
        trial.seconds += seconds
        if "failure" in result:
            self._finish(live, "diverged", math.inf)
            return
        work = work_of(self._design, live.jobs[i].member, result)
        trial.work += work
        self._seconds, self._work = self._seconds + seconds, self._work + work
        if len(live.results) == len(live.jobs):
            results = [live.results[j] for j in range(len(live.jobs))][-len(self._design.plan.splits) :]
            error = self._judge.relative_error(results)
            trial.results = results if math.isfinite(error) else None
            self._finish(live, "complete" if trial.results else "diverged", error)
        elif i < live.n_rungs:
            error = self._judge.relative_error([live.results[j] for j in range(i + 1)])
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
