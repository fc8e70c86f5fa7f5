import struct
import zlib
from contextlib import nullcontext

import numpy as np
import pytest

import densa
from densa import read
from densa._util.progress import shown_by
from densa.errors import InputError
from densa.io.image.files import image_paths


def names(paths):
    return [path.name for path in paths]


def test_folders_name_the_classes_and_junk_is_passed_over(tree):
    junk = [".DS_Store", "cat/Thumbs.db", "cat/._a.png", "__MACOSX/cat/a.png", "dog/.ipynb_checkpoints/b.png"]
    root = tree("cat/a.png", "cat/b.JPG", "dog/c.png", *junk)
    data = densa.read(root)
    assert (data.kind, names(data.X), data.y.tolist()) == ("image", ["a.png", "b.JPG", "c.png"], ["cat", "cat", "dog"])
    assert data.ids["path"].tolist() == list(map(str, data.X))
    assert (data.test, data.groups, data.notes) == (None, None, [])
    assert set(data.files) == {root, *data.X}


def test_labels_stay_as_written(tree):
    assert read(tree("007/a.png", "1.50/b.png", "cafe\u0301/c.png")).y.tolist() == ["007", "1.50", "caf\xe9"]


def test_whatever_is_left_out_is_counted_and_named(tree):
    root = tree("cat/a.png", "cat/cut.jpg", "dog/b.png", "dog/fake.png", "dog/notes.docx", "stray.png")
    (root / "cat/cut.jpg").write_bytes((root / "cat/cut.jpg").read_bytes()[:-60])
    (root / "dog/fake.png").write_text("<html>Not found</html>")
    (root / "dog/empty.png").touch()
    (root / "dog/gone.png").symlink_to("nowhere.png")
    data = read(root)
    assert (names(data.X), data.y.tolist()) == (["a.png", "b.png"], ["cat", "dog"])
    notes = " ".join(data.notes)
    assert "4 unreadable images" in notes
    assert all(name in notes for name in ("cut.jpg", "fake.png", "empty.png", "gone.png", "notes.docx", "stray.png"))


@pytest.mark.parametrize(("train", "test"), [("train", "test"), ("Training", "Testing"), ("training_set", "val")])
@pytest.mark.parametrize("wrapper", ["", "archive/"])
def test_training_and_test_folders(tree, train, test, wrapper):
    data = read(tree(*(wrapper + name for name in (f"{train}/a/1.png", f"{train}/b/2.png", f"{test}/b/3.png"))))
    assert (data.y.tolist(), data.test.y.tolist(), names(data.test.X)) == (["a", "b"], ["b"], ["3.png"])


def test_a_validation_folder_joins_training_when_there_is_a_test_folder(tree):
    data = read(tree("train/a/1.png", "train/b/2.png", "val/a/3.png", "test/b/4.png"))
    assert (names(data.X), names(data.test.X)) == (["1.png", "2.png", "3.png"], ["4.png"])
    assert "joins the training rows" in data.notes[0]


def test_an_unlabelled_test_folder_is_noted_and_not_used(tree):
    data = read(tree("train/a/1.png", "train/b/2.png", "test/3.png"))
    assert (data.y.tolist(), data.test) == (["a", "b"], None)
    assert "3.png" in data.notes[0]


@pytest.mark.parametrize("inside", ["", "monday/"])
def test_a_class_may_be_called_train(tree, inside):
    assert read(tree(f"bus/{inside}1.png", f"train/{inside}2.png")).y.tolist() == ["bus", "train"]


def test_deeper_folders_are_groups_across_classes(tree):
    data = read(tree("ill/p1/a.png", "ill/p1/left/b.png", "ill/p2/c.png", "well/d.png", "well/p2/e.png"))
    a, b, c, d, e = data.groups
    assert (a, c) == (b, e)
    assert len({a, c, d}) == 3


def test_fit_keeps_the_folders_groups_together_unasked(tmp_path):
    for number in range(60):
        path = tmp_path / "ab"[number % 2] / f"author{number % 10}" / f"{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"text {number} by signature{number % 10} signature{number % 10} with word{number // 10}")
    data = densa.read(tmp_path)
    unasked, asked, ungrouped = (
        densa.AutoClassifier().fit(X, data.y, groups=groups).validation_
        for X, groups in ((data.X, None), (list(data.X), data.groups), (list(data.X), None))
    )
    np.testing.assert_array_equal(unasked.probabilities, asked.probabilities)
    assert (unasked.predictions == unasked.y).mean() < 0.8 < (ungrouped.predictions == ungrouped.y).mean()


def test_one_inner_folder_per_class_is_no_grouping(tree):
    assert read(tree("cat/images/a.png", "cat/images/b.png", "dog/images/c.png")).groups is None


def test_a_link_back_up_the_tree_is_not_followed(tree):
    root = tree("cat/a.png", "dog/b.png")
    (root / "cat/up").symlink_to(root)
    assert len(read(root)) == 2


def test_prediction_takes_any_layout_with_one_row_per_image(tree):
    root = tree("b.png", "a.jpg", "more/c.png", ".DS_Store")
    data = densa.read(root, labelled=False)
    assert (names(data.X), data.y, len(data.ids)) == (["a.jpg", "b.png", "c.png"], None, 3)
    assert [root / "a.jpg"] == densa.read(root / "a.jpg", labelled=False).X


def test_a_folder_per_class_of_texts(tree):
    root = tree("ham/1.txt", "ham/2.txt", "spam/3", "spam/4.txt", "spam/logo.png")
    (root / "ham/1.txt").write_bytes("Grüße,\r\nschöne Straße\r\n".encode("utf-16"))
    (root / "spam/4.txt").write_bytes(b"\x1f\x8b broken")
    data = densa.read(root)
    assert (data.kind, data.X) == ("text", ["Grüße,\nschöne Straße", "ham/2.txt", "spam/3"])
    assert data.y.tolist() == ["ham", "ham", "spam"]
    assert "1 unreadable text" in data.notes[1]


def test_a_guessed_encoding_is_noted_once(tree):
    root = tree("a/1.txt", "b/2.txt")
    for path in root.glob("*/*.txt"):
        path.write_bytes("Der Film war schön, aber überlang.".encode("cp1252"))
    data = read(root)
    assert data.X == ["Der Film war schön, aber überlang."] * 2
    assert ["1 other file" in note for note in data.notes] == [True]


@pytest.mark.parametrize(
    ("files", "options", "cause"),
    [
        ([], {}, "no files"),
        (["table.csv"], {}, "give the file itself"),
        (["a.png", "b.png"], {}, "folder named after it"),
        (["a/a.png"], {"x_key": "x"}, "HDF5"),
        (["a/a.png"], {"ordered_labels": "a,b"}, "one text a line"),
    ],
)
def test_refusals_name_the_cause(tree, files, options, cause):
    with pytest.raises(InputError, match=cause):
        read(tree(*files), **options)


@pytest.mark.parametrize("side", [16_000, 100_000])
def test_too_many_pixels_are_refused_from_the_header(tree, side):
    root = tree("cat/a.png", "dog/huge.png")
    content = bytearray((root / "dog/huge.png").read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (root / "dog/huge.png").write_bytes(content)
    with pytest.raises(InputError, match=r"huge\.png.*250,000,000"):
        read(root)


def test_checking_reports_every_image_as_progress(tree):
    done = []
    with shown_by(lambda description, total: nullcontext(done.append)):
        read(tree(*(f"{n % 2}/{n}.png" for n in range(40))))
    assert sum(done) == 40


def test_a_column_of_paths(tree):
    root = tree("photos/a.png", "photos/b.png")
    found = image_paths(["photos/a.png", " photos\\b.png", "photos/lost.png"], root)
    assert found == [root / "photos" / name for name in ("a.png", "b.png", "lost.png")]
    assert image_paths(["other.png", "x" * 5000 + ".png", None], root) is None


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("seg_train", "seg_test"),
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("train", "dev"),
        ("train/images", "test/images"),
    ],
)
def test_parts_are_not_classes(tree, train, test):
    data = read(tree(f"{train}/a/1.png", f"{train}/b/2.png", f"{test}/b/3.png"))
    assert (data.y.tolist(), data.test.y.tolist(), data.groups) == (["a", "b"], ["b"], None)


def test_classes_that_end_like_parts_stay_classes(tree):
    assert read(tree("bullet_train/x/1.png", "blood_test/y/2.png")).y.tolist() == ["blood_test", "bullet_train"]
