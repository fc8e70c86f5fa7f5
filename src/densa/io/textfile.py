"""Opening a text file of any encoding, gzipped or not, without loading it whole."""

import gzip
import math
from collections.abc import Generator
from pathlib import Path
from typing import IO, Any, TextIO

from charset_normalizer import from_bytes

from densa._util.limits import check_decompressed_size
from densa.errors import InputError

_BLOCK = 2**20
# Given more to choose from, the detector takes many Western Windows files for something else.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_MOST_MESS = 0.5
_NOT_ASCII = bytes(range(128, 256))


def inner_suffix(path: Path) -> str:
    """Return the suffix in lower case, or the one before it if that is .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_gzipped(path: Path) -> bool:
    """Whether a file starts as gzip does, whatever its name."""
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


def open_bytes(path: Path) -> IO[bytes] | gzip.GzipFile:
    """Open a file, unpacking it if it is gzipped."""
    return gzip.open(path) if is_gzipped(path) else path.open("rb")


class TextFile:
    """A file whose encoding and unpacked size are known. `open` gives its text, with every line end as a newline."""

    def __init__(self, path: Path) -> None:
        self.path, self.size = path, 0
        telling, has_returns = b"", False
        with open_bytes(path) as file:
            while block := file.read(_BLOCK):
                if not telling and (b"\0" in block[:1000] or not block.isascii()):
                    telling = _whole_characters(block, file)
                self.size, has_returns = file.tell(), has_returns or b"\r" in block
                if isinstance(file, gzip.GzipFile):
                    check_decompressed_size(self._projected_size(file), path.name)
        matches = from_bytes(telling, threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False)
        # Hardly anything is valid UTF-8 by chance, however odd its letters look.
        utf_8 = [match for match in matches if "utf_8" in match.could_be_from_charset and b"\0" not in telling]
        match = utf_8[0] if utf_8 else matches.best()
        if match is None or (match.chaos > _MOST_MESS and not utf_8):
            raise InputError(f"{path.name} is not text in an encoding that densa knows. Save it as CSV UTF-8, or xlsx.")
        self._is_plain = not telling and not has_returns
        self.encoding = "utf-8-sig" if match.encoding == "utf_8" else match.encoding
        self.notes = []
        if self.encoding == "cp1252":
            self.notes.append(f"Read {path.name} as Windows Western text. If letters look wrong, save it as UTF-8.")

    def _projected_size(self, file: gzip.GzipFile) -> int:
        """Real tables shrink far less than a hundredfold, so at such a rate there is no need to unpack all of it."""
        ratio = self.size / file.fileobj.tell()  # type: ignore[union-attr]
        return int(ratio * self.path.stat().st_size) if self.size > 64 * _BLOCK and ratio > 100 else self.size

    def open(self) -> TextIO:
        if is_gzipped(self.path):
            return gzip.open(self.path, "rt", encoding=self.encoding)
        return self.path.open(encoding=self.encoding)

    def blocks(self, size: int, n_skipped: int) -> Generator[bytes, None, None]:
        """Yield the text after `n_skipped` lines, as UTF-8 in runs of whole lines. Plain ASCII is not even decoded."""
        file: Any
        with open_bytes(self.path) if self._is_plain else self.open() as file:
            for _ in range(n_skipped):
                file.readline()
            while block := file.read(size) + file.readline():
                yield block if self._is_plain else block.encode()


def _whole_characters(block: bytes, file: IO[bytes] | gzip.GzipFile) -> bytes:
    """A block ends on a whole character in UTF-16, and a line or a byte of ASCII does in the others."""
    if b"\0" in block[-1000:]:
        return block
    rest = file.readline(_BLOCK)
    return (block + rest).rstrip(_NOT_ASCII) if len(rest) == _BLOCK else block + rest
