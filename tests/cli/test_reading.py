"""A model reads later files as it read its training data, in every command."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from densa.workflows.kinds import KINDS

RNG = np.random.default_rng(0)
SIZES = RNG.uniform(0, 9000, 120).round(1)
KINDS_OF = np.where(SIZES > 3000, "big", "small")


def accuracy(densa, *arguments):
    return densa.json("evaluate", "m.densa", *arguments)["test"]["accuracy"]


def predictions(densa, *arguments):
    return [row["prediction"] for row in densa.predict("m.densa", *arguments)]


def train(densa, *arguments):
    return densa.train("t.csv", "--out", "m.densa", *arguments)


def test_decimal_commas_hold_for_inputs_and_targets(densa):
    pd.DataFrame({"size": SIZES, "kind": KINDS_OF}).to_csv("t.csv", sep=";", decimal=",", index=False)
    train(densa, "--target", "kind")
    Path("new.csv").write_text("size,kind\n5.000,big\n8.000,big\n7,small\n")
    assert (predictions(densa, "new.csv"), accuracy(densa, "new.csv")) == (["big", "big", "small"], 1)
    train(densa, "--target", "size")
    assert densa.json("evaluate", "m.densa", "new.csv")["test"]["mae"] < 2500


def test_a_model_knows_that_its_files_have_no_header(densa):
    Path("t.csv").write_text("red,rough,ripe\nlime,rough,green\nred,downy,ripe\nlime,downy,green\n" * 10)
    assert train(densa, "--target", "-1")["n_rows"] == 40
    Path("new.csv").write_text("red,rough\nlime,downy\n")
    Path("one.csv").write_text("lime,downy,green\n")
    assert predictions(densa, "new.csv") + predictions(densa, "one.csv") == ["ripe", "green", "green"]


def test_the_flags_that_correct_a_guess(densa):
    table = pd.DataFrame({"size": np.where(np.arange(120) % 9, SIZES.astype(str), "n.d."), "año": KINDS_OF})
    Path("t.csv").write_text("x,y\n" + table.to_csv(index=False), "cp850")
    result = train(densa, "--target", "año", "--header-row", "2", "--encoding", "cp850", "--missing", "n.d.,-1")
    assert result["n_rows"] == 120
    Path("new.csv").write_text("8000\nn.d.\n-1\n")
    first, second, third = densa.predict("m.densa", "new.csv", "--no-header")
    assert (first["prediction"], second) == ("big", third)
    assert "contradict" in densa.refuses("predict", "m.densa", "new.csv", "--no-header", "--header-row", "2")


def test_a_later_file_is_read_in_the_training_code_page(densa):
    towns = RNG.choice(["Łódź", "Gdańsk", "Poznań", "Białystok"], 80)
    pd.DataFrame({"town": towns, "kind": towns == "Poznań"}).to_csv("t.csv", index=False, encoding="cp1250")
    train(densa, "--target", "kind")
    for encoding in ("cp1250", "utf-8"):
        Path("new.csv").write_text("town\nPoznań\n", encoding)
        assert predictions(densa, "new.csv") == ["True"]


def test_a_code_for_a_missing_target_is_remembered(densa):
    acid = np.where(np.arange(120) % 10, SIZES / 2000, -999)
    pd.DataFrame({"size": SIZES, "acid": acid}).to_csv("t.csv", index=False)
    assert train(densa, "--target", "acid")["n_rows"] == 108
    pd.DataFrame({"size": SIZES, "acid": acid})[:5].to_csv("new.csv", index=False)
    assert densa.json("evaluate", "m.densa", "new.csv")["n_rows"] == 4


def test_labels_with_a_final_point_are_scored(densa):
    bands = np.where(SIZES > 3000, ">5K", "<=5K")
    pd.DataFrame({"size": SIZES, "band": bands}).to_csv("t.csv", index=False)
    pd.DataFrame({"size": SIZES, "band": np.char.add(bands, ".")}).to_csv("new.csv", index=False)
    assert train(densa, "--target", "band", "--test", "new.csv")["test"]["accuracy"] > 0.9


@pytest.mark.parametrize(
    ("labels", "flags", "expected"),
    [
        (RNG.poisson(2, 120), ("--loss", "poisson"), None),
        ([f"{n % 30}.50" for n in range(120)], ("--task", "classification"), "0.50"),
    ],
)
def test_the_task_settles_how_the_target_is_read(densa, labels, flags, expected):
    pd.DataFrame({"size": SIZES, "target": labels}).to_csv("t.csv", index=False)
    assert train(densa, *flags).get("classes", [None])[0] == expected


def test_a_sorted_training_file_draws_no_warning(densa, monkeypatch):
    table = pd.DataFrame({"size": SIZES, "mass": [None] * 30 + list(SIZES[30:] / 7), "kind": KINDS_OF})
    table.to_csv("t.csv", index=False)
    train(densa, "--target", "kind")
    monkeypatch.setattr(KINDS["table"], "block_rows", 30)
    monkeypatch.setattr("densa.models.ensemble.MAX_BLOCK_ROWS", 30)
    assert [densa.json(command, "m.densa", "t.csv")["warnings"] for command in ("predict", "evaluate")] == [[], []]
    table[:1].assign(size=1e7).to_csv("new.csv", index=False)
    assert "'size' is well outside" in densa.json("predict", "m.densa", "new.csv")["warnings"][0]


def test_mixed_and_zoned_columns_can_be_explained_and_reported(densa):
    when = pd.date_range("2024-01-01", periods=120, freq="29h", tz="Asia/Tokyo")
    size = np.where(SIZES > 8000, ">8000", SIZES.astype(str))
    pd.DataFrame({"size": size, "when": when, "kind": KINDS_OF}).to_csv("t.csv", index=False)
    train(densa, "--target", "kind", "--report", "r.html")
    assert densa.json("predict", "m.densa", "t.csv", "--explain")["explanations"]
