"""The one thread that talks to the card, and gathers the fits of other threads into common launches.

A fit asks for a slice of training and waits. The launcher starts once every fit on the card has asked, or enough have
to fill it, or none has for a while. So fits need not know of each other, and may come and go at any time.
"""

import os
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

import numpy as np

from densa.engine.cuda import fused
from densa.engine.cuda.card import Card
from densa.engine.cuda.fused import ENTRY_WORDS
from densa.engine.cuda.memory import Data
from densa.engine.cuda.plan import deal_blocks, pad
from densa.engine.cuda.slices import Slice
from densa.errors import DeviceMemoryError

T = TypeVar("T")
PATIENCE = 0.02  # seconds that an idle card waits for one more slice
MOST_WAVES = 2  # networks per processor in one launch; they run one after another, and Ctrl-C waits for them all
# Between launches each fit spends some time in Python, one at a time, so slices grow longer with the number of fits.
NETWORKS_PER_STRETCH, MOST_STRETCH = 32, 4


class Launcher:
    """`data` holds what is uploaded, by `memory.identity`. Only the launcher's thread changes it, or uses `card`."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._chores: deque[tuple[Future[Any], Callable[[], Any]]] = deque()
        self._waiting: list[Slice] = []
        self._guests: dict[Any, int] = {}  # each network on the card, and the thread that trains it
        self._departed, self._n_departures = threading.Condition(), 0
        self._table, self._quiet_since = 0, 0.0
        self.data: dict[Any, Data] = {}
        self.card: Any = None
        opened: Future[None] = Future()
        threading.Thread(target=self._serve, args=(opened,), name="densa-gpu", daemon=True).start()
        opened.result()

    # For the fits' threads.

    def call(self, chore: Callable[[], T]) -> T:
        """Run `chore` on the launcher's thread, between launches."""
        future: Future[T] = Future()
        with self._changed:
            self._chores.append((future, chore))
            self._changed.notify()
        return future.result()

    def train(self, piece: Slice) -> None:
        with self._changed:
            self._waiting.append(piece)
            self._quiet_since = time.perf_counter()
            self._changed.notify()
        piece.done.result()

    @property
    def is_empty(self) -> bool:
        return not self._guests

    def admit(self, network: Any) -> None:
        """Put a network on the card. If it doesn't fit beside those of other threads, wait for them to leave."""
        thread = threading.get_ident()

        def enter() -> None:
            network.enter()
            self._guests[network] = thread

        while True:
            seen = self._n_departures
            try:
                return self.call(enter)
            except DeviceMemoryError:
                with self._departed:
                    if self._n_departures != seen:
                        continue
                    if set(self._guests.copy().values()) <= {thread}:
                        raise
                    self._departed.wait()

    def dismiss(self, network: Any) -> None:
        """Take a network off the card, if it is there. After Ctrl-C, this is what waits for a launch to end."""

        def leave() -> None:
            with self._changed:
                self._waiting = [piece for piece in self._waiting if piece.network is not network]
            if network in self._guests:
                try:
                    network.leave()
                finally:
                    with self._departed:
                        del self._guests[network]
                        self._n_departures += 1
                        self._departed.notify_all()

        self.call(leave)

    # On the launcher's thread.

    def _serve(self, opened: Future[None]) -> None:
        _settle(opened, self._open)
        finished: list[Slice] = []
        while not opened.exception():
            with self._changed:
                while not (finished or self._chores or self._time_to_launch() == 0):
                    self._changed.wait(self._time_to_launch())
                chores, self._chores = self._chores, deque()
            while chores:
                _settle(*chores.popleft())
            with self._changed:
                pieces = self._take() if self._time_to_launch() == 0 else []
            finished = self._run(pieces, finished)

    def _open(self) -> None:
        self.card = Card()
        self._table = self.card.allocate(MOST_WAVES * self.card.n_processors * (Slice.MOST_BYTES + 16 * ENTRY_WORDS))

    def _time_to_launch(self) -> float | None:
        if not self._waiting:
            return None
        enough = min(len(self._guests), self.card.n_processors)
        if len(self._waiting) >= enough or self._waiting[0].network.plan.is_wide:
            return 0
        return max(0, self._quiet_since + PATIENCE - time.perf_counter())

    def _take(self) -> list[Slice]:
        """The longest waiting slice, and those that can share its launch, in whole waves."""
        first, size = self._waiting[0].network, self.card.n_processors
        pieces = [p for p in self._waiting if p.network.dtype == first.dtype and not p.network.plan.is_wide]
        pieces = self._waiting[:1] if first.plan.is_wide else pieces[: size * min(len(pieces) // size or 1, MOST_WAVES)]
        taken = set(pieces)
        self._waiting = [piece for piece in self._waiting if piece not in taken]
        return pieces

    def _run(self, pieces: list[Slice], finished: list[Slice]) -> list[Slice]:
        """Run `pieces`. Those `finished` before are let go once the card is busy, as their threads want the GIL."""
        try:
            try:
                collect = self._launch(pieces) if pieces else None
            finally:
                for piece in finished:
                    piece.done.set_result(None)
            if collect:
                collect()
                self._quiet_since = time.perf_counter()
        except Exception as error:
            for piece in pieces:
                piece.done.set_exception(error)
            return []
        return pieces

    def _launch(self, pieces: list[Slice]) -> Callable[[], None]:
        """Start the work. The result sees it through, and hands each slice its outcome."""
        if pieces[0].network.plan.is_wide:
            return lambda: pieces[0].network.wide.run(pieces[0])
        teams = deal_blocks([piece.network.plan.most_blocks for piece in pieces], self.card.n_processors)
        ends = np.cumsum([pad(8 * ENTRY_WORDS * sum(teams), 16)] + [piece.n_bytes for piece in pieces]).tolist()
        table, entries, shared_bytes = np.zeros(ends[-1], np.uint8), [], 0
        seconds = min(piece.seconds for piece in pieces) * min(MOST_STRETCH, 1 + len(pieces) // NETWORKS_PER_STRETCH)
        for piece, n_blocks, start, end in zip(pieces, teams, ends, ends[1:], strict=False):
            shared_bytes = max(shared_bytes, piece.pack(table[start:end], self._table + start, n_blocks, seconds))
            entries += [(self._table + start, piece.network.plan.header_bytes // 8, rank) for rank in range(n_blocks)]
        table[: ends[0]].view(np.int64)[: ENTRY_WORDS * len(entries)] = np.ravel(entries)
        self.card.upload(self._table, table)
        dtype = pieces[0].network.dtype
        self.card.launch(fused.train, dtype, sum(teams), shared_bytes, self._table, together=max(teams) > 1)

        def collect() -> None:
            self.card.download(table, self._table)
            for piece, start, end in zip(pieces, ends, ends[1:], strict=False):
                piece.unpack(table[start:end])

        return collect


def _settle(future: Future[T], work: Callable[[], T]) -> None:
    try:
        future.set_result(work())
    except Exception as error:
        future.set_exception(error)


_lock = threading.Lock()
_launchers: dict[int, Launcher] = {}


def the_launcher() -> Launcher:
    """This process's launcher. A forked child has no thread of its parent's, so it makes its own."""
    with _lock:
        if os.getpid() not in _launchers:
            _launchers[os.getpid()] = Launcher()
        return _launchers[os.getpid()]
