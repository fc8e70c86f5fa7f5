"""Raw pointers and pointers to a `Struct`, as Numba types.

Kernels take these rather than arrays: `p + n` is a free slice, and there is far less for Numba to compile.
"""

import ctypes
import operator
from collections.abc import Callable
from functools import wraps
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr, infer_global
from numba.extending import (
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    type_callable,
)

from densa.engine.jit.structs import Struct

I1, I8, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 32, 64))


class Pointer(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"{dtype}*")


class StructPointer(types.Type):  # type: ignore[misc]
    def __init__(self, struct: type[Struct], real: Any) -> None:
        self.struct, self.real = struct, real
        super().__init__(f"{struct.__module__}.{struct.__name__}<{real}>*")

    def field_type(self, name: str) -> Any:
        kind = self.struct._kinds_[name]
        if isinstance(kind, str):
            return Pointer(self.real if kind == "real" else getattr(types, kind))
        return {int: types.int64, float: types.float64}.get(kind) or StructPointer(kind, self.real)


@register_model(Pointer)
@register_model(StructPointer)
class _AddressModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, numba_type: Any) -> None:
        item = manager.lookup(numba_type.dtype).get_data_type() if isinstance(numba_type, Pointer) else I8
        super().__init__(manager, numba_type, item.as_pointer())


def builtin(original: Callable[..., Any], result: Callable[..., Any], lower: Callable[..., Any]) -> Any:
    """A stand-in for `original` that compiled code can call. Its type is `result(*argument_types)`."""

    @wraps(original)
    def function(*arguments: Any) -> None:
        raise TypeError(f"{original.__name__} can be called only from compiled code")

    class Typing(AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            plain = [types.unliteral(argument) for argument in arguments]
            return result(*plain)(*plain)

    infer_global(function, types.Function(Typing))
    lower_builtin(function, types.VarArg(types.Any))(lower)
    return function


def emitter(result: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Make an intrinsic of `emit(builder, *values)`. Its type is `result(*argument_types)`. Integers are int64."""

    def decorate(emit: Callable[..., Any]) -> Any:
        def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = [
                context.cast(builder, value, kind, types.int64) if isinstance(kind, types.Integer) else value
                for kind, value in zip(signature.args, arguments, strict=True)
            ]
            value = emit(builder, *values)
            if isinstance(value, tuple):
                return context.make_tuple(builder, signature.return_type, value)
            return context.get_dummy_value() if value is None else value

        return builtin(emit, result, lower)

    return decorate


def returns(numba_type: Any) -> Callable[[Callable[..., Any]], Any]:
    """`emitter`, for a result of fixed type."""
    return emitter(lambda *arguments: numba_type)


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Call an LLVM intrinsic or a C function by name."""
    declared = builder.module.globals.get(name)
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(declared or ir.Function(builder.module, signature, name), arguments)


def struct_at(struct: type[Struct]) -> Any:
    """An intrinsic `(address, real)` that points to a `struct` whose Reals have the type of `real`."""

    @emitter(lambda address, real: StructPointer(struct, real))
    def point(builder: Any, address: Any, real: Any) -> Any:
        return builder.inttoptr(address, I8.as_pointer())

    return point


@returns(types.boolean)
def present(builder: Any, pointer: Any) -> Any:
    """Whether `pointer` is not null."""
    return builder.icmp_unsigned("!=", pointer, pointer.type(None))


@type_callable(operator.add)
def _type_offset(context: Any) -> Any:
    return lambda base, count: base if isinstance(base, Pointer) and isinstance(count, types.Integer) else None


@type_callable(operator.getitem)
def _type_getitem(context: Any) -> Any:
    def typer(base: Any, index: Any) -> Any:
        return base.dtype if isinstance(base, Pointer) else base if isinstance(base, StructPointer) else None

    return typer


@type_callable(operator.setitem)
def _type_setitem(context: Any) -> Any:
    return lambda base, index, value: types.none if isinstance(base, Pointer) else None


@lower_builtin(operator.add, Pointer, types.Integer)
@lower_builtin(operator.getitem, StructPointer, types.Integer)
def _offset(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    base = signature.args[0]
    count = context.cast(builder, arguments[1], signature.args[1], types.int64)
    if isinstance(base, StructPointer):
        count = builder.mul(count, I64(ctypes.sizeof(base.struct)))
    return builder.gep(arguments[0], [count])


@lower_builtin(operator.getitem, Pointer, types.Integer)
def _getitem(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.load(_offset(context, builder, signature, arguments))


@lower_builtin(operator.setitem, Pointer, types.Integer, types.Any)
def _setitem(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    value = context.cast(builder, arguments[2], signature.args[2], signature.args[0].dtype)
    builder.store(value, _offset(context, builder, signature, arguments))
    return context.get_dummy_value()


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = StructPointer

    def generic_resolve(self, pointer: StructPointer, name: str) -> Any:
        return pointer.field_type(name)


def _field(context: Any, builder: Any, pointer: StructPointer, value: Any, name: str) -> Any:
    address = builder.gep(value, [I64(getattr(pointer.struct, name).offset)])
    return builder.bitcast(address, context.get_value_type(pointer.field_type(name)).as_pointer())


@lower_getattr_generic(StructPointer)
def _getattr(context: Any, builder: Any, pointer: StructPointer, value: Any, name: str) -> Any:
    return builder.load(_field(context, builder, pointer, value, name))


@lower_setattr_generic(StructPointer)
def _setattr(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    pointer, given = signature.args
    value = context.cast(builder, arguments[1], given, pointer.field_type(name))
    builder.store(value, _field(context, builder, pointer, arguments[0], name))
