"""Every line is a row of data, or is passed over on strong evidence and named."""

import csv
import io
import random
import subprocess
import sys

import openpyxl
import pandas as pd
import pytest

import densa
from densa.io import read_parts

WORDS = ["red", "pale green", "blue", "a, b", 'say "hi"', "semi;colon", "two\nlines", "A: x", "#1", "Total", "Müller"]


def random_table(rng):
    """A header and rows of text, of which the last column is the label."""
    n_rows, makers = rng.randint(12, 150), []
    for _ in range(rng.randint(1, 5)):
        words, gaps = rng.sample(WORDS, 3), rng.choice([0, 0, 0.3])
        make = rng.choice(
            [
                lambda: str(rng.randint(-50, 5000)),
                lambda: f"{rng.uniform(0, 90):.2f}",
                lambda: f"2024-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}",
                lambda words=words: rng.choice(words),
            ]
        )
        makers.append(lambda make=make, gaps=gaps: "" if rng.random() < gaps else make())
    header = [*rng.sample(["size", "unit price", "when", "colour", "shop", "note"], len(makers)), "kind"]
    return header, [[*(make() for make in makers), rng.choice(["ripe", "green"])] for _ in range(n_rows)]


def decorated(rng, header, rows):
    """The lines of a sheet as people lay one out."""
    blank = [""] * len(header)
    lines = [header, *rows]
    if rng.random() < 0.2:
        lines.insert(rng.randint(2, len(lines) - 1), header)
    if rng.random() < 0.3:
        lines.insert(rng.randint(2, len(lines) - 1), rng.choice([[], blank]))
    if rng.random() < 0.3:
        lines += rng.choice([[[], ["Source: the till"]], [blank, ["Prices exclude tax", *blank[1:]]], [blank]])
    if rng.random() < 0.4:
        titles = [[["Sales by shop"], []], [["Sales by shop", *blank[1:]], blank], [["# Exported today"], ["# v2"]]]
        lines = rng.choice(titles) + lines
    if rng.random() < 0.2:
        side = rng.choice(rows)
        lines = [[*line, *(["check", "wet"] if line is side else ["", ""])] if line else line for line in lines]
    return lines


def written(rng, lines):
    text, ending = io.StringIO(), rng.choice(["\n", "\r\n"])
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    csv.writer(text, delimiter=rng.choice(",;\t|"), quoting=quoting, lineterminator=ending).writerows(lines)
    return text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))


def cells(frame):
    return frame.fillna("").to_numpy().tolist()


@pytest.mark.parametrize("seed", range(150))
def test_a_decorated_table_in_any_dialect_comes_back_whole(write, seed):
    rng = random.Random(seed)
    header, rows = random_table(rng)
    data = densa.read(write(written(rng, decorated(rng, header, rows))), "kind", categorical=header[:-1], as_table=True)
    assert data.X.columns.tolist() == header[:-1]
    assert [[*row, label] for row, label in zip(cells(data.X), data.y, strict=True)] == rows


@pytest.mark.parametrize("seed", range(100))
def test_a_table_with_no_header_keeps_its_first_row(write, seed):
    rng = random.Random(seed)
    _, rows = random_table(rng)
    assert densa.read(write(written(rng, rows)), -1, as_table=True).y.tolist() == [row[-1] for row in rows]


@pytest.mark.parametrize("seed", range(100))
def test_prediction_has_a_row_for_each_row(write, seed):
    rng = random.Random(seed)
    header, rows = random_table(rng)
    rows = [*(row[:-1] for row in rows), ["A: x", *[""] * (len(header) - 2)]]
    rows[0][0] = "blue"
    for row in rows[1:-1]:
        row[0] = rng.choice(WORDS)
    parts = read_parts(write(written(rng, [header[:-1], *rows])), names=header[:-1], as_table=True)
    assert cells(pd.concat(part.X for part in parts)) == rows


@pytest.mark.parametrize("seed", range(60))
def test_stray_quotes_lose_no_row(write, seed):
    rng = random.Random(seed)
    rows = [["pot", f"{rng.random():.2f}", rng.choice("ab")] for _ in range(40)]
    first, second = sorted(rng.sample(range(40), 2))
    rows[first][0], rows[second][0] = '"tall', 'wide 6"'
    with pytest.raises(densa.InputError, match=f"Line {first + 2} .* line {second + 2}"):
        densa.read(write("note,size,kind\n" + "".join(",".join(row) + "\n" for row in rows)), "kind")


def test_each_line_that_is_passed_over_is_named(write):
    text = "Sales\n\nsize,mass,kind\ncm,kg,\n" + "1,2,a\n3,4,b\n" * 3 + "# checked\n5,6,a\nSource: the till\n"
    assert [note.split(": ")[1] for note in densa.read(write(text), "kind").notes] == [
        *("line 1.", "line 4.", "line 11.", "line 13.")
    ]


def test_bounds_in_the_first_row_are_not_units(write):
    assert len(densa.read(write("a,b,price\n<1,>20,\n" + "2,3,4\n" * 5), labelled=False)) == 6


def test_the_row_that_holds_the_target_is_the_header(write):
    text = "Report,May,final\nBy,Ann,Bo\nshade,skin,state\n" + "red,rough,ripe\nlime,smooth,green\n" * 5
    assert densa.read(write(text), "state").X.shape == (10, 2)


def test_a_value_is_not_taken_for_the_target_s_name(write):
    with pytest.raises(densa.InputError, match="No column named 'ripe'"):
        densa.read(write("shade,skin,state\n" + "red,rough,ripe\nred,smooth,green\n" * 5), "ripe")


def test_a_stated_header_replaces_the_guess(write):
    path = write("a,b,c\n\n1,2,3\n4,5,6\n7,8,9\n")
    assert len(densa.read(path, -1, header=False)) == 4
    assert densa.read(path, -1, header=3).X.to_dict("list") == {"1": [4, 7], "2": [5, 8]}
    assert len(densa.read(write("1,2\n3,5\n5,6\n"), -1, header=True)) == 2
    for header, cause in ((0, "from 1"), (2, "empty or past the end"), (99, "empty or past the end")):
        with pytest.raises(densa.InputError, match=cause):
            densa.read(write("a,b,c\n\n1,2,3\n"), header=header)


def test_a_header_far_down(write):
    assert len(densa.read(write("note; more\n" * 300 + "size,kind\n1,a\n2,b\n"), "kind", header=301)) == 2


@pytest.mark.parametrize(
    ("text", "target", "shape"),
    [
        ('"size","kind",\n' + "1.5,a\n2.5,b\n" * 3, "kind", (6, 1)),
        ("kind size\n" + "a 1.5\nb 2.5\n" * 3, "kind", (6, 1)),
        ('"size" "kind"\n"1" 1.5 "a b"\n"2" 2.5 "c"\n"3" 3.5 "c"\n', "kind", (3, 2)),
        ('1.5  20   3\t"a b"\n12.5 30   4\t"c d"\n' * 3, 0, (6, 3)),
        ("B,1,1,1\n" + "R,1,1,2\nL,1,2,1\nR,2,1,1\n" * 3, 0, (10, 3)),
        ("0,1,a\n" + "0,0,b\n1,1,a\n0,1,a\n" * 3, -1, (10, 2)),
        ("size,mass\n" + "SKY,1.5,2\nPATH,2.5,3\n" * 3, 0, (6, 2)),
        ("".join(f"where is my card {n}\tintent_{n // 2}\n" for n in range(1, 9)), -1, (8, 1)),
        ("1 9:30\n2 10:45\n1 11:15\n", 0, (3, 1)),
        ("size,kind\n1,a\n2,b\n\x1a", "kind", (2, 1)),
        ("1.5\t2\t0\n" * 200 + "2.5\t\t3\t1\n", -1, (201, 2)),
        ("red rough ripe\nred smooth green\nlime rough green\n" * 3, -1, (9, 2)),
        ('Q1,Q2\nHow old?,Join?\n"{""ImportId"":""1""}","{""ImportId"":""2""}"\n' + "3,Yes\n4,No\n", "Q2", (2, 1)),
    ],
)
def test_layouts(write, text, target, shape):
    assert densa.read(write(text, "table.txt"), target, as_table=True).X.shape == shape


def test_a_blank_row_of_a_sheet_keeps_its_place_in_prediction(tmp_path):
    book = openpyxl.Workbook()
    for row in (["size", "kind"], [1, "a"], [], [3, "b"]):
        book.active.append(row)
    book.save(path := tmp_path / "book.xlsx")
    assert densa.read(path, labelled=False).X["size"].fillna(0).tolist() == [1, 0, 3]
    assert len(densa.read(path, "kind")) == 2


def test_a_long_cell_is_read_and_the_process_keeps_its_settings(write):
    path = write('text,kind\n"' + "word " * 40_000 + '\nend",a\nshort,b\n')
    program = (
        "import csv, sys, densa; before = csv.field_size_limit();"
        "print(len(densa.read(sys.argv[1], 'kind')), csv.field_size_limit() == before)"
    )
    assert subprocess.check_output([sys.executable, "-c", program, path], text=True).split() == ["2", "True"]
