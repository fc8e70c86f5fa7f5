"""A short vector as a Numba type, and NumPy formulas compiled to work on it, for any device."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable

from densa.engine.jit.pointers import I32, I64, emitter
from densa.engine.jit.tracing import Traced, splat
from densa.engine.maths.activations import dropout_gain

Formula = Callable[..., Any]


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"vector<{lanes} x {dtype}>")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes))


def lane_numbers(count: int) -> Any:
    return ir.VectorType(I32, count)(list(range(count)))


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


def _traced(builder: Any, values: Sequence[Any], kind: Any) -> list[Traced]:
    return [Traced(builder, value if value.type == kind else splat(builder, value, kind)) for value in values]


def emit_formula(builder: Any, function: Formula, values: Sequence[Any]) -> list[Any]:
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
        results = emit_formula(builder, function, values)
        return results[0] if n_results == 1 else tuple(results)

    return apply


def choice_of(functions: Iterable[Formula], n_results: int) -> Any:
    """An intrinsic `(number, vector, *arguments)` that applies the formula of that number."""
    options = list(enumerate(functions))

    @emitter(_vectors(n_results))
    def apply(builder: Any, number: Any, *values: Any) -> Any:
        slots = [cgutils.alloca_once(builder, values[0].type) for _ in range(n_results)]
        for function in cases(builder, number, options):
            for slot, result in zip(slots, emit_formula(builder, function, values), strict=True):
                builder.store(result, slot)
        return tuple(builder.load(slot) for slot in slots)

    return apply


@emitter(lambda like, *others: like)
def dropout_gains(builder: Any, like: Any, first_unit: Any, key: Any, cutoff: Any, gain: Any) -> Any:
    """`dropout_gain` for the units from `first_unit` on, as a vector of the type of `like`."""
    real = like.type
    lanes = lane_numbers(real.count)
    counter, key, cutoff = (Traced(builder, splat(builder, x, lanes.type), real) for x in (first_unit, key, cutoff))
    return dropout_gain(counter + counter.wrap(lanes), key, cutoff, Traced(builder, splat(builder, gain, real))).value


def _support(operation: Formula) -> None:
    type_callable(operation)(lambda context: lambda left, right: _vectors(1)(left, right))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit_formula(builder, operation, values)[0]

    for pair in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
        lower_builtin(operation, *pair)(emit)


for _operation in (operator.add, operator.sub, operator.mul, operator.truediv):
    _support(_operation)
