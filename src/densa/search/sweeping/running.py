"""Where runs happen: on this machine's cores, a network to each, or on an executor, a run to each task."""

import math
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future, as_completed
from contextlib import contextmanager
from functools import partial

from sklearn.exceptions import ConvergenceWarning

from densa._util import progress
from densa._util.types import State
from densa.models.auto.fitting import TIME_IN_RESERVE
from densa.models.scheduler import Job, Pause, run_jobs
from densa.search.sweeping.runs import Run, attempt, conclude

Deliver = Callable[[int, State], None]
"""Takes a run's number and its outcome. Calls never overlap."""


@contextmanager
def without_convergence_warnings() -> Iterator[None]:
    """The verdicts say the same, and of which run."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        yield


def run_here(runs: Mapping[int, Run], deliver: Deliver, n_cores: int) -> None:
    lock, n_at_once = threading.Lock(), min(run.n_at_once(n_cores) for run in runs.values())
    pending = [_Pending(run, partial(deliver, number), lock, n_at_once) for number, run in runs.items()]
    jobs = [partial(run.train, i) for run in pending for i in range(run.n_networks)]
    run_jobs(jobs, None, None, n_cores, None, n_at_once)


class _Pending:
    """A run whose networks train on any threads. The last to finish concludes it, and then it holds nothing."""

    def __init__(self, run: Run, deliver: Callable[[State], None], lock: threading.Lock, n_at_once: int) -> None:
        self.n_networks = run.n_networks
        self._run, self._deliver, self._lock, self._max_time = run, deliver, lock, _time_for_each(run, n_at_once)
        self._jobs: Sequence[Job] = ()
        self._results: dict[int, State] = {}

    def train(self, i: int, saved: State | None, pause: Pause, *, n_jobs: int, max_time: float | None) -> State:
        with self._lock:
            self._jobs = self._jobs or self._run.jobs()
        result = attempt(self._jobs[i], pause, n_jobs=n_jobs, max_time=self._max_time)
        with self._lock:
            self._results[i] = result
            is_last = len(self._results) == self.n_networks
        if is_last:
            outcome = conclude(self._run, [self._results.pop(i) for i in range(self.n_networks)])
            self._jobs = ()
            with self._lock:
                self._deliver(outcome)
        return {}


def _time_for_each(run: Run, n_at_once: int) -> float | None:
    if run.time_limit is None or run.n_networks == 1:
        return run.time_limit
    return run.time_limit * (1 - TIME_IN_RESERVE) / math.ceil(run.n_networks / n_at_once)


def run_whole(run: Run) -> State:
    """What an executor's worker does. The executor decides how many work at once, so this takes one core."""
    with without_convergence_warnings():
        max_time = _time_for_each(run, 1)
        return conclude(run, [attempt(job, lambda *_: None, n_jobs=1, max_time=max_time) for job in run.jobs()])


def run_on(executor: Executor, tasks: Mapping[int, Callable[[], State]], deliver: Deliver) -> None:
    """Outcomes are delivered as they come, and whatever has not begun is cancelled if this ends early."""
    futures: dict[Future[State], int] = {}
    try:
        with progress.step(f"Training {len(tasks):,} runs", len(tasks)) as advance:
            for number, task in tasks.items():
                futures[executor.submit(task)] = number
            for future in as_completed(futures):
                deliver(futures.pop(future), future.result())
                advance(1)
    finally:
        for future in futures:
            future.cancel()
