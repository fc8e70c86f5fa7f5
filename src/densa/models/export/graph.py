"""Writing an ONNX graph as if it were arithmetic on arrays."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

import densa
from densa._util.types import Array
from densa.errors import InputError

OPSET, ML_OPSET, IR_VERSION = 20, 4, 9
MAX_BYTES = 2_100_000_000

Tensor = Any
"""A `GraphValue`, on its way through NumPy's functions, whose own annotations know only arrays."""


_ARITHMETIC = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.divide: "Div",
    np.matmul: "MatMul",
    np.maximum: "Max",
    np.minimum: "Min",
    np.negative: "Neg",
    np.absolute: "Abs",
    np.floor: "Floor",
    np.sqrt: "Sqrt",
    np.exp: "Exp",
    np.log: "Log",
    np.sign: "Sign",
    np.tanh: "Tanh",
    np.sin: "Sin",
    np.cos: "Cos",
}
_TESTS = {
    np.equal: "Equal",
    np.less: "Less",
    np.less_equal: "LessOrEqual",
    np.greater: "Greater",
    np.greater_equal: "GreaterOrEqual",
    np.isnan: "IsNaN",
}
_REDUCTIONS: dict[object, str] = {np.max: "ReduceMax", np.sum: "ReduceSum"}
# ONNX Runtime lacks these, or has them for float32 only.
_FORMULAS: dict[object, Callable[..., Tensor]] = {
    np.floor_divide: lambda x, y: np.floor(x / y),
    np.remainder: lambda x, y: x - x // y * y,
    np.expm1: lambda x: np.exp(x) - 1,
    np.sinh: lambda x: (np.exp(x) - np.exp(-x)) / 2,
    np.arcsinh: lambda x: np.sign(x) * np.log(np.abs(x) + np.sqrt(x * x + 1)),
    np.cosh: lambda x: (np.exp(x) + np.exp(-x)) / 2,
    np.clip: lambda x, low, high: np.minimum(np.maximum(x, low), high),
}


class GraphValue(NDArrayOperatorsMixin):
    """A tensor in a graph. NumPy expressions on it add nodes, so densa's own formulas export themselves.

    Numbers and arrays that meet it in an operation take its dtype.
    """

    def __init__(self, graph: "Graph", name: str, dtype: DTypeLike) -> None:
        self.graph, self.name, self.dtype = graph, name, np.dtype(dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: object, **options: object) -> Tensor:
        if ufunc in _FORMULAS:
            return _FORMULAS[ufunc](*operands)
        op_type, dtype = (_TESTS[ufunc], bool) if ufunc in _TESTS else (_ARITHMETIC[ufunc], self.dtype)
        return self.graph.node(op_type, [self.like(operand) for operand in operands], dtype)

    def __array_function__(
        self, function: object, types: object, arguments: Sequence[Tensor], options: dict[str, int]
    ) -> Tensor:
        if function in _REDUCTIONS:
            return self.indexed(_REDUCTIONS[function], [options["axis"]], keepdims=int(options["keepdims"]))
        if function is not np.where:
            return _FORMULAS[function](*arguments)
        condition, *choices = arguments
        model = next((choice for choice in choices if isinstance(choice, GraphValue)), None)
        model = self.graph.constant(choices[0], np.float32) if model is None else model
        condition = condition if isinstance(condition, GraphValue) else self.graph.constant(condition, bool)
        return self.graph.node("Where", [condition, *map(model.like, choices)], model.dtype)

    def like(self, other: object) -> "GraphValue":
        return other if isinstance(other, GraphValue) else self.graph.constant(other, self.dtype)

    def op(self, op_type: str, *others: object, dtype: DTypeLike | None = None, **attributes: Any) -> "GraphValue":
        operands = [self, *map(self.like, others)]
        return self.graph.node(op_type, operands, self.dtype if dtype is None else dtype, **attributes)

    def cast(self, dtype: DTypeLike) -> "GraphValue":
        return self if self.dtype == dtype else self.op("Cast", dtype=dtype, to=_element_type(dtype))

    def indexed(self, op_type: str, *indices: ArrayLike, **attributes: Any) -> "GraphValue":
        """An operation whose other inputs are shapes, axes or positions."""
        return self.op(op_type, *(self.graph.constant(index, np.int64) for index in indices), **attributes)

    def reshape(self, *shape: int) -> "GraphValue":
        """0 keeps a dimension as it is, and -1 takes what is left."""
        return self.indexed("Reshape", shape)

    def transpose(self, *axes: int) -> "GraphValue":
        return self.op("Transpose", perm=axes)

    def take(self, positions: ArrayLike, axis: int) -> "GraphValue":
        return self.indexed("Gather", positions, axis=axis)

    def split(self, n_parts: int, **attributes: str) -> "GraphValue":
        """Split a column of strings, each of which has `n_parts` parts or more, into that many columns."""
        return self.op("StringSplit", maxsplit=n_parts - 1, **attributes).reshape(-1, n_parts)


class Graph:
    """The nodes, constants, inputs and outputs so far."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []

    def input(self, name: str, dtype: DTypeLike, *shape: int) -> GraphValue:
        """An input of any number of rows, each of `shape`."""
        self._inputs.append(helper.make_tensor_value_info(name, _element_type(dtype), ["rows", *shape]))
        return GraphValue(self, name, dtype)

    def output(self, name: str, value: GraphValue, *shape: int) -> None:
        while any(name == taken.name for taken in self._inputs):
            name += "_"
        self._nodes.append(helper.make_node("Identity", [value.name], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, _element_type(value.dtype), ["rows", *shape]))

    def constant(self, values: object, dtype: DTypeLike) -> GraphValue:
        name = f"densa/constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return GraphValue(self, name, dtype)

    def node(self, op_type: str, operands: list[GraphValue], dtype: DTypeLike, **attributes: Any) -> GraphValue:
        name = f"densa/{op_type}{len(self._nodes)}"
        outputs = [name, f"{name}/counts"] if op_type == "StringSplit" else [name]
        self._nodes.append(helper.make_node(op_type, [operand.name for operand in operands], outputs, **attributes))
        return GraphValue(self, name, dtype)

    def evaluate(self, inputs: dict[str, Array]) -> Any:
        """Work the outputs out with ONNX's own reference implementation."""
        return ReferenceEvaluator(self.serialise({})).run(None, inputs)

    def serialise(self, properties: dict[str, object]) -> bytes:
        # Formulas also work out things that no output needs, such as an activation's slope.
        needed, nodes = {output.name for output in self._outputs}, []
        for node in reversed(self._nodes):
            if node.output[0] in needed:
                needed.update(node.input)
                nodes.append(node)
        constants = [constant for constant in self._constants if constant.name in needed]
        if (size := sum(constant.ByteSize() for constant in constants)) > MAX_BYTES:
            raise InputError(f"The weights take {size / 2**30:.1f} GiB, and an ONNX file holds 2. Use a smaller model.")
        model = helper.make_model(
            helper.make_graph(nodes[::-1], "densa", self._inputs, self._outputs, constants),
            opset_imports=[helper.make_opsetid("", OPSET), helper.make_opsetid("ai.onnx.ml", ML_OPSET)],
            ir_version=IR_VERSION,
            producer_name="densa",
            producer_version=densa.__version__,
        )
        helper.set_model_props(model, {name: json.dumps(value) for name, value in properties.items()})
        onnx.checker.check_model(model)
        return bytes(model.SerializeToString())


def concatenate(values: list[GraphValue], axis: int = 1) -> GraphValue:
    return values[0].op("Concat", *values[1:], axis=axis)


def _element_type(dtype: DTypeLike) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
