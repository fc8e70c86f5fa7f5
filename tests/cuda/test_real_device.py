"""Sizes that the emulator is too slow for, and what only hardware can get wrong."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from comparing import DEFAULTS
from reference import problem, train, trained_weights

pytestmark = pytest.mark.usefixtures("real_device")
SETTINGS = DEFAULTS | {"rate": 1e-3, "alpha": 1e-4, "epsilon": 1e-8}


@pytest.mark.parametrize(
    ("widths", "batch_size", "options"),
    [
        ((16, 64, 64, 8), 32, {}),
        ((784, 50, 50, 10), 32, {}),
        ((784, 1024, 1024, 10), 256, {}),
        ((60, 128, 128, 128, 2), 512, {"activation": "mish"}),
        ((5000, 16, 2), 64, {"csr": True, "density": 0.02}),
    ],
)
def test_full_sized_loss_curves_agree_with_the_cpus(widths, batch_size, options):
    case, settings = problem(widths, 2048, dtype=np.float32, **options), SETTINGS | {"batch_size": batch_size}
    found, expected = (train(*case, **settings, device=device).history()["loss"] for device in ("cuda", "cpu"))
    np.testing.assert_allclose(found, expected, rtol=1e-3)


@pytest.mark.parametrize("n_networks", [10, 300])
def test_a_crowd_trains_to_the_bits_of_a_lone_team(n_networks):
    """A missed barrier or a stale cache line would show as a difference somewhere in these many steps."""
    case, settings = problem((784, 50, 50, 10), 2048, dtype=np.float32), SETTINGS | {"batch_size": 32, "epochs": 20}
    alone = trained_weights(train(*case, **settings, device="cuda"))
    with ThreadPoolExecutor(n_networks) as pool:
        for run in pool.map(lambda _: train(*case, **settings, device="cuda"), range(n_networks)):
            np.testing.assert_array_equal(trained_weights(run), alone)
