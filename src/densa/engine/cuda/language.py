"""What kernels are written in: `gpu` is `intrinsics` when they are compiled, and `simulated` in Numba's simulator."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, TypeVar, cast

from numba import cuda

IS_SIMULATED = bool(cuda.config.ENABLE_CUDASIM)
FAN = 4 if IS_SIMULATED else 16  # a block's sums are formed this many terms at a time
THREADS = FAN * FAN  # per block; the simulator starts a Python thread for each

gpu: Any = import_module("densa.engine.cuda." + ("simulated" if IS_SIMULATED else "intrinsics"))
F = TypeVar("F", bound=Callable[..., Any])


def device(function: F) -> F:
    """Make `function` callable from kernels."""
    return cast(F, gpu.device(function))
