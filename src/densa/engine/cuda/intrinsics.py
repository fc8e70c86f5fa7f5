"""The operations that kernels are made of, as NVVM IR.

Numbers travel as vectors, which keep their dtype: a quad is 4 adjacent numbers, and a tile is a quad from each of 4
rows. A quad's address is a multiple of 16 bytes, so that it moves in one instruction.
"""

from collections.abc import Callable
from functools import cache
from itertools import product
from typing import Any, TypeVar, cast

from llvmlite import ir
from numba.core import types
from numba.cuda.compiler import compile_cuda

from densa.engine.jit.formulas import Vector, choice_of, dropout_gains, formula
from densa.engine.jit.pointers import (
    I8,
    I32,
    I64,
    Pointer,
    StructPointer,
    builtin,
    call,
    emitter,
    present,
    returns,
    struct_at,
)
from densa.engine.jit.structs import Struct

__all__ = ["choice_of", "dropout_gains", "formula", "present", "struct_at"]

F = TypeVar("F", bound=Callable[..., Any])
FAN = 16  # a block's sums are formed this many terms at a time
THREADS = FAN * FAN  # per block
SHARED_SPACE = 3
OLDEST_CAPABILITY = (7, 0)  # the first with the memory ordering that `signal` and `observe` rely on


def device(function: F) -> F:
    """Make `function` callable from kernels. Unlike `cuda.jit`, this compiles where there is no card."""

    @cache
    def compiled(*arguments: Any) -> Any:
        return compile_cuda(function, None, arguments, forceinline=True, cc=OLDEST_CAPABILITY)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = compiled(*signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal_no_propagate(builder, result.fndesc, signature, values)[1]

    return cast(F, builtin(function, lambda *arguments: compiled(*arguments).signature.return_type, lower))


def _assembly(builder: Any, result: Any, text: str, constraints: str, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.asm(kind, text, constraints + ",~{memory}", arguments, side_effect=True)


def _special(name: str) -> Any:
    @returns(types.int64)
    def read(builder: Any) -> Any:
        return builder.zext(call(builder, f"llvm.nvvm.read.ptx.sreg.{name}", I32), I64)

    return read


thread, block, n_blocks = _special("tid.x"), _special("ctaid.x"), _special("nctaid.x")


@returns(types.int64)
def nanoseconds(builder: Any) -> Any:
    return _assembly(builder, I64, "mov.u64 $0, %globaltimer;", "=l")


@returns(types.none)
def sync(builder: Any) -> None:
    call(builder, "llvm.nvvm.barrier0", ir.VoidType())


@returns(types.boolean)
def sync_any(builder: Any, condition: Any) -> Any:
    """`sync`, which also tells whether `condition` holds in any thread of the block."""
    return builder.icmp_signed("!=", call(builder, "llvm.nvvm.barrier0.or", I32, builder.zext(condition, I32)), I32(0))


@returns(types.none)
def signal(builder: Any, counter: Any) -> None:
    """Add 1, so that whoever observes it also sees all that this block wrote before its last `sync`."""
    _assembly(builder, ir.VoidType(), "red.release.gpu.add.u64 [$0], 1;", "l", counter)


@returns(types.int64)
def observe(builder: Any, counter: Any) -> Any:
    return _assembly(builder, I64, "ld.acquire.gpu.u64 $0, [$1];", "=l,l", counter)


@returns(types.none)
def prefetch(builder: Any, pointer: Any) -> None:
    """Bring a line of global memory into the L2 cache."""
    _assembly(builder, ir.VoidType(), "prefetch.L2 [$0];", "l", pointer)


def _atomic(operation: str) -> Any:
    @emitter(lambda pointer, value: pointer.dtype)
    def apply(builder: Any, pointer: Any, value: Any) -> Any:
        return builder.atomic_rmw(operation, pointer, builder.trunc(value, pointer.type.pointee), "monotonic")

    return apply


atomic_add, atomic_max, atomic_exchange = _atomic("add"), _atomic("max"), _atomic("xchg")


@returns(types.UniTuple(types.int64, 2))
def divide(builder: Any, top: Any, bottom: Any) -> Any:
    """`divmod` for counts below 2^32, at a fraction of the cost."""
    quotient = builder.zext(builder.udiv(builder.trunc(top, I32), builder.trunc(bottom, I32)), I64)
    return quotient, builder.sub(top, builder.mul(quotient, bottom))


# Addresses.


def _shared(builder: Any, offset: Any, item: Any) -> Any:
    memory = builder.module.globals.get("shared_memory")
    if memory is None:
        memory = ir.GlobalVariable(builder.module, ir.ArrayType(I8, 0), "shared_memory", SHARED_SPACE)
        memory.linkage, memory.align = "external", 16
    return builder.bitcast(builder.gep(builder.addrspacecast(memory, I8.as_pointer()), [offset]), item.as_pointer())


def _llvm(dtype: Any) -> Any:
    return {types.float32: ir.FloatType(), types.float64: ir.DoubleType()}.get(dtype) or ir.IntType(dtype.bitwidth)


def shared_pointer(kind: str) -> Any:
    """An intrinsic `(job, offset)` that points to numbers of `kind`, that many bytes into the block's shared memory."""

    def result(job: Any, offset: Any) -> Any:
        return Pointer(job.real if kind == "real" else getattr(types, kind))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _shared(builder, values[1], _llvm(signature.return_type.dtype))

    return builtin(lower, result, lower)


def shared_struct(struct: type[Struct]) -> Any:
    """An intrinsic `(real)` that points to a `struct` at the start of shared memory."""

    @emitter(lambda real: StructPointer(struct, real))
    def point(builder: Any, real: Any) -> Any:
        return _shared(builder, I64(0), I8)

    return point


def struct_after(struct: type[Struct], offset: int) -> Any:
    """An intrinsic `(job)` that points to the `struct` that is `offset` bytes after `job`."""

    @emitter(lambda job: StructPointer(struct, job.real))
    def point(builder: Any, job: Any) -> Any:
        return builder.gep(job, [I64(offset)])

    return point


@emitter(lambda job, offset: Pointer(types.float64))
def doubles_after(builder: Any, job: Any, offset: Any) -> Any:
    return builder.bitcast(builder.gep(job, [offset]), ir.DoubleType().as_pointer())


@emitter(lambda address: Pointer(types.int64))
def words_at(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, I64.as_pointer())


# Vectors.


def _lanes(builder: Any, vector: Any) -> list[Any]:
    return [builder.extract_element(vector, I32(lane)) for lane in range(vector.type.count)]


def _vector(builder: Any, lanes: list[Any]) -> Any:
    vector = ir.VectorType(lanes[0].type, len(lanes))(ir.Undefined)
    for lane, value in enumerate(lanes):
        vector = builder.insert_element(vector, value, I32(lane))
    return vector


def _quad_address(builder: Any, pointer: Any, row: int, stride: Any) -> Any:
    start = builder.gep(pointer, [builder.mul(stride, I64(row))])
    return builder.bitcast(start, ir.VectorType(pointer.type.pointee, 4).as_pointer())


def _load(builder: Any, pointer: Any, stride: Any, n_rows: int) -> Any:
    quads = [builder.load(_quad_address(builder, pointer, row, stride), align=16) for row in range(n_rows)]
    return _vector(builder, [lane for quad in quads for lane in _lanes(builder, quad)])


@emitter(lambda pointer: Vector(pointer.dtype, 1))
def load_one(builder: Any, pointer: Any) -> Any:
    return _vector(builder, [builder.load(pointer)])


@emitter(lambda pointer: Vector(pointer.dtype, 4))
def load_quad(builder: Any, pointer: Any) -> Any:
    return _load(builder, pointer, I64(0), 1)


@emitter(lambda pointer, stride: Vector(pointer.dtype, 16))
def load_tile(builder: Any, pointer: Any, stride: Any) -> Any:
    return _load(builder, pointer, stride, 4)


@emitter(lambda like, pointer, stride: like)
def load_like(builder: Any, like: Any, pointer: Any, stride: Any) -> Any:
    return _load(builder, pointer, stride, like.type.count // 4)


@emitter(lambda pointer, like: Vector(like.dtype, 4))
def load_bytes(builder: Any, pointer: Any, like: Any) -> Any:
    """Four bytes as a quad of what `like` points to."""
    word = builder.load(builder.bitcast(pointer, I32.as_pointer()), align=4)
    parts = [builder.and_(builder.lshr(word, I32(8 * lane)), I32(255)) for lane in range(4)]
    return _vector(builder, [builder.uitofp(part, like.type.pointee) for part in parts])


@returns(types.none)
def store(builder: Any, pointer: Any, vector: Any, stride: Any = I64(0)) -> None:  # noqa: B008
    lanes = _lanes(builder, vector)
    if len(lanes) == 1:
        builder.store(lanes[0], pointer)
    for row in range(len(lanes) // 4):
        quad = _vector(builder, lanes[4 * row : 4 * row + 4])
        builder.store(quad, _quad_address(builder, pointer, row, stride), align=16)


def _constant(values: list[float]) -> Any:
    """An intrinsic `(pointer)` that gives these values, in the dtype of what `pointer` points to."""

    @emitter(lambda pointer: Vector(pointer.dtype, len(values)))
    def make(builder: Any, pointer: Any) -> Any:
        return ir.VectorType(pointer.type.pointee, len(values))(values)

    return make


zero, zero_quad, zero_tile = _constant([0.0]), _constant([0.0] * 4), _constant([0.0] * 16)
quad_columns, tile_rows = _constant([0.0, 1.0, 2.0, 3.0]), _constant([float(lane // 4) for lane in range(16)])


@emitter(lambda pointer, *values: Vector(pointer.dtype, 4))
def quad(builder: Any, pointer: Any, *values: Any) -> Any:
    """Four float64 numbers, in the dtype of what `pointer` points to."""
    return _vector(builder, [builder.fptrunc(value, pointer.type.pointee) for value in values])


@emitter(lambda *quads: Vector(quads[0].dtype, 16))
def tile(builder: Any, *quads: Any) -> Any:
    return _vector(builder, [lane for quad in quads for lane in _lanes(builder, quad)])


@returns(types.float64)
def total(builder: Any, vector: Any) -> Any:
    lanes = _lanes(builder, vector)
    while len(lanes) > 1:
        lanes = [builder.fadd(left, right) for left, right in zip(lanes[::2], lanes[1::2], strict=True)]
    return builder.fpext(lanes[0], ir.DoubleType())


def _product(depth: int, a_lane: Callable[[int, int], int], b_lane: Callable[[int, int], int]) -> Any:
    """An intrinsic `(c, a, b)` that adds a[a_lane(i, k)] * b[b_lane(k, j)] to row i and column j of the tile c."""

    @emitter(lambda c, a, b: c)
    def add_product(builder: Any, *vectors: Any) -> Any:
        c, a, b = (_lanes(builder, vector) for vector in vectors)
        fma = f"llvm.fma.{c[0].type.intrinsic_name}"
        for k, i, j in product(range(depth), range(4), range(4)):
            c[4 * i + j] = call(builder, fma, c[0].type, a[a_lane(i, k)], b[b_lane(k, j)], c[4 * i + j])
        return _vector(builder, c)

    return add_product


add_a_b = _product(4, lambda i, k: 4 * i + k, lambda k, j: 4 * k + j)
add_a_bt = _product(4, lambda i, k: 4 * i + k, lambda k, j: 4 * j + k)
add_at_b = _product(4, lambda i, k: 4 * k + i, lambda k, j: 4 * k + j)
add_outer = _product(1, lambda i, k: i, lambda k, j: j)
