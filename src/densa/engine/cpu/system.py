"""Intrinsics for threads and for the processor's floating-point state."""

import sys
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from densa.engine.cpu.host import IS_ARM, IS_X86
from densa.engine.jit.pointers import I32, I64, call, returns

FLUSH_DENORMALS = 0x8040 if IS_X86 else 1 << 24  # MXCSR's FTZ and DAZ bits; FPCR's FZ bit


@returns(types.int64)
def acquire(builder: Any, pointer: Any) -> Any:
    """Read an int64, and see all that its writer wrote before it."""
    return builder.load_atomic(pointer, "acquire", 8)


@returns(types.none)
def release(builder: Any, pointer: Any, value: Any) -> None:
    builder.store_atomic(value, pointer, "release", 8)


@returns(types.boolean)
def exchange_if(builder: Any, pointer: Any, expected: Any, value: Any) -> Any:
    """Atomically write `value` if `pointer` holds `expected`. Returns whether it did."""
    return builder.extract_value(builder.cmpxchg(pointer, expected, value, "acq_rel", "acquire"), 1)


@returns(types.none)
def pause(builder: Any) -> None:
    """Tell the processor that this is a waiting loop."""
    if IS_X86:
        call(builder, "llvm.x86.sse2.pause", ir.VoidType())
    elif IS_ARM:
        call(builder, "llvm.aarch64.hint", ir.VoidType(), I32(1))


@returns(types.none)
def yield_core(builder: Any) -> None:
    call(builder, "SwitchToThread" if sys.platform == "win32" else "sched_yield", I32)


@returns(types.int64)
def float_state(builder: Any) -> Any:
    if IS_X86:
        slot = cgutils.alloca_once(builder, I32)
        call(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), slot)
        return builder.zext(builder.load(slot), I64)
    return call(builder, "llvm.aarch64.get.fpcr", I64) if IS_ARM else I64(0)


@returns(types.none)
def set_float_state(builder: Any, state: Any) -> None:
    if IS_X86:
        slot = cgutils.alloca_once_value(builder, builder.trunc(state, I32))
        call(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), slot)
    elif IS_ARM:
        call(builder, "llvm.aarch64.set.fpcr", ir.VoidType(), state)
