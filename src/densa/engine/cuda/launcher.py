"""The threads that gather the fits of other threads into common launches.

A fit asks for a time chunk and waits. A launch starts once every fit on the device has asked, or enough have to fill
it, or none has for a while. So fits need not know of each other, and may come and go at any time. Launches run side
by side, each on a thread and a stream of its own, so that one's blocks start on the processors that another's leave.
"""

import os
import threading
import time
from bisect import insort
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from operator import attrgetter, methodcaller

import numpy as np

from densa._util.types import DType
from densa.engine.cuda import fused
from densa.engine.cuda.device import Device, Stream
from densa.engine.cuda.memory import Memory
from densa.engine.cuda.plan import Plan

N_STREAMS = 6
PATIENCE = 0.02  # seconds that an idle device waits for one more request
MOST_WAIT = 1.0  # seconds after which a fit leaves the queue for a moment, so that it can be stopped
# Between chunks each fit spends some time in Python, one at a time, so chunks grow longer with the number of fits.
FITS_PER_STRETCH, MOST_STRETCH = 48, 6


@dataclass(eq=False)
class Request:
    """A time chunk whose header is on the device. Those with the lowest `priority` go first."""

    address: int
    header_bytes: int
    dtype: DType
    n_blocks: int
    shared_bytes: int
    priority: float
    done: Future[None] = field(default_factory=Future)


class Launcher:
    """The device, its memory, and the queue for the fused kernel. Wide networks take turns with `wide_stream`."""

    def __init__(self) -> None:
        self.device = Device()
        self._changed, self._quiet_since = threading.Condition(), 0.0
        self._waiting: list[Request] = []
        self._launches: list[list[Request]] = []
        self._n_fits = self._least_blocks = self._most_blocks = 0
        self._helper = ThreadPoolExecutor(1, "densa-gpu")
        with self.device.current():
            self.memory, self.wide_stream, self.wide_lock = Memory(self.device), Stream(self.device), threading.Lock()
            for stream in [Stream(self.device) for _ in range(N_STREAMS)]:
                table = stream.allocate(8 + 8 * fused.ENTRY_WORDS * self.device.capacity.n_processors)
                threading.Thread(target=self._serve, args=(stream, table), name="densa-gpu", daemon=True).start()

    # For the fits' threads.

    def call(self, work: Callable[[], None]) -> None:
        """Run `work` with the device current. Ctrl-C can't cut it short, as the main thread has a helper run it."""

        def run() -> None:
            with self.device.current():
                work()

        if threading.current_thread() is threading.main_thread():
            self._helper.submit(run).result()
        else:
            run()

    @contextmanager
    def counting(self, plan: Plan) -> Iterator[None]:
        """Count a fit among those that share the processors."""

        def count(sign: int) -> None:
            with self._changed:
                self._n_fits += sign
                self._least_blocks += sign * plan.least_blocks
                self._most_blocks += sign * plan.most_blocks
                self._wake()

        count(1)
        try:
            yield
        finally:
            count(-1)

    def team_size(self, plan: Plan) -> int:
        """The blocks that the fit needs, and its part of the processors that no fit needs."""
        spare, wanted = self.device.capacity.n_processors - self._least_blocks, self._most_blocks - self._least_blocks
        fraction = min(1, max(0, spare) / max(1, wanted))
        return plan.least_blocks + int((plan.most_blocks - plan.least_blocks) * fraction)

    @property
    def stretch(self) -> int:
        """How many times longer than usual a time chunk should be."""
        return min(MOST_STRETCH, 1 + self._n_fits // FITS_PER_STRETCH)

    def run(self, request: Request) -> bool:
        """Wait for the chunk to be trained. Returns False if it had no turn for `MOST_WAIT`, and has a `priority`."""
        with self._changed:
            insort(self._waiting, request, key=attrgetter("priority"))
            self._quiet_since = time.perf_counter()
            self._wake()
        if not wait([request.done], MOST_WAIT if request.priority else None).done:
            with self._changed:
                if request in self._waiting:
                    self._waiting.remove(request)
                    return False
        request.done.result()
        return True

    def _wake(self) -> None:
        if len(self._waiting) == 1 or self._is_ready():
            self._changed.notify()

    def _is_ready(self) -> bool:
        """Whether every fit that isn't running has asked, or as many as fill the device."""
        n_at_once = self._n_fits * self.device.capacity.n_processors // max(1, self._least_blocks)
        return len(self._waiting) >= min(n_at_once, self._n_fits - sum(map(len, self._launches)))

    # On the launching threads.

    def _choose(self) -> list[Request]:
        """The first request, and as many of those with its dtype as there is room for."""
        # A team that has partly started waits for processors. Two such teams always fit, so two launches may compete.
        room, chosen = self.device.capacity.n_processors, []
        if len(self._launches) > 1:
            room -= sum(request.n_blocks for launch in self._launches for request in launch)
        for request in self._waiting:
            if request.n_blocks > room:
                break
            if request.dtype == self._waiting[0].dtype:
                chosen.append(request)
                room -= request.n_blocks
        return chosen

    def _take(self) -> list[Request]:
        with self._changed:
            while True:
                seconds = 0 if self._is_ready() else self._quiet_since + PATIENCE - time.perf_counter()
                if seconds <= 0 and (chosen := self._choose()):
                    break
                self._changed.wait(seconds if self._waiting and seconds > 0 else None)
            self._launches.append(chosen)
            for request in chosen:
                self._waiting.remove(request)
            self._changed.notify()
            return chosen

    def _serve(self, stream: Stream, table: int) -> None:
        while True:
            requests, outcome = self._take(), methodcaller("set_result", None)
            entries = [(r.address, r.header_bytes // 8, rank) for r in requests for rank in range(r.n_blocks)]
            shared_bytes = max(request.shared_bytes for request in requests)
            try:
                with self.device.current():
                    stream.upload(table, np.append(0, entries))
                    stream.launch(fused.train, requests[0].dtype, len(entries), shared_bytes, table)
                    stream.sleep()
            except Exception as error:
                outcome = methodcaller("set_exception", error)
            with self._changed:
                self._launches.remove(requests)
                self._quiet_since = time.perf_counter()
            for request in requests:
                outcome(request.done)


_lock = threading.Lock()
_launchers: dict[int, Launcher] = {}


def the_launcher() -> Launcher:
    """This process's launcher. A forked child has no thread of its parent's, so it makes its own."""
    with _lock:
        if os.getpid() not in _launchers:
            _launchers[os.getpid()] = Launcher()
        return _launchers[os.getpid()]
