"""What this processor offers: its vectors and its registers."""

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
