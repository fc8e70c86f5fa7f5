"""Writing a file so that readers see the old content or the new, never a part."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from densa.errors import InputError


@contextmanager
def replace_atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path to write to, which becomes `path` only if the block ends without an exception.

    The temporary file lies in the same folder and has the same suffix. A file that is replaced keeps its
    permissions, and a symbolic link keeps pointing at it.
    """
    target, temporary = _create_beside(path)
    try:
        mode = (target if target.exists() else temporary).stat().st_mode
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.chmod(mode)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise now the `InputError` that `replace_atomically(path)` would raise later."""
    _create_beside(path)[1].unlink()


def _create_beside(path: str | os.PathLike[str]) -> tuple[Path, Path]:
    target = Path(os.path.realpath(path))
    temporary = target.parent / f".densa-{secrets.token_hex(6)}{target.suffix[:16]}"
    try:
        if target.exists() and not target.is_file():
            what = "a folder" if target.is_dir() else "a device or pipe"
            raise InputError(f"Can't write {os.fspath(path)}: it is {what}. Give the name of a file.")
        temporary.touch(exist_ok=False)
    except FileNotFoundError:
        raise InputError(f"Can't write {os.fspath(path)}: there is no folder {target.parent}. Create it.") from None
    except OSError as error:
        raise InputError(f"Can't write {os.fspath(path)}: {error.strerror}. Choose another place.") from None
    return target, temporary
