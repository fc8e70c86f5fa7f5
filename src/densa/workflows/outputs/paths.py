"""Where results go: names that replace nothing, and never onto an input."""

import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain, count
from pathlib import Path
from typing import Self

from densa._util.atomic import check_writable
from densa.errors import InputError

_CHECKPOINT = ".checkpoint"
_LONGEST_STEM_BYTES = 200
_TELLING_SUFFIXES = {
    *(".csv", ".tsv", ".txt", ".xls", ".xlsx", ".ods", ".parquet", ".json", ".jsonl", ".npy", ".npz", ".h5", ".gz"),
    *(".densa", ".onnx", ".html"),
}


class Output:
    """A file that a job will write. One that the user named replaces what is there; any other takes a free name."""

    def __init__(self, path: Path, *, replaces: bool, flag: str = "--out", suffix: str | None = None) -> None:
        self._first, self._replaces, self._flag, self._suffix = path.expanduser(), replaces, flag, suffix
        self.path = self._first if replaces else self._free_name()
        check_writable(self.path)

    @classmethod
    def choose(cls, out: Path | None, source: str | Path, suffix: str) -> Self:
        """Take `out`, or else a file in the current folder that is named after `source`."""
        return cls(out or Path(_stem_of(source) + suffix), replaces=out is not None, suffix=suffix)

    @property
    def checkpoint(self) -> Path:
        return _checkpoint_of(self.path)

    def find_checkpoint(self) -> bool:
        """Whether there is a run to resume. A name that was not given becomes that of the latest such run."""
        if not self._replaces:
            pattern = re.compile(rf"{re.escape(self._first.stem)}(-\d+)?{re.escape(self._first.suffix + _CHECKPOINT)}")
            found = [path for path in self._first.parent.iterdir() if pattern.fullmatch(path.name) and path.is_file()]
            if found:
                self.path = max(found, key=lambda path: path.stat().st_mtime_ns).with_suffix("")
        return self.checkpoint.is_file()

    def check(self, inputs: Iterable[str | Path]) -> None:
        """Refuse a path that is one of `inputs`, under any link or spelling, or that suits another kind of file."""
        for name in inputs if self.path.exists() else ():
            path = Path(name).expanduser()
            if os.path.exists(path) and self.path.samefile(path):  # noqa: PTH110 (never raises)
                what = "an input" if path == self.path else f"the input {name}"
                raise InputError(
                    f"Can't write {self.path}: it is {what}, which would be lost. Choose another {self._flag}."
                )
        # A name such as results.csv is a slip, and the file that has it would be lost.
        if (suffix := self._suffix) and self.path.suffix.lower() in _TELLING_SUFFIXES - {suffix}:
            raise InputError(
                f"{self._flag} names the {suffix} file to write, so {self.path} would mislead. End it with {suffix}."
            )

    def write(self, save: Callable[[Path], object]) -> Path:
        """Have `save` write the file. A free name is claimed first, because another run may have chosen it too."""
        if self._replaces:
            save(self.path)
            return self.path
        while True:
            with suppress(FileExistsError):
                self.path.touch(exist_ok=False)
                break
            self.path = self._free_name()
        return _fill(self.path, save)

    @contextmanager
    def rescuing(self, save: Callable[[Path], object]) -> Iterator[None]:
        """On an error, save a trained model under a free name. It is not lost, and an existing one stays as it was."""
        try:
            yield
        except BaseException as error:
            if rescued := self._rescue(save):
                error.add_note(f"The model was trained, and is in {rescued}.")
            elif self.checkpoint.exists():
                error.add_note(f"Free some space, and go on from {self.checkpoint} with --resume.")
            raise

    def _rescue(self, save: Callable[[Path], object]) -> Path | None:
        """If the output's disk is full, the home folder or the temporary one may be on another."""
        for folder in (self._first.parent, Path("~")):
            with suppress(InputError, OSError, RuntimeError):  # The last means that there is no home.
                return Output(folder / self._first.name, replaces=False).write(save)
        with suppress(InputError, OSError):
            descriptor, name = tempfile.mkstemp(".densa", "model-")  # only its owner can read it
            os.close(descriptor)
            return _fill(Path(name), save)
        return None

    def _free_name(self) -> Path:
        numbered = (self._first.with_stem(f"{self._first.stem}-{number}") for number in count(2))
        names = chain([self._first], numbered)
        return next(path for path in names if not any(map(os.path.lexists, (path, _checkpoint_of(path)))))


def _fill(claimed: Path, save: Callable[[Path], object]) -> Path:
    """Have `save` replace an empty file, which is removed if that fails."""
    try:
        save(claimed)
    except BaseException:
        claimed.unlink()
        raise
    return claimed


def _stem_of(source: str | Path) -> str:
    """The name of a file, folder or sample, without its suffixes."""
    home, _, name = str(source).partition(":")
    path = Path(name) if home in ("sample", "openml") else Path(os.path.abspath(Path(source).expanduser()))  # noqa: PTH100
    stem = path.name if os.path.isdir(path) else Path(path.name.removesuffix(".gz")).stem  # noqa: PTH112
    return os.fsencode(stem)[:_LONGEST_STEM_BYTES].decode(errors="ignore").lstrip(".-") or "model"


def _checkpoint_of(path: Path) -> Path:
    return path.with_name(path.name + _CHECKPOINT)


def refuse_shared_paths(outputs: dict[str, Path | None]) -> None:
    """Refuse two flags that name one file. `outputs` holds the file of each flag."""
    flags: dict[str, str] = {}
    for flag, path in outputs.items():
        if path and flags.setdefault(real := os.path.realpath(path.expanduser()), flag) != flag:
            raise InputError(f"{flags[real]} and {flag} are both {path}, so one would be lost. Choose another file.")
