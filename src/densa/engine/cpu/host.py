"""What this processor offers: its vectors, its registers and its cores."""

import os
import platform

from numba.core import codegen, config

# What Numba compiles for, which NUMBA_CPU_NAME and NUMBA_CPU_FEATURES can make less than the host has.
_target = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
_features = {name[1:] for name in _target.split(",") if name.startswith("+")}

IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
IS_ARM = platform.machine().lower() in ("aarch64", "arm64")
HAS_AVX512 = "avx512f" in _features
HAS_FLOAT16 = IS_ARM or "f16c" in _features

# The variable, in float32 lanes, lets the tests run every width on any host.
VECTOR_BYTES = 4 * int(os.environ.get("DENSA_VECTOR_WIDTH", 16 if HAS_AVX512 else 8 if "avx" in _features else 4))
N_REGISTERS = 32 if IS_ARM or VECTOR_BYTES == 64 else 16
CACHE_LINE = 64


def usable_cores() -> int:
    """The cores that this process may run on, within the limit that joblib and others set for their workers."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores, int(limit))) if limit.isdigit() else cores
