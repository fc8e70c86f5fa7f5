import stat
import sys
from contextlib import ExitStack
from unittest import mock

import pytest

from densa._util.atomic import check_writable, replace_atomically
from densa.errors import InputError


def test_replaces_a_file_and_keeps_its_permissions(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")
    path.chmod(0o640)
    with replace_atomically(path) as temporary:
        temporary.write_text("new")
        assert (temporary.suffix, path.read_text()) == (".csv", "old")
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", 0o640)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError])
def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path, failure):
    path = tmp_path / "out.csv"
    path.write_text("old")

    def write_half():
        with replace_atomically(path) as temporary:
            temporary.write_text("half")
            raise failure

    with pytest.raises(failure):
        write_half()
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_a_link_keeps_pointing_at_the_new_content(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.write_text("old")
    link.symlink_to(real)
    with replace_atomically(link) as temporary:
        temporary.write_text("new")
    assert link.is_symlink()
    assert real.read_text() == "new"


@pytest.mark.parametrize(
    ("name", "cause"), [("", "is a folder"), ("no/such.csv", "no folder"), ("x" * 300, "too long")]
)
def test_an_unusable_path_is_named(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        check_writable(tmp_path / name)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_a_partial_file_is_private_and_a_whole_one_follows_the_umask(tmp_path):
    (usual := tmp_path / "usual").touch()
    with replace_atomically(tmp_path / "out.csv") as temporary:
        assert stat.S_IMODE(temporary.stat().st_mode) == 0o600
    assert (tmp_path / "out.csv").stat().st_mode == usual.stat().st_mode


def test_a_locked_file_is_named_before_and_after_the_work(tmp_path):
    (path := tmp_path / "out.csv").write_text("old")
    locked = r"out\.csv: it is protected, or open in another program"
    with ExitStack() as opened:
        with pytest.raises(InputError, match=locked), replace_atomically(path):
            opened.enter_context(
                path.open()
                if sys.platform == "win32"
                else mock.patch("pathlib.Path.replace", side_effect=PermissionError)
            )
        with pytest.raises(InputError, match=locked):
            check_writable(path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])
