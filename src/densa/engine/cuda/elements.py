"""The element-wise work on records. Nothing here waits for other warps, so a block or a whole grid may do it.

`worker` is this thread's number among `n_workers`.
"""

import numpy as np

from densa.engine.cuda import intrinsics as gpu
from densa.engine.cuda.intrinsics import device_function
from densa.engine.cuda.job import LEARN, Job, Source, control_of, data_row, layers_of, position_of, source_of
from densa.engine.cuda.team import GROUP, ROW_SUMS, group_total, is_group_leader, own_terms
from densa.engine.jit.formulas import choice_of, dropout_gains, formula
from densa.engine.jit.pointers import present
from densa.engine.jit.structs import Reals
from densa.engine.maths import losses
from densa.engine.maths.activations import ACTIVATIONS, DROPOUT_LAYER_GAP, Value
from densa.engine.maths.losses import BINARY, SOFTMAX

Batch = tuple[int, int, int]
"""A phase, the place of its first row, and the number of rows."""


def _with_padding(value: Value, slope: Value, column: Value, width: Value) -> tuple[Value, Value]:
    """Past a layer's units, the outputs are a 1 and then zeros, and no gradient passes."""
    return np.where(column < width, value, np.where(column == width, 1.0, 0.0)), np.where(column < width, slope, 0.0)


_activation = choice_of(ACTIVATIONS.values(), 2)
_padded = formula(_with_padding, 2)
_exp = formula(np.exp)
_at_most = formula(np.minimum)
_weighted = formula(losses.weighted)
_argmax = formula(losses.softmax_argmax, 2)
_softmax_delta = formula(losses.softmax_delta, 2)
_softmax_loss = formula(losses.softmax_loss, 2)
_elementwise_loss = choice_of(losses.FORMULAS, 3)


@device_function
def clear_records(job: Job, records: Reals, worker: int, n_workers: int) -> None:
    """Write zeros, and the 1 after each layer's inputs. Other stages write a 1 only if it shares a quad with theirs."""
    while 4 * worker < job.panel_rows * job.record_stride:
        column, first = gpu.divide(4 * worker, job.record_stride)[1], 0.0
        for number in range(job.is_sparse, job.n_layers):
            layer = layers_of(job)[number]
            first += column == layer.inputs_at + layer.fan_in
        gpu.store(records + 4 * worker, gpu.quad(records, first, 0.0, 0.0, 0.0))
        worker += n_workers


@device_function
def _read_quad(source: Source, row: np.int64, row_size: int, column: int) -> Value:
    at = row * np.int64(row_size) + np.int64(column)
    return (
        gpu.load_bytes(source.bytes + at, source.reals) if present(source.bytes) else gpu.load_quad(source.reals + at)
    )


@device_function
def _gather_inputs(job: Job, records: Reals, batch: Batch, worker: int, n_workers: int) -> None:
    (phase, first, n_rows), size, stride = batch, (layers_of(job).fan_in + 3) & -4, job.record_stride
    source, last = source_of(job, phase), first + n_rows - 1
    while worker < (job.panel_rows >> 2) * (size >> 2):
        row, column = gpu.divide(worker, size >> 2)
        place, column = first + 4 * row, 4 * column
        # Four rows at a time, so that their trips to memory overlap.
        a, b = data_row(job, phase, min(place, last)), data_row(job, phase, min(place + 1, last))
        c, d = data_row(job, phase, min(place + 2, last)), data_row(job, phase, min(place + 3, last))
        inputs = gpu.tile(
            _read_quad(source, a, size, column),
            _read_quad(source, b, size, column),
            _read_quad(source, c, size, column),
            _read_quad(source, d, size, column),
        )
        if present(source.scale):
            inputs = inputs * gpu.load_tile(source.scale + column, 0) + gpu.load_tile(source.shift + column, 0)
        gpu.store(records + (4 * row * stride + column), inputs, stride)
        worker += n_workers


@device_function
def _gather_targets(job: Job, records: Reals, batch: Batch, worker: int, n_workers: int) -> None:
    (phase, first, n_rows), n = batch, job.n_targets
    source = source_of(job, phase)
    while worker < job.panel_rows * n:
        row, column = gpu.divide(worker, n)
        position = position_of(job, phase, first + min(row, n_rows - 1))
        target = source.targets[position * np.int64(n) + np.int64(column)]
        weight = gpu.load_one(source.weights + position) if present(source.weights) else gpu.zero(records) + 1.0
        own = records + (row * job.record_stride + job.targets_at)
        own[1 + column] = target
        if column == 0:
            gpu.store(own, weight if row < n_rows else gpu.zero(records))
        worker += n_workers


@device_function
def gather(job: Job, records: Reals, batch: Batch, worker: int, n_workers: int) -> None:
    """Write data * scale + shift, the weight and the targets to a panel of records.

    Copies of the last row, with no weight, fill the records that the batch leaves.
    """
    _gather_targets(job, records, batch, n_workers - 1 - worker, n_workers)
    if not job.is_sparse:
        _gather_inputs(job, records, batch, worker, n_workers)


@device_function
def activate(job: Job, number: int, record: Reals, row: int, column: int, z: Value) -> None:
    """Write a quad of a layer's outputs and slopes, after dropout. `row` is the record's place in its batch."""
    layer, run = layers_of(job)[number], control_of(job)
    outputs, slopes, n_left = (
        record + (layer.outputs_at + column),
        record + (layer.deltas_at + column),
        layer.width - column,
    )
    has_dropout = (job.dropout_gain > 1) & (number < job.n_layers - 1)
    value, slope = _activation(layer.activation, z)
    if has_dropout:
        unit = np.int64(number) * DROPOUT_LAYER_GAP + np.int64(row * layer.width + column)
        gains = dropout_gains(z, unit, run.dropout_key, int(run.drop * 4294967296.0), job.dropout_gain)
        value, slope = value * gains, slope * gains
    if n_left < 4:
        value, slope = _padded(value, slope, gpu.quad_columns(record), n_left)
    gpu.store(outputs, value)
    gpu.store(slopes, slope)


@device_function
def gate(job: Job, number: int, record: Reals, row: int, column: int, gradient: Value) -> None:
    """Turn a quad of slopes of the layer below `number` into deltas, given dloss/doutputs."""
    slopes = record + (layers_of(job)[number - 1].deltas_at + column)
    gpu.store(slopes, gpu.load_quad(slopes) * gradient)


@device_function
def _softmax(job: Job, record: Reals, first: int, end: int, weight: Value, smoothing: float) -> tuple[Value, Value]:
    layer, label = layers_of(job)[job.n_layers - 1], gpu.load_one(record + (job.targets_at + 1))
    z, slopes, n = record + layer.outputs_at, record + layer.deltas_at, layer.width
    argmax = exp_total = gaps = p_label = gpu.zero(z)
    top = argmax - np.inf
    for j in range(first, end):
        top, argmax = _argmax(top, argmax, gpu.load_one(z + j), j)
    # A tie stays with the thread's own class, so the group's leader ends with the first.
    for bit in range(3):
        other = gpu.thread() ^ (1 << bit)
        top, argmax = _argmax(top, argmax, gpu.from_lane(top, other), gpu.from_lane(argmax, other))
    for j in range(first, end):
        gap = gpu.load_one(z + j) - top
        grown = _exp(gap)
        gpu.store(z + j, grown)
        exp_total, gaps = exp_total + grown, gaps + gap
    exp_total, gaps = group_total(exp_total), group_total(gaps)
    for j in range(first, end):
        delta, p_label = _softmax_delta(gpu.load_one(z + j) / exp_total, j, label, smoothing, n, p_label)
        gpu.store(slopes + j, _weighted(delta, weight) * gpu.load_one(slopes + j))
    return _softmax_loss(group_total(p_label), exp_total, gaps / n, argmax, label, smoothing, job.epsilon)  # type: ignore[no-any-return]


@device_function
def _separate_losses(
    job: Job, record: Reals, first: int, end: int, weight: Value, parameter: float
) -> tuple[Value, Value]:
    layer, miss_weights = layers_of(job)[job.n_layers - 1], source_of(job, job.phase).miss_weights
    z, slopes, targets = record + layer.outputs_at, record + layer.deltas_at, record + (job.targets_at + 1)
    loss = miss = gpu.zero(z)
    for j in range(first, end):
        miss_weight, y = gpu.load_one(miss_weights + j), gpu.load_one(targets + j)
        term, delta, missed = _elementwise_loss(job.loss, gpu.load_one(z + j), y, parameter, job.epsilon)
        gpu.store(slopes + j, _weighted(delta, weight) * gpu.load_one(slopes + j))
        loss, miss = loss + term, miss + missed * miss_weight
    loss, miss = group_total(loss), group_total(miss)
    return loss, _at_most(miss, 1.0) if job.loss == BINARY else miss


@device_function
def score(job: Job, records: Reals, worker: int, n_workers: int) -> None:
    """Turn the last layer's slopes into weighted deltas, and add to `ROW_SUMS`. A group shares each row's outputs."""
    run, width = control_of(job), layers_of(job)[job.n_layers - 1].width
    parameter, span = run.loss_parameter if job.phase == LEARN else run.val_loss_parameter, (width + GROUP - 1) >> 3
    first = (worker & (GROUP - 1)) * span
    while worker < GROUP * job.panel_rows:
        record, end = records + (worker >> 3) * job.record_stride, min(first + span, width)
        weight = gpu.load_one(record + job.targets_at)
        if job.loss == SOFTMAX:
            loss, miss = _softmax(job, record, first, end, weight, parameter)
        else:
            loss, miss = _separate_losses(job, record, first, end, weight, parameter)
        if is_group_leader():
            terms = own_terms(job, ROW_SUMS)
            terms[0] += gpu.total(_weighted(loss, weight))
            terms[1] += gpu.total(_weighted(miss, weight))
            terms[2] += gpu.total(weight)
        worker += n_workers
