"""A time chunk of one network's training, as the bytes that go to the device and come back.

They are the header, the counter of the team's meetings, and room for the lines and losses that the chunk may log.
"""

from ctypes import addressof, memmove, sizeof

import numpy as np

from densa._util.types import Array
from densa.engine.cuda.job import CONTROL_AT, EPOCH_AT, LOG_AT, ChunkLog, Job
from densa.engine.cuda.plan import Plan
from densa.engine.history import Log
from densa.engine.maths.control import Control
from densa.engine.maths.totals import RunningTotals

MOST_STEPS = 2**15
MOST_LINES = 2**10
COUNTER_BYTES = 16


def most_chunk_bytes(plan: Plan) -> int:
    return plan.header_bytes + COUNTER_BYTES + 8 * (MOST_LINES * plan.line_size + MOST_STEPS)


class TimeChunk:
    """Training from the state in `header` that doesn't go into `pause_epoch`. The bytes will be at `address`.

    Attributes
    ----------
    outgoing : the bytes to upload
    incoming : the array to download into, whose start is `outgoing`
    job, limits, control, epoch : the structures in those bytes
    """

    def __init__(self, plan: Plan, header: Array, run: Control, log: Log, pause_epoch: int, address: int) -> None:
        self._plan, self._log, self.address = plan, log, address
        n_lines = min(pause_epoch, len(log.epochs) - 1, run.epoch + MOST_LINES) - run.epoch
        n_steps = min(log.step_capacity, run.last_step, run.step + MOST_STEPS) - run.step
        self._lines_at = plan.header_bytes + COUNTER_BYTES
        self._steps_at = self._lines_at + 8 * plan.line_size * n_lines
        self.incoming = np.empty(self._steps_at + 8 * n_steps, np.uint8)
        self.outgoing, data = self.incoming[: self._lines_at], self.incoming.data
        self.outgoing[: plan.header_bytes], self.outgoing[plan.header_bytes :] = header, 0
        self.job, self.limits = Job.from_buffer(data), ChunkLog.from_buffer(data, LOG_AT)
        self.control, self.epoch = Control.from_buffer(data, CONTROL_AT), RunningTotals.from_buffer(data, EPOCH_AT)
        self._line = np.ndarray(plan.line_size, np.float64, data, plan.line_at)
        self._line[:] = log.epochs[run.epoch]
        memmove(addressof(self.control), addressof(run), sizeof(run))
        self.limits.first_epoch, self.limits.pause_epoch = run.epoch, run.epoch + n_lines
        self.limits.first_step, self.limits.pause_step = run.step, run.step + n_steps
        self.limits.epochs, self.limits.steps = address + self._lines_at, address + self._steps_at
        self.job.arrivals = address + plan.header_bytes

    def assign(self, n_blocks: int, seconds: float) -> int:
        """Give it a team and a time. Returns the bytes of shared memory that a block needs."""
        job, shared = self.job, self._plan.arrange(n_blocks)
        job.n_blocks, self.limits.deadline = n_blocks, int(seconds * 1e9)
        job.panel_rows, job.weights_at, job.moments_at, job.window, n_bytes = shared
        job.panel_inverse = -(-(2**32) // shared.panel_rows)
        if n_blocks == 1 and shared.panel_rows >= job.batch_size and not self._plan.is_wide:
            job.kept = None
        return n_bytes

    def unpack(self, header: Array, run: Control) -> None:
        """Bring `header`, `run` and the log up to date from what came back."""
        log, epoch, step = self._log, run.epoch, run.step
        memmove(addressof(run), addressof(self.control), sizeof(run))
        memmove(header.ctypes.data + EPOCH_AT, addressof(self.epoch), sizeof(self.epoch))
        Job.from_buffer(header.data).shuffled = self.job.shuffled
        lines = self.incoming[self._lines_at : self._steps_at].view(np.float64).reshape(-1, self._plan.line_size)
        log.epochs[epoch : run.epoch], log.epochs[run.epoch] = lines[: run.epoch - epoch], self._line
        losses = self.incoming[self._steps_at :].view(np.float64)[: run.step - step]
        if log.thinning == 1:
            log.steps[step : run.step] = losses
        else:
            with np.errstate(all="ignore"):
                np.add.at(log.steps, np.arange(step, run.step) // log.thinning, losses)
