"""Training many networks side by side, one to a core: on time, interruptibly and resumably."""

import math
import threading
import time
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from functools import partial
from typing import Protocol

from densa._util import progress
from densa._util.types import State
from densa.models.storage.checkpoint import Checkpoint

CHECKPOINT_SECONDS = 60.0
POLL_SECONDS = 0.05

Pause = Callable[[float, Callable[[], State]], None]
"""A job calls this often, with the share of its work that is done and a way to take a snapshot. It may raise."""


class Job(Protocol):
    """Trains one network."""

    def __call__(self, saved: State | None, pause: Pause, *, n_jobs: int, max_time: float | None) -> State: ...


class _Stopped(Exception):
    """Unwinds a worker thread."""


def run_jobs(
    jobs: Sequence[Job],
    saved: list[State | None] | None,
    checkpoint: Checkpoint | None,
    n_cores: int,
    deadline: float | None,
    n_at_once: int | None = None,
) -> list[State]:
    """Run every job, going on from `saved`, and return their results in order. `deadline` is a `time.monotonic`.

    `n_at_once` jobs are under way together: by default one to a core.
    """
    slots = saved or [None] * len(jobs)
    title = f"Training {len(jobs)} networks" if len(jobs) > 1 else "Training"
    with progress.step(title, len(jobs)) as advance, warnings.catch_warnings():
        # A recipe means to use all of its epochs, even under a schedule that has a patience.
        warnings.filterwarnings("ignore", "Stochastic Optimizer: Maximum iterations")
        _Crew(jobs, slots, checkpoint, n_cores, n_at_once or n_cores, deadline, advance).run()
    return [slot["result"] for slot in slots if slot]


class _Crew:
    """The workers train, and the calling thread stays in Python, free to see Ctrl-C and to write checkpoints.

    A slot holds None, a job's latest `snapshot` or its `result`. Jobs don't depend on each other, so any mix of slots
    can be resumed.
    """

    def __init__(
        self,
        jobs: Sequence[Job],
        slots: list[State | None],
        checkpoint: Checkpoint | None,
        n_cores: int,
        n_at_once: int,
        deadline: float | None,
        advance: progress.Advance,
    ) -> None:
        self._jobs, self._slots, self._checkpoint = jobs, slots, checkpoint
        self._deadline, self._advance = deadline, advance
        self._todo = [i for i, slot in enumerate(slots) if not slot or "result" not in slot]
        self._n_workers = max(1, min(n_at_once, len(self._todo)))
        self._threads_each = max(1, n_cores // self._n_workers)
        self._shown = [0.0] * len(jobs)
        self._running: set[int] = set()
        self._owe_snapshot: set[int] = set()
        self._begin, self._stop = threading.Event(), threading.Event()

    def run(self) -> None:
        self._advance(len(self._jobs) - len(self._todo))
        pool = ThreadPoolExecutor(self._n_workers, "densa-member")
        try:
            self._watch([pool.submit(copy_context().run, self._work, i) for i in self._todo])
        except BaseException as error:
            self._stop.set()
            self._begin.set()
            pool.shutdown(cancel_futures=True)
            if self._checkpoint and not isinstance(error, Exception):
                self._checkpoint.write(self._slots)
            raise
        pool.shutdown()

    def _watch(self, futures: list[Future[None]]) -> None:
        due, asked = time.monotonic() + CHECKPOINT_SECONDS, False
        pending = set(futures)
        self._begin.set()
        while pending:
            finished, pending = wait(pending, POLL_SECONDS, FIRST_EXCEPTION)
            for future in finished:
                future.result()
            if self._checkpoint and pending and time.monotonic() >= due:
                if not asked:
                    self._owe_snapshot, asked = self._running.copy(), True
                elif not self._owe_snapshot & self._running:
                    self._checkpoint.write(list(self._slots))
                    due, asked = time.monotonic() + CHECKPOINT_SECONDS, False

    def _work(self, i: int) -> None:
        # The pool loses track of a thread if Ctrl-C comes while it starts, so none may be at work by then.
        self._begin.wait()
        if self._stop.is_set():
            return
        max_time = None
        if self._deadline is not None:
            rounds_left = math.ceil((len(self._todo) - self._todo.index(i)) / self._n_workers)
            max_time = max((self._deadline - time.monotonic()) / rounds_left, 1e-3)
        saved = (self._slots[i] or {}).get("snapshot")
        self._running.add(i)
        result = self._jobs[i](saved, partial(self._pause, i), n_jobs=self._threads_each, max_time=max_time)
        self._slots[i] = {"result": result}
        self._running.discard(i)
        self._advance(1 - self._shown[i])

    def _pause(self, i: int, done: float, snapshot: Callable[[], State]) -> None:
        self._advance(done - self._shown[i])
        self._shown[i] = done
        stop = self._stop.is_set()
        if self._checkpoint and (stop or i in self._owe_snapshot):
            self._slots[i] = {"snapshot": snapshot()}
            self._owe_snapshot.discard(i)
        if stop:
            raise _Stopped
