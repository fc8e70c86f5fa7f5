"""Opening a text file of any encoding, gzipped or not, without loading it whole."""

import gzip
from pathlib import Path
from typing import IO, TextIO

from charset_normalizer import from_bytes

from densa.errors import InputError
from densa.io.limits import check_decompressed_size

_BLOCK = 2**20
# Given more to choose from, the detector takes some valid UTF-8 and most Western Windows files for something else.
ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


def is_gzipped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


def open_bytes(path: Path) -> IO[bytes] | gzip.GzipFile:
    return gzip.open(path) if is_gzipped(path) else path.open("rb")


class TextFile:
    """A file whose encoding and unpacked size are known. `open` gives its text, with every line end as a newline."""

    def __init__(self, path: Path) -> None:
        self.path, self.size = path, 0
        telling = b""
        with open_bytes(path) as file:
            while block := file.read(_BLOCK):
                if not telling and (b"\0" in block[:1000] or not block.isascii()):
                    # End on a whole character: a block does in UTF-16, and a line does in the others.
                    telling = block if b"\0" in block[-1000:] else block + file.readline(_BLOCK)
                self.size = file.tell()
                if isinstance(file, gzip.GzipFile):
                    check_decompressed_size(self._projected_size(file), path.name)
        match = from_bytes(telling, cp_isolation=ENCODINGS).best()
        if match is None:
            raise InputError(f"{path.name} is not text in an encoding that densa knows. Save it as CSV UTF-8, or xlsx.")
        self.encoding = "utf-8-sig" if match.encoding in ("utf_8", "ascii") else match.encoding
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
