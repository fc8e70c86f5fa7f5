"""The forward and backward passes of one block over a panel of records in shared memory.

A thread keeps a tile of the result in registers. Where a layer has fewer tiles than the block has threads, several
threads share each tile's depth, and their parts are added through shared memory. That split depends only on the
network's shape and the batch size, so the size of the team never changes a weight.
"""

from typing import Any

from densa.engine.cuda import intrinsics as gpu
from densa.engine.cuda import sparse
from densa.engine.cuda.elements import activate, gate, gather, score
from densa.engine.cuda.intrinsics import THREADS, device
from densa.engine.cuda.job import LEARN, TOTALS_BYTES, Job, layers_of, shared_reals, vector
from densa.engine.jit.structs import Reals
from densa.engine.maths.activations import Value

LINE_REALS = 16  # the cache fetches 64 bytes of memory at a time


def _tile_product(add_product: Any) -> Any:
    @device
    def multiply(a: Reals, a_stride: int, a_step: int, b: Reals, b_stride: int, b_step: int, count: int) -> Value:
        """The sum of `count` products of tiles, which lie `a_step` and `b_step` apart."""
        total = gpu.zero_tile(a)
        # Two at a time, so that twice as many loads are under way while a thread waits.
        while count > 1:
            a_first, a_second = gpu.load_tile(a, a_stride), gpu.load_tile(a + a_step, a_stride)
            b_first, b_second = gpu.load_tile(b, b_stride), gpu.load_tile(b + b_step, b_stride)
            total = add_product(add_product(total, a_first, b_first), a_second, b_second)
            a, b, count = a + 2 * a_step, b + 2 * b_step, count - 2
        if count == 1:
            total = add_product(total, gpu.load_tile(a, a_stride), gpu.load_tile(b, b_stride))
        return total

    return multiply


_a_b, _a_bt, at_b = _tile_product(gpu.add_a_b), _tile_product(gpu.add_a_bt), _tile_product(gpu.add_at_b)


@device
def _forward_tile(job: Job, number: int, record: Reals, rows: Any, column: int, part: int, shift: int) -> Value:
    """Part of inputs W. `rows` is the tile's first row in the batch, the gap between its rows, and the last row."""
    layer, (row, gap, last), n_parts = layers_of(job)[number], rows, 1 << shift
    if number == 0 and job.is_sparse:
        return gpu.tile(
            sparse.partial_row(job, min(row, last), column, part, n_parts),
            sparse.partial_row(job, min(row + gap, last), column, part, n_parts),
            sparse.partial_row(job, min(row + 2 * gap, last), column, part, n_parts),
            sparse.partial_row(job, min(row + 3 * gap, last), column, part, n_parts),
        )
    weights, stride = vector(job, 0) + layer.weights_at, layer.stride
    return _a_b(
        record + (layer.inputs_at + 4 * part), gap * job.record_stride, 4 * n_parts,
        weights + (4 * part * stride + column), stride, 4 * n_parts * stride,
        ((layer.depth >> 2) - part + n_parts - 1) >> shift,
    )  # fmt: skip


@device
def _backward_tile(job: Job, number: int, record: Reals, rows: Any, column: int, part: int, shift: int) -> Value:
    """Part of deltas W^T."""
    layer, gap, n_parts = layers_of(job)[number], rows[1], 1 << shift
    weights, stride = vector(job, 0) + layer.weights_at, layer.stride
    return _a_bt(
        record + (layer.deltas_at + 4 * part), gap * job.record_stride, 4 * n_parts,
        weights + (column * stride + 4 * part), stride, 4 * n_parts,
        ((stride >> 2) - part + n_parts - 1) >> shift,
    )  # fmt: skip


def _layer_pass(partial_tile: Any, finish_quad: Any) -> Any:
    @device
    def run(job: Job, number: int, panel: Reals, offset: int, n_rows: int, n_columns: int, shift: int) -> None:
        thread, parts, stride = gpu.thread(), shared_reals(job, job.scratch_at + TOTALS_BYTES), job.record_stride
        # A tile's rows lie `gap` apart, so that neighbouring threads read neighbouring records, from different banks.
        gap, per_round = (n_rows + 3) >> 2, THREADS >> shift
        part, slot = gpu.divide(thread, per_round)
        first, n_tiles = 0, gap * (n_columns >> 2)
        while first < n_tiles:
            if first + slot < n_tiles:
                quad, row = gpu.divide(first + slot, gap)
                rows = (offset + row, gap, offset + n_rows - 1)
                tile = partial_tile(job, number, panel + row * stride, rows, 4 * quad, part, shift)
                gpu.store(parts + 4 * thread, tile, 4 * THREADS)
            gpu.sync()
            i = part
            while i < 4 and first + slot < n_tiles:
                own = parts + 4 * (i * THREADS + slot)
                total = gpu.load_quad(own)
                for other in range(1, 1 << shift):
                    total = total + gpu.load_quad(own + 4 * other * per_round)
                quad, row = gpu.divide(first + slot, gap)
                row += i * gap
                finish_quad(job, number, panel + row * stride, offset + row, 4 * quad, total)
                i += 1 << shift
            gpu.sync()
            first += per_round

    return run


_forward, _backward = _layer_pass(_forward_tile, activate), _layer_pass(_backward_tile, gate)


@device
def pass_panel(job: Job, panel: Reals, offset: int, n_rows: int) -> tuple[float, float, float]:
    """Take the rows from `offset` through the network, and back if learning. Returns what `score` does."""
    layers, n_filled = layers_of(job), (n_rows + 3) & -4
    if not job.is_sparse:
        if job.n_blocks == 1 and not job.n_resident:
            # Many lone blocks overflow the cache, and the forward product has too few loads under way to hide that.
            for at in range(LINE_REALS * gpu.thread(), job.n_parameters, LINE_REALS * THREADS):
                gpu.prefetch(job.vectors + at)
        gather(job, panel, offset, n_rows, n_filled, gpu.thread(), THREADS)
        gpu.sync()
    for number in range(job.n_layers):
        _forward(job, number, panel, offset, n_rows, layers[number].stride, layers[number].forward_shift)
    sums = score(job, panel, offset, n_rows, n_filled)
    gpu.sync()
    if job.phase == LEARN:
        for number in range(job.n_layers - 1, 0, -1):
            _backward(job, number, panel, offset, n_rows, layers[number - 1].stride, layers[number].backward_shift)
    return sums
