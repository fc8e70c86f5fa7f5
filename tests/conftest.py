import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    if "DENSA_DATA" not in os.environ:
        pytest.skip("set DENSA_DATA to the folder of real data sets")
    return Path(os.environ["DENSA_DATA"]).resolve()
