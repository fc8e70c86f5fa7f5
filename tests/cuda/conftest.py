"""The `gpu` fixture runs a test twice: on the compiled PTX in an emulator, and on a GPU if there is one."""

import os
from functools import cache
from importlib.util import find_spec

import pytest

from densa.errors import DeviceError

if not find_spec("numba_cuda"):
    collect_ignore_glob = ["test_*.py"]


@cache
def _real_device():
    """Its launcher, or the reason why there is none."""
    from densa.engine.cuda.launcher import Launcher

    try:
        return Launcher()
    except DeviceError as error:
        return str(error)


@pytest.fixture(scope="session")
def _emulation():
    from ptx_driver import Driver

    from densa.engine.cuda import device, launcher

    driver = Driver(checks_arguments="not installed" in str(_real_device()))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(device, "driver", driver)
        return driver, launcher.Launcher()


@pytest.fixture
def emulator(_emulation, monkeypatch):
    """The emulated driver, which `device="cuda"` now uses. A test must leave nothing of its own allocated."""
    from densa.engine.cuda import device, launcher

    driver, served = _emulation
    monkeypatch.setattr(device, "driver", driver)
    monkeypatch.setattr(device, "load_blas", driver.blas)
    monkeypatch.setitem(launcher._launchers, os.getpid(), served)
    driver.launches.clear()
    yield driver
    assert not served.memory.data
    assert not served.memory.owners


@pytest.fixture
def real_device(monkeypatch):
    from densa.engine.cuda import launcher

    if isinstance(_real_device(), str):
        pytest.skip(f"needs a GPU: {_real_device()}")
    monkeypatch.setitem(launcher._launchers, os.getpid(), _real_device())


@pytest.fixture(params=["emulator", "real_device"])
def gpu(request):
    request.getfixturevalue(request.param)
