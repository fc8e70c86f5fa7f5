import gzip
import io
import os
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

import densa as library
from densa.io import compression, read_parts
from densa.io.table import delimited, json_files
from densa.workflows.kinds import KINDS


@pytest.mark.filterwarnings("ignore::densa.errors.DataWarning")
def test_one_row_for_each_input_row_with_its_identifier_as_written(densa, model, customers):
    table = customers(30).drop(columns="left")
    table.loc[4, "calls"], table.loc[5, "plan"] = None, "brand new"
    table.to_csv("new.csv", index=False)
    assert densa("predict", model, "new.csv", "--out", "p.csv").out == "Wrote 30 predictions to p.csv\n"
    written = pd.read_csv("p.csv", dtype={"customer_id": str})
    assert written.columns.tolist() == ["customer_id", "prediction", "probability_no", "probability_yes"]
    assert written["customer_id"].tolist() == table["customer_id"].tolist()
    assert written["prediction"].tolist() == library.load(model).predict(table).tolist()
    np.testing.assert_allclose(written.iloc[:, 2:], library.load(model).predict_proba(table), rtol=1e-12)


def test_keep_copies_columns_and_never_overwrites_ours(densa, model, customers):
    customers(3).assign(prediction="mine").to_csv("new.csv", index=False)
    row = densa.predict(model, "new.csv", "--keep", "LEFT,prediction", "--keep", "age")[0]
    assert list(row)[:5] == ["customer_id", "left", "input_prediction", "age", "prediction"]
    assert row["input_prediction"] == "mine"
    assert "'nope'" in densa.refuses("predict", model, "new.csv", "--keep", "nope")


def test_typed_columns_are_copied_exactly(densa, model, customers):
    numbers = pd.array([2**60 + 1, None], "Int64")
    customers(2).assign(customer_id=numbers, day=pd.to_datetime(["2024-03-01", None])).to_parquet("a.parquet")
    rows = densa.predict(model, "a.parquet", "--keep", "day")
    assert [(row["customer_id"], row["day"]) for row in rows] == [(str(2**60 + 1), "2024-03-01"), ("", "")]


def test_several_inputs_share_one_header_and_say_where_each_row_is_from(densa, model, customers):
    customers(2).drop(columns="customer_id").to_parquet("a.parquet")
    customers(3).to_excel("b.xlsx", index=False)
    rows = densa.predict(model, "a.parquet", "b.xlsx")
    assert [(row["file"], row["row"]) for row in rows[1:3]] == [("a.parquet", "2"), ("b.xlsx", "1")]
    assert [row["customer_id"] for row in rows] == ["", "", "000000", "000001", "000002"]
    assert "missing.csv" in densa.refuses("predict", model, "b.xlsx", "missing.csv")


def test_a_dash_is_standard_output(densa, model):
    assert densa.predict(model, "test.csv", "--out", "-") == densa.predict(model, "test.csv")


def test_json_holds_the_rows_or_names_their_file(densa, model):
    rows = densa.json("predict", model, "test.csv")["predictions"]
    assert [row["prediction"] for row in rows] == [row["prediction"] for row in densa.predict(model, "test.csv")]
    result = densa.json("predict", model, "test.csv", "--out", "p.csv")
    assert (result["out"], result["n_rows"], "predictions" in result) == ("p.csv", 80, False)


CELLS = {
    "=1+1": "'=1+1",
    "@SUM(A1)": "'@SUM(A1)",
    "+A1": "'+A1",
    "-2+3": "'-2+3",
    " =1": "' =1",
    "\t=1": "'\t=1",
    "\uff1d1": "'\uff1d1",
    "-1\n=2": "'-1\n=2",
    **{cell: cell for cell in ("-5", "+1.5e3", "-1,5", "-$3", "-4%", "+", "007", 'a,"b"', "é", "x=1", "a\nb")},
}


def test_no_cell_or_header_is_a_formula_and_numbers_stay_numbers(densa, model, customers):
    customers(len(CELLS)).assign(**{"=note": list(CELLS)}).to_parquet("new.parquet")
    rows = densa.predict(model, "new.parquet", "--keep", "=note")
    assert [row["'=note"] for row in rows] == list(CELLS.values())


@pytest.mark.parametrize(
    ("labels", "written"),
    [
        (["007", "7a"],) * 2,
        (["-1", "+1"],) * 2,
        (["0.5", "1.50"],) * 2,
        (["1.0", "2.0"],) * 2,
        (["TRUE", "FALSE"],) * 2,
        (["=A1", "-b"], ["'=A1", "'-b"]),
    ],
)
def test_labels_come_back_as_they_were_written(densa, customers, labels, written):
    table = customers()
    table.assign(left=np.where(table["left"] == "yes", *labels)).to_csv("labels.csv", index=False)
    densa.train("labels.csv", "--target", "left")
    rows = densa.predict("labels.densa", "labels.csv")
    assert {row["prediction"] for row in rows} == set(written)
    assert {f"probability_{label}" for label in labels} < set(rows[0])


def test_a_bad_cell_is_a_clear_error_that_leaves_earlier_predictions_alone(densa, model, customers):
    customers(5).drop(columns="calls").to_csv("lacking.csv", index=False)
    customers(5).assign(calls=["1", "2", "many", "4", "5"]).to_csv("wordy.csv", index=False)
    Path("p.csv").write_text("earlier")
    assert "'calls'" in densa.refuses("predict", model, "lacking.csv", "--out", "p.csv")
    assert "'many'" in densa.refuses("predict", model, "test.csv", "wordy.csv", "--out", "p.csv")
    assert Path("p.csv").read_text() == "earlier"
    assert not list(Path().glob(".densa-*"))


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(json_files, "_BLOCK_ROWS", 300)
    monkeypatch.setattr("densa.io.text.lines._PART_CHARACTERS", 10_000)
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 30_000)
    monkeypatch.setattr(compression, "BLOCK_BYTES", 30_000)
    monkeypatch.setattr(KINDS["table"], "block_rows", 700)


def test_drift_is_one_warning_however_many_blocks(densa, model, customers, small_blocks):
    table = customers(3000)
    table.assign(plan=table["plan"].where(table["age"] > 50, "gold")).to_csv("drift.csv", index=False)
    ended = densa("predict", model, "drift.csv")
    assert ended.err.count("Warning: The column 'plan'") == 1
    assert len(ended.out.splitlines()) == 3001


WRITERS = {
    "a.csv": lambda table, name: table.to_csv(name, index=False),
    "a.txt": lambda table, name: table.to_csv(name, index=False, sep="\t"),
    "a.jsonl.gz": lambda table, name: table.to_json(name, orient="records", lines=True),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_streamed_table_gives_the_rows_of_a_whole_one(densa, model, customers, small_blocks, name):
    table = customers(6000)
    WRITERS[name](table, name)
    assert len(list(read_parts(name, as_table=True))) > 2
    written = pd.read_csv(io.StringIO(densa("predict", model, name).out), dtype={"customer_id": str})
    assert written["customer_id"].tolist() == table["customer_id"].tolist()
    np.testing.assert_allclose(written.iloc[:, 2:], library.load(model).predict_proba(table), atol=1e-6)


def test_a_key_that_first_appears_late_is_missing_before(densa, model, customers, small_blocks):
    table = customers(1000)
    parts = table[:900].drop(columns="age"), table[900:]
    Path("a.jsonl").write_text("".join(part.to_json(orient="records", lines=True) for part in parts))
    assert len(densa.predict(model, "a.jsonl")) == 1000


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_streamed_lines_are_the_lines_of_a_whole_file(densa, reviews, small_blocks, line_end):
    lines = [*reviews(1000), "", "next\x85line", "last"]
    Path("a.txt.gz").write_bytes(gzip.compress(line_end.join(lines).encode()))
    parts = list(read_parts("a.txt.gz"))
    assert [text for part in parts for text in part.X] == lines
    assert pd.concat(part.ids for part in parts)["line"].tolist() == list(range(1, 1004))
    assert len(parts) > 2 or line_end == "\r"


def test_memory_does_not_grow_with_the_file(densa, model, customers, small_blocks):
    peaks = []
    for n_rows in (8_000, 24_000):
        customers(n_rows).to_csv("long.csv", index=False)
        tracemalloc.start()
        densa("predict", model, "long.csv", "--out", "p.csv")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


@pytest.fixture
def piped():
    """Makes the name of a pipe that holds these bytes."""
    if os.name == "nt":
        pytest.skip("Windows has no /dev/fd")
    opened = []

    def pipe(data):
        reading, writing = os.pipe()
        os.write(writing, data)
        os.close(writing)
        opened.append(reading)
        return f"/dev/fd/{reading}"

    yield pipe
    for descriptor in opened:
        os.close(descriptor)


def test_a_piped_table_gives_the_rows_of_a_file(densa, model, customers, piped):
    table, expected = customers(80, seed=1), densa.predict(model, "test.csv")
    written = Path("test.csv").read_bytes()
    for data in (written, gzip.compress(written), table.to_json(orient="records").encode(), table.to_parquet()):
        assert densa.predict(model, piped(data)) == expected
    assert densa.predict(model, piped(written + written)) == expected * 2
    assert len(densa.predict(model, piped(written), "test.csv")) == 160
    assert densa.train(piped(written), "--target", "left")["n_rows"] == 80


def test_the_first_of_some_lines_is_no_header_whatever_their_name(densa, reviews, piped):
    lines = "\n".join(reviews(40)).encode()
    Path("reviews.pos").write_bytes(lines)
    densa.train(piped(lines), "--labels", piped(b"pos\n" * 20 + b"neg\n" * 20), "--out", "m.densa")
    for source in (piped(lines), "reviews.pos"):
        assert [row["prediction"] for row in densa.predict("m.densa", source)] == ["pos"] * 20 + ["neg"] * 20


@pytest.mark.parametrize("target", [0, 2, 4])
@pytest.mark.parametrize("suffix", [".csv", ".npy"])
def test_unnamed_columns_are_the_same_with_or_without_the_target(densa, target, suffix):
    X = np.random.default_rng(0).normal(size=(60, 4))
    save = np.save if suffix == ".npy" else partial(np.savetxt, delimiter=",")
    save("with" + suffix, np.insert(X, target, X[:, 1] > 0, axis=1))
    save("without" + suffix, X)
    densa.train("with" + suffix, "--target", target)
    rows = densa.predict("with.densa", "without" + suffix)
    assert rows == densa.predict("with.densa", "with" + suffix)
    assert np.mean([float(row["prediction"]) for row in rows] == (X[:, 1] > 0)) > 0.9


def test_a_long_identifier_with_gaps_comes_back_whole(densa, model, customers):
    table = pa.Table.from_pandas(customers(2)).set_column(0, "customer_id", pa.array([2**60 + 1, None]))
    pyarrow.parquet.write_table(table.replace_schema_metadata(), "a.parquet")
    assert [row["customer_id"] for row in densa.predict(model, "a.parquet")] == [str(2**60 + 1), ""]
