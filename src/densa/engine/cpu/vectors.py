"""The host's SIMD vector: loads, stores, and formulas applied to whole matrices."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from densa.engine.cpu.host import VECTOR_BYTES
from densa.engine.jit.formulas import Formula, Vector, cases, emit_formula, lane_numbers
from densa.engine.jit.pointers import I32, I64, call, emitter, returns
from densa.engine.jit.tracing import splat, suffix


def size_of(element: Any) -> int:
    if isinstance(element, ir.IntType):
        return int(element.width) // 8
    return {ir.HalfType(): 2, ir.FloatType(): 4, ir.DoubleType(): 8}[element]


def vector_of(element: Any) -> Any:
    return ir.VectorType(element, VECTOR_BYTES // size_of(element))


def emit_load(builder: Any, pointer: Any, count: Any = None, lanes: int | None = None) -> Any:
    """A vector from `pointer`. With `count`, only that many lanes are read, and the rest are 0."""
    element = pointer.type.pointee
    kind = ir.VectorType(element, lanes) if lanes else vector_of(element)
    address = builder.bitcast(pointer, kind.as_pointer())
    if count is None:
        return builder.load(address, align=1)
    mask = _first_lanes(builder, count, kind.count)
    return call(builder, f"llvm.masked.load.{suffix(kind)}.p0", kind, address, I32(1), mask, kind(None))


def emit_store(builder: Any, pointer: Any, value: Any, count: Any = None) -> None:
    address = builder.bitcast(pointer, value.type.as_pointer())
    if count is None:
        builder.store(value, address, align=1)
    else:
        mask = _first_lanes(builder, count, value.type.count)
        call(builder, f"llvm.masked.store.{suffix(value.type)}.p0", ir.VoidType(), value, address, I32(1), mask)


def _first_lanes(builder: Any, count: Any, lanes: int) -> Any:
    numbers = lane_numbers(lanes)
    return builder.icmp_signed("<", numbers, splat(builder, count, numbers.type))


def emit_total(builder: Any, value: Any) -> Any:
    """The sum of the lanes as a float64, added in halves."""
    while (half := value.type.count // 2) > 0:
        halves = [ir.VectorType(I32, half)(list(range(start, start + half))) for start in (0, half)]
        value = builder.fadd(*(builder.shuffle_vector(value, value, lanes) for lanes in halves))
    return builder.fpext(builder.extract_element(value, I32(0)), ir.DoubleType())


@contextmanager
def loop(builder: Any, stop: Any, step: int = 1) -> Iterator[Any]:
    """Emit `for index in range(0, stop, step)`. It is never unrolled: that would only lengthen compilation."""
    with cgutils.for_range_slice(builder, I64(0), stop, I64(step)) as (index, _):
        yield index
        last = builder.block
    module = builder.module
    options = ir.MDValue(module, [], name=str(len(module.metadata)))
    options.operands = (options, module.add_metadata(["llvm.loop.unroll.disable"]))
    last.terminator.set_metadata("llvm.loop", options)


def like_first(first: Any, *others: Any) -> Vector:
    """The host's vector of what the pointer `first` points to."""
    return Vector(first.dtype, 8 * VECTOR_BYTES // first.dtype.bitwidth)


load = emitter(like_first)(emit_load)
store = returns(types.none)(emit_store)
total = returns(types.float64)(emit_total)


@returns(types.int64)
def lanes_of(builder: Any, pointer: Any) -> Any:
    """How many of what `pointer` points to fill a vector."""
    return I64(vector_of(pointer.type.pointee).count)


@emitter(like_first)
def zeros_like(builder: Any, pointer: Any) -> Any:
    return vector_of(pointer.type.pointee)(None)


@emitter(like_first)
def ones_below(builder: Any, pointer: Any, count: Any) -> Any:
    """1 in the first `count` lanes, and 0 in the others."""
    kind = vector_of(pointer.type.pointee)
    return builder.uitofp(_first_lanes(builder, count, kind.count), kind)


def emit_prefetch(builder: Any, pointer: Any, level: int = 2) -> None:
    """Ask for a line to be brought into the cache of that level."""
    address = builder.bitcast(pointer, ir.IntType(8).as_pointer())
    call(builder, "llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(4 - level), I32(1))


prefetch = returns(types.none)(emit_prefetch)


def elementwise(functions: Iterable[Formula], n_written: int, n_summed: int = 0) -> Any:
    """An intrinsic `(number, n_rows, n_columns, stride, *arguments)` that runs that formula over matrices.

    Pointer arguments are matrices of the one shape and stride, with columns rounded up to whole vectors; the others are
    scalars. The first `n_written` results replace the first matrices. The next `n_summed` are summed and returned.
    """
    options = list(enumerate(functions))

    @returns(types.UniTuple(types.float64, n_summed) if n_summed else types.none)
    def apply(builder: Any, number: Any, n_rows: Any, n_columns: Any, stride: Any, *arguments: Any) -> Any:
        kind = vector_of(arguments[0].type.pointee)
        sums = [cgutils.alloca_once_value(builder, kind(None)) for _ in range(n_summed)]
        for function in cases(builder, number, options):
            with loop(builder, n_rows) as row, loop(builder, n_columns, kind.count) as column:
                at = builder.add(builder.mul(row, stride), column)
                values = [emit_load(builder, builder.gep(a, [at])) if a.type.is_pointer else a for a in arguments]
                results = emit_formula(builder, function, values)
                for pointer, old, new in zip(arguments[:n_written], values, results, strict=False):
                    if new is not old:
                        # Unfenced, a choice between a constant and the old value becomes a masked store, which
                        # takes AMD's AVX2 processors some twenty cycles.
                        fenced = call(builder, f"llvm.arithmetic.fence.{suffix(kind)}", kind, new)
                        emit_store(builder, builder.gep(pointer, [at]), fenced)
                for slot, term in zip(sums, results[n_written:], strict=False):
                    builder.store(builder.fadd(builder.load(slot), term, flags=["contract"]), slot)
        return tuple(emit_total(builder, builder.load(slot)) for slot in sums) or None

    return apply
