import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, log_loss, r2_score, root_mean_squared_error

import densa as library
from densa.models.auto import base
from densa.models.scheduler import run_jobs
from densa.workflows.data import sources

LEFT = ("train.csv", "--target", "left")


def test_it_says_the_task_what_it_scored_on_and_where_the_model_is(densa):
    ended = densa("train", "sample:iris")
    assert "Classification of 'species' on 150 rows, because the target is text" in ended.err
    assert "cross-validation of 150 rows, as there is no test set" in ended.out
    assert "always 'setosa'" in ended.out
    assert "95% interval" in ended.out
    assert "Saved iris.densa" in ended.out
    assert library.load("iris.densa").classes_.tolist() == ["setosa", "versicolor", "virginica"]


def test_test_scores_are_those_of_the_saved_model(densa, customers):
    result = densa.train(*LEFT, "--test", "test.csv")
    test, model = pd.read_csv("test.csv"), library.load(result["model"])
    assert (result["task"], result["n_rows"], result["scored_on"]) == ("classification", 200, "test")
    assert result["test"]["accuracy"] == accuracy_score(test["left"], model.predict(test))
    assert result["test"]["log_loss"] == pytest.approx(log_loss(test["left"], model.predict_proba(test)))
    assert result["test"]["accuracy"] > result["test"]["baseline"]["accuracy"] == (test["left"] == "no").mean()
    assert result["test"]["positive"] == "yes"
    assert densa.json("evaluate", result["model"], "test.csv")["test"]["auc"] == result["test"]["auc"]


def test_regression_is_inferred_and_scored(densa, customers):
    result = densa.train("train.csv", "--target", "calls", "--test", "test.csv")
    test = pd.read_csv("test.csv")
    predictions = library.load(result["model"]).predict(test)
    assert result["task"] == "regression"
    assert result["test"]["rmse"] == pytest.approx(root_mean_squared_error(test["calls"], predictions))
    assert result["test"]["r2"] == pytest.approx(r2_score(test["calls"], predictions))


def test_test_rows_never_influence_the_model(densa, customers):
    densa.train(*LEFT, "--out", "alone.densa")
    densa.train(*LEFT, "--out", "tested.densa", "--test", "test.csv")
    assert densa.predict("alone.densa", "test.csv") == densa.predict("tested.densa", "test.csv")


@pytest.mark.parametrize(("task", "score"), [("regression", "rmse"), ("classification", "accuracy")])
def test_task_overrides_the_guess(densa, customers, task, score):
    table = customers()
    table.assign(stars=(table["calls"] // 3) / 2).to_csv("stars.csv", index=False)
    result = densa.train("stars.csv", "--target", "stars", "--task", task)
    assert (result["task"], result["task_reason"]) == (task, "--task says so")
    assert score in result["validation"]


def test_flags_reach_the_networks(densa):
    flags = "--hidden 5x4 --activation tanh --lr 0.02 --momentum 0.5 --batch-size full --epochs 3 --dropout 0.1"
    densa("train", "sample:iris", "--plain", *flags.split(), "--init", "0.1", "--dtype", "float64", "--seed", "7")
    (network,) = library.load("iris.densa").networks_
    expected = {"hidden_layer_sizes": (5, 4), "activation": "tanh", "solver": "sgd", "learning_rate_init": 0.02}
    expected |= {"momentum": 0.5, "nesterovs_momentum": False, "batch_size": "full", "max_iter": 3, "dropout": 0.1}
    assert expected | {"init": 0.1, "random_state": 7} == {
        name: value for name, value in network.get_params().items() if name in (*expected, "init", "random_state")
    }
    assert network.coefs_[0].dtype == np.float64


def test_with_no_row_held_out_the_score_is_labelled_as_the_training_score(densa):
    arguments = ("train", "sample:iris", "--plain", "--validation-fraction", "0")
    assert "Training score" in densa(*arguments).out
    assert {"test", "validation"}.isdisjoint(densa.json(*arguments))


def test_rows_with_no_label_are_counted_out(densa, customers):
    table = customers()
    table.loc[[3, 9], "left"] = None
    table.to_csv("gaps.csv", index=False)
    result = densa.train("gaps.csv", "--target", "left")
    assert result["n_rows"] == 198
    assert any("2 rows with no label" in note for note in result["notes"])


def test_a_leak_is_named_beside_the_score_wherever_one_is_shown(densa, customers):
    table = customers()
    table.assign(closed_on=np.where(table["left"] == "yes", table["age"], np.nan)).to_csv("leak.csv", index=False)
    arguments = ("train", "leak.csv", "--target", "left", "--epochs", "2", "--out", "m.densa")
    for command in (arguments, ("evaluate", "m.densa", "leak.csv"), ("info", "m.densa")):
        assert "'closed_on'" in densa(*command).out
        assert "'closed_on'" in densa.json(*command)["leaks"][0]


def test_rows_shared_with_the_training_set_are_counted_whatever_their_identifiers(densa, customers):
    copies = customers().head(7).assign(customer_id="other", plan=lambda table: table["plan"].str.upper())
    pd.concat([customers(80, seed=1), copies]).to_csv("shared.csv", index=False)
    assert densa.train(*LEFT, "--test", "test.csv")["test"]["n_shared"] == 0
    assert "7 of the 87 test rows have" in densa("train", *LEFT, "--test", "shared.csv", "--epochs", "1").out


def test_test_labels_are_matched_by_spelling_and_new_ones_are_reported(densa, customers):
    test = customers(80, seed=1)
    test["left"] = ["moved"] * 3 + test["left"].str.upper().tolist()[3:]
    test.to_csv("new.csv", index=False)
    scored = densa.train(*LEFT, "--test", "new.csv")["test"]
    assert scored["unseen_labels"] == {"moved": 3}
    assert 0.75 < scored["accuracy"] <= 77 / 80
    assert b"moved" not in Path("train.densa").read_bytes()


def test_a_category_that_looks_like_a_number_in_the_test_file_keeps_its_spelling(densa):
    versions = ["1.1", "1.10", "beta", "rc"] * 30
    table = pd.DataFrame({"version": versions, "x": np.random.default_rng(0).random(120)})
    table["label"] = np.where(table["version"] == "1.10", "new", "old")
    table.to_csv("a.csv", index=False)
    table[table["version"].str.startswith("1")].to_csv("b.csv", index=False)
    assert densa.train("a.csv", "--test", "b.csv", "--categorical", "version")["test"]["accuracy"] == 1
    assert densa.json("evaluate", "a.densa", "b.csv")["test"]["accuracy"] == 1


def test_a_repeated_identifier_suggests_group_which_removes_the_flattery(densa):
    rng = np.random.default_rng(0)
    patients = np.repeat(np.arange(60), 5)
    table = pd.DataFrame(rng.normal(size=(60, 8))[patients] + rng.normal(0, 0.01, (300, 8)), columns=list("abcdefgh"))
    table.assign(patient_id=patients, label=rng.choice(["ill", "well"], 60)[patients]).to_csv("v.csv", index=False)
    loose, grouped = densa.train("v.csv"), densa.train("v.csv", "--group", "Patient ID", "--drop", "patient_id")
    assert "--group 'patient_id'" in loose["suggestions"][0]
    assert grouped["suggestions"] == []
    assert grouped["validation"]["accuracy"] < 0.7 < loose["validation"]["accuracy"]
    low, high = grouped["validation"]["interval"]["accuracy"]
    assert high - low > 0.2
    assert densa.predict(grouped["model"], "v.csv")[5]["patient_id"] == "1"


@pytest.mark.parametrize("dropped", [(), ("--drop", "day")])
def test_time_validates_on_the_latest_rows(densa, customers, dropped):
    days = np.random.default_rng(0).permutation(pd.date_range("2024-01-01", periods=200).strftime("%d/%m/%Y"))
    customers().assign(day=days).to_csv("days.csv", index=False)
    result = densa.train("days.csv", "--target", "left", "--time", "day", *dropped)
    assert "latest" in result["validation"]["on"]
    assert ("day" in [row["input"] for row in densa.json("info", result["model"])["inputs"]]) == (not dropped)


def test_the_decision_rule_is_shown_saved_and_applied(densa, customers):
    result = densa.train(*LEFT, "--positive", "YES", "--threshold", "0.1")
    assert result["decision_rule"] == {"positive": "yes", "metric": None, "threshold": 0.1}
    rows = densa.predict(result["model"], "test.csv")
    assert any(0.1 <= float(row["probability_yes"]) < 0.5 for row in rows)
    assert all((row["prediction"] == "yes") == (float(row["probability_yes"]) >= 0.1) for row in rows)
    assert "for the best f2" in densa("train", *LEFT, "--metric", "f2", "--epochs", "3").out


def test_evaluate_knows_the_training_data_in_any_order(densa, model, customers):
    customers().iloc[::-1, ::-1].to_csv("shuffled.csv", index=False)
    customers(seed=5).to_csv("other.csv", index=False)
    assert "own training data" in densa("evaluate", model, "shuffled.csv").out
    result = densa.json("evaluate", model, "other.csv")
    assert (result["is_training_data"], result["n_rows"], result["task"]) == (False, 200, "classification")


def test_info_shows_how_each_column_was_treated(densa, model):
    lines = {line.split()[0]: line for line in densa("info", model).out.splitlines() if line}
    assert "left out" in lines["customer_id"]
    assert "number" in lines["calls"]
    assert "category, 3 levels" in lines["plan"]


def test_info_gives_a_linear_regression_in_the_targets_units(densa):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 2)), columns=["rooms", "noise"])
    table.assign(target=500 + 30 * table["rooms"] - 7 * table["noise"]).to_csv("rent.csv", index=False)
    densa("train", "rent.csv", "--plain", "--hidden", "none", "--scale", "none", "--lr", "0.1")
    (output,) = densa.json("info", "rent.densa")["weights"]
    assert output["weights"] == pytest.approx({"rooms": 30, "noise": -7}, abs=1e-2)
    assert output["bias"] == pytest.approx(500, abs=1e-2)


def test_info_weights_give_the_probabilities_of_an_ensemble(densa, customers):
    densa.train(*LEFT, "--hidden", "none")
    (output,), model = densa.json("info", "train.densa")["weights"], library.load("train.densa")
    test = pd.read_csv("test.csv")
    logits = model.encoder_.transform(test) @ list(output["weights"].values()) + output["bias"]
    assert 1 / (1 + np.exp(-logits)) == pytest.approx(model.predict_proba(test)[:, 1], abs=1e-5)


def test_export_writes_a_file_that_onnx_runtime_opens(densa, model):
    runtime = pytest.importorskip("onnxruntime")
    assert [densa.json("export", model)["out"] for _ in range(2)] == ["model.onnx", "model-2.onnx"]
    assert "calls" in [item.name for item in runtime.InferenceSession("model.onnx").get_inputs()]


@pytest.mark.parametrize("bare", [False, True])
def test_a_model_saved_from_python_works_with_every_command(densa, customers, bare):
    table = customers()[["calls", "age", "left"]]
    X, y = table[["calls", "age"]], table["left"]
    estimator = library.MLPClassifier if bare else library.AutoClassifier
    fitted = estimator(hidden_layer_sizes=(), max_iter=20, n_iter_no_change=None, random_state=0).fit(X, y)
    fitted.save("python.densa")
    assert [row["prediction"] for row in densa.predict("python.densa", "train.csv")] == fitted.predict(X).tolist()
    assert densa.json("evaluate", "python.densa", "train.csv", "--target", "left")["test"]["accuracy"] == fitted.score(
        X, y
    )
    assert "calls" in densa("info", "python.densa").out


def test_the_time_limit_counts_reading(densa, customers, monkeypatch):
    """Reading is made to seem to take 100 of the 400 seconds."""
    clock, read, deadlines = [0.0], sources.read_with, []
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(sources, "read_with", lambda *a, **k: clock.insert(0, 100.0) or read(*a, **k))
    monkeypatch.setattr(base, "run_jobs", lambda *a: deadlines.append(a[3]) or run_jobs(*a))
    for more in ((), ("--test", "test.csv")):
        clock[0] = 0.0
        densa.train(*LEFT, "--time-limit", "400", *more)
    assert 300 < deadlines[1] < deadlines[0] < 400


@pytest.mark.parametrize("name", ["patient", "Participant code", "E-mail"])
def test_group_is_suggested_for_a_person_who_has_several_rows(densa, customers, name):
    customers().assign(**{name: [f"p{row // 4}" for row in range(200)]}).to_csv("train.csv", index=False)
    assert f"--group '{name}'" in densa.train(*LEFT)["suggestions"][0]


def test_rows_with_no_group_are_counted(densa, customers):
    customers().assign(site=[None if row % 4 else f"s{row}" for row in range(200)]).to_csv("train.csv", index=False)
    assert any("'site' is empty in 150 rows" in note for note in densa.train(*LEFT, "--group", "site")["notes"])


def test_personal_columns_group_the_rows_and_stay_out_of_the_model(densa, customers):
    customers().assign(reach=[f"p{row // 4}@example.org" for row in range(200)], shop=["K7", "Q2"] * 100).to_csv(
        "train.csv", index=False
    )
    result = densa.train(*LEFT)
    assert any("share a fold" in note for note in result["notes"])
    assert not any("--group" in suggestion for suggestion in result["suggestions"])
    assert {"reach", "shop"} & set(densa.json("info", result["model"])["stored_columns"]) == {"shop"}
    assert "holds values of" in densa("info", result["model"]).out
