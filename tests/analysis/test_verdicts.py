"""Verdicts that rest on the whole model's scores, on data whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_friedman1
from sklearn.metrics import r2_score, recall_score

import densa
from densa import AutoClassifier, AutoRegressor, diagnose
from densa.analysis.standing import leading_part

QUICK = {"hidden_layer_sizes": (16,), "max_iter": 20, "learning_rate_init": 0.02, "n_folds": 3}


def rare_events(n_rows=4000):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 3))
    return X, rng.random(n_rows) < 1 / (1 + np.exp(5.2 - 1.6 * X[:, 0]))


@pytest.mark.parametrize("rule", [{}, {"threshold": 0.95}])
def test_a_good_ranking_that_finds_nothing_needs_a_threshold(rule):
    X, y = rare_events()
    model = AutoClassifier(**QUICK, **rule).fit(X, y)
    diagnosis = diagnose(model)
    assert (diagnosis.verdict, diagnosis.change["metric"]) == ("imbalanced", "f1")
    assert diagnosis.evidence["val_auc"] > 0.8
    held = model.set_params(**diagnosis.change).fit(X, y).validation_
    assert recall_score(held.y, held.predictions) > 0.15
    assert diagnose(model).verdict == "healthy"


def test_rare_events_with_no_signal_need_other_inputs():
    X, y = rare_events()
    assert "inputs say something" in diagnose(AutoClassifier(**QUICK).fit(X[:, 1:], y)).advice


def test_a_weak_signal_is_still_healthy():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(5000, 3))
    assert diagnose(AutoRegressor(**QUICK).fit(X, 0.23 * X[:, 0] + rng.normal(size=5000))).verdict == "healthy"


def test_a_heavy_tail_is_judged_in_its_own_units(tmp_path):
    """The networks learn the target's asinh well, but all of its variance is in a tail that nothing predicts."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3))
    model = AutoRegressor(**QUICK).fit(
        X, X[:, 0] * X[:, 1] + np.where(rng.random(2000) < 0.03, rng.normal(0, 200, 2000), 0)
    )
    diagnosis, held = diagnose(model), model.validation_
    assert model.history_["val_score"].max() > 0.2
    assert diagnosis.evidence["val_score"] == pytest.approx(r2_score(held.y, held.predictions))
    assert diagnosis.verdict != "healthy"
    assert "asinh" in diagnosis.notes[0]
    model.save(tmp_path / "m.densa")
    assert diagnose(densa.load(tmp_path / "m.densa")) == diagnosis


def test_test_rows_show_overfitting():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 400))
    y = X[:, :20].sum(axis=1) > 0
    model = AutoClassifier(plain=True, hidden_layer_sizes=(), validation_fraction=0).fit(X[:200], y[:200])
    assert diagnose(model).verdict != "overfit"
    assert diagnose(model, X[200:], y[200:]).verdict == "overfit"
    assert densa.report(model, X[200:], y[200:], examples=False).diagnosis == diagnose(model, X[200:], y[200:])
    assert "can't judge overfitting" in str(diagnose(model, X[:199], y[:199]))


@pytest.mark.parametrize("n_rows", [150, 600])
def test_a_recipe_that_learns_noise_by_heart_is_not_told_to_go_on(n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows + 1000, 8))
    y = X[:, 0] + 1.5 * rng.normal(size=len(X)) > 0
    model, test = AutoClassifier(validation_fraction=0).fit(X[1000:], y[1000:]), (X[:1000], y[:1000])
    diagnosis, before = diagnose(model, *test), model.score(*test)
    assert diagnosis.verdict == "overfit"
    assert model.set_params(**diagnosis.change).fit(X[1000:], y[1000:]).score(*test) > before + 0.02


def test_test_rows_of_another_kind_are_named():
    X = np.random.default_rng(0).normal(size=(900, 3))
    model = AutoClassifier(**QUICK).fit(X[:600], X[:600, 0] > 0)
    assert diagnose(model, X[600:], X[600:, 0] > 0).verdict == "healthy"
    assert "how the test rows differ" in diagnose(model, X[600:], X[600:, 0] + 2 * X[600:, 1] > 0).advice


@pytest.mark.parametrize("seed", range(3))
def test_a_spiral_needs_more_epochs_and_noise_does_not(seed):
    rng, y = np.random.default_rng(seed), np.arange(1000) % 2
    angle = 4 * np.pi * rng.random(1000)
    X = (angle * np.array([np.cos(angle + np.pi * y), np.sin(angle + np.pi * y)])).T + rng.normal(0, 0.15, (1000, 2))
    model = AutoClassifier(plain=True)
    assert diagnose(model.fit(X, X[:, 0] + rng.normal(0, 10, 1000) > 0)).verdict == "healthy"
    diagnosis = diagnose(model.fit(X, y))
    assert diagnosis.verdict == "undertrained"
    assert model.set_params(**diagnosis.change).fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize("plain", [True, False])
def test_xor_is_told_to_train_on_every_row(plain):
    X, y = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0])
    diagnosis = diagnose(model := AutoClassifier(plain=plain).fit(X, y))
    assert ("same class" in str(diagnosis)) == (len(set(model.predict(X))) == 1)
    assert model.set_params(**diagnosis.change).fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("task", ["precise", "noisy", "classes"])
def test_dates_that_mean_nothing_leave_the_validation_in_the_lead(task):
    X, y = make_friedman1(1500, noise=0 if task == "precise" else 5, random_state=0)
    X = pd.DataFrame(X).add_prefix("x").assign(day=pd.date_range("2020-01-01", periods=1500))
    model = AutoClassifier().fit(X, y > 19) if task == "classes" else AutoRegressor().fit(X, y)
    assert "later_rows" in model.ensemble_.scores
    assert (leading_part(model.ensemble_.scores), diagnose(model).verdict) == ("validation", "healthy")
