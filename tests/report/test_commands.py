import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from densa.cli import main

QUICK = ("--hidden", "16", "--epochs", "15", "--lr", "0.02", "--folds", "2", "--target", "left")


@pytest.fixture
def densa(capsys, monkeypatch, tmp_path, customers, table):
    """Runs the command beside train.csv, test.csv and model.densa. Returns its output, or its error."""
    monkeypatch.chdir(tmp_path)
    for name, (X, y) in (("train.csv", table.train), ("test.csv", customers(120, 1))):
        X.assign(left=y).to_csv(name, index=False)
    table.model.save("model.densa")

    def run(*arguments, status=0):
        found = main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        assert found == status, err
        return err if status else out

    return run


@pytest.fixture
def page(parse):
    return lambda: parse(Path("r.html").read_text(encoding="utf-8")).text


@pytest.mark.parametrize(
    ("flags", "part", "words"),
    [
        (["--test", "test.csv"], "test", "Measured on 120 rows of test.csv."),
        ([], "validation", "by networks that did not train on them"),
        (["--validation-fraction", "0"], "train", "This is the model's own training data"),
    ],
)
def test_train_reports_the_score_that_it_prints(densa, page, flags, part, words):
    quick = QUICK if part != "train" else (*QUICK[:6], *QUICK[8:])
    result = json.loads(densa("train", "train.csv", *quick, *flags, "--drop", "salary", "--report", "r.html", "--json"))
    assert result["report"] == "r.html"
    assert f"{result[part]['accuracy']:.1%} " in page()[:400]
    assert words in page()
    assert "salary" not in page()


def test_evaluate_numbers_rows_as_the_file_does_and_names_no_folder(densa, page, table, tmp_path):
    rows = pd.read_csv("test.csv").head(20).assign(calls=np.linspace(9, 12, 20), region="south", left="yes")
    rows.loc[2, "left"], rows.loc[6, "left"] = None, "no"
    rows.to_csv("test.csv", index=False)
    assert "r.html" in densa("evaluate", "model.densa", tmp_path / "test.csv", "--target", "left", "--report", "r.html")
    assert "row 7 Said yes" in page()
    assert tmp_path.name not in page()


def test_evaluate_labels_training_data_and_refits_for_suspects_on_request(densa, page):
    arguments = ("evaluate", "model.densa", "train.csv", "--target", "left", "--report", "r.html", "--no-examples")
    densa(*arguments)
    assert page().count("own training data") == 1
    assert "Ask with --suspects" in page()
    assert "This report contains" not in page()
    densa(*arguments, "--suspects")
    assert "of the 800 labels" in page()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--report", "missing/r.html"], "missing"),
        (["--report", "train.csv"], "End the name with .html"),
        (["--report", "r.html", "--out", "r.html"], "one would be lost"),
        (["--report", "link.html"], "Choose another --report"),
        (["--no-examples"], "--report report.html"),
    ],
)
def test_a_bad_report_is_refused_before_training(densa, flags, message):
    Path("link.html").symlink_to("train.csv")
    before = Path("train.csv").read_bytes()
    assert message in densa("train", "train.csv", *QUICK, *flags, status=2)
    assert not Path("train.densa").exists()
    assert Path("train.csv").read_bytes() == before


def test_explain_gives_the_same_reasons_for_a_row_alone_as_among_others(densa):
    pd.read_csv("test.csv").iloc[[40]].to_csv("one.csv", index=False)
    (alone,) = json.loads(densa("predict", "model.densa", "one.csv", "--explain", "--json"))["explanations"]
    among = json.loads(densa("predict", "model.densa", "test.csv", "--explain", "--row", 41, "--json"))
    assert among["explanations"] == [alone | {"row": 41}]
    assert alone["prediction"] == among["predictions"][40]["prediction"] != alone["against"]
    assert alone["ids"] == {"customer_id": "ID1-00040"}


def test_explain_prints_users_words_as_text(densa):
    pd.read_csv("test.csv").assign(calls=11.5, plan="[red]\x1b[2J").to_csv("odd.csv", index=False)
    out = densa("predict", "model.densa", "odd.csv", "--explain", "--out", "p.csv")
    assert out.count("'yes' at") == 5
    assert out.splitlines()[3].split()[:2] == ["calls", "11.5"]
    assert r"[red]\x1b[2J" in out
    assert len(pd.read_csv("p.csv")) == 120


def test_explain_names_words_and_regions(densa, texts, images):
    texts.model.save("texts.densa")
    Path("review.txt").write_text("thinga superb thingb\n")
    assert densa("predict", "texts.densa", "review.txt", "--explain").splitlines()[3].split()[0] == "superb"
    images.model.save("images.densa")
    Image.fromarray(images.X[0]).save("digit.png")
    out = densa("predict", "images.densa", "digit.png", "--explain")
    assert f"(path digit.png): '{images.model.predict(images.X[:1])[0]}'" in out
    assert out.splitlines()[3].split()[0] == "rows"


def test_a_row_to_explain_must_exist(densa):
    assert "has 120 rows" in densa("predict", "model.densa", "test.csv", "--explain", "--row", 121, status=2)
    assert "Add --explain" in densa("predict", "model.densa", "test.csv", "--row", 1, status=2)
