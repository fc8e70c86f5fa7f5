import errno
import os
from unittest.mock import Mock

import pytest

from densa.engine.jit import cache
from densa.engine.jit.cache import cached

CODE = bytes(range(256)) * 64


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    assert cached("key", lambda: CODE) == CODE
    return tmp_path / "densa"


@pytest.mark.parametrize(
    "damage",
    [lambda file: file[:4096] + bytes(4096) + file[8192:], lambda file: file[:-1], lambda file: b""],
    ids=["zeroed page", "cut short", "empty"],
)
def test_a_damaged_file_is_made_again_once(folder, damage):
    (path,) = folder.iterdir()
    assert cached("key", pytest.fail) == CODE
    path.write_bytes(damage(path.read_bytes()))
    assert cached("key", lambda: b"again") == cached("key", pytest.fail) == b"again"


def test_other_code_under_the_right_name_is_not_loaded(folder):
    (path,) = folder.iterdir()
    cached("other", lambda: b"other")
    (other,) = set(folder.iterdir()) - {path}
    other.replace(path)
    assert cached("key", lambda: CODE) == CODE


@pytest.mark.parametrize("changed", [f"{cache.__name__}._SOURCES", f"{cache.__name__}._VERSIONS", "numba.config.OPT"])
def test_a_failed_write_after_an_upgrade_never_brings_old_code_back(folder, monkeypatch, changed):
    monkeypatch.setattr(changed, "new")
    monkeypatch.setattr(os, "fsync", Mock(side_effect=OSError(errno.ENOSPC, "No space left")))
    assert [cached("key", lambda: b"new") for _ in range(2)] == [b"new", b"new"]
    assert len(list(folder.iterdir())) == 1


def test_a_folder_that_cannot_be_written_is_still_read(folder, monkeypatch):
    monkeypatch.setattr(cache, "check_writable", Mock(side_effect=PermissionError))
    assert cached("key", pytest.fail) == CODE


def test_the_oldest_files_make_way(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_FILES", 2)
    (oldest,) = folder.iterdir()
    os.utime(oldest, (0, 0))
    for key in "ab":
        cached(key, lambda: CODE)
    assert (len(list(folder.iterdir())), oldest.exists()) == (2, False)
