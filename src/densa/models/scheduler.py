"""Training many networks side by side, one to a core: on time, interruptibly and resumably."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial

from densa._util import progress
from densa._util.messages import warn
from densa._util.threads import WorkerPool
from densa._util.types import State
from densa.engine.cpu.threads import serial_blas
from densa.errors import DeviceError, DivergenceError, InputError
from densa.models.plan import JobResult, TrainingJob
from densa.models.storage.checkpoint import Checkpoint

CHECKPOINT_SECONDS = 60.0
TIME_IN_RESERVE = 0.04  # the fraction of a time limit that training leaves for scoring and calibration

Outcome = JobResult | DivergenceError | InputError | MemoryError
"""An error here is the fault of the job's settings, so a search records it and goes on."""


@dataclass(frozen=True)
class Assignment:
    """A job with its allowance. `on_done` and `on_pause` run on the job's own thread."""

    job: TrainingJob
    on_done: Callable[[Outcome], None]
    max_time: float | None = None
    snapshot: State | None = None
    on_pause: Callable[[Callable[[], State]], None] = lambda snapshot: None


class Scheduler:
    """Keeps `n_at_once` jobs under way on `n_cores` cores, for a fit, a sweep or tuning. Each job `advance`s by 1."""

    def __init__(self, n_cores: int, n_at_once: int, advance: progress.Advance = lambda amount: None) -> None:
        self.pool, self._advance = WorkerPool(max(1, n_at_once)), advance
        self._threads_each = max(1, n_cores // self.pool.n_workers)

    def run(self, take: Callable[[], Assignment | None], on_poll: Callable[[], None] = lambda: None) -> None:
        """Run whatever `take` gives, until it gives None while no job is under way."""
        # One limit outlasts all the jobs, or the end of one would change the sums of another.
        with serial_blas() if self.pool.n_workers > 1 else nullcontext():
            self.pool.run(lambda: partial(self._work, assignment) if (assignment := take()) else None, on_poll)

    def _work(self, assignment: Assignment) -> None:
        began, n_jobs, shown = time.monotonic(), self._threads_each, 0.0

        def pause(done: float, snapshot: Callable[[], State]) -> None:
            nonlocal shown
            self._advance(done - shown)
            shown, is_stopping = done, self.pool.is_stopping
            assignment.on_pause(snapshot)
            if is_stopping:
                self.pool.check()

        try:
            result = assignment.job(pause, n_jobs=n_jobs, max_time=assignment.max_time, snapshot=assignment.snapshot)
            outcome: Outcome = replace(result, seconds=(time.monotonic() - began) * n_jobs)
        except DeviceError:
            raise
        except (DivergenceError, InputError, MemoryError) as error:
            outcome = error.with_traceback(None)
        assignment.on_done(outcome)
        self._advance(1 - shown)


def training_step(n_networks: int) -> AbstractContextManager[progress.Advance]:
    """The progress step of that many jobs."""
    return progress.step(f"Training {n_networks:,} networks" if n_networks > 1 else "Training", n_networks)


def run_jobs(
    jobs: Sequence[TrainingJob],
    n_cores: int,
    n_at_once: int,
    deadline: float | None,
    checkpoint: Checkpoint | None = None,
) -> list[JobResult]:
    """Run every job, going on from `checkpoint`, and return the results in order. `deadline` is a `time.monotonic`."""
    with training_step(len(jobs)) as advance:
        return _Queue(jobs, n_cores, n_at_once, deadline, checkpoint, advance).run()


class _Queue:
    """The jobs of one fit. They don't depend on each other, so any mix of results and snapshots can be resumed."""

    def __init__(
        self,
        jobs: Sequence[TrainingJob],
        n_cores: int,
        n_at_once: int,
        deadline: float | None,
        checkpoint: Checkpoint | None,
        advance: progress.Advance,
    ) -> None:
        self._jobs, self._deadline, self._checkpoint = jobs, deadline, checkpoint
        saved = dict(enumerate(checkpoint.progress() if checkpoint else ()))
        self._results = {i: JobResult.from_state(slot["result"]) for i, slot in saved.items() if "result" in slot}
        self._snapshots = {i: slot["snapshot"] for i, slot in saved.items() if "snapshot" in slot}
        self._waiting = [i for i in reversed(range(len(jobs))) if i not in self._results]
        self._scheduler = Scheduler(n_cores, min(n_at_once, len(self._waiting)), advance)
        advance(len(self._results))
        self._running: set[int] = set()
        self._owe_snapshot: set[int] | None = None  # while a checkpoint is due
        self._due = time.monotonic() + CHECKPOINT_SECONDS

    def run(self) -> list[JobResult]:
        if self._checkpoint:
            self._checkpoint.progress = self._progress
        self._scheduler.run(self._take, self._on_poll)
        return [self._results[i] for i in range(len(self._jobs))]

    def _take(self) -> Assignment | None:
        if not self._waiting:
            return None
        rounds_left = math.ceil(len(self._waiting) / self._scheduler.pool.n_workers)
        max_time = self._deadline and max((self._deadline - time.monotonic()) / rounds_left, 1e-3)
        i = self._waiting.pop()
        self._running.add(i)
        on_done, on_pause = partial(self._on_done, i), partial(self._on_pause, i)
        return Assignment(self._jobs[i], on_done, max_time, self._snapshots.get(i), on_pause)

    def _on_done(self, i: int, outcome: Outcome) -> None:
        if not isinstance(outcome, JobResult):
            raise outcome
        self._results[i] = outcome
        self._snapshots.pop(i, None)
        self._running.discard(i)

    def _on_pause(self, i: int, snapshot: Callable[[], State]) -> None:
        owing = self._owe_snapshot or set()
        if self._checkpoint and (self._scheduler.pool.is_stopping or i in owing):
            self._snapshots[i] = snapshot()
            owing.discard(i)

    def _on_poll(self) -> None:
        """When a checkpoint is due, ask the running jobs for snapshots, and write it once they have all answered."""
        if not self._checkpoint or time.monotonic() < self._due:
            return
        if self._owe_snapshot is None:
            self._owe_snapshot = self._running.copy()
        elif not self._owe_snapshot & self._running:
            if failure := self._checkpoint.write():
                warn(failure, UserWarning)
            self._due, self._owe_snapshot = time.monotonic() + CHECKPOINT_SECONDS, None

    def _progress(self) -> list[State]:
        slots = {i: {"snapshot": snapshot} for i, snapshot in self._snapshots.copy().items()}
        slots |= {i: {"result": result.get_state()} for i, result in self._results.copy().items()}
        return [slots.get(i, {}) for i in range(len(self._jobs))]
