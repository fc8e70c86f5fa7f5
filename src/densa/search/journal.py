"""The file that lets a killed sweep or tuning run go on. docs/sweeps.md specifies it."""

import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
from scipy import sparse

from densa._util.atomic import replace_atomically
from densa._util.types import State
from densa.engine.rows import Rows
from densa.errors import InputError
from densa.models.auto.options import RECIPE
from densa.models.duplicates import row_keys
from densa.models.storage import container

FORMAT_VERSION = 2
_FIRST_LINE = re.compile(rb"densa journal (\d{1,9})\n")


class Journal:
    """A line for each finished run. Lines are only ever added, and one that a kill cut short fails its checksum.

    Parameters
    ----------
    kind : "sweep" or "tune"
    data : the `fingerprint` of the rows
    """

    def __init__(self, path: str | os.PathLike[str], kind: str, data: str) -> None:
        self.path = Path(path).expanduser()
        if not self.path.is_file() or not self.path.stat().st_size:
            with replace_atomically(self.path) as temporary:
                heading = container.to_line({"kind": kind, "data": data, "recipe": RECIPE})
                temporary.write_bytes(b"densa journal %d\n" % FORMAT_VERSION + heading)
        found = _heading(self.path)
        if found.get("kind") != kind:
            raise InputError(f"{self.path} is the journal of densa {found.get('kind')}. Choose another file.")
        if found.get("data") != data:
            raise InputError(
                f"The journal {self.path} was written on different data. Give the same rows, or choose another file."
            )
        with _open(self.path, "a+b") as file:
            file.seek(-1, os.SEEK_END)
            if file.read() != b"\n":
                file.write(b"\n")

    def records(self) -> Iterator[State]:
        """One at a time, in the order in which they were added."""
        with _open(self.path, "rb") as file:
            for _ in range(2):
                file.readline()
            yield from filter(None, map(container.from_line, file))

    def add(self, record: State) -> None:
        """Append a line."""
        try:
            with _open(self.path, "ab") as file:
                file.write(container.to_line(record))
        except OSError as error:
            raise InputError(f"Can't add to the journal {self.path}: {error.strerror}. Free some space.") from None


def _open(path: Path, mode: str) -> IO[bytes]:
    try:
        return path.open(mode)
    except OSError as error:
        raise InputError(f"Can't open the journal {path}: {error.strerror}. Choose another file.") from None


def _heading(path: Path) -> State:
    version = version_of(path)
    if version is None:
        raise InputError(f"{path} exists, and is not a densa journal. Remove it, or choose another file.")
    if version > FORMAT_VERSION:
        raise InputError(
            f"The journal {path} is in format {version}, from a newer densa, and this one reads up to format "
            f"{FORMAT_VERSION}. Upgrade densa."
        )
    with _open(path, "rb") as file:
        file.readline()
        heading = container.from_line(file.readline())
    if heading is None:
        raise InputError(f"The journal {path} is damaged at its start. Remove it to start again.")
    return heading


def recipe_of(path: str | os.PathLike[str] | None) -> int:
    """The Auto recipe that a search must follow: that of the runs in its journal, or else this release's."""
    if path is None or version_of(file := Path(path).expanduser()) is None:
        return RECIPE
    if (recipe := _heading(file).get("recipe", 1)) > RECIPE:
        raise InputError(f"The journal {path} holds the runs of a newer densa's recipe. Upgrade densa.")
    return int(recipe)


def version_of(path: Path) -> int | None:
    """The format of the journal at `path`, or None if it is no journal that can be read."""
    try:
        with path.open("rb") as file:
            match = _FIRST_LINE.fullmatch(file.readline(64))
    except OSError:
        return None
    return int(match[1]) if match else None


def fingerprint(*parts: object) -> str:
    """A checksum of raw inputs and targets. It depends on their values and order, not on their layout in memory."""
    checksum = hashlib.sha256()
    for part in parts:
        for piece in _pieces(part):
            checksum.update(hashlib.sha256(piece).digest())
        checksum.update(b"|")
    return checksum.hexdigest()


def _pieces(part: Any) -> Iterator[bytes]:
    if isinstance(part, pd.DataFrame):
        for name, column in part.items():
            yield from (str(name).encode(errors="replace"), *_pieces(column.to_numpy()))
    elif isinstance(part, Rows):
        yield from (*_pieces(part.data), *_pieces(part.index), *_pieces(part.scale), *_pieces(part.shift))
    elif sparse.issparse(part):
        yield row_keys(part).astype("<u8").tobytes()
    elif isinstance(part, list):
        for item in part:
            yield from [str(item).encode(errors="replace")] if np.ndim(item) == 0 else _pieces(item)
    elif part is not None:
        array = np.atleast_1d(np.asarray(part))
        array = array.reshape(len(array), -1)
        if array.dtype.kind in "biuf":
            yield row_keys(array).astype("<u8").tobytes()
        else:
            yield "\0".join(map(str, array.flat)).encode(errors="replace")
