"""Piped input, which can be read only once."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TypeVar

from densa.errors import InputError

Given = TypeVar("Given")


@contextmanager
def as_file(source: Given) -> Iterator[Given | Path]:
    """Yield `source` itself; or, for a pipe, a temporary copy of what comes through it. `-` is standard input."""
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    is_standard = path is not None and str(source) == "-"
    if path is None or not (is_standard or _is_piped(path)):
        yield source
        return
    with tempfile.TemporaryDirectory(prefix="densa-") as folder:
        copy = Path(folder, "stdin" if is_standard else path.name)
        with nullcontext(getattr(sys.stdin, "buffer", None)) if is_standard else path.open("rb") as pipe:
            if pipe is None or pipe.isatty():
                raise InputError(f"Nothing is piped to {source}. Pipe the data in, or give a file's name.")
            with copy.open("wb") as file:
                shutil.copyfileobj(pipe, file)
        yield copy


def _is_piped(path: Path) -> bool:
    is_descriptor = path == Path("/dev/stdin") or path.parent == Path("/dev/fd")
    return os.path.exists(path) and (is_descriptor or path.is_fifo())  # noqa: PTH110 (never raises)
