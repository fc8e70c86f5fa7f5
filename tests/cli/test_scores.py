"""Scores that could mislead, as the terminal, the JSON and the page each put them."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from densa import load, report

LEFT = ("train.csv", "--target", "left")


def page():
    return " ".join(re.sub("<[^>]*>", "", Path("r.html").read_text(encoding="utf-8")).split())


def write_sales(level):
    rng = np.random.default_rng(0)
    promotion = rng.integers(2, size=len(level))
    sales = level + 8 * promotion + rng.normal(0, 3, len(level))
    days = pd.date_range("2020-01-01", periods=len(level))
    pd.DataFrame({"day": days, "promotion": promotion, "sales": sales}).to_csv("sales.csv", index=False)
    return "sales.csv", "--target", "sales"


def test_the_later_rows_lead_when_a_trend_turns(densa):
    source = write_sales(np.minimum(np.arange(1000), 1600 - np.arange(1000)))
    result = densa.json("train", *source, "--report", "r.html")
    assert (result["scored_on"], result["diagnosis"]["verdict"], result["leaks"]) == ("later_rows", "overfit", [])
    assert result["validation"]["r2"] > 0.95 > 0 > result["later_rows"]["r2"]
    assert "RMSE on later rows" in page()
    assert page().count("flatter a forecast") == 1
    printed = " ".join(densa("train", *source).out.split())
    assert printed.startswith("Later-rows score: the latest 200 rows by 'day'")
    assert "flatter a forecast" in printed
    assert "later rows" in densa("info", result["model"]).out


def test_a_steady_trend_is_neither_a_leak_nor_a_worry(densa):
    result = densa.json("train", *write_sales(0.3 * np.arange(1000)))
    assert (result["scored_on"], result["diagnosis"]["verdict"], result["leaks"]) == ("validation", "healthy", [])
    assert result["later_rows"]["rmse"] < 4


@pytest.mark.parametrize(
    ("wording", "reliability", "is_leak"),
    [
        ({"yes": "left", "no": "stayed"}, 1, True),
        ({"yes": "cancelled", "no": ""}, 1, True),
        ({"yes": "angry", "no": "calm"}, 0.8, False),
    ],
)
def test_a_text_that_spells_out_the_label_is_a_leak(densa, customers, wording, reliability, is_leak):
    rng, table = np.random.default_rng(0), customers(400)
    words = np.where(rng.random(400) < reliability, table["left"], rng.choice(["yes", "no"], 400))
    filler = ["the", "customer", "called", "about", "a", "bill", "and", "asked", "for", "more", "time"]
    notes = [" ".join([*rng.choice(filler, 6), wording[word], *rng.choice(filler, 3)]) for word in words]
    table.assign(note=notes).to_csv("train.csv", index=False)
    assert ["'note' has words" in leak for leak in densa.train(*LEFT)["leaks"]] == [True] * is_leak


@pytest.mark.parametrize(("n_old", "said"), [(399, "All or nearly all"), (200, "About [3-6].%"), (0, None)])
def test_a_saved_model_notices_its_training_rows(densa, customers, n_old, said):
    customers(400).to_csv("train.csv", index=False)
    (mixed := pd.concat([customers(400)[:n_old], customers(399, seed=1)[n_old:]])).to_csv("mixed.csv", index=False)
    model = densa.train(*LEFT)["model"]
    cautions = densa.json("evaluate", model, "mixed.csv", "--report", "r.html")["test"]["cautions"]
    assert [bool(re.match(said, caution)) for caution in cautions] == [True] * bool(said)
    assert ("flatters the score" in page()) == bool(said)
    assert ("flatters the score" in report(load(model), mixed.drop(columns="left"), mixed["left"]).html) == bool(said)


def test_rare_events_lead_with_auc_and_tell_one_story(densa):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(3000, 2)), columns=["a", "b"])
    table.assign(left=rng.random(3000) < 1 / (1 + np.exp(4.3 - 1.7 * table["a"]))).to_csv("train.csv", index=False)
    result = densa.train(*LEFT, "--report", "r.html")
    auc, diagnosis = f"{result['validation']['auc']:.3f}", result["diagnosis"]
    assert (result["validation"]["main"], diagnosis["verdict"]) == ("auc", "imbalanced")
    assert f"{auc} validation AUC Clearly better than ranking at random" in page()
    assert f"AUC {auc} in validation" in page()
    assert f"AUC {auc} for" in page()
    assert diagnosis["advice"] in page()
    assert diagnosis["advice"].endswith("--metric f1.")


def test_a_suggestion_is_on_the_page_too(densa, customers):
    customers().assign(patient=[f"p{number // 4}" for number in range(200)]).to_csv("train.csv", index=False)
    assert densa.train(*LEFT, "--report", "r.html")["suggestions"]
    assert "keep them together with --group" in page()
    assert "Nothing needs changing" not in page()


def test_early_stopping_is_advised_by_its_flag_alone(densa, customers):
    flags = ("--plain", "--solver", "adam", "--lr", "0.003", "--epochs", "600")
    advice = densa.json("train", *LEFT, *flags)["diagnosis"]["advice"]
    assert advice == "Stop early, at the best epoch: --patience 20."
