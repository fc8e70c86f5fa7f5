"""Temporary files that last as long as the data that refers to them."""

import os
import shutil
import tempfile
import weakref
from dataclasses import dataclass, field
from pathlib import Path


class ScratchFolder:
    """A temporary folder, which is removed when nothing refers to this any more."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="densa-"))
        weakref.finalize(self, _remove, self.path, os.getpid())


def _remove(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # A forked process ends before its parent has finished with the files.
        shutil.rmtree(folder, ignore_errors=True)


@dataclass(frozen=True)
class Unpacked:
    """The path of a file that was taken out of an archive or a table. It prints as the place that it came from."""

    path: Path
    origin: str
    scratch: ScratchFolder = field(repr=False, compare=False)

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return self.origin
