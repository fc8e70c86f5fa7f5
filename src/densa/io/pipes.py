"""Piped input, which can be read only once and has no suffix to say what it holds."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from densa.errors import InputError
from densa.io.formats import guess_suffix

Given = TypeVar("Given")


@contextmanager
def as_file(source: Given) -> Iterator[Given | Path]:
    """Yield `source` itself; or, for a pipe, a temporary copy of what comes through it. `-` is standard input."""
    path = Path("/dev/stdin" if str(source) == "-" else source) if isinstance(source, str | os.PathLike) else None
    if path is None or not _is_piped(path):
        yield source
        return
    with tempfile.TemporaryDirectory(prefix="densa-") as folder:
        copy = Path(folder, path.name)
        with path.open("rb") as pipe, copy.open("wb") as file:
            if pipe.isatty():
                raise InputError(f"Nothing is piped to {source}. Pipe the data in, or give a file's name.")
            shutil.copyfileobj(pipe, file)
        yield copy if copy.suffix else copy.rename(copy.with_suffix(guess_suffix(copy)))


def _is_piped(path: Path) -> bool:
    is_descriptor = path == Path("/dev/stdin") or path.parent == Path("/dev/fd")
    return os.path.exists(path) and (is_descriptor or path.is_fifo())  # noqa: PTH110 (never raises)
