"""The command on real files, and the worked examples through it."""

import json

import h5py
import pytest

MESSY = [
    "same_bom_crlf.csv",
    "same_label_case_and_spaces.csv",
    "same_missing_spellings.csv",
    "same_row_numbers.csv",
    "same_semicolon_decimal_comma_cp1252.csv",
    "same_thousands.csv",
    "same_title_and_blank_rows.csv",
    "same_utf16_tabs.txt",
    "same_workbook.xlsx",
]
REFUSED = {
    "refuse_extra_fields.csv": "Line ",
    "refuse_header_only.csv": "no data rows",
    "refuse_one_class.csv": "one class",
}
TABLES = [
    "ames",
    "cells",
    "churn",
    "concrete",
    "credit",
    "diamonds",
    "hpc_jobs",
    "letter",
    "magic",
    "phoneme",
    "spambase",
    "wine_white",
]
FULL_BATCH = ("--plain", "--batch-size", "full", "--validation-fraction", "0")


def test_every_messy_file_is_tested(data_dir):
    named = {*MESSY, *REFUSED, "clean.csv", "predict_reordered.csv", "README.md"}
    assert {path.name for path in (data_dir / "messy").iterdir()} == named


@pytest.mark.parametrize("name", MESSY)
def test_a_messy_file_gives_the_model_of_the_clean_one(densa, data_dir, name):
    clean, messy = data_dir / "messy/clean.csv", data_dir / "messy" / name
    expected, result = (densa.json("train", path, "--target", "species", "--epochs", "3") for path in (clean, messy))
    assert (result["n_rows"], result["validation"]) == (115, expected["validation"])
    rows = densa.predict(expected["model"], clean)
    assert densa.predict(result["model"], clean) == rows
    assert [row["probability_Gentoo"] for row in densa.predict(expected["model"], messy)] == [
        row["probability_Gentoo"] for row in rows
    ]
    if name in ("same_row_numbers.csv", "same_label_case_and_spaces.csv"):
        assert len(result["notes"]) > len(expected["notes"])


def test_columns_go_by_name_at_prediction(densa, data_dir):
    densa.train(data_dir / "messy/clean.csv", "--target", "species")
    assert densa.predict("clean.densa", data_dir / "messy/predict_reordered.csv") == densa.predict(
        "clean.densa", data_dir / "messy/clean.csv"
    )


@pytest.mark.parametrize("name", REFUSED)
def test_a_broken_file_is_refused_with_its_cause(densa, data_dir, name):
    assert REFUSED[name] in densa.refuses("train", data_dir / "messy" / name, "--target", "species")


@pytest.mark.parametrize("name", TABLES)
def test_each_table_trains_to_beat_the_baseline(densa, data_dir, name):
    about = json.loads((data_dir / "tables/peers.json").read_text())[name]
    train, test = (data_dir / f"tables/{name}_{part}.csv" for part in ("train", "test"))
    result = densa.train(train, "--target", about["target"], "--test", test, "--epochs", "4")
    assert result["task"] == about["task"]
    loss = "log_loss" if result["task"] == "classification" else "rmse"
    assert result["test"]["interval"][loss][1] < result["test"]["baseline"][loss]
    assert result["leaks"] == []


def test_the_survey_perceptron(densa):
    flags = "--hidden none --output-activation tanh --init zeros --lr 0.01 --epochs 1000 --scale none"
    densa("train", "sample:survey", *FULL_BATCH, *flags.split())
    (output,) = densa.json("info", "survey.densa")["weights"]
    assert [*output["weights"].values(), output["bias"]] == pytest.approx(
        [0.290685, 0.290685, 1.072336, -0.333766], abs=1e-5
    )
    assert any(
        line.split()[0::2] == ["question_3"] and "1.0723" in line
        for line in densa("info", "survey.densa").out.splitlines()
    )
    rows = densa.predict("survey.densa", "sample:survey", "--keep", "question_1,label", "--log-odds")
    assert [row["label"] for row in rows] == list("11111000")
    assert [float(row["log_odds_1"]) for row in rows] == pytest.approx(
        [0.866769, 0.773609, 0.773609, 0.628280, 0.242665, -0.043055, -0.043055, -0.321901], abs=1e-5
    )


def test_logistic_regression_on_the_cat_photos(densa, data_dir):
    flags = "--hidden none --init zeros --lr 0.005 --epochs 2000 --dtype float64"
    result = densa.json("train", data_dir / "catvnoncat", *FULL_BATCH, *flags.split())
    assert (result["train"]["accuracy"], result["test"]["accuracy"]) == (207 / 209, 35 / 50)
    assert result["test"]["baseline"]["accuracy"] == 0.66
    assert result["diagnosis"]["verdict"] == "overfit"
    loss = densa.json("info", result["model"])["history"]["loss"]
    assert [loss[0], loss[100], loss[1900]] == pytest.approx(
        [0.6931471805599453, 0.5845083636993086, 0.1408720757031016], abs=1e-9
    )


def test_two_layers_on_the_cat_photos(densa, data_dir):
    """Classes sort by name, so the exercise's output, which is towards cat, needs the file's numbers as labels."""
    with h5py.File("numbered.h5", "w") as copy:
        for path in (data_dir / "catvnoncat").glob("*.h5"):
            with h5py.File(path) as file:
                copy.update({name: array[()] for name, array in file.items() if name != "list_classes"})
    flags = "--hidden 7 --init 0.01 --seed 1 --lr 0.0075 --epochs 2500 --dtype float64"
    result = densa.json("train", "numbered.h5", *FULL_BATCH, *flags.split())
    assert (result["train"]["accuracy"], result["test"]["accuracy"]) == (1, 36 / 50)
    assert result["diagnosis"]["verdict"] == "overfit"
    loss = densa.json("info", result["model"])["history"]["loss"]
    assert [loss[0], loss[100], loss[2400]] == pytest.approx(
        [0.6930497356599888, 0.6464320953428849, 0.048554785628770206], abs=1e-9
    )


def test_the_bag_of_words_on_the_reviews(densa, data_dir):
    flags = "--plain --max-features 2000 --ngrams 1 --binary --stop-words english --hidden 200 --epochs 2"
    result = densa.json("train", data_dir / "imdb/test_imdb.txt.gz", "--ordered-labels", "pos,neg", *flags.split())
    assert (result["n_rows"], result["layers"]) == (5000, [[2000, 200, 1]])
    assert result["validation"]["accuracy"] > 0.78


def test_mnist_passes_95_percent_in_three_epochs(densa, data_dir):
    flags = "--plain --hidden 50x50 --solver adam --lr 0.001 --batch-size 32 --epochs 3"
    result = densa.json("train", data_dir / "mnist", *flags.split())
    assert (result["n_rows"], result["test"]["n_rows"]) == (60_000, 10_000)
    assert result["test"]["accuracy"] > 0.95
    history = densa.json("info", "mnist.densa")["history"]
    assert len(history["val_score"]) == 3 < len(history["batch_loss"])


@pytest.mark.parametrize("seed", range(3))
def test_plain_descent_on_iris(densa, seed):
    flags = "--plain --scale minmax --split-seed 1 --hidden 100 --lr 0.1 --batch-size 32 --epochs 50"
    result = densa.json("train", "sample:iris", *flags.split(), "--seed", seed)
    assert (result["train"]["n_rows"], result["validation"]["n_rows"]) == (120, 30)
    assert min(result["train"]["accuracy"], result["validation"]["accuracy"]) > 0.85
