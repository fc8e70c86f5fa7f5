"""The operations that kernels are made of, as NVVM IR.

Numbers travel as vectors, which keep their dtype: a quad is 4 adjacent numbers, and a tile is a quad from each of 4
rows. A quad's address is a multiple of 16 bytes, so that it moves in one instruction.
"""

from collections.abc import Callable
from functools import cache, partial, reduce
from itertools import product
from typing import Any, TypeVar, cast

from llvmlite import ir
from numba.core import types
from numba.cuda.compiler import compile_cuda

from densa.engine.cuda.indices import INDEX, IndexedStructPointer
from densa.engine.jit.formulas import Vector
from densa.engine.jit.pointers import I1, I8, I32, I64, Pointer, StructPointer, builtin, call, emitter, returns
from densa.engine.jit.structs import Struct

F = TypeVar("F", bound=Callable[..., Any])
THREADS = 256  # per block
WARP = 32
SHARED_SPACE = 3
OLDEST_CAPABILITY = (7, 5)  # the oldest that CUDA 13 compiles for


def _keep_loops_rolled(module: ir.Module) -> None:
    """Mark every branch, as any may close a loop. A loop's metadata must start with a reference to itself."""
    option = module.add_metadata([ir.MetaDataString(module, "llvm.loop.unroll.disable")])
    for block in (block for function in module.functions for block in function.blocks):
        loop = ir.MDValue(module, [option], str(len(module.metadata)))
        loop.operands = (loop, option)
        block.terminator.set_metadata("llvm.loop", loop)


def device_function(function: F, *, may_unroll: bool = False) -> F:
    """Make `function` callable from kernels. Unlike `cuda.jit`, this compiles where there is no GPU.

    Most loops run once or twice in a thread, so unrolling them would only fill the registers and the instruction cache.
    """

    @cache
    def compiled(*arguments: Any) -> Any:
        result = compile_cuda(function, None, arguments, forceinline=True, cc=OLDEST_CAPABILITY)
        if not may_unroll:
            _keep_loops_rolled(result.library.modules[0])
        return result

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = compiled(*signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal_no_propagate(builder, result.fndesc, signature, values)[1]

    return cast(F, builtin(function, lambda *arguments: compiled(*arguments).signature.return_type, lower))


unrolled_function = partial(device_function, may_unroll=True)


def _assembly(builder: Any, result: Any, text: str, constraints: str, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.asm(kind, text, constraints + ",~{memory}", arguments, side_effect=True)


def _special(name: str) -> Any:
    @returns(INDEX)
    def read(builder: Any) -> Any:
        # As a side effect, this stays in its loop, and so does every address that follows from it.
        return builder.asm(ir.FunctionType(I32, []), f"mov.u32 $0, %{name};", "=r", [], side_effect=True)

    return read


thread, block = _special("tid.x"), _special("ctaid.x")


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
def sync_warp(builder: Any) -> None:
    call(builder, "llvm.nvvm.bar.warp.sync", ir.VoidType(), I32(-1))


def _word_from_lane(builder: Any, word: Any, lane: Any) -> Any:
    result, arguments = ir.LiteralStructType([I32, I1]), (I32(-1), I32(0), word, lane, I32(31))
    return builder.extract_value(call(builder, "llvm.nvvm.shfl.sync.i32", result, *arguments), 0)


@emitter(lambda value, lane: value)
def from_lane(builder: Any, value: Any, lane: Any) -> Any:
    """The `value` of this warp's thread number `lane`, modulo 32. The whole warp must make the call."""
    number = builder.extract_element(value, I32(0)) if isinstance(value.type, ir.VectorType) else value
    words = builder.bitcast(number, ir.VectorType(I32, 1 if number.type == ir.FloatType() else 2))
    moved = [_word_from_lane(builder, word, builder.trunc(lane, I32)) for word in _lanes(builder, words)]
    return builder.bitcast(_vector(builder, moved), value.type)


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


@returns(types.UniTuple(INDEX, 2))
def divide(builder: Any, top: Any, bottom: Any) -> Any:
    """`divmod` of two counts."""
    top, bottom = builder.trunc(top, I32), builder.trunc(bottom, I32)
    quotient = builder.udiv(top, bottom)
    return quotient, builder.sub(top, builder.mul(quotient, bottom))


# Addresses.


def shared_struct(struct: type[Struct]) -> Any:
    """An intrinsic `(real)` that points to a `struct` at the start of shared memory. The whole warp must call it."""

    @emitter(lambda real: IndexedStructPointer(struct, real))
    def point(builder: Any, real: Any) -> Any:
        memory = ir.GlobalVariable(builder.module, ir.ArrayType(I8, 0), "shared_memory", SHARED_SPACE)
        memory.linkage, memory.align = "external", 16
        # The assembler would work the address out again at every use, in 50 cycles, if it knew where it came from.
        address = _word_from_lane(builder, builder.ptrtoint(memory, I32), I32(0))
        return builder.addrspacecast(builder.inttoptr(address, I8.as_pointer(SHARED_SPACE)), I8.as_pointer())

    return point


def struct_after(struct: type[Struct], offset: int, pointer_type: type[StructPointer] = StructPointer) -> Any:
    """An intrinsic `(job)` that points to the `struct` that is `offset` bytes after `job`."""

    @emitter(lambda job: pointer_type(struct, job.real))
    def point(builder: Any, job: Any) -> Any:
        return builder.gep(job, [I64(offset)])

    return point


def numbers_after(kind: str) -> Any:
    """An intrinsic `(job, offset)` that points to numbers of `kind`, that many bytes after `job`."""

    def result(job: Any, offset: Any) -> Any:
        return Pointer(job.real if kind == "real" else getattr(types, kind))

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(builder.gep(values[0], values[1:]), context.get_value_type(signature.return_type))

    return builtin(lower, result, lower)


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
quad_columns = _constant([0.0, 1.0, 2.0, 3.0])


@emitter(lambda like: like)
def row_numbers(builder: Any, like: Any) -> Any:
    return like.type([float(lane // 4) for lane in range(like.type.count)])


@emitter(lambda pointer, *values: Vector(pointer.dtype, 4))
def quad(builder: Any, pointer: Any, *values: Any) -> Any:
    """Four float64 numbers, in the dtype of what `pointer` points to."""
    return _vector(builder, [builder.fptrunc(value, pointer.type.pointee) for value in values])


@emitter(lambda *quads: Vector(quads[0].dtype, 16))
def tile(builder: Any, *quads: Any) -> Any:
    return _vector(builder, [lane for quad in quads for lane in _lanes(builder, quad)])


@returns(types.float64)
def total(builder: Any, vector: Any, n_rows: Any = I64(4)) -> Any:  # noqa: B008
    """The sum of a number, a quad or a tile, over its first `n_rows` rows."""
    lanes, add = _lanes(builder, vector), partial(builder.fadd, flags=["contract"])
    sums = [
        builder.select(builder.icmp_signed("<", I64(row), n_rows), reduce(add, lanes[at : at + 4]), lanes[0].type(0))
        for row, at in enumerate(range(0, len(lanes), 4))
    ]
    return builder.fpext(reduce(add, sums), ir.DoubleType())


def _product(a_lane: Callable[[int, int], int], b_lane: Callable[[int, int], int], n_pairs: int) -> Any:
    """An intrinsic `(c, a, a_stride, a_step, b, b_stride, b_step)` that loads `n_pairs` tiles of each factor, a step
    apart, and for each pair adds a[a_lane(i, k)] * b[b_lane(k, j)] to row i and column j of the tile c."""

    @emitter(lambda c, *factors: c)
    def add_products(builder: Any, total: Any, *factors: Any) -> Any:
        def load(number: int, pointer: Any, stride: Any, step: Any) -> list[Any]:
            return _lanes(builder, _load(builder, builder.gep(pointer, [builder.mul(step, I64(number))]), stride, 4))

        c = _lanes(builder, total)
        fma = f"llvm.fma.{c[0].type.intrinsic_name}"
        pairs = [(load(n, *factors[:3]), load(n, *factors[3:])) for n in range(n_pairs)]
        for (a, b), k, i, j in product(pairs, range(4), range(4), range(4)):
            c[4 * i + j] = call(builder, fma, c[0].type, a[a_lane(i, k)], b[b_lane(k, j)], c[4 * i + j])
        return _vector(builder, c)

    return add_products


add_a_b = partial(_product, lambda i, k: 4 * i + k, lambda k, j: 4 * k + j)
add_a_bt = partial(_product, lambda i, k: 4 * i + k, lambda k, j: 4 * j + k)
add_at_b = partial(_product, lambda i, k: 4 * k + i, lambda k, j: 4 * k + j)
