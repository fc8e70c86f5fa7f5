from pathlib import Path

import pandas as pd
import pytest
from sklearn.datasets import load_iris

from densa import load
from densa.search.journal import Journal

EXAMPLE_5 = ("sweep", "sample:iris", "--plain", "--split-seed", "1")
SWEEP = ("sweep", "train.csv", "--target", "left", "--hidden", "8", "--epochs", "10", "--folds", "2")
TUNE = ("tune", *SWEEP[1:], "--time-limit", "600", "--max-trials", "4")


def column(result, name):
    return [row[name] for row in result["table"]]


def test_the_tables_of_rates_momentum_and_scaling_on_iris(densa):
    rates = densa.json(*EXAMPLE_5, "--scale", "minmax", "--grid", "lr=0.01,0.1,1,10,100,1e3,1e4,1e5")
    assert column(rates, "lr") == [0.01, 0.1, 1, 10, 100, 1e3, 1e4, 1e5]
    assert column(rates, "verdict")[0] == "undertrained"
    assert set(column(rates, "verdict")[4:]) == {"diverged"}
    assert 0.9 <= column(rates, "val_score")[1] <= 1
    assert rates["best"] in (1, 2)
    assert (rates["task"], rates["n_rows"], rates["validation"]["n_rows"]) == ("classification", 150, 30)
    assert load(rates["model"]).learning_rate_init == column(rates, "lr")[rates["best"]]
    momentum = densa.json(*EXAMPLE_5, "--scale", "minmax", "--grid", "momentum=0.001,0.01,0.1,1.0")
    assert column(momentum, "train_loss")[:3] == sorted(column(momentum, "train_loss")[:3], reverse=True)
    scaling = densa.json(*EXAMPLE_5, "--grid", "scale=minmax,none")
    assert column(scaling, "train_loss")[0] == column(rates, "train_loss")[1] != column(scaling, "train_loss")[1]
    assert sorted(path.name for path in Path().iterdir()) == ["iris-2.densa", "iris-3.densa", "iris.densa"]


def test_the_activations_on_mnist(densa, data_dir):
    network = ("--plain", "--hidden", "50x50", "--solver", "adam", "--lr", "0.01", "--epochs", "3")
    result = densa.json("sweep", data_dir / "mnist", *network, "--grid", "activation=sigmoid,tanh,relu")
    assert min(column(result, "val_score")) > 0.88
    assert result["test"]["accuracy"] > 0.92


def test_a_row_is_what_train_gives_and_only_the_best_meets_the_test_rows(densa, customers):
    grid = ("--grid", "lr=1e-5,0.05", "--grid", "batch-size=16,full")
    result = densa.json(*SWEEP, *grid, "--test", "test.csv", "--table", "t.csv")
    best = result["table"][result["best"]]
    trained = densa.json(
        "train", *SWEEP[1:], "--lr", best["lr"], "--batch-size", best["batch_size"], "--test", "test.csv"
    )
    assert (best["val_score"], result["test"]["log_loss"]) == (
        trained["validation"]["accuracy"],
        trained["test"]["log_loss"],
    )
    assert column(result, "batch_size") == [16, "full"] * 2
    assert result["table"] == densa.json(*SWEEP, *grid)["table"]
    assert pd.read_csv("t.csv")["val_score"].tolist() == pytest.approx(column(result, "val_score"))


def test_the_printed_table_and_the_report(densa, customers):
    out = densa(*SWEEP, "--grid", "lr=0.05,[b]x,-1", "--repeats", "2", "--report", "r.html").out
    rows = [line.split() for line in out.splitlines() if " ± " in line or "invalid" in line]
    assert [row[:2] for row in rows[1:]] == [["*", "0.05"], ["[b]x", "invalid"], ["-1", "invalid"]]
    assert "--lr is '-1'. Give a number above 0." in out
    assert "chosen on these rows" in out
    page = Path("r.html").read_text()
    assert all(part in page for part in ("Sweep of lr", "lr=0.05", "<svg"))


def test_no_model_is_saved_if_every_setting_diverges(densa):
    load_iris(as_frame=True).frame.to_csv("t.csv", index=False)
    ended = densa("sweep", "t.csv", "--target", "0", "--plain", "--grid", "lr=1e6,1e9", "--report", "r.html")
    assert "no model was saved" in ended.out
    assert sorted(path.name for path in Path().iterdir()) == ["r.html", "t.csv"]


@pytest.mark.parametrize("command", [(*SWEEP, "--jobs", "1", "--grid", "lr=0.01,0.02,0.03"), TUNE])
def test_ctrl_c_keeps_the_finished_runs_for_resume(densa, customers, monkeypatch, command):
    add = Journal.add

    def interrupted(self, record):
        add(self, record)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Journal, "add", interrupted)
        assert "with --resume" in densa(*command, "--out", "m.densa", status=130).err
    assert "Add --resume" in densa.refuses(*command, "--out", "m.densa")
    result = densa.json(*command, "--out", "m.densa", "--resume")
    assert (
        len(result["trials"]) == 4
        if "trials" in result
        else "came from m.densa.checkpoint" in " ".join(result["notes"])
    )
    assert [path.name for path in Path().glob("m.*")] == ["m.densa"]


def test_a_named_journal_stays_and_refuses_other_data(densa, customers):
    command = (*SWEEP, "--grid", "lr=0.01,0.02", "--journal", "j")
    assert densa.json(*command)["table"] == (again := densa.json(*command))["table"]
    assert "2 runs came from j." in again["notes"]
    customers(seed=5).to_csv("train.csv", index=False)
    assert "different data" in densa.refuses(*command)


def test_tune_scores_saves_and_reports(densa, customers):
    result = densa.json(*TUNE, "--test", "test.csv", "--report", "r.html")
    assert (result["task"], result["n_rows"], len(result["trials"])) == ("classification", 200, 4)
    assert result["validation"]["n_rows"] == 50
    assert result["test"]["accuracy"] == densa.json("evaluate", result["model"], "test.csv")["test"]["accuracy"] > 0.75
    assert Path("r.html").stat().st_size
    out = densa(*TUNE).out
    assert "Tuning: 4 trials" in out
    assert "rows that the search never saw" in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (SWEEP, "--grid lr="),
        ((*SWEEP, "--grid", "lr"), "such as lr=0.01"),
        ((*SWEEP, "--grid", "activaton=relu"), "Did you mean 'activation'?"),
        ((*SWEEP, "--grid", "epochs=1,2"), "in the grid too"),
        ((*SWEEP, "--grid", "momentum=0,0.5", "--solver", "adam"), "would ignore it"),
        ((*SWEEP, "--grid", "loss=poisson"), "can't be set for classification"),
        ((*SWEEP, "--grid", "lr=1", "--table", "t.txt"), ".csv or .json"),
        ((*SWEEP, "--grid", "lr=1", "--table", "train.csv"), "would be lost"),
        ((*SWEEP, "--grid", "lr=1", "--journal", "train.csv"), "not a densa journal"),
        ((*SWEEP, "--grid", "lr=1", "--journal", "m", "--out", "m"), "are both m"),
        (("tune", *SWEEP[1:]), "--time-limit 60"),
        ((*TUNE, "--out", "train.csv"), "would be lost"),
    ],
)
def test_bad_input_gets_one_message_and_changes_no_file(densa, customers, arguments, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in densa.refuses(*arguments)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
