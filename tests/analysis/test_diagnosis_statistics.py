"""The history's entries that exist for diagnosis."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.dummy import DummyClassifier
from sklearn.metrics import accuracy_score, log_loss, mean_poisson_deviance

from densa import AutoClassifier, MLPClassifier, MLPRegressor

QUICK = {"max_iter": 1, "n_iter_no_change": None, "random_state": 0, "n_jobs": 1}
STILL = QUICK | {"learning_rate_init": 1e-12, "alpha": 0.0, "hidden_layer_sizes": ()}
rng = np.random.default_rng(0)
X, WEIGHTS = rng.standard_normal((600, 3)), rng.uniform(0.1, 2, 600)


@pytest.mark.parametrize("shares", [(0.8, 0.2), (0.2, 0.5, 0.3)])
def test_the_baseline_for_classes_is_the_prior(shares):
    y = np.random.default_rng(1).choice(len(shares), 600, p=shares)
    history = MLPClassifier(**QUICK).fit(X, y, WEIGHTS, X_val=X[:50], y_val=y[:50]).history_
    for name, n, weights in (("baseline", 600, WEIGHTS), ("val_baseline", 50, None)):
        prior = DummyClassifier().fit(X[:n], y[:n], weights)
        loss = log_loss(y[:n], prior.predict_proba(X[:n]), sample_weight=weights)
        assert_allclose(history[name], [loss, prior.score(X[:n], y[:n], weights), 0, n])


@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_baseline_is_what_the_engine_reports_for_a_constant_under_smoothing(n_classes):
    y = np.minimum(np.arange(600) % 7, n_classes - 1)
    shares = 0.8 * np.bincount(y) / 600 + 0.2 / n_classes
    logits = np.log(shares) if n_classes > 2 else np.log(shares[1:] / shares[0])
    start = [np.zeros((3, len(logits)))], [logits]
    history = MLPClassifier(**STILL, init=start, label_smoothing=0.2).fit(X, y).history_
    target = np.append(0.8, np.zeros(n_classes - 1)) + 0.2 / n_classes
    assert_allclose(history["baseline"][[0, 2]], [history["loss"][0], -target @ np.log(target)])


def test_the_baseline_for_several_labels():
    y = (X > [-1, 0.5, 1]).astype(int)
    loss = sum(log_loss(column, np.full(600, column.mean())) for column in y.T)
    score = accuracy_score(y, np.tile([1, 0, 0], (600, 1)))
    assert_allclose(MLPClassifier(**QUICK).fit(X, y).history_["baseline"], [loss, score, 0, 600])


def test_the_baseline_for_amounts_is_the_mean():
    y = X[:, :2] * [1, 3] + 100
    assert_allclose(MLPRegressor(**QUICK).fit(X, y).history_["baseline"], [y.var(axis=0).mean() / 2, 0, 0, 600])
    counts = np.random.default_rng(1).poisson(2, 600)
    history = MLPRegressor(**QUICK, loss="poisson").fit(X, counts).history_
    assert history["baseline"][0] == pytest.approx(mean_poisson_deviance(counts, np.full(600, counts.mean())) / 2)


def test_an_auto_model_records_its_held_out_baseline_and_decisions():
    y = (X[:, 0] > 0.5).astype(int)
    model = AutoClassifier(hidden_layer_sizes=(8,), max_iter=20, validation_fraction=0.25, n_jobs=1).fit(X, y)
    held = model.validation_
    loss = log_loss(held.y, np.full(len(held.y), held.y.mean()))
    assert_allclose(model.history_["val_baseline"], [loss, 1 - held.y.mean(), 0, len(held.y)])
    assert_allclose(model.history_["commonest_decision"], 1 - held.predictions.mean())


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_one_rare_prediction_is_found_though_the_sample_misses_it(form):
    rows = np.zeros((5000, 1))
    rows[1] = 1
    y = rows[:, 0].astype(int)
    for weight, share in ((10.0, 1 - 1 / 5000), (0.0, 1)):
        model = MLPClassifier(**STILL, init=([[[weight]]], [[-5.0]])).fit(form(rows), y)
        assert model.history_["commonest_prediction"] == pytest.approx([share])


def test_neighbours_share_their_errors_only_where_a_pattern_was_missed():
    noise = np.random.default_rng(1).standard_normal(600)
    linear = MLPRegressor(hidden_layer_sizes=(), solver="lbfgs", random_state=0)
    share, error = linear.fit(X, X[:, 0] + noise).history_["missed_pattern"]
    assert abs(share) < 2.5 * error
    # Half of the errors' variance is the bend that a line can't follow.
    share, error = linear.fit(X, np.abs(X[:, 0]) / np.abs(X[:, 0]).std() + noise).history_["missed_pattern"]
    assert 0.3 < share < 0.55
    assert error < 0.05
