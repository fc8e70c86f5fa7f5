import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture
def ctrl_c():
    """A shell turns Ctrl-C off for tests that run in the background."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture(scope="session")
def data_dir():
    if "DENSA_DATA" not in os.environ:
        pytest.skip("set DENSA_DATA to the folder of real data sets")
    return Path(os.environ["DENSA_DATA"]).resolve()
