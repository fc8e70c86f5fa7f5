"""Files that hold one text each."""

import lzma
import re
import zlib
from pathlib import Path

from densa._util.messages import counted
from densa._util.progress import step
from densa.errors import InputError
from densa.io.compression import inner_name
from densa.io.options import ReadOptions
from densa.io.textfile import TextFile

_TEXT_NAME = re.compile(r".*\.(txt|text|md|rst|eml|html?|\d+)|[^.]*", re.IGNORECASE | re.DOTALL)


def is_text_name(name: str) -> bool:
    """Whether a file's name suggests plain text, compressed or not."""
    return _TEXT_NAME.fullmatch(inner_name(name)) is not None


def read_text(file: TextFile, notes: list[str]) -> str:
    """Read a text, with every line ended by a line feed alone. A stray carriage return ends no line."""
    notes += file.notes
    with file.open(newline="") as stream:
        text = stream.read()
    return text.replace("\r\n", "\n") if "\n" in text else text.replace("\r", "\n")


def read_texts(paths: list[Path], options: ReadOptions, notes: list[str]) -> tuple[list[str], dict[int, str]]:
    """Read each file's text. Also returns, by position, the name of each unreadable one with the reason."""
    texts, unreadable = [], {}
    guesses: list[str] = []
    with step("Reading texts", len(paths)) as advance:
        for row, path in enumerate(paths):
            try:
                texts.append(read_text(TextFile(path, options), guesses).rstrip("\n"))
            except (OSError, EOFError, zlib.error, lzma.LZMAError, UnicodeError, InputError) as error:
                texts.append("")
                unreadable[row] = f"{path} ({getattr(error, 'strerror', None) or 'not text, or too large'})"
            advance(1)
    if guesses:
        notes.append(
            guesses[0] + (f" That of {counted(len(guesses) - 1, 'other file')} was guessed too." if guesses[1:] else "")
        )
    return texts, unreadable
