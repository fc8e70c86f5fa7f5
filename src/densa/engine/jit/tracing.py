"""Turn a NumPy expression into vector instructions, by running it on stand-ins that emit LLVM."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numpy.lib.mixins import NDArrayOperatorsMixin

from densa.engine.jit.pointers import I32, call

_FLOAT_OPERATIONS = {np.add: "fadd", np.subtract: "fsub", np.multiply: "fmul", np.divide: "fdiv"}
_INTEGER_OPERATIONS = {
    np.add: "add",
    np.subtract: "sub",
    np.multiply: "mul",
    np.bitwise_xor: "xor",
    np.left_shift: "shl",
    np.right_shift: "lshr",
}
_COMPARISONS = {np.less: "<", np.less_equal: "<=", np.greater: ">", np.equal: "=="}


def suffix(vector: Any) -> str:
    """How LLVM spells a vector type in the names of its intrinsics."""
    return f"v{vector.count}{vector.element.intrinsic_name}"


def splat(builder: Any, scalar: Any, vector: Any) -> Any:
    """`scalar`, converted to the element type of `vector`, in every lane."""
    element = vector.element
    if isinstance(element, ir.IntType):
        scalar = builder.trunc(scalar, element)
    elif isinstance(scalar.type, ir.IntType):
        scalar = builder.sitofp(scalar, element)
    elif scalar.type != element:
        scalar = (builder.fpext if element == ir.DoubleType() else builder.fptrunc)(scalar, element)
    first = builder.insert_element(vector(ir.Undefined), scalar, I32(0))
    return builder.shuffle_vector(first, first, ir.VectorType(I32, vector.count)(None))


class Traced(NDArrayOperatorsMixin):
    """An LLVM vector that behaves as a NumPy array. Integer lanes are unsigned."""

    def __init__(self, builder: Any, value: Any, real: Any = None) -> None:
        self.builder, self.value = builder, value
        self.real = real or value.type  # what `np.where` gives when it chooses between two constants

    @property
    def info(self) -> "np.finfo[Any]":
        return np.finfo(np.float64 if self.value.type.element == ir.DoubleType() else np.float32)

    def wrap(self, value: Any) -> "Traced":
        return Traced(self.builder, value, self.real)

    def operand(self, other: Any, kind: Any = None) -> Any:
        kind = kind or self.value.type
        return other.value if isinstance(other, Traced) else kind([other] * kind.count)

    def bits(self) -> "Traced":
        integers = ir.VectorType(ir.IntType(self.info.bits), self.real.count)
        return self.wrap(self.builder.bitcast(self.value, integers))

    def as_real(self) -> "Traced":
        return self.wrap(self.builder.bitcast(self.value, self.real))

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function is not np.where:
            return NotImplemented
        mask, yes, no = arguments
        return self.wrap(self.builder.select(mask.value, self.operand(yes, self.real), self.operand(no, self.real)))

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any) -> Any:
        if ufunc in _COMPOSITES:
            return _COMPOSITES[ufunc](*inputs)
        builder, kind = self.builder, self.value.type
        values = [self.operand(value) for value in inputs]
        if isinstance(kind.element, ir.IntType):
            if ufunc in _COMPARISONS:
                return self.wrap(builder.icmp_unsigned(_COMPARISONS[ufunc], *values))
            return self.wrap(getattr(builder, _INTEGER_OPERATIONS[ufunc])(*values))
        if ufunc in _COMPARISONS:
            return self.wrap(builder.fcmp_ordered(_COMPARISONS[ufunc], *values))
        if ufunc is np.sqrt:
            return self.wrap(_square_root(builder, *values))
        # Fusing a multiply with an add is the only liberty taken with floating point.
        return self.wrap(getattr(builder, _FLOAT_OPERATIONS[ufunc])(*values, flags=["contract"]))


def _square_root(builder: Any, value: Any) -> Any:
    kind = value.type
    if not (builder.module.triple.startswith("nvptx") and kind.element == ir.FloatType()):
        return call(builder, f"llvm.sqrt.{suffix(kind)}", kind, value)
    # On a GPU the correctly rounded root is a subroutine, and this one, which is within two last bits, an instruction.
    for lane in map(I32, range(kind.count)):
        root = call(builder, "llvm.nvvm.sqrt.approx.ftz.f", kind.element, builder.extract_element(value, lane))
        value = builder.insert_element(value, root, lane)
    return value


def _polynomial(x: Any, coefficients: list[Any]) -> Any:
    """sum_k coefficients[k] * x^k by Estrin's scheme, whose steps wait less on each other than Horner's."""
    while len(coefficients) > 1:
        pairs = [low + high * x for low, high in zip(coefficients[::2], coefficients[1::2], strict=False)]
        coefficients, x = pairs + coefficients[2 * len(pairs) :], x * x
    return coefficients[0]


# log(2) in two parts. The first is short enough for its product with any exponent to be exact.
_LOG2_HIGH, _LOG2_LOW = 0.693359375, -2.1219444005469058e-4


def _exp_parts(x: Any) -> tuple[Any, Any]:
    """(2^n, e^r - 1), where x = n log(2) + r and |r| <= log(2) / 2. 2^n saturates at 0 and at infinity."""
    info = x.info
    x = np.minimum(np.maximum(x, (info.minexp - 1) * math.log(2)), info.maxexp * math.log(2))
    # Adding this rounds to an integer, and leaves the biased exponent in the low bits.
    rounder = 1.5 * 2.0**info.nmant + info.maxexp - 1
    rounded = x * math.log2(math.e) + rounder
    n = rounded - rounder
    r = n * -_LOG2_LOW + (n * -_LOG2_HIGH + x)
    degree = 7 if info.bits == 32 else 13
    growth = r * _polynomial(r, [1 / math.factorial(k) for k in range(1, degree + 1)])
    return (rounded.bits() << info.nmant).as_real(), growth


def _exp(x: Traced) -> Any:
    power, growth = _exp_parts(x)
    return power * (growth + 1.0)


def _expm1(x: Traced) -> Any:
    """For x below the point of overflow."""
    power, growth = _exp_parts(x)
    return power * growth + (power - 1.0)


def _tanh(x: Traced) -> Any:
    grown = _expm1(np.minimum(x + x, 40.0))
    return grown / (grown + 2.0)


def _log(x: Traced) -> Any:
    """For normal x > 0: x = 2^n m with m within sqrt(2) of 1, and log(m) = 2 atanh((m - 1) / (m + 1))."""
    info = x.info
    exponent = (x * math.sqrt(2)).bits() >> info.nmant
    m = (x.bits() - ((exponent - (info.maxexp - 1)) << info.nmant)).as_real()
    n = x.wrap(x.builder.sitofp(exponent.value, x.real)) - (info.maxexp - 1.0)
    s = (m - 1.0) / (m + 1.0)
    series = _polynomial(s * s, [2 / (2 * k + 1) for k in range(5 if info.bits == 32 else 11)])
    # x - x carries a NaN through.
    return n * _LOG2_HIGH + (n * _LOG2_LOW + (s * series + (x - x)))


_COMPOSITES: dict[Any, Any] = {
    np.exp: _exp,
    np.expm1: _expm1,
    np.tanh: _tanh,
    np.log: _log,
    np.negative: lambda x: x * -1.0,
    # Both keep a NaN in their first argument.
    np.minimum: lambda x, limit: np.where(x > limit, limit, x),
    np.maximum: lambda x, limit: np.where(x < limit, limit, x),
}
