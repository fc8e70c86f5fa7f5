"""Each kind of source, from training to prediction."""

import shutil
from pathlib import Path
from unittest.mock import Mock

import h5py
import numpy as np
import pandas as pd
import pytest
from PIL import Image

PIXELS = ("--features", "pixels", "--size", "8")


def test_photos_in_folders_then_one_photo_of_any_size(densa, photos):
    result = densa.train(photos)
    assert (result["kind"], result["n_rows"], result["model"]) == ("image", 24, "photos.densa")
    assert (result["test"]["n_rows"], result["test"]["accuracy"], result["suggestions"]) == (8, 1, [])
    assert densa.json("evaluate", "photos.densa", photos)["test"]["on"] == "the test part of photos"
    assert densa.json("evaluate", "photos.densa", "photos/train")["is_training_data"]
    Image.fromarray(np.random.default_rng(0).integers(0, 120, (300, 500, 3), np.uint8) + np.uint8([120, 0, 0])).save(
        "mine.jpg"
    )
    (row,) = densa.predict("photos.densa", "mine.jpg")
    assert list(row) == ["path", "prediction", "probability_blue", "probability_red"]
    assert (row["path"], row["prediction"]) == ("mine.jpg", "red")


def test_an_unreadable_photo_keeps_its_row_and_is_named(densa, photos):
    densa.train(photos, *PIXELS)
    Path("photos/test/red/1.png").write_bytes(b"not a picture")
    ended = densa("predict", "photos.densa", "photos/test/red", "photos/test/blue/0.png", "--out", "p.csv")
    assert pd.read_csv("p.csv")["prediction"].fillna("").tolist() == ["red", "", "red", "red", "blue"]
    assert "1 unreadable image" in ended.err
    assert "1.png" in ended.err
    assert "1.png" in densa.refuses("predict", "photos.densa", "photos/test/red/1.png")
    rows = densa.predict("photos.densa", "photos/test/red/1.png", "photos/test/red/2.png")
    assert [row["prediction"] for row in rows] == ["", "red"]


def test_a_photo_in_both_parts_is_counted_and_a_poor_score_suggests_pretrained_features(densa, photos):
    for number in range(3):
        shutil.copy(f"photos/train/red/{number}.png", f"photos/test/blue/copy{number}.png")
    result = densa.train(photos, *PIXELS)
    assert result["test"]["n_shared"] == 3
    assert "--features pretrained" in result["suggestions"][0]


def test_a_photo_saved_again_or_a_text_typed_again_is_counted_as_shared(densa, photos, reviews):
    with Image.open("photos/train/red/0.png") as photo:
        photo.save("photos/test/red/copy.bmp")
    assert densa.train(photos)["test"]["n_shared"] == 1
    texts = reviews(40)
    Path("old.txt").write_text("\n".join(texts))
    Path("new.txt").write_text("\n".join([texts[0].upper().replace(" ", "  "), *reviews(10, seed=1)[1:]]))
    assert densa.train("old.txt", "--ordered-labels", "pos,neg", "--test", "new.txt")["test"]["n_shared"] == 1


def test_numbered_class_folders_are_classes(densa, photos):
    for number, path in enumerate(sorted(Path("photos/train").glob("*/*.png"))):
        (folder := Path("breeds", str(number // 2 * 7))).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder / f"{number}.png")
    shutil.copytree("breeds/0", "breeds/999")
    Path("breeds/999/0.png").unlink()
    assert densa.train("breeds", *PIXELS)["task"] == "classification"


def test_a_table_of_paths(densa, photos):
    paths = sorted(Path("photos/train").glob("*/*.png"))
    table = pd.DataFrame({"file": paths, "owner": np.arange(24) % 6, "colour": [path.parent.name for path in paths]})
    table.to_csv("index.csv", index=False)
    result = densa.train("index.csv", "--target", "colour", "--group", "owner", *PIXELS)
    assert result["kind"] == "image"
    assert "by group" in result["validation"]["on"]
    rows = pd.DataFrame(densa.predict("index.densa", "index.csv", "--keep", "colour"))
    assert rows["file"].tolist() == list(map(str, paths))
    assert rows["prediction"].tolist() == rows["colour"].tolist()
    assert "would be lost" in densa.refuses("train", "index.csv", "--target", "colour", "--out", paths[3])


def test_texts_a_line(densa, reviews):
    Path("train.txt").write_text("\n".join(reviews(100)))
    Path("test.txt").write_text("\n".join(reviews(10, seed=1)))
    result = densa.train("train.txt", "--ordered-labels", "pos,neg", "--test", "test.txt")
    assert (result["kind"], result["test"]["accuracy"]) == ("text", 1)
    Path("new.txt").write_text("a superb film\n\nan awful plot\n")
    rows = densa.predict("train.densa", "new.txt")
    assert [row["line"] for row in rows] == ["1", "2", "3"]
    assert (rows[0]["prediction"], rows[2]["prediction"]) == ("pos", "neg")


def test_files_of_labels_are_cleaned_like_a_column(densa, reviews):
    Path("train.txt").write_text("\n".join(reviews(100)))
    Path("test.txt").write_text("\n".join(reviews(4, seed=1)))
    Path("train.labels").write_text("good\n" * 48 + "Good\n" * 2 + "bad\n" * 50)
    Path("test.labels").write_text("GOOD\nGOOD\nbad\nbad\n")
    result = densa.train("train.txt", "--labels", "train.labels", "--test", "test.txt", "--test-labels", "test.labels")
    assert (result["classes"], result["test"]["accuracy"]) == (["bad", "good"], 1)


def test_a_tables_text_column_with_groups(densa, reviews):
    table = pd.DataFrame({"ticket": range(100), "review": reviews(100), "author": list("abcde") * 20})
    table.assign(label=["pos"] * 50 + ["neg"] * 50).to_csv("reviews.csv", index=False)
    assert densa.train("reviews.csv", "--group", "author")["kind"] == "text"
    Path("new.csv").write_text("review,ticket,stars\nsuperb,17,5\n")
    (row,) = densa.predict("reviews.densa", "new.csv", "--keep", "review")
    assert (row["ticket"], row["review"], row["prediction"]) == ("17", "superb", "pos")


def test_texts_in_folders(densa, reviews):
    for number, text in enumerate(reviews(60)):
        (folder := Path("mail", "pos" if number < 30 else "neg")).mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.txt").write_text(text)
    assert densa.train("mail")["validation"]["accuracy"] > 0.9
    assert all(Path(row["path"]).parent.name == row["prediction"] for row in densa.predict("mail.densa", "mail"))


@pytest.mark.parametrize("one_hot", [False, True])
def test_arrays_with_a_test_part(densa, one_hot):
    X = np.random.default_rng(0).normal(size=(160, 3))
    y = np.eye(2)[(X[:, 0] > 0).astype(int)] if one_hot else X[:, :2] * 10
    np.savez("data.npz", x_train=X[:120], y_train=y[:120], x_test=X[120:], y_test=y[120:])
    result = densa.train("data.npz")
    assert result["n_rows"] == 120
    assert result["test"]["accuracy" if one_hot else "r2"] > 0.85
    rows = densa.predict("data.densa", "data.npz")
    assert [row["part"] for row in rows] == ["train"] * 120 + ["test"] * 40
    assert ("prediction" if one_hot else "prediction_2") in rows[0]


def test_two_sheets_of_one_workbook(densa, customers):
    with pd.ExcelWriter("book.xlsx") as book:
        customers(30, seed=1).to_excel(book, sheet_name="March", index=False)
        customers(90).to_excel(book, sheet_name="Winter", index=False)
    result = densa.train(
        "book.xlsx", "--target", "left", "--sheet", "2", "--test", "book.xlsx", "--test-sheet", "March"
    )
    assert (result["n_rows"], result["test"]["n_rows"]) == (90, 30)


def test_data_of_another_kind_is_refused(densa, model, photos):
    assert "takes a table, but photos holds images" in densa.refuses("predict", model, photos)
    densa.train(photos, *PIXELS)
    assert "--column" in densa.refuses("predict", "photos.densa", "test.csv")


def test_column_options_apply_to_hdf5_and_are_refused_for_photos(densa, photos):
    rng = np.random.default_rng(0)
    with h5py.File("a.h5", "w") as file:
        file["x"], file["y"], file["grade"] = rng.normal(size=(60, 3)), np.arange(60) % 2, np.arange(60) % 3
    result = densa.train("a.h5", "--target", "grade", "--drop", "x1", "--plain")
    assert (result["classes"], result["layers"][0][0]) == ([0, 1, 2], 2)
    assert "'grades'" in densa.refuses("train", "a.h5", "--target", "grades")
    np.savez("a.npz", X=rng.normal(size=(60, 3)), y=np.arange(60) % 2, grade=np.arange(60) % 3)
    assert densa.train("a.npz", "--target", "grade")["classes"] == [0, 1, 2]
    assert "'grades'" in densa.refuses("train", "a.npz", "--target", "grades")
    assert "--target" in densa.refuses("train", photos, "--target", "colour")
    assert "--drop" in densa.refuses("train", photos, "--drop", "colour")


def test_openml_from_training_to_prediction(densa, customers, monkeypatch):
    frame = customers().astype({"plan": "category", "left": "category"})
    monkeypatch.setattr("sklearn.datasets.fetch_openml", lambda **_: Mock(frame=frame, target_names=["left"]))
    assert densa.train("openml:churn")["target"] == "left"
    assert densa.json("evaluate", "churn.densa", "openml:churn")["is_training_data"]
    assert densa.predict("churn.densa", "openml:churn") == densa.predict("churn.densa", "train.csv")
