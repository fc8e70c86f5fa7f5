"""The first layer on CSR data.

Rows that share a column add to the same gradient at once. They do so in 64-bit fixed point, where the order of atomic
additions can't change a bit. The unit is chosen for each batch, from a bound on the sums.
"""

import numpy as np

from densa.engine.cuda import intrinsics as gpu
from densa.engine.cuda.intrinsics import THREADS, device
from densa.engine.cuda.job import Job, Source, data_row, layers_of, source_of, vector
from densa.engine.jit.structs import Reals
from densa.engine.maths.activations import Value

SLICES = 8  # threads that share a row's entries when adding to the gradient
RANGE = 2.0**61  # units up to the bound


@device
def _value(source: Source, entry: int, column: int) -> Value:
    value = source.values[entry]
    return value * source.scale[column] if gpu.present(source.scale) else value


@device
def partial_row(job: Job, row: int, column: int, part: int, n_parts: int) -> Value:
    """A quad of inputs W + b for one row, over every `n_parts`-th of its entries from number `part`."""
    source, layer, row = source_of(job), layers_of(job), data_row(job, row)
    weights, stride = vector(job, 0) + column, layer.stride
    total = gpu.load_quad(weights + layer.fan_in * stride) if part == 0 else gpu.zero_quad(weights)
    entry, end = source.row_starts[row] + part, source.row_starts[row + 1]
    while entry < end:
        k = source.columns[entry]
        total = total + gpu.load_quad(weights + k * stride) * _value(source, entry, k)
        entry += n_parts
    return total


@device
def delta_size(job: Job, records: Reals, n_rows: int) -> float:
    """This thread's share of the sum of |deltas| of the first layer."""
    layer, size = layers_of(job), 0.0
    for item in range(gpu.thread(), n_rows * layer.width, THREADS):
        row, column = gpu.divide(item, layer.width)
        size += abs(records[row * job.record_stride + layer.deltas_at + column])
    return size


@device
def unit_for(job: Job, size: float) -> float:
    """The value of 1 in the sums, given the batch's whole `delta_size`. It is NaN or infinite if a delta is."""
    # Rounding hides the last bits of `size`, which depend on how many blocks added it up.
    return float(np.float32(size) + 1e-37) * job.largest_input / RANGE


@device
def _add(job: Job, k: int, column: int, amount: float) -> None:
    gpu.atomic_add(job.column_sums + (k * layers_of(job).stride + column), int(amount))
    if job.lazy and column == 0 and gpu.atomic_exchange(job.column_flags + k, 1) == 0:
        job.column_list[gpu.atomic_add(job.n_listed, 1)] = k


@device
def add_gradient(job: Job, records: Reals, unit: float, worker: int, n_workers: int) -> None:
    """Add inputs^T deltas to `column_sums`, and for a lazy update list the rows of it that are touched."""
    source, layer = source_of(job), layers_of(job)
    while worker < job.count * SLICES * layer.width and unit - unit == 0:
        piece, column = gpu.divide(worker, layer.width)
        batch_row, part = gpu.divide(piece, SLICES)
        row, delta = data_row(job, batch_row), records[batch_row * job.record_stride + layer.deltas_at + column] / unit
        if part == 0:
            _add(job, layer.fan_in, column, delta)
        for entry in range(source.row_starts[row] + part, source.row_starts[row + 1], SLICES):
            k = source.columns[entry]
            _add(job, k, column, delta * _value(source, entry, k))
        worker += n_workers


@device
def take_gradient(job: Job, at: int, unit: float) -> Value:
    """A quad of the gradient, which is cleared for the next batch."""
    sums = job.column_sums + at
    gradient = gpu.quad(job.vectors, sums[0] * unit, sums[1] * unit, sums[2] * unit, sums[3] * unit)
    sums[0] = sums[1] = sums[2] = sums[3] = 0
    return gradient
