"""Tests that `test_simulator` runs in a process of their own, as Numba chooses its simulator when it is imported."""

import sys

import numpy as np
import pytest
from comparing import PATHS, assert_devices_agree, planning, with_row_weights, with_validation
from reference import problem

from densa.engine.cuda.language import IS_SIMULATED

# The simulator polls its threads in a busy loop, which otherwise keeps the GIL for 5 ms at a time.
sys.setswitchinterval(1e-5)


@pytest.mark.parametrize(
    ("path", "shape", "settings"),
    [
        ("block", {"activation": "mish"}, {"dropout": 0.2, "schedule": "one_cycle", "monitor": "score"}),
        ("block", {"loss": "binary", "csr": True, "density": 0.3}, {"solver": "lazy_adam", "epochs": 1}),
        ("cublas", {"loss": "squared_error"}, {"solver": "sgd", "momentum": 0.9, "monitor": "loss"}),
    ],
)
def test_the_simulated_kernels_agree_with_the_cpu(path, shape, settings):
    assert IS_SIMULATED
    case = with_validation(with_row_weights(problem((17, 5, 3), 13, dtype=np.float32, **shape)), 4)
    with planning(**PATHS[path]):
        assert_devices_agree(case, batch_size=5, **settings)
