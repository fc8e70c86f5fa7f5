"""Training a wide network: cuBLAS forms the products, `stages` does the rest, and a step is one graph of launches."""

import time

from densa._util.types import DType
from densa.engine.cuda import stages
from densa.engine.cuda.chunks import TimeChunk
from densa.engine.cuda.device import DeviceMatrix, Stream
from densa.engine.cuda.job import EVALUATE, LEARN, Job, Layer
from densa.engine.cuda.plan import Plan, pad


class WideSteps:
    """Runs time chunks of `job`, which has `n_rows` training rows, and whose header goes at `address`."""

    def __init__(self, stream: Stream, plan: Plan, dtype: DType, job: Job, address: int, n_rows: int) -> None:
        self._stream, self._plan, self._dtype, self._job, self._address = stream, plan, dtype, job, address
        self._n_rows, self._n_steps = n_rows, 1
        self._graphs: dict[int, object] = {}

    def run(self, chunk: TimeChunk, seconds: float) -> None:
        """Train the chunk, which is on the device, for about `seconds`."""
        plan, job, started = self._plan, chunk.job, time.perf_counter()
        self._stage(LEARN, stages.CLEAR)
        while True:
            began, n_left = time.perf_counter(), -(-(self._n_rows - chunk.epoch.n_rows) // plan.batch_size)
            self._stage(LEARN, stages.OPEN)
            self._rounds(LEARN, min(self._n_steps, n_left, chunk.limits.pause_step - chunk.control.step), chunk)
            if self._n_steps < n_left and time.perf_counter() - began < seconds / 4:
                self._n_steps *= 2
            if job.phase == EVALUATE:
                self._rounds(EVALUATE, max(1, -(-job.count // plan.batch_size)), chunk)
                if job.is_best:
                    self._stage(EVALUATE, stages.KEEP_BEST)
            if job.phase != LEARN or time.perf_counter() - started >= seconds:
                return self._stream.wait()

    def close(self) -> None:
        while self._graphs:
            self._stream.forget(self._graphs.popitem()[1])

    def _rounds(self, phase: int, count: int, chunk: TimeChunk) -> None:
        """Run `count` rounds, and fetch the header."""
        for _ in range(count):
            if phase in self._graphs:
                self._stream.replay(self._graphs[phase])
            else:
                self._round(phase)
                self._graphs[phase] = self._stream.record(lambda: self._round(phase))
        self._stream.download(chunk.outgoing, self._address)

    def _stage(self, phase: int, stage: int, number: int = 0) -> None:
        plan, n_blocks = self._plan, 1 if stage <= stages.FINISH else self._plan.most_blocks
        numbers = (self._address, plan.header_bytes // 8, phase, stage, number)
        self._stream.launch(stages.run_stage, self._dtype, n_blocks, plan.panel_at, *numbers)

    def _round(self, phase: int) -> None:
        """A short batch is filled up with rows that have no deltas, so that every product keeps its shape."""
        plan, job, size, n_rows = self._plan, self._job, self._dtype.itemsize, pad(self._plan.batch_size)

        def records(offset: int, *, transposed: bool = False) -> DeviceMatrix:
            return DeviceMatrix(job.kept + size * offset, plan.record_stride, transposed)

        def weights(start: int, layer: Layer, *, transposed: bool = False) -> DeviceMatrix:
            return DeviceMatrix(start + size * layer.weights_at, layer.stride, transposed)

        def multiply(shape: tuple[int, int, int], *matrices: DeviceMatrix) -> None:
            self._stream.multiply(self._dtype, shape, *matrices)

        self._stage(phase, stages.GATHER)
        for number, layer in enumerate(plan.layers):
            inputs, outputs = records(layer.inputs_at), records(layer.outputs_at)
            multiply((n_rows, pad(layer.width), layer.depth), inputs, weights(job.vectors, layer), outputs)
            self._stage(phase, stages.ACTIVATE, number)
        self._stage(phase, stages.SCORE)
        if phase == LEARN:
            for number, layer in reversed(list(enumerate(plan.layers))):
                inputs, deltas = records(layer.inputs_at, transposed=True), records(layer.deltas_at)
                multiply((layer.depth, pad(layer.width), n_rows), inputs, deltas, weights(job.gradients, layer))
                if number:
                    mirror, below = weights(job.vectors, layer, transposed=True), pad(layer.fan_in)
                    multiply((n_rows, below, pad(layer.width)), deltas, mirror, records(plan.record_size))
                    self._stage(phase, stages.GATE, number)
            self._stage(phase, stages.UPDATE)
        self._stage(phase, stages.FINISH)
