"""Compiled code on disk. A file's name covers all that its code depends on, and its first bytes are a checksum."""

import hashlib
import logging
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import llvmlite
import numba
import numpy as np
from numba.misc.appdirs import user_cache_dir

import densa
from densa._util.atomic import check_writable, replace_atomically
from densa.errors import InputError

MOST_FILES = 64  # each upgrade leaves some behind, of under 1 MB each
_SUFFIX = ".densa-code"
_CHECKSUM_BYTES = 32
_ENGINE = Path(__file__).parents[1]
_logger = logging.getLogger("densa")

# Read on import, with the code itself: after an upgrade, a running process would file old code under the new name.
_SOURCES = hashlib.sha256(b"".join(path.read_bytes() for path in sorted(_ENGINE.rglob("*.py")))).hexdigest()
_VERSIONS = (sys.version, densa.__version__, numba.__version__, llvmlite.__version__, np.__version__)
_NUMBA_SETTINGS = ("OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "BOUNDSCHECK", "DEBUGINFO_DEFAULT")


def cached(identity: object, make: Callable[[], bytes], subject: str | None = None) -> bytes:
    """Load what `make` compiles, or else call it and store the result. A notice names `subject` while it compiles.

    The `repr` of `identity` must cover whatever the result depends on, besides the engine's sources and Numba.
    """
    settings = [getattr(numba.config, name) for name in _NUMBA_SETTINGS]
    key = hashlib.sha256(repr((identity, _SOURCES, _VERSIONS, settings)).encode()).digest()
    writable = None
    for folder in _folders():
        path = folder / (key.hex()[:32] + _SUFFIX)
        with suppress(OSError):
            stored = path.read_bytes()
            if stored[:_CHECKSUM_BYTES] == hashlib.sha256(key + stored[_CHECKSUM_BYTES:]).digest():
                return stored[_CHECKSUM_BYTES:]
        with suppress(OSError, InputError):
            folder.mkdir(parents=True, exist_ok=True)
            check_writable(path)
            writable = path
            break
    if subject:
        kept = "once on this machine" if writable else "in every process, as no cache folder is writable"
        _logger.warning("densa is compiling %s. This takes some seconds, %s.", subject, kept)
    content = make()
    if writable:
        _store(writable, hashlib.sha256(key + content).digest() + content)
    return content


def _folders() -> list[Path]:
    chosen = [Path(numba.config.CACHE_DIR, "densa")] if numba.config.CACHE_DIR else []
    return [*chosen, _ENGINE / "__pycache__", Path(user_cache_dir("densa", False))]


def _store(path: Path, content: bytes) -> None:
    """A failure here costs only another compilation."""
    with suppress(OSError, InputError):
        with replace_atomically(path) as temporary:
            temporary.write_bytes(content)
        for old in sorted(path.parent.glob(f"*{_SUFFIX}"), key=lambda file: file.stat().st_mtime)[:-MOST_FILES]:
            old.unlink()
