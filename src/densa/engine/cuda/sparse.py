"""The first layer on CSR data.

Rows that share a column add to the same gradient at once. They do so in 64-bit fixed point, where the order of atomic
additions can't change a bit. The unit is chosen for each batch, from a bound on the sums.
"""

import numpy as np

from densa.engine.cuda import intrinsics as gpu
from densa.engine.cuda.intrinsics import device_function
from densa.engine.cuda.job import LEARN, Job, Source, data_row, layers_of, source_of, training_of
from densa.engine.cuda.team import GROUP, N_GROUPS, ROW_SUMS, group_total, is_group_leader, own_terms
from densa.engine.jit.pointers import present
from densa.engine.jit.structs import Reals
from densa.engine.maths.activations import Value

N_PARTS = 8  # threads that share a row's entries when adding to the gradient
RANGE = 2.0**61  # units up to the bound


@device_function
def _value(source: Source, entry: int, column: int) -> Value:
    value = source.values[entry]
    return value * source.scale[column] if present(source.scale) else value


@device_function
def _partial_row(job: Job, row: int, column: int, part: int, n_parts: int) -> Value:
    source, layer, data = source_of(job, job.phase), layers_of(job), data_row(job, job.phase, job.first + row)
    weights, stride = job.vectors + column, layer.stride
    total = gpu.load_quad(weights + layer.fan_in * stride) if part == 0 else gpu.zero_quad(weights)
    entry, end = source.row_starts[data] + np.int64(part), source.row_starts[data + 1]
    while entry < end:
        k = source.columns[entry]
        total = total + gpu.load_quad(weights + k * stride) * _value(source, entry, k)
        entry += np.int64(n_parts)
    return total


@device_function
def partial_tile(job: Job, row: int, gap: int, last: int, column: int, part: int, n_parts: int) -> Value:
    """inputs W + b for 4 rows `gap` apart and a quad of columns, over every `n_parts`-th entry from number `part`."""
    return gpu.tile(
        _partial_row(job, min(row, last), column, part, n_parts),
        _partial_row(job, min(row + gap, last), column, part, n_parts),
        _partial_row(job, min(row + 2 * gap, last), column, part, n_parts),
        _partial_row(job, min(row + 3 * gap, last), column, part, n_parts),
    )


@device_function
def add_delta_size(job: Job, records: Reals, n_rows: int) -> None:
    """Add the sum of the first layer's |deltas| to `ROW_SUMS`."""
    layer, size = layers_of(job), 0.0
    for row in range(gpu.thread() >> 3, n_rows, N_GROUPS):
        for column in range(gpu.thread() & (GROUP - 1), layer.width, GROUP):
            size += abs(records[row * job.record_stride + layer.deltas_at + column])
    size = group_total(size)
    if is_group_leader():
        own_terms(job, ROW_SUMS)[3] += size


@device_function
def unit_for(job: Job, size: float) -> float:
    """The value of 1 in the sums, given the batch's sum of |deltas|. It is NaN or infinite if a delta is."""
    # Rounding hides the last bits of `size`, which depend on how many blocks added it up.
    return float(np.float32(size) + 1e-37) * job.largest_input / RANGE


@device_function
def _add(job: Job, k: int, column: int, amount: float) -> None:
    gpu.atomic_add(job.column_sums + (k * layers_of(job).stride + column), int(amount))
    if job.lazy and column == 0 and gpu.atomic_exchange(job.column_flags + k, 1) == 0:
        job.column_list[gpu.atomic_add(job.n_listed, 1)] = k


@device_function
def add_gradient(job: Job, records: Reals, unit: float, worker: int, n_workers: int) -> None:
    """Add inputs^T deltas to `column_sums`, and for a lazy update list the rows of it that are touched."""
    source, layer = training_of(job), layers_of(job)
    while worker < job.count * N_PARTS * layer.width and unit - unit == 0:
        piece, column = gpu.divide(worker, layer.width)
        batch_row, part = gpu.divide(piece, N_PARTS)
        row = data_row(job, LEARN, job.first + batch_row)
        delta = records[batch_row * job.record_stride + layer.deltas_at + column] / unit
        if part == 0:
            _add(job, layer.fan_in, column, delta)
        for entry in range(source.row_starts[row] + np.int64(part), source.row_starts[row + 1], N_PARTS):
            k = source.columns[entry]
            _add(job, k, column, delta * _value(source, entry, k))
        worker += n_workers


@device_function
def take_gradient(job: Job, at: int, unit: float) -> Value:
    """A quad of the gradient, which is cleared for the next batch."""
    sums = job.column_sums + at
    gradient = gpu.quad(job.vectors, sums[0] * unit, sums[1] * unit, sums[2] * unit, sums[3] * unit)
    sums[0] = sums[1] = sums[2] = sums[3] = 0
    return gradient
