import gzip

import pytest

import densa
from densa.errors import InputError

TEXTS = ["good film\x85 really good", "a fine\u2028film", "a poor\x0c film", "bad, bad film"]


def read(folder, text, labels=None, **options):
    (folder / "texts.txt").write_bytes(text.encode())
    if labels is not None:
        options["labels"] = folder / "labels.txt"
        options["labels"].write_bytes(labels.encode())
    return densa.read(folder / "texts.txt", **options)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(("name", "pack"), [("a.txt", bytes), ("a.txt.gz", gzip.compress)])
def test_only_line_ends_end_a_text(tmp_path, ending, encoding, name, pack):
    (tmp_path / name).write_bytes(pack((ending.join(TEXTS) + ending).encode(encoding)))
    data = densa.read(tmp_path / name, ordered_labels=["pos", "neg"])
    assert (data.kind, data.X, data.y.tolist()) == ("text", TEXTS, ["pos", "pos", "neg", "neg"])


@pytest.mark.parametrize(
    ("text", "labels", "expected"),
    [
        ("a\nb\rc\nd", "007\n 1\n007\n\n\n", {"a": "007", "b\rc": "1", "d": "007"}),
        ("a\n\nb\n\nc\n", "x\ny\nz\n", {"a": "x", "b": "y", "c": "z"}),
        ("a\n\nc\n", "x\ny\nz\n", {"a": "x", "c": "z"}),
        ("a\nb\nc\n", "x\n\nz\n", {"a": "x", "c": "z"}),
    ],
)
def test_a_labels_file_stays_aligned(tmp_path, text, labels, expected):
    data = read(tmp_path, text, labels)
    assert dict(zip(data.X, data.y, strict=True)) == expected
    assert [text.split("\n")[line - 1] for line in data.ids["line"]] == data.X


def test_lines_that_are_left_out_are_named(tmp_path):
    assert read(tmp_path, "a\nb\nc\n", "x\n\nz\n").notes == ["Left out 1 line with no text or no label: 2."]


def test_blank_lines_around_blocks_are_spacing(tmp_path):
    assert read(tmp_path, "\na\nb\n\nc\nd\n\n", ordered_labels="p, n").y.tolist() == ["p", "p", "n", "n"]


def test_prediction_keeps_every_line(tmp_path):
    data = read(tmp_path, "good film\n\nbad film\n", labelled=False)
    assert (data.X, data.y, data.ids["line"].tolist()) == (["good film", "", "bad film"], None, [1, 2, 3])


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("good film\nbad film\n", {}, "either labels, a file"),
        ("\n \n", {"ordered_labels": "p,n"}, "empty"),
        ("a\nb\nc\n", {"ordered_labels": "p,n"}, "3 texts"),
        ("a\nb\n", {"ordered_labels": "p"}, "two or more"),
        ("a\n\n\nb\nc\nd\n", {"ordered_labels": "p,n"}, "line 2"),
        ("a\nb\n", {"labels": "label\np\nn\n"}, "2 texts.*3 labels"),
    ],
)
def test_refusals_name_the_cause(tmp_path, text, options, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text, **options)


def test_the_published_reviews(data_dir):
    data = densa.read(data_dir / "imdb" / "test_imdb.txt.gz", ordered_labels=["pos", "neg"])
    assert (len(data), data.y[2499], data.y[2500]) == (5000, "pos", "neg")
    assert any("\x85" in text for text in data.X)


def test_a_file_of_labels_is_cleaned_as_a_column_is(tmp_path):
    data = read(tmp_path, "a\nb\nc\nd\ne", "pos\nPos\npos\nNA\nneg")
    assert (data.X, data.y.tolist()) == (["a", "b", "c", "e"], ["pos", "pos", "pos", "neg"])
    assert data.ids["line"].tolist() == [1, 2, 3, 5]
    assert ["'Pos' as 'pos'" in " ".join(data.notes), data.notes[-1].endswith("no label: 4.")] == [True, True]
