import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.inspection import permutation_importance

import densa
from densa import analysis


def test_class_figures_match_scikit_learn(images):
    report, y = images.report, images.y
    predicted, probabilities = images.model.predict(images.X), images.model.predict_proba(images.X)
    np.testing.assert_array_equal(report.confusion, metrics.confusion_matrix(y, predicted))
    expected = metrics.precision_recall_fscore_support(y, predicted)
    np.testing.assert_allclose(report.per_class[["precision", "recall", "f1", "rows"]].T, expected)
    areas = metrics.roc_auc_score(y, probabilities, multi_class="ovr", average=None)
    np.testing.assert_allclose(report.roc.groupby("class")["auc"].first(), areas)
    assert report.scores.loc["accuracy", "value"] == images.model.score(images.X, y)
    assert report.confused_pairs["rows"].sum() == len(report.mistakes) == (predicted != y).sum()


def test_calibration_matches_scikit_learn(table):
    shares, given = calibration_curve(table.y == "yes", table.model.predict_proba(table.X)[:, 1], n_bins=10)
    np.testing.assert_allclose(table.report.calibration[["probability", "share"]].T, [given, shares])


def test_mistakes_come_most_confident_or_largest_first(table, regression):
    lines = table.report.mistakes
    assert lines["confidence"].is_monotonic_decreasing
    np.testing.assert_allclose(lines["confidence"], table.model.predict_proba(table.X.iloc[lines["row"]]).max(axis=1))
    assert (lines["true"].to_numpy() == table.y[lines["row"]]).all()
    errors = np.abs(regression.model.predict(regression.X) - regression.y.to_numpy())
    np.testing.assert_array_equal(regression.report.mistakes["row"], np.argsort(-errors))


def test_importance_is_by_original_column_and_matches_scikit_learn(table):
    found = table.report.importance.set_index("input")["importance"]
    assert list(found.index[:2]) == ["calls", "plan"]
    assert set(found.index) == {"calls", "plan", "age", "region"}
    peer = permutation_importance(table.model, table.X, table.y, scoring="neg_log_loss", random_state=0)
    expected = pd.Series(peer.importances_mean, table.X.columns)[found.index]
    np.testing.assert_allclose(found, expected, rtol=0.15, atol=0.01)


def test_the_region_that_holds_the_answer_matters_most():
    X = np.random.default_rng(0).random((400, 8, 8))
    y = X[:, 2:4, 6:8].mean(axis=(1, 2)) > 0.5
    model = densa.MLPClassifier((), solver="lbfgs", random_state=0).fit(X[:300].reshape(300, -1), y[:300])
    report = densa.report(model, X[300:], y[300:])
    assert report.importance.loc[0, ["top", "bottom", "left", "right"]].tolist() == [2, 4, 6, 8]
    assert "Its weights" in report.html


def test_the_weights_give_the_models_own_logits(quick, customers):
    X, y = customers(600, 0)
    model = densa.AutoClassifier(**quick | {"hidden_layer_sizes": ()}).fit(X, y)
    weights = analysis.weights(model)["yes"]
    logits = model.encoder_.transform(X) @ weights[:-1] + weights["(intercept)"]
    no, yes = model.predict_proba(X).T
    np.testing.assert_allclose(logits, np.log(yes / no), atol=1e-4)
    assert weights["plan = basic"] > weights["plan = pro"]


def test_a_network_with_a_hidden_layer_has_words_but_no_weights(texts):
    ranked = texts.report.words["good"].sort_values().index
    assert (set(ranked[:3]), set(ranked[-3:])) == ({"awful", "boring", "hated"}, {"great", "superb", "loved"})
    assert texts.report.weights is None


def test_several_outputs_are_compared_in_their_own_deviations():
    X = np.random.default_rng(0).normal(size=(120, 2))
    model = densa.MLPRegressor(hidden_layer_sizes=(), solver="lbfgs", random_state=0).fit(X, y := X * [1, 100])
    y[5, 0] += 3
    y[9, 1] += 50
    lines = densa.report(model, X, y).mistakes
    assert lines.loc[:1, ["row", "output"]].to_numpy().tolist() == [[5, 0], [9, 1]]


def test_a_label_that_training_never_saw_is_a_mistake(table, parse):
    y = table.y.where(table.y.index >= 3, "perhaps")
    report = densa.report(table.model, table.X, y)
    assert report.confusion.loc["perhaps"].sum() == 3
    assert {0, 1, 2} <= set(report.mistakes["row"])
    assert "training never saw: 'perhaps'" in parse(report.html).text


def test_of_thousands_of_columns_the_one_that_matters_is_tried():
    X = np.random.default_rng(0).normal(size=(500, 1_500)).astype(np.float32)
    X[:, 1_400] *= 20
    model = densa.MLPClassifier((), max_iter=20, learning_rate_init=0.01, n_iter_no_change=None, random_state=0)
    found = analysis.importance(analysis.evaluate(model.fit(X, y := X[:, 1_400] > 0), X, y))
    assert (found["input"][0], len(found)) == ("x1400", 1_000)


def test_a_table_of_numbers_may_have_columns_that_the_model_leaves_out(quick):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"name": [f"N{at:04}" for at in range(300)], "a": rng.random(300), "b": rng.random(300)})
    model = densa.AutoRegressor(**quick).fit(X, y := 10 * X["b"])
    report = densa.report(model, X[["b", "a"]], y)
    assert report.importance["input"].tolist() == ["b", "a"]
    assert report.importance["importance"][0] == pytest.approx(10 / 3, rel=0.15)
