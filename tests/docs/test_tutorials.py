"""Each notebook runs from top to bottom, and what its prose says about the results is true."""

import json
from pathlib import Path
from types import SimpleNamespace

import h5py
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pytest import approx  # noqa: PT013 (it is on most lines)
from threadpoolctl import threadpool_limits

TUTORIALS = Path(__file__).parents[2] / "docs" / "tutorials"


def cells(name):
    return json.loads((TUTORIALS / f"{name}.ipynb").read_text("utf-8"))["cells"]


def run(name, **paths):
    """The notebook's variables. BLAS gets one thread, since several crawl when other tests share the cores."""
    variables = {}
    with threadpool_limits(1, "blas"), pd.option_context("display.max_colwidth", 50):
        for number, cell in enumerate(cells(name), 1):
            if cell["cell_type"] == "code":
                exec(compile("".join(cell["source"]), f"{name}, cell {number}", "exec"), variables)
                variables |= paths
    return SimpleNamespace(**variables)


@pytest.fixture(autouse=True)
def _draw_off_screen(monkeypatch):
    def show():
        plt.gcf().canvas.draw()
        plt.close("all")

    plt.switch_backend("agg")
    monkeypatch.setattr(plt, "show", show)


@pytest.fixture
def real_data(data_dir, monkeypatch):
    monkeypatch.setenv("DENSA_DATA", str(data_dir))


@pytest.mark.parametrize("name", sorted(path.stem for path in TUTORIALS.glob("*.ipynb")))
def test_notebook_is_tested_and_stored_without_outputs(name):
    assert f"test_{name.replace('-', '_')}" in globals()
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in cells(name))


def test_1_perceptron():
    n = run("1-perceptron")
    assert_allclose(n.by_rule.iloc[0], [0.290685, 0.290685, 1.072336, -0.333766], atol=1e-5)
    assert n.by_rule.drop(columns="bias").idxmax(axis=1).tolist() == ["question_3", "question_2", "question_1"]
    assert n.results["prediction"].tolist() == n.results["label"].tolist()
    assert (n.comparison["accuracy"] * 8).to_dict() == {"tanh": 8, "sigmoid": 5, "relu": 3, "identity": 6}
    assert not n.neurons["relu"].coefs_[0].any()
    assert n.comparison["loss"].idxmin() == n.longer["loss"].idxmin() == "identity"
    assert n.longer.index[n.longer["accuracy"] < 1].tolist() == ["sigmoid"]


@pytest.mark.usefixtures("real_data")
def test_2_logistic_regression():
    n = run("2-logistic-regression")
    assert n.loss == approx(6.000064773192205)
    assert_allclose([n.w, n.small.coefs_[0][:, 0]], [[0.1124579, 0.23106775]] * 2, atol=1e-8)
    losses = n.model.history_["loss"]
    assert_allclose(losses[[0, 100, 1900]], [0.6931471805599453, 0.5845083636993086, 0.1408720757031016])
    assert (np.diff(losses[:200]) > 0).sum() > 50
    assert (np.diff(losses[500:]) < 0).all()
    assert_allclose(n.report.scores.loc["accuracy"], [0.70, 0.56, 0.81, 0.66], atol=0.005)
    assert len(n.wrong) == 15
    assert n.report.weights.columns.tolist() == ["non-cat"]  # so orange counts against "cat"
    assert n.better_scores.loc["accuracy", "value"] == approx(0.9, abs=0.05)
    assert n.better_scores.loc["accuracy", "low"] > 0.66


def test_2_takes_cats_and_dogs_in_one_file_of_floats(tmp_path):
    rng = np.random.default_rng(0)
    with h5py.File(tmp_path / "pets.h5", "w") as file:
        for part in ("train", "test"):
            file[f"{part}_inputs"], file[f"{part}_targets"] = rng.uniform(0, 255, (20, 16, 16, 3)), np.arange(20) % 2
    n = run("2-logistic-regression", PHOTOS=tmp_path / "pets.h5")
    assert n.model.classes_.tolist() == [0, 1]
    assert n.viewer.pictures(n.test.X).dtype == np.uint8


@pytest.mark.usefixtures("real_data")
def test_3_two_layers():
    n = run("3-two-layers")
    assert_allclose(n.new_W2, [[-0.55569196, 0.0354055, 1.32964895]], atol=1e-8)
    assert n.measured == approx(-0.00041292, rel=1e-3)
    assert max(n.loss_gap, n.weight_gap) < 1e-12
    assert n.network.history_["loss"][2400] == approx(0.048554785628770206)
    assert (n.network.score(n.X, n.y), len(n.wrong)) == (1, 14)

    assert n.rates["verdict"][[0, 2]].tolist() == ["undertrained", "diverged"]
    assert n.widths["train_loss"].is_monotonic_decreasing
    assert n.lengths["train_loss"].is_monotonic_increasing
    assert max(np.ptp(table["val_score"]) for table in (n.widths, n.lengths)) < 3.5 / 42
    assert n.starts["verdict"][0] == "stalled"
    assert n.starts["train_score"][2] < 0.9

    timid, bolder, default = (model.score(n.test_texts, n.test_moods) for model in (n.reader, n.bolder, n.default))
    assert 0.75 < timid < bolder < default
    assert n.bag.iloc[0] == n.bag.iloc[1]
    assert n.bag.iloc[2] == n.bag.iloc[3]
    assert n.runs["This film is not good."] < n.runs["This film is good."]
    assert n.runs["Boring, not great."] > 0.5


@pytest.mark.usefixtures("real_data")
def test_4_activations():
    n = run("4-activations")
    fast, slow = n.accuracy["rate 0.01"], n.accuracy["rate 0.001"]
    assert_allclose(fast[["sigmoid", "relu"]], 0.96, atol=0.01)
    assert fast.idxmin() == (slow - fast).idxmax() == "tanh"
    assert np.ptp(slow) < 0.012
    assert n.early[:50].mean().idxmax() == "sigmoid"
    assert np.argmin([history["val_score"][0] for history in n.slow.histories]) == 0
    assert n.fast_layers.loc[("tanh", "layer 1"), "saturation"] > 0.9
    assert n.fast_layers.loc["relu", "dead"].mean() > 0.2 > 2 * n.slow_layers.loc["relu", "dead"].mean()
    assert n.test_accuracy > 0.96


def test_5_learning_rate():
    n = run("5-learning-rate")
    assert n.diagnosis.verdict == "undertrained"
    assert_allclose(n.epochs[["train_score", "val_score"]], [[0.975, 0.975], [0.93, 0.93]], atol=0.015)
    assert n.rates["verdict"].tolist() == ["undertrained"] * 2 + ["oscillating"] + ["diverged"] * 5
    assert_allclose(n.rates.loc[10:, "train_score"], 1 / 3, atol=0.1)
    assert np.ptp(n.momenta.loc[:0.1, "val_score"]) < 0.02
    assert n.momenta.loc[0.9, "train_loss"] == approx(n.epochs.loc[500, "train_loss"], abs=0.02)
    assert n.momenta.loc[1.0, "verdict"] == n.scales.loc["none", "verdict"] == "oscillating"
    assert n.scales["val_score"].sort_values().index.tolist() == ["none", "minmax", "standard"]
    assert n.scales["val_score_std"].idxmax() == "none"
