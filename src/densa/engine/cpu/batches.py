"""Bring rows of any dtype and layout into the one buffer that the layers read."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from densa.engine.cpu.compiler import kernel
from densa.engine.cpu.host import CACHE_LINE, HAS_FLOAT16
from densa.engine.cpu.job import Job, Scratch, Source
from densa.engine.cpu.pointers import emitter, present
from densa.engine.cpu.vectors import (
    Vector,
    cases,
    emit_load,
    lanes_of,
    load,
    prefetch,
    size_of,
    store,
    total,
    vector_of,
    zeros_like,
)
from densa.engine.structs import Ints, Reals

# The first three are read a vector at a time, and the others an element at a time.
ELEMENTS = [np.dtype(code) for code in ("f4", "f8", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2")]
ELEMENTS = ELEMENTS if HAS_FLOAT16 else ELEMENTS[:-1]
N_VECTOR_ELEMENTS = 3
ROWS_AHEAD = 8
PREFETCH_BYTES = 512


def _read(builder: Any, element: Any, address: Any, target: Any, count: Any, dtypes: list[np.dtype[Any]]) -> Any:
    """Read numbers of dtype `dtypes[element]`, converted to the scalar or vector type `target`."""
    real = getattr(target, "element", target)
    slot = cgutils.alloca_once(builder, target)
    for dtype in cases(builder, element, enumerate(dtypes)):
        floats = {2: ir.HalfType(), 4: ir.FloatType(), 8: ir.DoubleType()}
        stored = floats[dtype.itemsize] if dtype.kind == "f" else ir.IntType(8 * dtype.itemsize)
        pointer = builder.bitcast(address, stored.as_pointer())
        value = builder.load(pointer, align=1) if target is real else emit_load(builder, pointer, count, target.count)
        if stored != real:
            resize = builder.fpext if dtype.itemsize < size_of(real) else builder.fptrunc
            value = {"f": resize, "u": builder.uitofp, "i": builder.sitofp}[dtype.kind](value, target)
        builder.store(value, slot)
    return builder.load(slot)


@emitter(lambda like, *others: Vector(like.dtype))
def _read_vector(builder: Any, like: Any, element: Any, address: Any, count: Any = None) -> Any:
    return _read(builder, element, address, vector_of(like.type.pointee), count, ELEMENTS[:N_VECTOR_ELEMENTS])


@emitter(lambda like, *others: like.dtype)
def _read_one(builder: Any, like: Any, element: Any, address: Any) -> Any:
    return _read(builder, element, address, like.type.pointee, None, ELEMENTS)


@kernel
def row_at(source: Source, order: Ints, position: int) -> int:
    """The row of the data at `position` in `order`."""
    position = order[position] if present(order) else position
    return source.index[position] if present(source.index) else position  # type: ignore[no-any-return]


@kernel
def gather(job: Job, source: Source, order: Ints, first: int, n_rows: int, batch: Reals) -> None:
    """batch[i, :] = data[row at first + i, :] * scale + shift, with zeros as padding. Flags a value that is not finite."""
    lanes, n_columns, stride = lanes_of(batch), job.layers.fan_in, job.layers.input_stride
    element, step, scale, shift = source.element, source.column_bytes, source.scale, source.shift
    adjacent = element < N_VECTOR_ELEMENTS and step == source.element_bytes
    reach = n_columns * step if n_columns * step < PREFETCH_BYTES else PREFETCH_BYTES
    check = zeros_like(batch)
    for i in range(n_rows):
        if adjacent and first + i + ROWS_AHEAD < source.n_rows:
            ahead = source.data + row_at(source, order, first + i + ROWS_AHEAD) * source.row_bytes
            for offset in range(0, reach + CACHE_LINE // 2, CACHE_LINE):
                prefetch(ahead + offset)
        row, line = source.data + row_at(source, order, first + i) * source.row_bytes, batch + i * stride
        if not adjacent:
            for j in range(n_columns):
                line[j] = _read_one(batch, element, row + j * step)
        row_check, j = zeros_like(batch), 0
        while j < n_columns:
            if not adjacent:
                x = load(line + j)
            elif j + lanes <= n_columns:
                x = _read_vector(batch, element, row + j * step)
            else:
                x = _read_vector(batch, element, row + j * step, n_columns - j)
            x = x * load(scale + j) + load(shift + j)
            store(line + j, x)
            row_check = row_check + (x - x)
            j += lanes
        check = check + row_check
    if total(check) != 0:
        job.suspect = 1


@kernel
def locate_rows(source: Source, order: Ints, first: int, n_rows: int, lists: Scratch) -> None:
    """Write to `lists` where each CSR row starts and ends."""
    for i in range(n_rows):
        row = row_at(source, order, first + i)
        start = source.row_starts[row]
        lists.starts[i], lists.ends[i] = start, source.row_starts[row + 1]
        prefetch(source.columns + start)
        prefetch(source.values + start)


@kernel
def sort_by_column(job: Job, first: int, n_rows: int) -> None:
    """Transpose a batch of the CSR training rows by a counting sort.

    Column `column_list[k]` gets the entries from `column_starts[k]` to `column_starts[k + 1]`. The list is every column
    in order, or for a lazy update just those that occur. `column_counts` is all zeros before and after.
    """
    source, counts, listed, starts = job.training, job.column_counts, job.column_list, job.column_starts
    columns, values, lazy = source.columns, source.values, job.lazy
    n_listed = 0 if lazy else job.layers.fan_in
    for i in range(n_rows):
        row = row_at(source, job.order, first + i)
        for entry in range(source.row_starts[row], source.row_starts[row + 1]):
            column = columns[entry]
            if lazy:
                listed[n_listed] = column
                n_listed += counts[column] == 0
            counts[column] += 1
    for k in range(n_listed):
        starts[k + 1] = starts[k] + counts[listed[k]]
        counts[listed[k]] = starts[k]
    sorted_rows, sorted_values = job.column_rows, job.column_values
    for i in range(n_rows):
        row = row_at(source, job.order, first + i)
        for entry in range(source.row_starts[row], source.row_starts[row + 1]):
            place = counts[columns[entry]]
            counts[columns[entry]] = place + 1
            sorted_rows[place], sorted_values[place] = i, values[entry]
    for k in range(n_listed):
        counts[listed[k]] = 0
    job.n_listed = n_listed
