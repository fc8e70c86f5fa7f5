import numpy as np

import densa
from densa.engine.rows import Rows
from densa.models.auto.recipes.dense import pilot_settings
from densa.models.auto.relevance import input_scales
from densa.models.matrices import folded, rescaled


def test_idle_columns_shrink_and_a_source_shares_its_scale():
    X = np.random.default_rng(0).standard_normal((2000, 8)).astype(np.float32)
    X[:, 7] = 0
    y = X[:, 0] * X[:, 1] + X[:, 2]
    (pilot,) = densa.MLPRegressor(**pilot_settings(len(X)), random_state=0).fit(X, y).ensemble_.members
    scales = input_scales(pilot.network, pilot.weights, Rows(X), np.array([0, 1, 2, 3, 4, 5, 5, 7]))
    assert scales[:3].min() > 5 * scales[3:7].max()
    assert scales[5] == scales[6]
    assert scales[7] == 1
    np.testing.assert_allclose((X * scales).var(axis=0).sum(), X.var(axis=0).sum(), rtol=0.1)


def test_a_folded_network_gives_the_same_outputs_on_the_plain_rows():
    rng = np.random.default_rng(0)
    rows, scale, centre = Rows(rng.random((50, 4)), scale=2.0, shift=rng.random(4)), rng.random(4), rng.random(4)
    scaled = rescaled(rows, scale, centre)
    np.testing.assert_allclose(scaled.toarray(), (rows.toarray() - centre) * scale)
    network = densa.MLPRegressor(max_iter=3, n_iter_no_change=None, random_state=0).fit(scaled, rng.random(50))
    expected = network.predict(scaled)
    network.coefs_, network.intercepts_ = folded(network.ensemble_.members[0].weights, scale, centre)
    np.testing.assert_allclose(network.predict(rows), expected)
