"""Files that are compressed one by one, with gzip, bzip2 or xz."""

import bz2
import gzip
import lzma
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from densa._util.limits import check_unpacking

BLOCK_BYTES = 2**20

_SUFFIX = re.compile(r"\.(gz|bz2|xz)$", re.IGNORECASE)
_OPENERS = cast(
    dict[bytes, Callable[[IO[bytes]], IO[bytes]]],
    {rb"\x1f\x8b": gzip.open, rb"BZh\d(1AY&SY|\x17rE8P)": bz2.open, rb"\xfd7zXZ\0": lzma.open},
)


def inner_name(name: str) -> str:
    """Strip a compression's suffix from a file's name."""
    return _SUFFIX.sub("", name)


def inner_suffix(path: Path) -> str:
    """Return the suffix in lower case, or the one before it if that is a compression's."""
    return Path(inner_name(path.name)).suffix.lower()


def is_compressed(path: Path) -> bool:
    """Whether a file starts as a compressed one does, whatever its name."""
    with path.open("rb") as file:
        return _unpacking(file) is not file


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Open a file, unpacking it if it is compressed."""
    with path.open("rb") as stored, _unpacking(stored) as file:
        yield file


def byte_blocks(path: Path) -> Iterator[bytes]:
    """Yield a file's unpacked bytes in runs of whole lines, and stop a compressed one that grows past the limits."""
    n_stored = path.stat().st_size
    with path.open("rb") as stored, _unpacking(stored) as file:
        while block := file.read(BLOCK_BYTES) + file.readline(BLOCK_BYTES):
            if file is not stored:
                # Real tables shrink far less than a hundredfold, so at such a rate there is no need to unpack it all.
                size, ratio = file.tell(), file.tell() / stored.tell()
                is_clear = size > 64 * BLOCK_BYTES and ratio > 100
                check_unpacking(int(ratio * n_stored) if is_clear else size, n_stored, path.name)
            yield block


def _unpacking(stored: IO[bytes]) -> IO[bytes]:
    start = stored.read(10)
    stored.seek(0)
    return next((opener(stored) for magic, opener in _OPENERS.items() if re.match(magic, start)), stored)
