"""The element-wise work on records. Nothing here waits, so a block or a whole grid may share it.

`records` holds the rows of the phase from number `offset` on. `worker` is this thread's number among `n_workers`.
"""

import numpy as np

from densa.engine.cuda import intrinsics as gpu
from densa.engine.cuda.intrinsics import THREADS, device
from densa.engine.cuda.job import LEARN, Job, Source, control_of, data_row, layers_of, position_of, source_of
from densa.engine.jit.structs import Reals
from densa.engine.maths import losses
from densa.engine.maths.activations import ACTIVATIONS, DROPOUT_LAYER_GAP, Value
from densa.engine.maths.losses import BINARY, SOFTMAX


def _with_padding(value: Value, slope: Value, column: Value, width: Value) -> tuple[Value, Value]:
    """Past a layer's units, the outputs are a 1 and then zeros, and no gradient passes."""
    return np.where(column < width, value, np.where(column == width, 1.0, 0.0)), np.where(column < width, slope, 0.0)


_activation = gpu.choice_of(ACTIVATIONS.values(), 2)
_padded = gpu.formula(_with_padding, 2)
_exp = gpu.formula(np.exp)
_at_most = gpu.formula(np.minimum)
_weighted = gpu.formula(losses.weighted)
_argmax = gpu.formula(losses.softmax_argmax, 2)
_softmax_delta = gpu.formula(losses.softmax_delta, 2)
_softmax_loss = gpu.formula(losses.softmax_loss, 2)
_elementwise_loss = gpu.choice_of(losses.FORMULAS, 3)


@device
def write_ones(job: Job, records: Reals, n_rows: int, worker: int, n_workers: int) -> None:
    """Write the 1 after each layer's outputs, which `activate` does only if it shares a quad with them."""
    while worker < n_rows * job.n_layers:
        row, number = gpu.divide(worker, job.n_layers)
        layer = layers_of(job)[number]
        last = records + (row * job.record_stride + layer.outputs_at + (layer.width & -4))
        gpu.store(last, gpu.quad(records, 1.0, 0.0, 0.0, 0.0))
        worker += n_workers


@device
def _read_quad(source: Source, row: int, row_size: int, column: int) -> Value:
    at = row * row_size + column
    return (
        gpu.load_bytes(source.bytes + at, source.reals)
        if gpu.present(source.bytes)
        else gpu.load_quad(source.reals + at)
    )


@device
def gather(job: Job, records: Reals, offset: int, n_rows: int, n_filled: int, worker: int, n_workers: int) -> None:
    """Write data * scale + shift to the inputs of `n_filled` records, a multiple of 4. The last row fills the rest."""
    source, size, stride, last = source_of(job), layers_of(job).depth, job.record_stride, offset + n_rows - 1
    while worker < (n_filled >> 2) * (size >> 2):
        group, column = gpu.divide(worker, size >> 2)
        row, column = offset + 4 * group, 4 * column
        # Four rows at a time, so that their trips to memory overlap.
        a, b = data_row(job, min(row, last)), data_row(job, min(row + 1, last))
        c, d = data_row(job, min(row + 2, last)), data_row(job, min(row + 3, last))
        inputs = gpu.tile(
            _read_quad(source, a, size, column),
            _read_quad(source, b, size, column),
            _read_quad(source, c, size, column),
            _read_quad(source, d, size, column),
        )
        if gpu.present(source.scale):
            inputs = inputs * gpu.load_tile(source.scale + column, 0) + gpu.load_tile(source.shift + column, 0)
        gpu.store(records + (4 * group * stride + column), inputs, stride)
        worker += n_workers


@device
def activate(job: Job, number: int, record: Reals, row: int, column: int, z: Value) -> None:
    """Write a quad of a layer's outputs and slopes, after dropout. `row` is the record's place in its batch."""
    layer, run = layers_of(job)[number], control_of(job)
    value, slope = _activation(layer.activation, z)
    if job.phase == LEARN and number + 1 < job.n_layers and run.drop > 0:
        unit = number * DROPOUT_LAYER_GAP + row * layer.width + column
        gains = gpu.dropout_gains(z, unit, run.dropout_key, int(run.drop * 4294967296.0), 1 / (1 - run.drop))
        value, slope = value * gains, slope * gains
    value, slope = _padded(value, slope, gpu.quad_columns(record), layer.width - column)
    outputs, slopes = record + (layer.outputs_at + column), record + (layer.deltas_at + column)
    gpu.store(outputs, value)
    gpu.store(slopes, slope)


@device
def gate(job: Job, number: int, record: Reals, row: int, column: int, gradient: Value) -> None:
    """Turn a quad of slopes of the layer below `number` into deltas, given dloss/doutputs."""
    slopes = record + (layers_of(job)[number - 1].deltas_at + column)
    gpu.store(slopes, gpu.load_quad(slopes) * gradient)


@device
def _softmax(z: Reals, slopes: Reals, n: int, label: Value, weight: Value, smoothing: float, eps: float) -> Value:
    top, argmax = gpu.load_one(z), gpu.zero(z)
    for j in range(1, n):
        top, argmax = _argmax(top, argmax, gpu.load_one(z + j), j)
    exp_total = gaps = p_label = gpu.zero(z)
    for j in range(n):
        gap = gpu.load_one(z + j) - top
        grown = _exp(gap)
        gpu.store(z + j, grown)
        exp_total, gaps = exp_total + grown, gaps + gap
    inverse = 1.0 / exp_total
    for j in range(n):
        delta, p_label = _softmax_delta(gpu.load_one(z + j) * inverse, j, label, smoothing, n, p_label)
        gpu.store(slopes + j, _weighted(delta, weight) * gpu.load_one(slopes + j))
    return _softmax_loss(p_label, exp_total, gaps / n, argmax, label, smoothing, eps)


@device
def _score_row(job: Job, z: Reals, slopes: Reals, n: int, position: int, weight: Value) -> Value:
    """Turn one row's slopes into weighted deltas. Returns its loss and its miss."""
    source, run = source_of(job), control_of(job)
    parameter = run.loss_parameter if job.phase == LEARN else run.val_loss_parameter
    if job.loss == SOFTMAX:
        return _softmax(z, slopes, n, gpu.load_one(source.targets + position), weight, parameter, job.epsilon)
    loss = miss = gpu.zero(z)
    for j in range(n):
        y = gpu.load_one(source.targets + (position * n + j))
        term, delta, missed = _elementwise_loss(job.loss, gpu.load_one(z + j), y, parameter, job.epsilon)
        gpu.store(slopes + j, _weighted(delta, weight) * gpu.load_one(slopes + j))
        loss, miss = loss + term, miss + missed * gpu.load_one(source.miss_weights + j)
    return loss, _at_most(miss, 1.0) if job.loss == BINARY else miss


@device
def score(job: Job, records: Reals, offset: int, n_rows: int, n_filled: int) -> tuple[float, float, float]:
    """Write the last layer's deltas, a row to a thread of one block. Returns this thread's loss, misses and weight."""
    layer, weights = layers_of(job)[job.n_layers - 1], source_of(job).weights
    loss_sum = miss_sum = weight_sum = 0.0
    for row in range(gpu.thread(), n_filled, THREADS):
        record = records + row * job.record_stride
        z, slopes = record + layer.outputs_at, record + layer.deltas_at
        if row < n_rows:
            position = position_of(job, offset + row)
            weight = gpu.load_one(weights + position) if gpu.present(weights) else gpu.zero(z) + 1.0
            loss, miss = _score_row(job, z, slopes, layer.width, position, weight)
            loss_sum += gpu.total(_weighted(loss, weight))
            miss_sum += gpu.total(_weighted(miss, weight))
            weight_sum += gpu.total(weight)
        else:
            for column in range(0, layer.stride, 4):
                gpu.store(slopes + column, gpu.zero_quad(z))
    return loss_sum, miss_sum, weight_sum
