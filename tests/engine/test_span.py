from dataclasses import replace

import numpy as np
import pytest
from reference import assert_matches_textbook, flat, problem, train

from densa.engine import span
from densa.engine.rows import Rows

LONG = {"epochs": 150, "rate": 0.002}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("batch_size", [7, 20])
@pytest.mark.parametrize("hidden", [(), (7,)])
@pytest.mark.parametrize(
    "optimiser", [{"alpha": 0}, {"momentum": 0.9}, {"momentum": 0.9, "nesterov": True, "weight_decay": 0.5}]
)
def test_the_span_changes_only_the_time(optimiser, hidden, batch_size, dtype):
    case = problem((600, *hidden, 3), 20, activation="tanh", dtype=dtype)
    assert assert_matches_textbook(case, batch_size=batch_size, **LONG, **optimiser)._span


@pytest.mark.parametrize("storage", [{}, {"density": 0.3, "csr": True}])
def test_duplicate_and_empty_rows(storage):
    network, weights, examples = problem((600, 5, 3), 12, **storage)
    examples.X.data[3] *= 0
    repeated = examples[np.array([0, 1, 1, 2, 3, 4, 5, 0, 6, 7, 8, 9, 10, 11])]
    run = assert_matches_textbook((network, weights, repeated), batch_size=14, momentum=0.9, **LONG)
    assert run._span.inputs.shape == (14, 12)


def test_nearly_dependent_rows_stay_exact():
    network, weights, examples = problem((600, 5, 3), 12)
    examples.X.data[1] = examples.X.data[0] + 1e-8 * examples.X.data[1]
    assert_matches_textbook((network, weights, examples), batch_size=12, **LONG)


@pytest.mark.parametrize("start_scale", [0.0, 1.0])
def test_validation_best_weights_and_velocity_agree_with_the_plain_path(start_scale, monkeypatch):
    network, weights, examples = problem((600, 6, 3), 30, activation="tanh")
    weights.coefs[0][:] *= start_scale
    examples = replace(examples, X=Rows(examples.X.data, scale=np.linspace(0.5, 2, 600), shift=0.1))
    case = (network, weights, examples[np.arange(20)], examples[np.arange(20, 30)])
    options = {"solver": "sgd", "batch_size": 20, "momentum": 0.9, "alpha": 2.0, "monitor": "loss", **LONG}
    in_span = train(*case, **options)
    monkeypatch.setattr(span, "MOST_ROWS", 0)
    plain = train(*case, **options)
    assert in_span._span
    assert not plain._span
    for name in ("loss", "val_loss", "val_score", "weight_norm", "gradient_norm"):
        np.testing.assert_allclose(in_span.history()[name], plain.history()[name], rtol=1e-9)
    for field in ("parameters", "best_parameters", "first_moments"):
        np.testing.assert_allclose(flat(in_span.read(field)[0]), flat(plain.read(field)[0]), atol=1e-12)


def test_adam_never_takes_the_span():
    assert not assert_matches_textbook(problem((600, 3), 20), solver="adam", batch_size=20, **LONG)._span
