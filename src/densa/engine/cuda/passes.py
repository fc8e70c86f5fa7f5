"""The forward and backward passes of one block over a panel of records in shared memory.

A thread keeps a tile of the result in registers. Where a layer has fewer tiles than the block has threads, several
threads each take a span of a tile's depth, and their parts are added through shared memory. The spans depend only on
the network's shape and the batch size, so the size of the team never changes a weight.
"""

from collections.abc import Callable

import numpy as np

from densa.engine.cuda import intrinsics as gpu
from densa.engine.cuda import sparse
from densa.engine.cuda.elements import activate, gate, score
from densa.engine.cuda.intrinsics import THREADS, device_function, unrolled_function
from densa.engine.cuda.job import LEARN, Job, layers_of, shared_reals
from densa.engine.jit.structs import Reals
from densa.engine.maths.activations import Value

MOST_PARTS = 16
Split = tuple[int, int, int]
"""A product's parts, span and slots, as in `Layer`."""


def _tile_product(add_products: Callable[[int], Callable[..., Value]], n_at_once: int) -> Callable[..., Value]:
    add_one, add_two, add_most = add_products(1), add_products(2), add_products(n_at_once)

    @device_function
    def multiply(a: Reals, a_stride: int, a_step: int, b: Reals, b_stride: int, b_step: int, count: int) -> Value:
        """The sum of `count` products of tiles, which lie `a_step` and `b_step` apart."""
        total = gpu.zero_tile(a)
        while count >= n_at_once:
            total = add_most(total, a, a_stride, a_step, b, b_stride, b_step)
            a, b, count = a + n_at_once * a_step, b + n_at_once * b_step, count - n_at_once
        if n_at_once > 2 and count >= 2:
            total = add_two(total, a, a_stride, a_step, b, b_stride, b_step)
            a, b, count = a + 2 * a_step, b + 2 * b_step, count - 2
        return add_one(total, a, a_stride, a_step, b, b_stride, b_step) if count else total

    return multiply


# Global memory is further away, so more of its loads must be under way while a thread waits.
_shared_a_b, _shared_a_bt, shared_at_b = (_tile_product(add, 2) for add in (gpu.add_a_b, gpu.add_a_bt, gpu.add_at_b))
_global_a_b, _global_a_bt, global_at_b = (_tile_product(add, 4) for add in (gpu.add_a_b, gpu.add_a_bt, gpu.add_at_b))


@device_function
def place_tile(number: int, n_fast: int, inverse: int) -> tuple[int, int]:
    """The (slow, fast) coordinates of a tile. `inverse` is 2^30 / `n_fast` rounded up, or 0 if that isn't known.

    Four neighbours make a square, as shared memory then serves a warp's quads of either factor in two cycles, not four.
    """
    half = ((number >> 2) << 1) + (number & 1)
    pair = int(np.int64(half) * np.int64(inverse)) >> 30 if inverse else gpu.divide(half, n_fast)[0]
    return 2 * pair + ((number >> 1) & 1), half - pair * n_fast


@device_function
def count_tiles(n_slow: int, n_fast: int) -> int:
    """How many numbers `place_tile` needs to reach every tile. Some lie past `n_slow`."""
    return (((n_slow + 1) & -2) * n_fast + 3) & -4


@device_function
def _forward_tile(job: Job, number: int, record: Reals, gap: int, column: int, first: int, count: int) -> Value:
    """inputs W, for 4 records `gap` apart and a quad of columns, over `count` quads of the depth from `first`."""
    layer = layers_of(job)[number]
    inputs, stride = record + (layer.inputs_at + 4 * first), layer.stride
    at = layer.weights_at + 4 * first * stride + column
    if job.weights_at:
        return _shared_a_b(inputs, gap, 4, shared_reals(job, job.weights_at) + at, stride, 4 * stride, count)
    return _global_a_b(inputs, gap, 4, job.vectors + at, stride, 4 * stride, count)


@device_function
def _backward_tile(job: Job, number: int, record: Reals, gap: int, column: int, first: int, count: int) -> Value:
    """deltas W^T, likewise."""
    layer = layers_of(job)[number]
    deltas, stride = record + (layer.deltas_at + 4 * first), layer.stride
    at = layer.weights_at + column * stride + 4 * first
    if job.weights_at:
        return _shared_a_bt(deltas, gap, 4, shared_reals(job, job.weights_at) + at, stride, 4, count)
    return _global_a_bt(deltas, gap, 4, job.vectors + at, stride, 4, count)


@unrolled_function
def _add_parts(parts: Reals, stride: int, n_parts: int) -> Value:
    """The sum of `n_parts` quads, loaded four at a time."""
    total = gpu.zero_quad(parts)
    for _ in range(MOST_PARTS // 4):
        for part in range(4):
            total = total + (gpu.load_quad(parts + part * stride) if part < n_parts else gpu.zero_quad(parts))
        parts, n_parts = parts + 4 * stride, n_parts - 4
        if n_parts <= 0:
            break
    return total


def _layer_pass(partial_tile: Callable[..., Value], finish_quad: Callable[..., None]) -> Callable[..., None]:
    @device_function
    def run(job: Job, number: int, offset: int, n_quads: int, depth: int, split: Split) -> None:
        """Form a (panel_rows, 4 * n_quads) product whose depth is 4 * `depth`."""
        n_parts, span, slots = split
        thread, panel, parts = gpu.thread(), shared_reals(job, job.panel_at), shared_reals(job, job.scratch_at)
        # A tile's rows lie `gap` apart, so that neighbouring threads read neighbouring records, from different banks.
        gap, stride, n_slots = job.panel_rows >> 2, job.record_stride, 1 << slots
        part, slot = thread >> slots, thread & (n_slots - 1)
        first, start, n_tiles = part * span, 0, count_tiles(n_quads, gap)
        while start < n_tiles:
            quad, row = place_tile(start + slot, gap, job.panel_inverse)
            if quad < n_quads and part < n_parts:
                if number == 0 and job.is_sparse:
                    tile = sparse.partial_tile(job, offset + row, gap, job.count - 1, 4 * quad, part, n_parts)
                else:
                    count = min(span, depth - first)
                    tile = partial_tile(job, number, panel + row * stride, gap * stride, 4 * quad, first, count)
                gpu.store(parts + 4 * thread, tile, 4 * THREADS)
            gpu.sync()
            i = part
            while i < 4 and quad < n_quads:
                total = _add_parts(parts + 4 * (i * THREADS + slot), 4 * n_slots, n_parts)
                finish_quad(job, number, panel + (row + i * gap) * stride, offset + row + i * gap, 4 * quad, total)
                i += THREADS >> slots
            gpu.sync()
            start += n_slots

    return run


_forward, _backward = _layer_pass(_forward_tile, activate), _layer_pass(_backward_tile, gate)


@device_function
def pass_panel(job: Job, offset: int) -> None:
    """Take the gathered panel, of the phase's rows from `offset`, through the network, and back if learning."""
    for number in range(job.n_layers):
        layer = layers_of(job)[number]
        split = layer.forward_parts, layer.forward_span, layer.forward_slots
        _forward(job, number, offset, layer.n_quads, layer.depth >> 2, split)
    score(job, shared_reals(job, job.panel_at), gpu.thread(), THREADS)
    gpu.sync()
    for number in range(job.n_layers - 1 if job.phase == LEARN else 0, 0, -1):
        layer = layers_of(job)[number]
        split = layer.backward_parts, layer.backward_span, layer.backward_slots
        _backward(job, number, offset, (layer.fan_in + 3) >> 2, layer.n_quads, split)
