"""A 32-bit integer for kernels, since Numba's own arithmetic is in 64 bits, which a GPU does in two steps.

Whatever is computed from an `Index` is an `Index`. Where a number may pass 2^31, `np.int64` widens it first.
"""

import operator
from collections.abc import Callable
from typing import Any

from numba.core import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from densa.engine.jit.pointers import StructPointer


class Index(types.Integer):  # type: ignore[misc]
    """Numba takes it for none of its own integers, so only the rules below apply to it."""


class IndexedStructPointer(StructPointer):
    """Points to a structure whose `int` fields are from 0 to 2^31. Kernels use only their low halves."""

    def field_type(self, name: str) -> Any:
        return INDEX if self.struct._kinds_[name] is int else super().field_type(name)


INDEX = Index("intc", 32, signed=True)  # Numba asks NumPy for the dtype of this name
register_model(Index)(models.IntegerModel)
register_model(IndexedStructPointer)(models.OpaqueModel)


def _support(function: Callable[..., Any], result: Any, operand: Any = INDEX) -> None:
    """Cast the integers of a call to `operand`, if one of them is an `Index`."""

    class Typing(AbstractTemplate):  # type: ignore[misc]
        key, metadata = function, {"target": "cuda"}  # a target puts it before Numba's own rules

        def generic(self, arguments: Any, keywords: Any) -> Any:
            applies = INDEX in arguments and all(isinstance(argument, types.Integer) for argument in arguments)
            return result(*[operand] * len(arguments)) if applies else None

    infer_global(function, types.Function(Typing))


def _support_operator(name: str, result: Any, instruction: str, *options: str) -> None:
    function = getattr(operator, f"__{name}__")
    _support(function, result)
    lower_builtin(function, Index, Index)(lambda _, builder, __, pair: getattr(builder, instruction)(*options, *pair))


_ARITHMETIC = {"add": "add", "sub": "sub", "mul": "mul", "and": "and_", "xor": "xor", "lshift": "shl", "rshift": "ashr"}
for _name, _instruction in _ARITHMETIC.items():
    _support_operator(_name, INDEX, _instruction)
    _support_operator(f"i{_name}", INDEX, _instruction)
for _name, _symbol in {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    _support_operator(_name, types.boolean, "icmp_signed", _symbol)
_support(min, INDEX)
_support(max, INDEX)
_support(range, types.range_state32_type, types.int32)
