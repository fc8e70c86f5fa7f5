"""Gradients and updates. A tile's gradient goes from the registers that summed it straight into the update rule."""

from typing import Any

import numpy as np

from densa.engine.cuda import intrinsics as gpu
from densa.engine.cuda import sparse
from densa.engine.cuda.intrinsics import device
from densa.engine.cuda.job import Job, Layer, control_of, layers_of, vector
from densa.engine.cuda.passes import at_b
from densa.engine.jit.structs import Reals
from densa.engine.maths.activations import Value
from densa.engine.maths.optimisers import GRADIENT, RULES, Rule


def _sparing_biases(rule: Rule) -> Rule:
    """`rule` on rows of a layer's matrix. Those from `bias_row` on have no penalty or decay, and count in no norm."""

    def update(w: Value, m: Value, v: Value, total: Value, row: Value, bias_row: Value, *constants: Value) -> Any:
        per_row, penalty, keep, *own = constants
        is_weight = row < bias_row
        penalty, keep = np.where(is_weight, penalty, 0.0), np.where(is_weight, keep, 1.0)
        *state, w2, g2 = rule(w, m, v, total, per_row, penalty, keep, *own)
        return *state, np.where(is_weight, w2, 0.0), np.where(is_weight, g2, 0.0)

    return update


_rule = gpu.choice_of(map(_sparing_biases, list(RULES.values())[:GRADIENT]), 5)


@device
def _fetch(job: Job, like: Value, at: int, stride: int) -> Any:
    w = gpu.load_like(like, vector(job, 0) + at, stride)
    m = gpu.load_like(like, vector(job, 1) + at, stride) if job.n_moments > 0 else like
    v = gpu.load_like(like, vector(job, 2) + at, stride) if job.n_moments > 1 else like
    return w, m, v


@device
def _apply(job: Job, state: Any, total: Value, rows: Value, bias_row: int, at: int, stride: int, per_row: float) -> Any:
    """Update the quad or tile whose `state` was fetched from `at`. Returns sum w^2, before the update, and sum g^2."""
    run = control_of(job)
    w, m, v, w2, g2 = _rule(
        run.rule, state[0], state[1], state[2], total, rows, bias_row,
        per_row, run.alpha * per_row, run.keep, run.step_size, run.a, run.b, run.epsilon,
    )  # fmt: skip
    gpu.store(vector(job, 0) + at, w, stride)
    if job.n_moments > 0:
        gpu.store(vector(job, 1) + at, m, stride)
    if job.n_moments > 1:
        gpu.store(vector(job, 2) + at, v, stride)
    return gpu.total(w2), gpu.total(g2)


@device
def _gradient_tile(job: Job, layer: Layer, records: Reals, k: int, column: int) -> Value:
    inputs, deltas = records + (layer.inputs_at + k), records + (layer.deltas_at + column)
    stride = job.record_stride
    # The records that fill the last group of four have no deltas.
    return at_b(inputs, stride, 4 * stride, deltas, stride, 4 * stride, (job.count + 3) >> 2)


@device
def count_tiles(layer: Layer) -> int:
    return (layer.depth >> 2) * (layer.stride >> 2)


@device
def update_layer(job: Job, number: int, records: Reals, per_row: float, worker: int, n_workers: int) -> Any:
    """Update this worker's tiles of a dense layer. Returns their sum w^2 and sum g^2."""
    layer, squares, gradient_squares = layers_of(job)[number], 0.0, 0.0
    stride, rows, n_tiles = layer.stride, gpu.tile_rows(records), count_tiles(layer)
    while worker < n_tiles:
        k, column = gpu.divide(worker, stride >> 2)
        k, column = 4 * k, 4 * column
        at = layer.weights_at + k * stride + column
        # Asked for first, so that they arrive while the gradient is summed.
        state = _fetch(job, rows, at, stride)
        if gpu.present(job.gradients):
            total = gpu.load_tile(job.gradients + at, stride)
        else:
            total = _gradient_tile(job, layer, records, k, column)
        w2, g2 = _apply(job, state, total, rows, layer.fan_in - k, at, stride, per_row)
        squares, gradient_squares, worker = squares + w2, gradient_squares + g2, worker + n_workers
    return squares, gradient_squares


@device
def update_sparse_layer(job: Job, unit: float, per_row: float, worker: int, n_workers: int) -> Any:
    """`update_layer` from the sums of `sparse.add_gradient`: for all the weights' rows, or if lazy those listed."""
    layer, squares, gradient_squares = layers_of(job), 0.0, 0.0
    stride, rows = layer.stride, gpu.zero_quad(job.vectors)
    n_quads = (job.n_listed[0] if job.lazy else layer.fan_in + 1) * (stride >> 2)
    while worker < n_quads:
        k, column = gpu.divide(worker, stride >> 2)
        if job.lazy:
            k = job.column_list[k]
            if column == 0:
                job.column_flags[k] = 0
        at = k * stride + 4 * column
        state = _fetch(job, rows, at, stride)
        w2, g2 = _apply(job, state, sparse.take_gradient(job, at, unit), rows, layer.fan_in - k, at, stride, per_row)
        squares, gradient_squares, worker = squares + w2, gradient_squares + g2, worker + n_workers
    return squares, gradient_squares


@device
def copy_reals(target: Reals, source: Reals, count: int, worker: int, n_workers: int) -> None:
    while 4 * worker < count:
        gpu.store(target + 4 * worker, gpu.load_quad(source + 4 * worker))
        worker += n_workers
