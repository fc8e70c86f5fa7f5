"""How kernels are compiled, and where the result is kept."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import binding
from numba.core import caching
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Flags, compile_extra
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from densa.engine.cpu.host import VECTOR_BYTES
from densa.engine.jit.pointers import builtin

F = TypeVar("F", bound=Callable[..., Any])

lock = global_compiler_lock
_logger = logging.getLogger("densa")


class _Unoptimised(JITCodeLibrary):  # type: ignore[misc]
    """Code that is only ever linked into the entry point, and is optimised there."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def kernel(function: F) -> F:
    """Make `function` callable from other kernels.

    `njit` would optimise and assemble each kernel again inside every caller above it, which takes four times as long.
    Kernels allocate nothing and raise nothing, so they need no reference counts and no checks for zero division.
    """

    @cache
    def compiled(*arguments: Any) -> Any:
        flags = Flags()
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.no_rewrites = True
        flags.error_model, flags.nrt = "numpy", False
        typing, target = cpu_target.typing_context, cpu_target.target_context
        library = _Unoptimised(target.codegen(), function.__qualname__)
        return compile_extra(typing, target, function, arguments, None, flags, {}, library)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = compiled(*signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal_no_propagate(builder, result.fndesc, signature, values)[1]

    return cast(F, builtin(function, lambda *arguments: compiled(*arguments).signature.return_type, lower))


def entry_point(function: Callable[..., Any], dtype: np.dtype[Any]) -> Callable[..., Any]:
    """Compile `function(address, command, argument, real)` for calls from Python, or load it from the cache."""
    dispatcher = numba.njit(function, nogil=True, no_cfunc_wrapper=True)
    dispatcher._cache = _Announcer(function, dtype)
    compiled: Callable[..., Any] = dispatcher.compile((numba.int64, numba.int64, numba.int64, numba.from_dtype(dtype)))
    return compiled


class _Announcer(caching.NullCache):  # type: ignore[misc]
    """Numba's disk cache where a folder can be written, with a notice when it has nothing to offer."""

    def __init__(self, function: Callable[..., Any], dtype: np.dtype[Any]) -> None:
        self._dtype = dtype
        self._disk = caching.NullCache()
        with suppress(RuntimeError):
            self._disk = _disk_cache(dtype)(function)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # A file cut short by a full disk or a crash fails in many ways, and all mean "compile again".
        with suppress(Exception):
            if found := self._disk.load_overload(signature, context):
                return found
        kept = "once on this machine" if self._disk.cache_path else "in every process, as no cache folder is writable"
        _logger.warning("densa is compiling its %s engine. This takes some seconds, %s.", self._dtype, kept)
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError):
            self._disk.flush()
            self._disk.save_overload(signature, result)


def _disk_cache(dtype: np.dtype[Any]) -> Any:
    """A cache keyed on every engine source; Numba's own watches only the file of the outermost function."""
    sources = sorted(path for path in Path(__file__).parents[1].rglob("*.py") if path.parent.name != "cuda")
    stamp = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    # One file name per variant: processes that share an index can overwrite each other's entries.
    variant = f"{dtype}-{VECTOR_BYTES}-{numba.config.CPU_NAME or binding.get_host_cpu_name()}"
    keyed = {"get_source_stamp": lambda self: stamp, "get_disambiguator": lambda self: variant}
    places = (caching.UserProvidedCacheLocator, caching.InTreeCacheLocator, caching.UserWideCacheLocator)
    locators = [type(place.__name__, (place,), keyed) for place in places]
    storage = type("Storage", (caching.CompileResultCacheImpl,), {"_locator_classes": locators})
    return type("Cache", (caching.FunctionCache,), {"_impl_class": storage})
