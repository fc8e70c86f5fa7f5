import csv
import gzip
import io
import subprocess
import sys
import threading

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import densa
from densa._util import limits
from densa._util.threads import limited_to
from densa.io import read_parts
from densa.io.table import delimited
from densa.io.values.labels import as_numbers

HEADER = "colour,size,count,kind\n"
BODY = "red,1.5,3,a\nblue,2.25,4,b\nred,3.5,5,a\nblue,4.5,6,b\nred,5.5,7,a\n"
CLEAN = HEADER + BODY

FORMS = {
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "doubled line ends": CLEAN.replace("\n", "\r\r\n"),
    "no last line end": CLEAN.rstrip(),
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Sales, by colour\n\n" + CLEAN,
    "export details": "# Exported: 2024-01-31\n# From: shop\n" + CLEAN,
    "key and value rows": "Shop:,North,,\nYear:,2024,,\n,,,\n" + CLEAN,
    "group names": "Details,Values,,Result\n" + CLEAN,
    "units": HEADER + ",cm,pieces,\n" + BODY,
    "total": CLEAN + "Total,17.25,25,\n",
    "average": CLEAN + "Average,3.45,5,\n",
    "total and mean": CLEAN + "Total,17.25,25,\nMean:,3.45,5,\n",
    "remark": CLEAN + "\nSource: the till\n",
    "padded remark": CLEAN + ",,,\nPrices exclude tax,,,\n",
    "two files joined": CLEAN.replace("red,3.5", HEADER + "red,3.5"),
    "fence": "```csv\n" + CLEAN + "```\n",
    "blank rows": CLEAN.replace("b\n", "b\n\n  \n,,,\n"),
    "separator after every row": CLEAN.replace("\n", ",\n"),
    "separator after data rows": HEADER + BODY.replace("\n", ",\n"),
    "separator after one row": CLEAN.replace("3,a", "3,a,"),
    "empty first column": "," + CLEAN.replace("\n", "\n,")[:-1],
    "space before quotes": "".join(", ".join(f'"{cell}"' for cell in line.split(",")) + "\n" for line in CLEAN.split()),
    "spaces in names": HEADER.replace(",", " , ") + BODY,
}


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 64)
    monkeypatch.setattr(delimited, "_FEWEST_BLOCK_ROWS", 1)


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_form_reads_as_the_clean_file(write, form):
    data, expected = densa.read(write(FORMS[form]), "kind"), pd.read_csv(io.StringIO(CLEAN))
    pd.testing.assert_frame_equal(data.X.astype(expected.dtypes[:-1].to_dict()), expected.drop(columns="kind"))
    assert data.y.tolist() == expected["kind"].tolist()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(write, encoding):
    assert densa.read(write(CLEAN.replace(",b", ",Peña"), encoding=encoding), "kind").y[1] == "Peña"


@pytest.mark.parametrize("word", ["Łódź żółć", "ÀÉÎÕÜ", "\uff4b\uff45\uff50\uff54", "東京", "✅"])
def test_utf8_is_never_taken_for_another_encoding(write, word):
    assert densa.read(write(CLEAN.replace(",b", "," + word)), "kind").y[1] == word


@pytest.mark.parametrize("text", ["¡Sí! ¿Qué?", "£5", "à é", "é\0" + " " * 40, "🎬", "Ã©"])
def test_even_the_shortest_utf8_reads_right(write, text):
    assert [text] == densa.read(write(text, "texts.txt"), labelled=False).X


@pytest.mark.parametrize("padding", range(3))
def test_utf8_with_no_line_end_for_a_long_way(write, monkeypatch, padding):
    monkeypatch.setattr("densa.io.compression.BLOCK_BYTES", 100)
    text = "x" * padding + "東京 大阪名古屋" * 50
    assert [text] == densa.read(write(text, "texts.txt"), labelled=False).X


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", "São Côte 25°C £5 Müller"),
        ("cp1252", "25°C 30°C"),
        ("utf-16-le", "¡Sí! ¿Qué?"),
    ],
)
def test_legacy_encodings(write, encoding, words):
    labels = words.split() * 20
    text = "size,kind\n" + "".join(f"{row % 7},{label}\n" for row, label in enumerate(labels))
    assert densa.read(write(text, encoding=encoding), "kind").y.tolist() == labels


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1251", "Москва Новосибирск Казань Самара"),
        ("gbk", "这部电影非常好看 我很喜欢 不是一个好的故事"),
        ("shift_jis", "この映画は面白かったです 大阪に行きました あまり好きではない"),
        ("cp1254", "İstanbul Şanl\u0131urfa Muğla Çanakkale"),
        ("cp1250", "Łódź Kraków Gdańsk Poznań Białystok"),
    ],
)
def test_other_code_pages_are_read_and_named(write, encoding, words):
    text = "size,kind\n" + "".join(f"{row % 7},{label}\n" for row, label in enumerate(words.split() * 20))
    data = densa.read(write(text, encoding=encoding), "kind")
    assert data.y.tolist() == words.split() * 20
    assert data.conventions.encoding.removeprefix("cp") in data.notes[0].lower()


def test_a_stated_encoding_replaces_the_guess(write):
    path = write(CLEAN.replace(",b", ",Peña"), encoding="cp850")
    data = densa.read(path, "kind", encoding="cp850")
    assert (data.y[1], data.notes) == ("Peña", [])
    for encoding, cause in (("utf-8", "is not utf-8 text"), ("klingon", "such as utf-8"), ("base64", "such as utf-8")):
        with pytest.raises(densa.InputError, match=cause):
            densa.read(path, "kind", encoding=encoding)


def test_an_accent_far_into_the_file_sets_the_encoding(write):
    assert densa.read(write(HEADER + BODY * 20_000 + "red,1,1,Müller\n", encoding="cp1252"), "kind").y[-1] == "Müller"


def test_gzip_and_an_upper_case_suffix(write):
    assert len(densa.read(write(gzip.compress(CLEAN.encode()), "TABLE.CSV.GZ"), "kind")) == 5


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("3.5,5", "3,5,5"), "Line 4 .* 5 fields, but the header has 4"),
        (CLEAN + "red,1", "Line 7 .* 2 fields"),
        (CLEAN.replace("4,b", '4,"b'), "Line 3 .* quote that is never closed"),
        (CLEAN + 'red,1,1,"a', "Line 7 .* quote that is never closed"),
        (CLEAN.replace("red,3.5", "a stray line\nred,3.5"), "Line 4 .* 1 field,"),
        ("\n\n", "is empty"),
        (HEADER, "no data rows"),
        (HEADER + "red,1,1,\n", "empty in every row"),
        ("kind\na\nb\n", "no column to learn from"),
        (CLEAN.replace("kind", "sort"), "No column named 'kind'.*'sort'"),
        (gzip.compress(CLEAN.encode())[:-12], "damaged or cut short"),
        (bytes(range(256)) * 3 + b"\x81", "not text"),
    ],
    ids=range(12),
)
def test_a_broken_file_gets_its_cause(write, content, cause):
    with pytest.raises(densa.InputError, match=cause):
        densa.read(write(content), "kind")


def test_line_numbers_count_across_blocks_and_cells_of_many_lines(write, small_blocks):
    with pytest.raises(densa.InputError, match="Line 305 "):
        densa.read(write(HEADER + BODY * 30 + '"a\nb\nc",1,1,a\n' + BODY * 30 + "red,1,1,a,b\n"), "kind")


def test_too_much_decompressed_data_is_refused(write, monkeypatch):
    monkeypatch.setattr(limits, "MAX_DECOMPRESSED_BYTES", 1000)
    with pytest.raises(densa.InputError, match="unpacks to more than"):
        densa.read(write(gzip.compress((HEADER + BODY * 100).encode()), "table.csv.gz"), "kind")


@given(st.lists(st.text('ab ,"\n', min_size=1).map(lambda text: f"w{text}w"), min_size=1, max_size=40))
def test_any_quoted_text_survives_block_boundaries(tmp_path_factory, texts):
    path = tmp_path_factory.mktemp("quoted") / "table.csv"
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("size", "first", "last"), *((1.5, text, text) for text in texts)])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "_BLOCK_CHARACTERS", 64)
        patch.setattr(delimited, "_FEWEST_BLOCK_ROWS", 1)
        X = densa.read(path, labelled=False).X
    assert X["first"].tolist() == X["last"].tolist() == texts


def test_quotes_that_quote_nothing_in_a_tab_separated_file(write):
    data = densa.read(
        write('text\tkind\n"so it began\ta\nand ended"\tb\n"Fine" film\ta\n', "t.tsv"), "kind", text="text"
    )
    assert data.X == ['"so it began', 'and ended"', '"Fine" film']


@pytest.mark.parametrize("late", ["007", "word", "12345678901234567890"])
@pytest.mark.parametrize("early", ["12", ""])
def test_a_column_that_turns_out_late_to_be_text_keeps_every_cell(write, small_blocks, early, late):
    X = densa.read(write("code,kind\n" + f"{early},a\n" * 200 + f"{late},b\n" + "5,a\n" * 50), "kind").X
    assert X["code"].fillna("").tolist() == [early] * 200 + [late] + ["5"] * 50


@pytest.mark.parametrize("separator", ",;|\t")
@pytest.mark.parametrize("row", ["007,1,a", "1,007,a", '1,"007",a'])
def test_a_leading_zero_among_whole_numbers_survives(write, separator, row):
    X = densa.read(write(f"u,v,kind\n10,0,a\n{row}\n".replace(",", separator)), "kind").X
    assert "007" in X.iloc[1].tolist()


def test_whole_numbers_that_turn_out_late_to_have_decimals_or_gaps(write, small_blocks):
    X = densa.read(write("a,b,c,kind\n" + "1,1,1,a\n" * 200 + "2.5,NA,2,b\n" * 200), "kind").X
    assert X.sum().tolist() == [700, 200, 600]
    assert X.dtypes.tolist() == ["float64", "float64", "int64"]


def test_a_file_with_no_header(write):
    data = densa.read(write(BODY), -1)
    assert data.X.columns.tolist() == ["x0", "x1", "x2"]
    assert data.y.tolist() == list("ababa")
    messages = "".join(f"ham\tsee you at {n} then\nspam\twin {n} prizes now\n" for n in range(5))
    assert len(densa.read(write(messages, "sms.tsv"), 0)) == 10


@pytest.mark.parametrize("header", ["land,2019,2020,kind", "0,1,2,3", "400.5,401.5,402.5,kind"])
def test_numbers_as_column_names(write, header):
    body = "1.5,2.5,3.5,1\n2.5,1.5,0.5,0\n" * 3
    assert densa.read(write(f"{header}\n{body}"), labelled=False).X.columns.tolist() == header.split(",")


def test_a_header_is_not_mistaken_for_data(write):
    assert densa.read(write("country,2020\nFrance,5\nSpain,7\nItaly,9\n"), "2020").y.tolist() == [5, 7, 9]
    assert len(densa.read(write("Agree,What do you drink\n" + "Agree,tea\n,milk\n" * 4), "Agree")) == 4
    assert densa.read(write("# size kind\n1.5 0\n2.5 1\n3.5 1\n", "saved.txt"), "kind").X.columns.tolist() == ["size"]


def test_row_names_as_r_writes_them(write):
    data = densa.read(write('size,kind\n"one",1.5,a\n"two",2.5,b\n"three",3.5,a\n'), "kind")
    assert data.X["size"].tolist() == [1.5, 2.5, 3.5]


def test_columns_set_apart_by_spaces(write):
    assert densa.read(write("size  kind\n 1.5  a\n12.5  b\n", "table.dat"), "kind").X["size"].tolist() == [1.5, 12.5]


def test_repeated_names_keep_both_columns(write):
    assert densa.read(write("a,a,kind\n1,2,x\n"), "kind").X.to_dict("list") == {"a": [1], "a (2)": [2]}


def test_a_company_named_total_is_data(write):
    assert len(densa.read(write(CLEAN + "Total,2.5,3,a\n"), "kind")) == 6


@pytest.mark.parametrize("text", [CLEAN + "Average,2.5,3,a\n", CLEAN.replace("blue", "Average") + "Average,3.45,5,a\n"])
def test_a_grade_named_average_is_data(write, text):
    assert len(densa.read(write(text), "kind")) == 6


def test_for_prediction_every_row_and_spelling_stays(write):
    data = densa.read(write("id,size\n007,1.50\n,\n008,2\n,\n"), labelled=False)
    assert data.y is None
    assert data.X.fillna("").to_numpy().tolist() == [["007", "1.50"], ["", ""], ["008", "2"]]
    assert densa.read(write("size\n1,5\n\n2,5\n"), labelled=False).X["size"].fillna("").tolist() == ["1,5", "", "2,5"]


def test_parts_add_up_to_the_whole(write, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 2**15)
    path = write(HEADER + BODY * 2000 + "Total,34500,50000,\n")
    parts = [part.X for part in read_parts(path)]
    assert len(parts) > 2
    pd.testing.assert_frame_equal(pd.concat(parts), densa.read(path, labelled=False).X)
    assert sum(map(len, parts)) == 10_000


def test_a_txt_file_of_sentences_is_not_a_table(write):
    data = densa.read(write("good, fun\nbad, dull\nfine, long\n", "reviews.txt"), labelled=False)
    assert data.X == ["good, fun", "bad, dull", "fine, long"]


@pytest.mark.parametrize(("written", "meant"), [(["750", "2.500"], [750, 2500]), (["1,125", "2,375"], [1.125, 2.375])])
def test_a_target_with_few_values_takes_its_tables_decimal_mark(write, written, meant):
    path = write("size;price\n" + f"1,5;{written[0]}\n2,5;{written[1]}\n" * 3)
    assert as_numbers(densa.read(path, "price").y).tolist() == meant * 3


@pytest.mark.parametrize("ending", ["", "Grand Total,17,34\n"])
def test_subtotals_are_not_rows(write, ending):
    text = "shop,size,sold\nN,1,2\nN,2,4\nN Total,3,6\nS,3,6\nS,5,10\nS,6,12\nS Total,14,28\n"
    data = densa.read(write(text + ending), "sold")
    assert data.y.tolist() == [2, 4, 6, 10, 12]
    assert "2 rows of subtotals" in data.notes[0]
    assert len(densa.read(write(text.replace("14,28", "4,8")), "sold")) == 7


def test_reading_obeys_the_limit_on_threads(write, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 2**12)
    monkeypatch.setattr(threading.Thread, "start", lambda thread: pytest.fail("A thread was started."))
    with limited_to(1):
        assert len(densa.read(write(HEADER + BODY * 2000))) == 10_000


def test_reading_works_after_the_main_thread_has_ended(write):
    path = write(HEADER + BODY * 40_000)
    # joblib itself can only be imported while the main thread lives.
    late = f"lambda: (threading.main_thread().join(), print(len(read({str(path)!r}))))"
    program = f"import joblib, threading; from densa import read; threading.Thread(target={late}).start()"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "200000"
