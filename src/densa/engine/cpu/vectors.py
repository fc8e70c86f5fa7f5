"""The host's SIMD vector as a Numba type, and NumPy formulas compiled to work on it."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable

from densa.engine.cpu.host import VECTOR_BYTES
from densa.engine.cpu.pointers import I32, I64, call, emitter, returns
from densa.engine.cpu.tracing import Traced, splat, suffix

Formula = Callable[..., Any]


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"vector<{dtype}>")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector_of(manager.lookup(vector.dtype).get_value_type()))


def size_of(element: Any) -> int:
    if isinstance(element, ir.IntType):
        return int(element.width) // 8
    return {ir.HalfType(): 2, ir.FloatType(): 4, ir.DoubleType(): 8}[element]


def vector_of(element: Any) -> Any:
    return ir.VectorType(element, VECTOR_BYTES // size_of(element))


def lane_numbers(count: int) -> Any:
    return ir.VectorType(I32, count)(list(range(count)))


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


def cases(builder: Any, selector: Any, options: Iterable[tuple[int, Any]]) -> Iterator[Any]:
    """Emit a switch. Yields each option with the builder inside the branch for its number."""
    end = builder.append_basic_block("switch.end")
    switch = builder.switch(selector, end)
    for number, option in options:
        builder.position_at_end(builder.append_basic_block("switch.case"))
        switch.add_case(I64(number), builder.block)
        yield option
        builder.branch(end)
    builder.position_at_end(end)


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


def _like_first(first: Any, *others: Any) -> Any:
    return Vector(first.dtype)


load = emitter(_like_first)(emit_load)
store = returns(types.none)(emit_store)
total = returns(types.float64)(emit_total)


@returns(types.int64)
def lanes_of(builder: Any, pointer: Any) -> Any:
    """How many of what `pointer` points to fill a vector."""
    return I64(vector_of(pointer.type.pointee).count)


@emitter(_like_first)
def zeros_like(builder: Any, pointer: Any) -> Any:
    return vector_of(pointer.type.pointee)(None)


@emitter(_like_first)
def ones_below(builder: Any, pointer: Any, count: Any) -> Any:
    """1 in the first `count` lanes, and 0 in the others."""
    kind = vector_of(pointer.type.pointee)
    return builder.uitofp(_first_lanes(builder, count, kind.count), kind)


@returns(types.none)
def prefetch(builder: Any, pointer: Any) -> None:
    address = builder.bitcast(pointer, ir.IntType(8).as_pointer())
    call(builder, "llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(2), I32(1))


def _traced(builder: Any, values: Sequence[Any], kind: Any) -> list[Traced]:
    return [Traced(builder, value if value.type == kind else splat(builder, value, kind)) for value in values]


def _emit_formula(builder: Any, function: Formula, values: Sequence[Any]) -> list[Any]:
    """Apply `function` to vectors and scalars, at least one of them a vector."""
    kind = next(value.type for value in values if isinstance(value.type, ir.VectorType))
    arguments = _traced(builder, values, kind)
    results = function(*arguments)
    return [arguments[0].operand(result) for result in (results if isinstance(results, tuple) else (results,))]


def _vectors(count: int) -> Callable[..., Any]:
    def result(*arguments: Any) -> Any:
        vector = next((argument for argument in arguments if isinstance(argument, Vector)), None)
        return vector if count == 1 else types.UniTuple(vector, count)

    return result


def formula(function: Formula, n_results: int = 1) -> Any:
    """`function` as an intrinsic on vectors. Scalar arguments go into every lane."""

    @emitter(_vectors(n_results))
    def apply(builder: Any, *values: Any) -> Any:
        results = _emit_formula(builder, function, values)
        return results[0] if n_results == 1 else tuple(results)

    return apply


def choice_of(functions: Iterable[Formula], n_results: int) -> Any:
    """An intrinsic `(number, vector, *arguments)` that applies the formula of that number."""
    options = list(enumerate(functions))

    @emitter(_vectors(n_results))
    def apply(builder: Any, number: Any, *values: Any) -> Any:
        slots = [cgutils.alloca_once(builder, values[0].type) for _ in range(n_results)]
        for function in cases(builder, number, options):
            for slot, result in zip(slots, _emit_formula(builder, function, values), strict=True):
                builder.store(result, slot)
        return tuple(builder.load(slot) for slot in slots)

    return apply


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
                results = _emit_formula(builder, function, values)
                for pointer, old, new in zip(arguments[:n_written], values, results, strict=False):
                    if new is not old:
                        emit_store(builder, builder.gep(pointer, [at]), new)
                for slot, term in zip(sums, results[n_written:], strict=False):
                    builder.store(builder.fadd(builder.load(slot), term, flags=["contract"]), slot)
        return tuple(emit_total(builder, builder.load(slot)) for slot in sums) or None

    return apply


def _support(operation: Formula) -> None:
    type_callable(operation)(lambda context: lambda left, right: _vectors(1)(left, right))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _emit_formula(builder, operation, values)[0]

    for pair in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(operation, *pair)(emit)


for _operation in (operator.add, operator.sub, operator.mul, operator.truediv):
    _support(_operation)
