"""A slice of one network's training, as the bytes that go to the card and come back.

They are the header, the counter of the team's meetings, and room for the lines and losses that the slice may log.
"""

from concurrent.futures import Future
from ctypes import addressof, memmove, sizeof
from typing import TYPE_CHECKING, Any

import numpy as np

from densa._util.types import Array
from densa.engine.cuda.job import CONTROL_AT, TALLIES_AT, Job
from densa.engine.cuda.plan import pad
from densa.engine.history import Log

if TYPE_CHECKING:
    from densa.engine.cuda.trainer import Trainer

MOST_STEPS = 2**14
MOST_LINE_BYTES = 2**15
COUNTER_BYTES = 16


class Slice:
    """Training for about `seconds`, and not into `pause_epoch`."""

    # A network with a header of over 16 KiB has too many layers for the fused kernel.
    MOST_BYTES = 8 * MOST_STEPS + MOST_LINE_BYTES + 2**14

    def __init__(self, network: "Trainer", log: Log, pause_epoch: int, seconds: float) -> None:
        self.network, self.seconds, self._log = network, seconds, log
        self.done: Future[None] = Future()
        run, plan = network.control, network.plan
        self._epoch, self._step = run.epoch, run.step
        most_lines = max(1, MOST_LINE_BYTES // (8 * plan.line_size))
        self._n_lines = min(pause_epoch, len(log.epochs) - 1, run.epoch + most_lines) - run.epoch
        self._n_steps = min(log.step_capacity, run.last_step, run.step + MOST_STEPS) - run.step
        self._lines_at = plan.header_bytes + COUNTER_BYTES
        self._steps_at = self._lines_at + 8 * plan.line_size * self._n_lines
        self.n_bytes = pad(self._steps_at + 8 * self._n_steps, 16)

    def _travelling(self) -> list[tuple[int, Any]]:
        return [(CONTROL_AT, self.network.control), (TALLIES_AT, self.network.epoch)]

    def _line(self, buffer: Array) -> Array:
        plan = self.network.plan
        return buffer[plan.line_at : plan.line_at + 8 * plan.line_size].view(np.float64)

    def pack(self, buffer: Array, address: int, n_blocks: int, seconds: float) -> int:
        """Fill `buffer`, which will be at `address`. Returns the bytes of shared memory that a block needs."""
        network, plan = self.network, self.network.plan
        buffer[: plan.header_bytes] = network.header
        for offset, struct in self._travelling():
            memmove(buffer.ctypes.data + offset, addressof(struct), sizeof(struct))
        self._line(buffer)[:] = self._log.epochs[self._epoch]
        job = Job.from_buffer(buffer.data)
        job.first_epoch, job.pause_epoch = self._epoch, self._epoch + self._n_lines
        job.first_step, job.pause_step = self._step, self._step + self._n_steps
        job.epoch_log, job.step_log = address + self._lines_at, address + self._steps_at
        job.n_blocks, job.arrivals, job.deadline = n_blocks, address + plan.header_bytes, int(seconds * 1e9)
        if plan.is_wide:
            return plan.scratch_bytes
        shared = plan.arrange(n_blocks, 1 + job.n_moments)
        for field, value in zip(shared._fields[:-1], shared, strict=False):
            setattr(job, field, value)
        if n_blocks == 1 and shared.panel_rows >= plan.batch_size:
            job.kept = None
        return shared.n_bytes

    def unpack(self, buffer: Array) -> None:
        """Bring the run's state and its log up to date from what came back."""
        network, run, log = self.network, self.network.control, self._log
        for offset, struct in self._travelling():
            memmove(addressof(struct), buffer.ctypes.data + offset, sizeof(struct))
        network.job.shuffled = Job.from_buffer(buffer.data).shuffled
        lines = buffer[self._lines_at : self._steps_at].view(np.float64).reshape(-1, network.plan.line_size)
        log.epochs[self._epoch : run.epoch] = lines[: run.epoch - self._epoch]
        log.epochs[run.epoch] = self._line(buffer)
        losses = buffer[self._steps_at :].view(np.float64)[: run.step - self._step]
        with np.errstate(all="ignore"):
            np.add.at(log.steps, np.arange(self._step, run.step) // log.thinning, losses)
