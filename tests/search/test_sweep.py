import json
import time
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics import balanced_accuracy_score, r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, RobustScaler, StandardScaler

import densa
from densa import AutoClassifier, AutoRegressor, InputError, MLPClassifier, MLPRegressor, sweep
from densa.encoding.table.encoder import TableEncoder
from densa.models.auto.recipes import choosing
from densa.search.sweeping import planning
from densa.search.sweeping.leaderboard import Leaderboard
from densa.search.sweeping.runs import RunOutcome

QUICK = {"hidden_layer_sizes": (16,), "max_iter": 12, "n_folds": 2}


def parted(X, y):
    return X[:220], y[:220], {"X_val": X[220:], "y_val": y[220:]}


def test_each_row_is_what_a_fit_by_hand_gives(rings, small):
    X, y, held = parted(*rings)
    found = sweep(small, {"activation": ["tanh", "relu"], "learning_rate_init": np.array([1e-3, 1e-2])}, X, y, **held)
    assert found.table[["activation", "learning_rate_init"]].to_numpy().tolist() == [
        ["tanh", 1e-3],
        ["tanh", 1e-2],
        ["relu", 1e-3],
        ["relu", 1e-2],
    ]
    for setting, history, row in zip(found.settings, found.histories, found.table.itertuples(), strict=True):
        model = clone(small).set_params(**setting).fit(X, y, **held)
        assert (row.train_loss, row.train_score) == (model.loss_, model.score(X, y))
        assert (row.val_score, row.verdict) == (model.score(*held.values()), densa.diagnose(model).verdict)
        np.testing.assert_array_equal(history["batch_loss"], model.history_["batch_loss"])
    assert found.best_index == found.table["val_score"].argmax() == found.table["best"].argmax()
    assert found.best_model.get_params() == small.get_params() | found.best_params
    assert found.best_model.score(*held.values()) == found.table["val_score"].max()
    assert not hasattr(small, "coefs_")


@pytest.mark.parametrize(
    ("scale", "scaler"), [("minmax", MinMaxScaler), ("standard", StandardScaler), ("robust", RobustScaler)]
)
def test_scaling_matches_a_pipeline_and_the_model_takes_raw_rows(rings, small, scale, scaler, tmp_path):
    frame = pd.DataFrame(rings[0], columns=[*"abcd"])
    X, y, held = parted(frame, np.array(["in", "mid", "out"], object)[rings[1]])
    found = sweep(small, {"scale": [scale]}, X, y, **held)
    pipeline = make_pipeline(scaler(), clone(small)).fit(X, y)
    assert found.table["val_score"][0] == pipeline.score(*held.values())
    found.best_model.save(tmp_path / "best.densa")
    loaded = densa.load(tmp_path / "best.densa")
    np.testing.assert_allclose(loaded.predict_proba(frame), pipeline.predict_proba(frame), atol=1e-9)
    assert loaded.feature_names_in_.tolist() == [*"abcd"]
    np.testing.assert_array_equal(frame, rings[0])


def test_regression_on_sparse_rows_and_several_targets(rings):
    X, y, held = parted(sparse.csr_array(rings[0] / 50), rings[0][:, [0, 2]])
    model = MLPRegressor(hidden_layer_sizes=(8,), max_iter=20, n_iter_no_change=None)
    found = sweep(model, {"scale": ["none", "standard"]}, X, y, **held)
    assert found.metric == "r2"
    assert found.table["val_score"][0] == pytest.approx(found.best_model.score(*held.values()))
    assert "sparse" in found.table["remark"][1]


def test_settings_share_the_split_and_the_seeds(rings, small):
    small.set_params(random_state=None)
    found = sweep(small, {"momentum": [0.1, 0.9]}, *rings, repeats=3)
    first, second = (found.runs["train_loss"].to_numpy()[part] for part in (slice(3), slice(3, 6)))
    np.testing.assert_array_equal(first, second)
    assert len(set(first)) == 3
    assert found.method == "a hold-out of 60 rows"
    assert found.table["train_loss"][0] == pytest.approx(first.mean())
    assert found.table["train_loss_std"][0] == pytest.approx(first.std(ddof=1))
    assert (found.table["best"].tolist(), found.table["tied"].tolist()) == ([True, False], [False, True])


@pytest.mark.parametrize("related", ["copies", "groups"])
def test_related_rows_are_held_out_together(related):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(100), 4)
    X = rng.standard_normal((100, 20))[groups] + (related == "groups") * rng.normal(0, 0.01, (400, 20))
    model = MLPClassifier((64,), max_iter=40, learning_rate_init=0.02, n_iter_no_change=None)
    y = rng.integers(0, 4, 100)[groups]
    row = sweep(model, {"alpha": [0.0]}, X, y, groups=groups if related == "groups" else None).table.iloc[0]
    assert row["train_score"] > 0.95
    assert row["val_score"] < 0.6


def test_ties_are_within_the_pooled_spread():
    scores = [[0.80, 0.82, 0.84], [0.79, 0.81, 0.83], [0.70, 0.72, 0.74], [0.9, 0.9, 0.9]]
    standings = Leaderboard(4, 3)
    for number in np.random.default_rng(0).permutation(12):
        figures = {"train_loss": 1.0, "train_score": 1.0, "val_score": np.ravel(scores)[number]}
        verdict = "diverged" if number == 10 else "healthy"
        standings.add(number, RunOutcome(**figures, verdict=verdict, remark="R.", results=[number]))
    table = standings.table([{"a": value} for value in range(4)])
    assert (table["best"].tolist(), table["tied"].tolist()) == (
        [True, False, False, False],
        [False, True, False, False],
    )
    assert (table["verdict"][3], table["remark"][3]) == ("diverged", "R. (1 of 3 repeats)")
    assert standings.results == {0: [0]}


@pytest.mark.parametrize("model", [MLPRegressor(solver="sgd", max_iter=30), AutoRegressor(plain=True)])
def test_a_failed_setting_is_a_row_and_the_rest_go_on(rings, model):
    X, y = rings[0][:, [0, 2]], rings[0][:, 0] ** 2
    grid = [{"learning_rate_init": [1e9, -1.0, 0.01]}, {"activation": ["soft"]}, {"hidden_layer_sizes": [(10**9, 5)]}]
    found = sweep(model, grid, X, y)
    table = found.table
    assert table["verdict"][[0, 1, 3, 4]].tolist() == ["diverged", "invalid", "invalid", "invalid"]
    assert table["val_score"].isna().tolist() == [True, True, False, True, True]
    assert ["overflowed" in table["remark"][0], "-1.0" in table["remark"][1], "limit" in table["remark"][4]] == [
        True
    ] * 3
    assert len(found.histories[0]["batch_loss"])
    assert found.best_params == {"learning_rate_init": 0.01}
    assert sweep(model, {"learning_rate_init": [1e9]}, X, y).best_model is None


def test_auto_rows_are_what_fit_gives(houses):
    model = AutoRegressor(**QUICK, random_state=3)
    found = sweep(model, {"scale": ["minmax", "robust"], "dropout": [0.0, 0.3]}, *houses)
    for setting, row in zip(found.settings, found.table.itertuples(), strict=True):
        fitted = clone(model).set_params(**setting).fit(*houses)
        assert row.val_score == pytest.approx(r2_score(fitted.validation_.y, fitted.validation_.predictions))
        assert row.train_score == pytest.approx(fitted.score(*houses))
        if row.best:
            np.testing.assert_array_equal(found.best_model.predict(houses[0]), fitted.predict(houses[0]))
            assert found.best_model.feature_names_in_.tolist() == ["area", "age", "town"]


def test_auto_scores_on_given_rows_by_the_models_metric(rings):
    X, y, held = parted(rings[0], np.array(["in", "mid", "out"])[rings[1]])
    model = AutoClassifier(plain=True, validation_fraction=0, max_iter=10)
    found = sweep(model, {"activation": ["relu"]}, X, y, **held)
    assert found.table["val_score"][0] == found.best_model.score(*held.values())
    assert found.histories[0]["val_score"][-1] == pytest.approx(found.table["val_score"][0])
    found = sweep(AutoClassifier(**QUICK, metric="balanced_accuracy"), {"dropout": [0.0]}, X, y, **held)
    expected = balanced_accuracy_score(held["y_val"], found.best_model.predict(held["X_val"]))
    assert (found.metric, found.table["val_score"][0]) == ("balanced_accuracy", pytest.approx(expected))


def test_data_is_encoded_once_for_each_encoding(houses, monkeypatch):
    scales, fit_transform = [], TableEncoder.fit_transform
    monkeypatch.setattr(
        TableEncoder, "fit_transform", lambda e, *data: scales.append(e.scale) or fit_transform(e, *data)
    )
    sweep(AutoRegressor(**QUICK), {"dropout": [0.0, 0.1], "scale": ["none", "minmax"]}, *houses, repeats=2)
    assert scales == ["none", "minmax"]


def test_a_costly_setting_or_another_seed_does_not_change_the_split(houses, monkeypatch):
    held, make_plan, recipe = [], planning.make_plan, choosing.default_recipe

    def stingy(problem, overrides, time_limit):
        return choosing.Recipe(
            recipe(problem, overrides, time_limit).members, 1 if overrides["max_iter"] > 5 else 5, 0.2
        )

    def watched(*arguments):
        held.append([split.held.tolist() for split in make_plan(*arguments).scheme.splits])
        return make_plan(*arguments)

    monkeypatch.setattr(choosing, "default_recipe", stingy)
    monkeypatch.setattr(planning, "make_plan", watched)
    sweep(AutoRegressor(hidden_layer_sizes=(8,)), {"max_iter": [3, 9], "random_state": [1, 2]}, *houses)
    assert held == [held[0]] * 4


def test_texts_and_images():
    rng = np.random.default_rng(0)
    y = np.arange(80) % 2
    texts = [
        " ".join([*rng.choice(["a film", "the plot", "an end"], 3), ("dull", "fine")[k], f"w{i}"])
        for i, k in enumerate(y)
    ]
    images = (rng.integers(0, 100, (80, 8, 8)) + 120 * y[:, None, None] * (np.arange(8) < 4)).astype(np.uint8)
    for X, grid in ((texts, {"ngrams": [1, 2]}), (images, {"features": ["pixels", "gradients"]})):
        found = sweep(AutoClassifier(n_folds=2, max_iter=30), grid, X, y)
        assert found.table["val_score"].min() > 0.8
        assert found.best_model.score(X, y) > 0.9


def test_the_table_does_not_depend_on_the_cores(rings, small):
    tables = [sweep(small, {"alpha": [0, 0.1, 1]}, *rings, repeats=2, n_jobs=n).table for n in (1, 3)]
    pd.testing.assert_frame_equal(*tables, check_exact=True)


def test_memory_does_not_grow_with_the_finished_runs(rings):
    model = MLPClassifier((256, 256), max_iter=1, n_iter_no_change=None)

    def peak(n_runs):
        tracemalloc.start()
        sweep(model, {"alpha": np.linspace(0, 1, n_runs)}, rings[0][:40], rings[1][:40], n_jobs=1)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(1)
    one_network = 256 * 256 * 8
    assert peak(24) < peak(4) + 2 * one_network


def test_time_limit_is_for_each_setting(houses):
    started = time.monotonic()
    found = sweep(AutoRegressor(max_iter=10**6, time_limit=0.2, n_folds=2), {"dropout": [0.0, 0.1]}, *houses)
    assert time.monotonic() - started < 20
    assert found.table["val_score"].notna().all()


def test_csv_json_and_curves(rings, small, tmp_path):
    found = sweep(small, {"hidden_layer_sizes": [(4, 4), ()], "activation": ["relu", "=1+1"]}, *rings)
    found.save(tmp_path / "t.csv")
    found.save(tmp_path / "t.json")
    table = pd.read_csv(tmp_path / "t.csv")
    assert table["hidden_layer_sizes"].tolist() == ["4x4", "4x4", "none", "none"]
    assert table["activation"].tolist() == ["relu", "'=1+1"] * 2
    pd.testing.assert_series_equal(table["val_score"], found.table["val_score"])
    rows = json.loads((tmp_path / "t.json").read_text(), parse_constant=pytest.fail)
    assert (rows[0]["hidden_layer_sizes"], rows[0]["val_score"], rows[1]["val_score"]) == (
        [4, 4],
        table["val_score"][0],
        None,
    )
    with pytest.raises(InputError, match=r"\.csv or \.json"):
        found.save(tmp_path / "t.xlsx")
    _, scores = found.plot(Figure().subplots(1, 2))
    drawn = [line.get_ydata().tolist() for line in scores.lines if len(line.get_ydata()) == 15]
    assert drawn == [found.histories[i]["val_score"].tolist() for i in (0, 2)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"grid": {"learning_rate_int": [1]}}, "Did you mean 'learning_rate_init'"),
        ({"grid": {"activation": "relu"}}, "Give a list"),
        ({"grid": {"alpha": []}}, "Give a list"),
        ({"grid": {}}, "dict of lists"),
        ({"grid": {"alpha": range(1000), "tol": range(1000)}}, "1,000,000 runs"),
        ({"grid": {"n_jobs": [1, 2]}}, "never changes"),
        ({"model": MLPClassifier}, "the class MLPClassifier"),
        ({"model": MLPClassifier(solver="best")}, "'solver'"),
        ({"model": AutoClassifier(validation_fraction=0)}, "no rows to compare"),
        ({"model": AutoClassifier(), "X_val": np.zeros((3, 4)), "y_val": [0, 1]}, "3 rows"),
        ({"model": AutoClassifier(), "X_val": np.zeros((2, 4)), "y_val": [7, 8]}, "None of the labels"),
        ({"X": np.full((300, 4), np.nan)}, "contains NaN"),
        ({"groups": np.ones(300)}, "in one group"),
        ({"X_val": np.zeros((3, 4))}, "Give both"),
        ({"repeats": 0}, "repeats is 0"),
        ({"n_jobs": 0}, "n_jobs is 0"),
        ({"executor": 4}, "executor is a int"),
    ],
)
@pytest.mark.filterwarnings("ignore::densa.errors.DataWarning")
def test_a_fault_that_all_settings_share_is_an_error(rings, small, change, message):
    with pytest.raises(InputError, match=message):
        sweep(**{"model": small, "grid": {"alpha": [0, 1]}, "X": rings[0], "y": rings[1]} | change)


def test_members_that_read_some_columns_draw_their_curves_on_the_given_rows(houses):
    X, y, held = parted(*houses)
    found = sweep(AutoRegressor(validation_fraction=0, bins=4, max_iter=30), {"dropout": [0.0]}, X, y, **held)
    assert found.best_model.network_columns_[0] is not None
    assert found.histories[0]["val_score"][-1] > 0.8
