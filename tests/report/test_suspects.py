import numpy as np
import pytest

import densa
from densa import analysis


def flipped(y, share):
    """Ten classes, with a share of the labels moved to another at random."""
    rng = np.random.default_rng(0)
    wrong = rng.permutation(len(y)) < share * len(y)
    return np.where(wrong, (y + rng.integers(1, 10, len(y))) % 10, y), wrong


def test_cross_validation_gives_suspects_without_a_refit(images, quick, monkeypatch):
    X, (y, wrong) = images.train[0], flipped(images.train[1], 0.05)
    model = densa.AutoClassifier(**quick).fit(X, y)
    monkeypatch.setattr(densa.AutoClassifier, "fit", lambda *_, **__: pytest.fail("refitted"))
    assert wrong[analysis.suspect_labels(model, X, y)["row"][:30]].mean() >= 0.9


@pytest.mark.parametrize("is_bare", [True, False])
def test_a_refit_happens_only_on_request_and_leaves_the_model_alone(images, quick, is_bare):
    X, (y, wrong) = images.train[0].reshape(1_200, -1) / np.float32(255), flipped(images.train[1], 0.05)
    bare = densa.MLPClassifier((32,), max_iter=30, learning_rate_init=0.01, n_iter_no_change=None, random_state=0)
    model = (bare if is_bare else densa.AutoClassifier(**quick | {"n_folds": None}, validation_fraction=0.2)).fit(X, y)
    before = model.predict_proba(X)
    assert densa.report(model, X, y).suspects is None
    assert wrong[densa.report(model, X, y, suspects=True).suspects["row"][:30]].mean() >= 0.9
    np.testing.assert_array_equal(model.predict_proba(X), before)


def test_other_rows_with_the_same_labels_are_not_taken_for_the_training_rows(table):
    X, y = table.train
    assert analysis.suspect_labels(table.model, X, y).equals(table.report.suspects)
    assert not analysis.suspect_labels(table.model, X.assign(calls=-X["calls"]), y).equals(table.report.suspects)


def test_a_rare_class_is_not_suspect_for_being_rare(quick):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 3))
    y = rng.random(3000) < 1 / (1 + np.exp(4.3 - 1.9 * X[:, 0]))
    planted = np.flatnonzero(X[:, 0] < -1.5)[:5]
    y[planted] = True
    rows = analysis.suspect_labels(densa.AutoClassifier(**quick).fit(X, y), X, y)["row"]
    assert len(rows) < 0.3 * y.sum()
    assert set(planted) <= set(rows[:15])


def test_a_slipped_decimal_point_is_the_first_suspect(regression):
    X, y = regression.train[0], regression.train[1].copy()
    y[17] *= 10
    assert analysis.suspect_labels(regression.model, X, y)["row"][0] == 17


def test_mnist_with_one_label_in_twenty_flipped(data_dir):
    data = densa.read(data_dir / "mnist")
    X, (y, wrong) = data.X.reshape(len(data), -1) / np.float32(255), flipped(data.y, 0.05)
    model = densa.MLPClassifier((50,), max_iter=2, n_iter_no_change=None, random_state=0).fit(X, y)
    assert wrong[analysis.suspect_labels(model, X, y)["row"][:1_000]].mean() >= 0.9
