"""The Python side of threads: how many, where they run, and keeping BLAS's out of their way."""

import ctypes
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from densa._util.threads import count_cores

CYCLES_PER_THREAD = 8_000  # the least work between two meetings of the threads that may pay for one more of them
THREAD_START_CYCLES = 4e6


def count_threads(n_jobs: int | None, phase_cycles: float, total_cycles: float) -> int:
    """As many threads as may pay, up to `n_jobs` in joblib's sense."""
    useful = int(min(phase_cycles / CYCLES_PER_THREAD, total_cycles / THREAD_START_CYCLES))
    return 1 if useful < 2 else min(useful, count_cores(n_jobs))


class Helpers:
    """Threads numbered from 1 that call `work(number)` whenever they are awake, until `dismiss`."""

    def __init__(self, count: int, work: Callable[[int], Any]) -> None:
        self._awake, self._dismissed, self._leader_core = threading.Event(), False, None
        self._threads = [threading.Thread(target=self._serve, args=(work, n + 1), daemon=True) for n in range(count)]

    def _serve(self, work: Callable[[int], Any], number: int) -> None:
        while self._awake.wait() and not self._dismissed:
            work(number)

    def wake(self) -> None:
        for thread in self._threads:
            if thread.ident is None:
                thread.start()
        self._keep_off_this_core()
        self._awake.set()

    def _keep_off_this_core(self) -> None:
        """Linux tends to wake a thread on its waker's core, and may leave both there for the whole of a short fit."""
        if sys.platform == "linux" and (core := _libc().sched_getcpu()) != self._leader_core:
            self._leader_core = core
            for thread in self._threads:
                with suppress(OSError):
                    os.sched_setaffinity(thread.native_id or -1, os.sched_getaffinity(0) - {core})

    def rest(self) -> None:
        self._awake.clear()

    def dismiss(self) -> None:
        self._dismissed = True
        self._awake.set()


@cache
def _libc() -> Any:
    return ctypes.PyDLL(None)


# Finding the libraries takes milliseconds, so it is done again only once SciPy has brought its own.
_blas = cache(lambda has_scipy: ThreadpoolController().select(user_api="blas"))
_blas_lock = threading.Lock()


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread. Its idle threads spin on our cores long after a call, and their number alters sums.

    Only the thread that set a limit may undo it, so callers that overlap run under the first one's.
    """
    with ExitStack() as held:
        if _blas_lock.acquire(blocking=False):
            held.callback(_blas_lock.release)
            held.enter_context(_blas("scipy.linalg" in sys.modules).limit(limits=1))
        yield
