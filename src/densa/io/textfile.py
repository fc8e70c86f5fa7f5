"""Opening a text file of any encoding, compressed or not, without loading it whole."""

import codecs
import io
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from densa._util.messages import argument
from densa.errors import InputError
from densa.io.compression import byte_blocks, open_bytes
from densa.io.options import ReadOptions

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
# What Windows and Unix save text in. A table has few letters to go by, so each rarer candidate costs wrong guesses.
_CODE_PAGES = (
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874"),
    *("iso8859-1", "iso8859-2", "koi8-r", "cp932", "euc-jp", "cp949", "gb18030", "big5"),
)


class TextFile:
    """A file whose encoding and unpacked size are known.

    Attributes
    ----------
    code_page : the encoding, unless it is Unicode, which needs no remembering
    """

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path, self.size = path, 0
        sample, has_returns = b"", False
        for block in byte_blocks(path):
            if not sample and (b"\0" in block[:1000] or not block.isascii()):
                sample = block
            self.size, has_returns = self.size + len(block), has_returns or b"\r" in block
        self._is_plain = not sample and not has_returns and not options.encoding
        found = options.encoding or (_detect(sample, options.conventions.encoding) if sample else "utf-8")
        if found is None:
            raise InputError(f"{path.name} is not text, or in no format that densa knows. Save it as CSV or Parquet.")
        name = codecs.lookup(found).name
        self.encoding = "utf-8-sig" if name == "utf-8" else name
        self.code_page = None if name.startswith("utf") else name
        self.notes = []
        if self.code_page and not options.encoding:
            remedy = f"If letters look wrong, name its encoding with {argument('encoding')}."
            self.notes.append(f"Read {path.name} as {found} text, which is a guess. {remedy}")

    @contextmanager
    def open(self, newline: str | None = None) -> Iterator[TextIO]:
        """Open the text, by default with every line end as a line feed."""
        with open_bytes(self.path) as file, io.TextIOWrapper(file, self.encoding, newline=newline) as text:
            yield text

    def blocks(self, size: int, n_skipped: int) -> Generator[bytes, None, None]:
        """Yield the text after `n_skipped` lines, as UTF-8 in runs of whole lines. Plain ASCII is not even decoded."""
        with open_bytes(self.path) if self._is_plain else self.open() as file:
            for _ in range(n_skipped):
                file.readline()
            while block := file.read(size) + file.readline():  # type: ignore[operator]
                yield block if isinstance(block, bytes) else block.encode()


def _detect(sample: bytes, trained: str | None) -> str | None:
    import chardet

    if b"\0" not in sample[:1000]:
        # A table's figures and repeats would drown its few telling words.
        words = dict.fromkeys(sample.replace(b",", b" ").replace(b";", b" ").split())
        ending = b" " * sample[-1:].isspace()  # A block may end inside a character.
        sample = b" ".join(word for word in words if word.isalpha() or not word.isascii()) + ending
    candidates = (*_UNICODE, *([trained] if trained in _CODE_PAGES else _CODE_PAGES))
    return chardet.detect(sample, max_bytes=len(sample), include_encodings=candidates, prefer_superset=True)["encoding"]
