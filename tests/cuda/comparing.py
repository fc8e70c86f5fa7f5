"""Run the same problem on both devices."""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
from reference import flat, train

from densa.engine.cuda import plan

# A large epsilon keeps Adam from turning the rounding in a tiny gradient into a whole step.
DEFAULTS = {"solver": "adam", "batch_size": 16, "epochs": 2, "rate": 0.01, "alpha": 0.1, "epsilon": 1e-2}


@contextmanager
def planning(**constants):
    """Move the thresholds of `plan`, so that a small network takes a large one's path."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in constants.items():
            patch.setattr(plan, name, value)
        plan.plan_for.cache_clear()
        yield
    plan.plan_for.cache_clear()


PATHS = {"block": {}, "team": {"SOLO_WORK": 0, "BLOCK_WORK": 256, "MOST_BLOCKS": 3}, "cublas": {"WIDE_PARAMETERS": 0}}


def with_validation(case, n_held):
    network, weights, examples = case
    rows = np.random.default_rng(1).permutation(len(examples))
    return network, weights, examples[rows[n_held:]], examples[rows[:n_held]]


def with_row_weights(case):
    network, weights, examples = case
    row_weights = np.random.default_rng(2).integers(4, size=len(examples)).astype(examples.X.dtype) / 3
    return network, weights, replace(examples, weights=row_weights)


def assert_devices_agree(case, **settings):
    """The history, every vector of the state, and the generator afterwards. Returns the GPU's run."""
    cpu, gpu = (train(*case, **DEFAULTS | settings, device=device) for device in ("cpu", "cuda"))
    tolerance = 1e-9 if case[2].X.dtype == np.float64 else 2e-4
    assert (gpu.control.status, gpu.control.step) == (cpu.control.status, cpu.control.step)
    expected = cpu.history()
    assert gpu.history().keys() == expected.keys()
    for name, values in gpu.history().items():
        np.testing.assert_allclose(values, expected[name], rtol=tolerance, atol=tolerance / 10, err_msg=name)
    fields = cpu._trainer.vectors
    for field, found, wanted in zip(fields, gpu.read(*fields), cpu.read(*fields), strict=True):
        np.testing.assert_allclose(flat(found), flat(wanted), rtol=tolerance, atol=tolerance / 10, err_msg=field)
    assert gpu._rng.randint(2**31) == cpu._rng.randint(2**31)
    return gpu
