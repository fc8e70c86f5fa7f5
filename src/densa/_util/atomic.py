"""Writing a file so that readers see the old content or the new, never a part."""

import errno
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from densa.errors import InputError


@contextmanager
def replace_atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path to write to, which becomes `path` only if the block ends without an exception.

    The temporary file lies in the same folder and has the same suffix, and only its owner can read it. A file that is
    replaced keeps its permissions, and a symbolic link keeps pointing at it.
    """
    target, mode = Path(os.path.realpath(path)), check_writable(path)
    temporary = _name_beside(target)
    try:
        temporary.touch(0o600, exist_ok=False)
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.chmod(mode)
        _replace(temporary, target, path)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            error.filename = os.fspath(path)
        raise
    finally:
        temporary.unlink(missing_ok=True)


def check_writable(path: str | os.PathLike[str]) -> int:
    """Raise now the `InputError` that `replace_atomically(path)` would raise later. Returns the file's mode to be."""
    target = Path(os.path.realpath(path))
    probe = _name_beside(target)
    try:
        if target.is_file():
            _replace(target, target, path)  # changes nothing, but fails on a locked file
        elif target.exists():
            what = "a folder" if target.is_dir() else "a device or pipe"
            raise InputError(f"Can't write {os.fspath(path)}: it is {what}. Give the name of a file.")
        probe.touch(exist_ok=False)
        return (target if target.exists() else probe).stat().st_mode
    except FileNotFoundError:
        raise InputError(f"Can't write {os.fspath(path)}: there is no folder {target.parent}. Create it.") from None
    except OSError as error:
        raise InputError(f"Can't write {os.fspath(path)}: {error.strerror}. Choose another place.") from None
    finally:
        with suppress(OSError):
            probe.unlink()


def _name_beside(target: Path) -> Path:
    return target.parent / f".densa-{secrets.token_hex(6)}{target.suffix[:16]}"


def _replace(source: Path, target: Path, name: str | os.PathLike[str]) -> None:
    """Windows replaces no file that a program has open."""
    try:
        source.replace(target)
    except PermissionError:
        raise InputError(
            f"Can't write {os.fspath(name)}: it is protected, or open in another program. "
            "Close it, or choose another file."
        ) from None
