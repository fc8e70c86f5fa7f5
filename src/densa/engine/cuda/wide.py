"""Training a wide network: cuBLAS forms the products, `stages` does the rest, and a step is one graph of launches."""

import time
from typing import Any

import numpy as np

from densa.engine.cuda import stages
from densa.engine.cuda.intrinsics import THREADS
from densa.engine.cuda.job import CONTROL_AT, EVALUATE, LEARN, TALLIES_AT, Job
from densa.engine.cuda.plan import Matrix, Plan, pad
from densa.engine.cuda.slices import Slice
from densa.engine.maths.control import Control
from densa.engine.maths.totals import RunningTotals


class Wide:
    """Runs slices of the `job` whose header goes at `address`."""

    def __init__(self, card: Any, plan: Plan, dtype: np.dtype[Any], job: Job, address: int, n_rows: int) -> None:
        self._card, self._plan, self._dtype, self._job, self._address = card, plan, dtype, job, address
        self._n_rows, self._n_steps = n_rows, 1
        self._graphs: dict[int, Any] = {}

    def run(self, piece: Slice) -> None:
        card, plan, started = self._card, self._plan, time.perf_counter()
        buffer = np.zeros(piece.n_bytes, np.uint8)
        piece.pack(buffer, self._address, 1, piece.seconds)
        card.upload(self._address, buffer)
        self._stage(LEARN, stages.WRITE_ONES, n_items=pad(plan.batch_size) * len(plan.layers))
        job, run = Job.from_buffer(buffer.data), Control.from_buffer(buffer.data, CONTROL_AT)
        epoch = RunningTotals.from_buffer(buffer.data, TALLIES_AT)
        while True:
            began, n_left = time.perf_counter(), -(-(self._n_rows - epoch.n_rows) // plan.batch_size)
            self._stage(LEARN, stages.OPEN)
            self._rounds(LEARN, min(self._n_steps, n_left, job.pause_step - run.step), buffer)
            if self._n_steps < n_left and time.perf_counter() - began < piece.seconds / 4:
                self._n_steps *= 2
            if job.phase == EVALUATE:
                self._rounds(EVALUATE, max(1, -(-job.count // plan.batch_size)), buffer)
                if job.is_best:
                    self._stage(EVALUATE, stages.KEEP_BEST, n_items=plan.n_parameters // 4)
            if job.phase != LEARN or time.perf_counter() - started >= piece.seconds:
                break
        card.download(buffer, self._address)
        piece.unpack(buffer)

    def close(self) -> None:
        while self._graphs:
            self._card.forget(self._graphs.popitem()[1])

    def _rounds(self, phase: int, count: int, buffer: Any) -> None:
        """Run `count` rounds, and fetch the header."""
        for _ in range(count):
            if phase in self._graphs:
                self._card.replay(self._graphs[phase])
            else:
                self._round(phase)
                self._graphs[phase] = self._card.record(lambda: self._round(phase))
        self._card.download(buffer[: self._plan.header_bytes], self._address)

    def _stage(self, phase: int, stage: int, number: int = 0, n_items: int = 1) -> int:
        n_blocks = min(self._card.n_processors, -(-n_items // THREADS))
        numbers = (self._address, phase, stage, number)
        self._card.launch(stages.run_stage, self._dtype, n_blocks, self._plan.scratch_bytes, *numbers)
        return int(n_blocks)

    def _round(self, phase: int) -> None:
        """A short batch is filled up with rows that have no deltas, so that every product keeps its shape."""
        plan, job, size, n_rows = self._plan, self._job, self._dtype.itemsize, pad(self._plan.batch_size)

        def records(offset: int, *, transposed: bool = False) -> Matrix:
            return Matrix(job.kept + size * offset, plan.record_stride, transposed)

        def weights(start: int, layer: Any, *, transposed: bool = False) -> Matrix:
            return Matrix(start + size * layer.weights_at, layer.stride, transposed)

        def multiply(shape: tuple[int, int, int], *matrices: Matrix) -> None:
            self._card.multiply(self._dtype, shape, *matrices)

        self._stage(phase, stages.GATHER, n_items=n_rows * plan.layers[0].depth // 16)
        for number, layer in enumerate(plan.layers):
            inputs, outputs = records(layer.inputs_at), records(layer.outputs_at)
            multiply((n_rows, layer.stride, layer.depth), inputs, weights(job.vectors, layer), outputs)
            self._stage(phase, stages.ACTIVATE, number, n_rows * layer.stride // 4)
        self._stage(phase, stages.SCORE)
        if phase == EVALUATE:
            self._stage(phase, stages.FINISH)
            return
        for number, layer in reversed(list(enumerate(plan.layers))):
            inputs, deltas = records(layer.inputs_at, transposed=True), records(layer.deltas_at)
            multiply((layer.depth, layer.stride, n_rows), inputs, deltas, weights(job.gradients, layer))
            if number:
                mirror, below = weights(job.vectors, layer, transposed=True), pad(layer.fan_in)
                multiply((n_rows, below, layer.stride), deltas, mirror, records(plan.record_size))
                self._stage(phase, stages.GATE, number, n_rows * below // 4)
        self._stage(phase, stages.FINISH, self._stage(phase, stages.UPDATE, n_items=plan.n_parameters // 16))
