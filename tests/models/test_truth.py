"""Default models against tables whose true probabilities and means are known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.metrics import r2_score, recall_score

import densa
from densa import AutoClassifier, AutoRegressor
from densa.models import duplicates
from densa.models.auto import plan

pytestmark = pytest.mark.filterwarnings("ignore::densa.errors.DataWarning")


def events(n_rows, intercept, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 6))
    risk = expit(intercept + 1.7 * X[:, 0] + 0.9 * X[:, 1] * (X[:, 2] > 0))
    return X, rng.random(n_rows) < risk, risk


def band_ratios(predicted, truth, order, cuts):
    bands = np.split(np.argsort(order), (np.array(cuts) * len(order)).astype(int))
    return np.array([predicted[band].sum() / truth[band].sum() for band in bands])


@pytest.mark.parametrize(("intercept", "n_rows"), [(-6.3, 40_000), (-3.0, 8_000), (0.0, 4_000)])
def test_each_band_gets_its_true_risk(intercept, n_rows):
    X, y, risk = events(n_rows, intercept, 2)
    new, _, new_risk = events(50_000, intercept, 3)
    # No model can tell that its rows had more or fewer events than their risk.
    predicted = AutoClassifier().fit(X, y).predict_proba(new)[:, 1] * risk.sum() / y.sum()
    assert predicted.sum() == pytest.approx(new_risk.sum(), rel=0.05)
    for order in (new_risk, predicted):
        safest, *others = band_ratios(predicted, new_risk, order, [0.7, 0.9, 0.98])
        assert safest == pytest.approx(1, abs=0.5)
        assert others == pytest.approx([1, 1, 1], abs=0.2)


def test_smoothing_leaves_no_floor_under_several_classes():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(8000, 4))
    truth = softmax(2.5 * X[:, :3], axis=1)
    y = (rng.random((8000, 1)) > truth.cumsum(axis=1)).sum(axis=1)
    model = AutoClassifier().fit(X[:4000], y[:4000])
    predicted, truth = model.predict_proba(X[4000:]).ravel(), truth[4000:].ravel()
    safest, *others = band_ratios(predicted, truth, predicted, [0.3, 0.6, 0.9])
    assert model.settings_["label_smoothing"] > 0
    assert safest == pytest.approx(1, abs=0.5)
    assert others == pytest.approx([1, 1, 1], abs=0.2)


def test_a_sure_classifier_gets_no_biases_from_the_chance_of_a_sample(monkeypatch):
    monkeypatch.setitem(plan.LEVEL_ROWS, True, 500)
    y = np.random.default_rng(0).integers(5, size=5000)
    X = 6 * np.eye(5)[y] + np.random.default_rng(1).normal(size=(5000, 5))
    model = AutoClassifier(hidden_layer_sizes=(), validation_fraction=0.2).fit(X, y)
    assert np.ptp(model.ensemble_.head.biases) < 0.5


def test_class_weights_move_the_decisions_and_not_the_probabilities():
    X, y, _ = events(4000, -4.5, 0)
    even, weighted = (AutoClassifier(class_weight=weights).fit(X, y) for weights in (None, "balanced"))
    np.testing.assert_array_equal(weighted.predict_proba(X), even.predict_proba(X))
    assert weighted.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), rel=0.1)
    assert recall_score(y, weighted.predict(X)) > 0.7 > 0.4 > recall_score(y, even.predict(X))


@pytest.mark.parametrize("sign", [1, -1])
def test_skewed_amounts_with_zeros_add_up(sign):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 5))
    mean, sigma = 100 * np.exp(0.7 * X[:, 0]), 0.5 + 0.7 * (X[:, 1] > 0)
    y = sign * mean * rng.lognormal(-(sigma**2) / 2, sigma) * (rng.random(6000) < 0.7) / 0.7
    predicted = AutoRegressor().fit(X, y).predict(X)
    assert predicted.mean() == pytest.approx(y.mean(), rel=0.05)
    assert band_ratios(predicted, sign * mean, sign * predicted, [0.33, 0.67]) == pytest.approx([1, 1, 1], abs=0.15)
    assert (sign * predicted).min() >= 0


def test_outliers_on_both_sides_neither_stretch_nor_shift_the_predictions():
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (2000, 2))
    y = np.sin(2 * X[:, 0]) + (rng.random(2000) < 0.03) * rng.normal(0, 200, 2000)
    assert AutoRegressor().fit(X, y).score(X, np.sin(2 * X[:, 0])) > 0.85


def test_an_odd_row_gets_no_absurd_cost():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 8))
    y = np.exp(0.3 * X.sum(axis=1)) * rng.exponential(size=3000) ** 2
    assert AutoRegressor().fit(X, y).predict(np.full((1, 8), 6.0))[0] < y.max()


def test_a_count_gets_no_negative_prediction():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 2))
    model = AutoRegressor().fit(X, rng.poisson(np.maximum(4 + 3 * X[:, 0], 0)))
    assert model.predict(3 * X).min() == 0


def test_a_straight_line_is_followed_into_a_long_tail():
    X = np.random.default_rng(0).lognormal(0, 1.5, (3000, 2))
    inside = X[2000:][(X[2000:] <= X[:2000].max(axis=0)).all(axis=1)]
    assert AutoRegressor().fit(X[:2000], 3 * X[:2000, 0]).score(inside, 3 * inside[:, 0]) > 0.98


def test_a_trend_goes_on_beyond_the_range_but_not_to_a_wild_value(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 100, (1000, 1))
    y = 2 * x[:, 0] + rng.normal(0, 5, 1000)
    AutoRegressor().fit(x, y).save(tmp_path / "m.densa")
    beyond, wild = densa.load(tmp_path / "m.densa").predict([[150], [1e9]])
    assert beyond == pytest.approx(300, rel=0.1)
    assert wild < 500
    assert AutoRegressor().fit(np.r_[[[1e9]], x[1:]], y).score(x, 2 * x[:, 0]) > 0.99


def test_the_curves_of_a_poisson_fit_are_both_deviance():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 2))
    history = AutoRegressor(loss="poisson", dropout=0.0).fit(X, rng.poisson(3 * np.exp(X[:, 0]))).history_
    assert history["val_loss"][-1] == pytest.approx(history["loss"][-1], rel=0.15)


def test_the_latest_rows_show_what_random_ones_hide():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=1000), "noise": rng.normal(size=1000)})
    model = AutoRegressor().fit(X, np.minimum(np.arange(1000), 1600 - np.arange(1000)) + rng.normal(0, 5, 1000))
    held, later = model.validation_, model.later_rows_
    assert later.rows.tolist() == list(range(800, 1000))
    assert r2_score(held.y, held.predictions) > 0.95 > 0 > r2_score(later.y, later.predictions)
    assert AutoRegressor(max_iter=1).fit(X[["noise"]], X["noise"]).later_rows_ is None


@pytest.mark.parametrize("fraction", [0, 0.3, 1])
def test_a_sketch_shows_overlap_and_confirms_no_row(fraction):
    keys = duplicates.row_keys(np.arange(8000, dtype=np.float32)[:, None])
    sketch, n_known = duplicates.sketch(keys[:4000]), int(fraction * 3999)
    assert sketch.nbytes == 4000 / 8
    assert duplicates.overlap(sketch, keys[4000 - n_known : 7999 - n_known]) == pytest.approx(fraction, abs=0.06)
    assert not any(duplicates.overlap(sketch, keys[[row]]) for row in range(50))
