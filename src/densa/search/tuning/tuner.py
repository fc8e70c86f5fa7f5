"""The steps of `densa.tune`: the default recipe, the search, and the ensemble."""

import math
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import optuna
from numpy.typing import NDArray

from densa._util import progress
from densa._util.messages import counted
from densa._util.threads import count_cores
from densa._util.types import State
from densa.errors import InputError
from densa.models import splitting
from densa.models.auto import fitting
from densa.models.scheduler import Job, Pause, run_jobs
from densa.models.validation import HeldOut, Validation, gather
from densa.search.journal import Journal, fingerprint
from densa.search.tuning import blending
from densa.search.tuning.scheduling import Scheduler, count_rungs, work_of
from densa.search.tuning.trials import Judge, Trial, Trials

# The share of the held-out rows that the search never looks at, so that they can give the reported score.
RESERVED_SHARE = 0.25
# Rough seconds for each held-out output that the ensemble is weighed on.
SECONDS_TO_WEIGH = 1e-5
MOST_AT_ONCE = 32  # on a GPU; with more trials under way, too few would learn from the others' results


class Tuner:
    """Creating one checks the arguments, encodes the data and reads the journal."""

    def __init__(
        self,
        model: Any,
        X: Any,
        y: Any,
        groups: Any,
        times: Any,
        journal: str | os.PathLike[str] | None,
        started: float,
    ) -> None:
        self._blank, self._data, options = model._begin(X, y, groups, times)
        self._y, data = y, self._data
        if model.output_activation not in (None, "identity"):
            raise InputError("Networks with an output_activation can't be weighed into an ensemble. Leave it out.")
        if options.validation_fraction == 0:
            raise InputError("validation_fraction is 0, which leaves no rows to compare trials on. Raise it.")
        seen = (data.X, data.task.y if data.task.n_classes else np.asarray(y, float), data.groups, data.times)
        file = None if journal is None else Journal(journal, "tune", fingerprint(*seen))
        self._design = fitting.design_fit(model._network_type, fitting.encode(data, options), data, options)
        scored = [split.held for split in self._design.plan.splits if split.scored]
        self._held = np.sort(np.concatenate([np.arange(0), *scored]))
        self._reserved = self._reserve()
        self._trials = Trials(self._design, file)
        self._n_cores = count_cores(options.n_jobs)
        self._n_at_once = min(self._design.n_at_once(self._n_cores), max(self._n_cores, MOST_AT_ONCE))
        self._started = started - self._trials.seconds_spent
        self._limit = float(model.time_limit)

    def _reserve(self) -> NDArray[np.bool_]:
        design, held = self._design, self._held
        if not len(held) or len(np.unique(design.encoded.related[held])) < 2:
            raise InputError(
                "Tuning needs held-out rows of two or more different inputs or groups: some to choose on, and some to "
                "report on. Give more rows, or train without tuning."
            )
        related = np.unique(design.encoded.related[held], return_inverse=True)[1]
        seed = (design.options.split_seed + 1) % 2**32
        chosen = splitting.holdout(related, design.task.strata[held], RESERVED_SHARE, seed).held
        return np.isin(np.arange(len(design.task.y)), held[chosen])

    def run(self, max_trials: float) -> Any:
        trials, n_values = self._trials, min(len(self._held) * self._design.task.n_outputs, blending.MOST_VALUES)
        to_weigh = min(n_values * SECONDS_TO_WEIGH, self._limit / 10)
        deadline = self._started + self._limit * (1 - fitting.TIME_IN_RESERVE) - to_weigh
        fitting.load_engine(self._design.options.dtype)
        default = [trial.results for trial in trials.finished if trial.state == "default" and trial.results]
        judge = Judge(self._design, self._reserved, default) if default else self._train_default(deadline)
        with _quiet_optuna(), progress.step("Tuning", max(deadline - time.monotonic(), 1e-3)) as advance:
            scheduler = Scheduler(self._design, trials, judge, self._n_at_once, self._started, deadline, max_trials)
            with progress.shown_by(None):
                servers = [partial(scheduler.serve, _Ticker(advance))] * self._n_at_once
                run_jobs(servers, None, None, self._n_cores, None, self._n_at_once)
        if len(trials.finished) < max_trials:
            # Without this, a second call would find the last moments unspent, and return another model.
            trials.add([], max(self._limit, trials.seconds_spent))
        return self._ensemble()

    def _train_default(self, deadline: float) -> Judge:
        """The very networks that `fit` would train."""
        design, n_splits = self._design, len(self._design.plan.splits)
        jobs = [partial(_timed, job) for job in design.jobs()]
        timed = run_jobs(jobs, None, None, self._n_cores, deadline, self._n_at_once)
        by_member = [timed[start : start + n_splits] for start in range(0, len(timed), n_splits)]
        judge, trials = Judge(design, self._reserved, by_member), []
        for number, (member, results) in enumerate(zip(design.members, by_member, strict=True)):
            # With a single split, rungs compare brief runs, and the default had none.
            rungs = [results[: i + 1] for i in range(count_rungs(judge) if judge.n_splits > 1 else 0)]
            errors = list(map(judge.relative_error, [*rungs, results]))
            seconds = sum(result.pop("seconds") for result in results)
            work = sum(work_of(design, member, result) for result in results)
            change = self._trials.space.complete({}, number)
            trials.append(Trial(number, change, member, "default", errors, results, seconds, work))
        self._trials.add(trials, time.monotonic() - self._started)
        return judge

    def _ensemble(self) -> Any:
        """The model is weighed on all the held-out rows. The reported one is weighed without the reserved rows."""
        design, pool, task = self._design, self._trials.pool, self._design.task[self._held]
        outputs = [self._held_out(trial).outputs for trial in pool]
        weights = blending.weigh(outputs, task)
        order = [i for i in np.argsort(-weights, kind="stable") if weights[i]]
        # A model averages its networks' outputs, so each network's last layer takes on its weight.
        results = [_weighted(result, weights[i] * len(order)) for i in order for result in pool[i].results or ()]
        trained = replace(design, members=[pool[i].member for i in order]).trained(results)
        model = copy(self._blank)
        model._adopt(trained, self._data.X)
        validation = self._validation(copy(model), outputs)
        model._calibrate(trained.held_out, design.task, self._y)
        model.validation_ = validation
        model.trials_ = self._trials.table({pool[i].number: float(weights[i] / weights.sum()) for i in order})
        states = model.trials_["state"]
        model.metadata_["tuning"] = {"n_trials": len(states), "n_pruned": int((states == "pruned").sum())}
        if (states == "default").all():
            model.notes_.append("No trial ended after those of the default recipe, so nothing was tuned. Allow more.")
        return model

    def _held_out(self, trial: Trial) -> HeldOut:
        plan = self._design.plan
        held_out = gather(plan.splits, [[result["outputs"]] for result in trial.results or ()], plan.method)
        assert held_out is not None
        return held_out

    def _validation(self, model: Any, outputs: list[NDArray[Any]]) -> Validation:
        """`model` is not yet calibrated, and is used up."""
        design, reserved = self._design, self._reserved[self._held]
        weights = blending.weigh([own[~reserved] for own in outputs], design.task[self._held[~reserved]])
        blend = sum(weight * own for weight, own in zip(weights, outputs, strict=True) if weight)
        # Each half is calibrated on the other, and here one half is the reserved rows.
        model._calibrate(HeldOut(self._held, reserved, np.asarray(blend), ""), design.task, self._y)
        found = model.validation_
        return Validation(
            found.rows[reserved],
            found.y[reserved],
            found.predictions[reserved],
            None if found.probabilities is None else found.probabilities[reserved],
            f"{counted(int(reserved.sum()), 'row')} that the search never saw, from {design.plan.method}",
        )


def _timed(job: Job, saved: State | None, pause: Pause, *, n_jobs: int, max_time: float | None) -> State:
    began = time.monotonic()
    return job(saved, pause, n_jobs=n_jobs, max_time=max_time) | {"seconds": (time.monotonic() - began) * n_jobs}


def _weighted(result: State, weight: float) -> State:
    """A network whose outputs are `weight` times those of the one in `result`."""
    network, weight = result["network"], float(weight)
    (*coefs, last), (*intercepts, bias) = network["coefs"], network["intercepts"]
    if network["attributes"]["out_activation_"] == "exp":
        bias = bias + math.log(weight)
    else:
        last, bias = last * weight, bias * weight
    return {
        "network": network | {"coefs": [*coefs, last], "intercepts": [*intercepts, bias]},
        "outputs": None if result["outputs"] is None else result["outputs"] * weight,
    }


class _Ticker:
    """Advances a progress step by the time that has passed, from any thread."""

    def __init__(self, advance: progress.Advance) -> None:
        self._advance, self._last, self._lock = advance, time.monotonic(), threading.Lock()

    def __call__(self) -> None:
        with self._lock:
            before, self._last = self._last, time.monotonic()
            self._advance(self._last - before)


@contextmanager
def _quiet_optuna() -> Iterator[None]:
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(before)
