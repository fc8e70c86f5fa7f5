import datetime
import decimal
import gzip
import tracemalloc
import urllib.error
from types import SimpleNamespace

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest
import xlwt
from PIL import Image

import densa
from densa._util import limits
from densa.encoding.table import large_arrays
from densa.encoding.table.encoder import TableEncoder
from densa.engine.rows import Rows
from densa.io import read_parts
from densa.io.array import numpy_files

TABLE = pd.DataFrame(
    {
        "size": [1.5, None, 3.25, 4.0, 5.5, 6.0],
        "count": [3, 1, 4, 1, 5, 9],
        "colour": ["red", "blue", None, "red", "blue", "red"],
        "member": [True, False, True, True, False, False],
        "day": pd.to_datetime(["2024-01-31", "2024-02-01", "2024-06-15", None, "2025-01-02", "2025-03-04"]),
        "kind": ["007", "7", "007", "7", "007", "7"],
    }
)
SENTENCES = [f"the parcel number {n} came late" for n in range(6)]


def save_xls(path):
    book, style = xlwt.Workbook(), xlwt.easyxf(num_format_str="yyyy-mm-dd")
    sheet = book.add_sheet("data")
    for column, name in enumerate(TABLE):
        for row, value in enumerate([name, *TABLE[name].tolist()]):
            if not pd.isna(value):
                sheet.write(row, column, value, *[style] * (name == "day"))
    book.save(path)


WRITERS = {
    "t.csv": lambda path: TABLE.to_csv(path, index=False),
    "t.tsv.gz": lambda path: TABLE.to_csv(path, index=False, sep="\t"),
    "t.xlsx": lambda path: TABLE.to_excel(path, index=False),
    "t.xls": save_xls,
    "t.parquet": TABLE.to_parquet,
    "indexed.parquet": TABLE.set_index("size").to_parquet,
    "t.jsonl.gz": lambda path: TABLE.to_json(path, orient="records", lines=True, date_format="iso"),
    "t.json": lambda path: TABLE.to_json(path, orient="records", indent=1, date_format="iso"),
}


def assert_same_as_table(data):
    np.testing.assert_array_equal(
        TableEncoder().fit_transform(data.X), TableEncoder().fit_transform(TABLE.iloc[:, :-1])
    )
    assert data.y.tolist() == TABLE["kind"].tolist()


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_matrix(tmp_path, name):
    WRITERS[name](tmp_path / name)
    data = densa.read(tmp_path / name, "kind")
    assert_same_as_table(data)
    assert (data.kind, data.target, data.files) == ("table", "kind", [tmp_path / name])
    assert sum(map(len, read_parts(tmp_path / name))) == 6


@pytest.mark.parametrize("name", [name for name in WRITERS if name != "t.csv"])
def test_half_a_file_is_refused(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(densa.InputError, match=name):
        densa.read(path, "kind")


@pytest.mark.parametrize("name", ["t.xlsx", "t.parquet"])
def test_the_size_limit_is_checked_before_unpacking(tmp_path, monkeypatch, name):
    WRITERS[name](tmp_path / name)
    monkeypatch.setattr(limits, "MAX_DECOMPRESSED_BYTES", 100)
    with pytest.raises(densa.InputError, match="unpacks to more"):
        densa.read(tmp_path / name, "kind")


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda frame: pl.from_pandas(frame).cast({"colour": pl.Categorical, "day": pl.Date, "size": pl.Decimal(5, 2)}),
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.astype(object),
        lambda frame: frame.astype({"colour": "category", "kind": "category"}),
        lambda frame: frame.assign(day=frame["day"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
        lambda frame: frame.set_axis(list("uvwxyz")),
    ],
)
def test_frames_of_any_types(convert):
    # A copy, since pandas 3.0.0 overwrites the missing dates of a frame that it converts to Arrow.
    assert_same_as_table(densa.read(convert(TABLE.copy()), "kind"))


def test_rarer_cell_types():
    frame = pd.DataFrame(
        {
            "price": [decimal.Decimal("1.5"), decimal.Decimal("2.5")],
            "wait": pd.to_timedelta([1, 2], "min"),
            "opens": [datetime.time(9, 30), datetime.time(10)],
        }
    )
    assert TableEncoder(scale="none").fit_transform(frame).tolist() == [[1.5, 60, 9.5], [2.5, 120, 10]]


def test_choosing_a_sheet(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    for name, target in (("North", "sort"), ("South", "kind")):
        sheet = book.create_sheet(name)
        for row in (["size", target], [1, name], [2, name]):
            sheet.append(row)
    book.save(path := tmp_path / "book.xlsx")
    assert densa.read(path, "kind").y[0] == "South"
    assert "'South'" in densa.read(path, "kind").notes[0]
    assert densa.read(path, "sort", sheet="north").y[0] == densa.read(path, "sort", sheet=2).y[0] == "North"
    with pytest.raises(densa.InputError, match=r"No sheet named 'East'.*'North'"):
        densa.read(path, "kind", sheet="East")


def test_a_cell_merged_over_rows_belongs_to_each(tmp_path):
    book = openpyxl.Workbook()
    rows = [["site", "size", "kind"], ["N", 1, "a"], [None, 2, None], ["S", 3, "b"], [None, 4, "a"], [None, 5, "b"]]
    for row in ([], *rows, [], ["Measured in May"]):
        book.active.append([None, *row])
    for cells in ("B3:B4", "D3:D4", "B5:B6", "B9:D11"):
        book.active.merge_cells(cells)
    book.save(path := tmp_path / "book.xlsx")
    data = densa.read(path, "kind")
    assert data.X["site"].fillna("").tolist() == ["N", "N", "S", "S", ""]
    assert data.y.tolist() == ["a", "a", "b", "a", "b"]


def test_json_keys_may_be_nested_absent_or_respelt(write):
    lines = '{"a": {"b": 1}, "c": 2, "kind": "x"}\n\n{"C": "3", "kind": "y"}\n'
    assert densa.read(write(lines, "t.jsonl"), "kind").X.fillna(0).to_dict("list") == {"a.b": [1, 0], "c": ["2", "3"]}
    with pytest.raises(densa.InputError, match=r"Line 4 .* not valid JSON"):
        densa.read(write(lines + "{oops}\n", "t.jsonl"), "kind")


def test_column_options_reach_the_encoder():
    data = densa.read(TABLE, "Kind", drop=["DAY"], categorical="count")
    assert "day" not in data.X
    assert data.options == {"categorical": ["count"]}
    with pytest.raises(densa.InputError, match="No column named 'cost' to drop"):
        densa.read(TABLE, "kind", drop=["cost"])


def test_with_no_target_only_a_telling_name_is_taken():
    assert densa.read(TABLE).y is None
    assert densa.read(TABLE.rename(columns={"kind": "Label"})).target == "Label"


def test_a_table_of_one_text_column_is_text():
    frame = pd.DataFrame({"id": range(6), "review": SENTENCES, "kind": list("ababab")})
    data = densa.read(frame, "kind")
    assert (data.kind, data.X, data.column, data.ids.columns.tolist()) == ("text", SENTENCES, "review", ["id"])
    assert densa.read(frame, "kind", as_table=True).kind == "table"
    assert densa.read(frame.assign(stars=[1, 2] * 3), "kind").kind == "table"
    assert densa.read(frame, labelled=False, column="Review").X == SENTENCES


def test_a_table_of_image_paths(tmp_path, write):
    for name in "abc":
        Image.new("L", (4, 4)).save(tmp_path / f"{name}.png")
    path = write("file,kind\na.png,x\nb.png,y\ngone.png,x\nc.png,y\n")
    data = densa.read(path, "kind")
    assert (data.kind, [path.name for path in data.X], data.y.tolist()) == (
        "image",
        ["a.png", "b.png", "c.png"],
        list("xyy"),
    )
    assert "1 unreadable image" in data.notes[0]
    assert "gone.png" in data.notes[0]
    assert len(densa.read(path, labelled=False)) == 4
    with pytest.raises(densa.InputError, match="names images, but most of them are not in"):
        densa.read(write("file,kind\nu.png,x\nv.png,y\n"), "kind")


def test_samples():
    iris, digits, survey = (densa.read(f"sample:{name}") for name in ("iris", "digits", "survey"))
    assert (iris.X.shape, iris.y[0]) == ((150, 4), "setosa")
    assert (digits.kind, digits.X.shape, digits.X.max()) == ("image", (1797, 8, 8), 255)
    assert ["".join(map(str, row)) for row in survey.X.to_numpy()][:5] == ["111", "011", "101", "001", "110"]
    assert survey.y.tolist() == [1, 1, 1, 1, 1, 0, 0, 0]
    with pytest.raises(densa.InputError, match="sample:iris"):
        densa.read("sample:roses")


def test_openml(monkeypatch):
    def fetch(*, as_frame, name=None, data_id=None):
        if name != "parcels" and data_id != 61:
            raise urllib.error.URLError("no route")
        return SimpleNamespace(frame=TABLE, target_names=["kind"])

    monkeypatch.setattr("sklearn.datasets.fetch_openml", fetch)
    assert_same_as_table(densa.read("openml:parcels"))
    assert densa.read("openml:61", "colour").target == "colour"
    with pytest.raises(densa.InputError, match=r"Could not fetch 'other'.*no route"):
        densa.read("openml:other")


def test_a_labels_file_for_a_table_is_refused_rather_than_ignored(write):
    with pytest.raises(densa.InputError, match="with target"):
        densa.read(write("a,b\n1,2\n"), labels=write("x\n", "y.txt"))


def test_a_path_that_does_not_exist(tmp_path):
    with pytest.raises(densa.InputError, match="No file or folder"):
        densa.read(tmp_path / "absent.csv")


@pytest.mark.parametrize("target", [0, 1, "-1", "x2"])
def test_npy_with_a_target_column(tmp_path, target):
    array = np.arange(12.0).reshape(4, 3)
    np.save(tmp_path / "a.npy", array)
    data, at = densa.read(tmp_path / "a.npy", target), int(str(target).removeprefix("x"))
    np.testing.assert_array_equal(data.X, np.delete(array, at, axis=1))
    np.testing.assert_array_equal(data.y, array[:, at])


def test_npy_with_a_labels_file(tmp_path, write):
    np.save(tmp_path / "a.npy", np.zeros((3, 5, 5), np.uint8))
    data = densa.read(
        write(gzip.compress((tmp_path / "a.npy").read_bytes()), "a.npy.gz"), labels=write("u\n\nv\n", "y.txt")
    )
    assert (data.kind, data.X.shape, data.y.tolist()) == ("image", (2, 5, 5), ["u", "v"])
    with pytest.raises(densa.InputError, match="3 rows, but there are 2 labels"):
        densa.read(tmp_path / "a.npy", labels=write("u\nv\n", "y.txt"))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(tmp_path, save):
    X = np.asfortranarray(np.arange(12.0).reshape(4, 3))
    save(path := tmp_path / "a.npz", X_train=X, y_train=[0, 1, 0, 1], X_test=X[:2], y_test=[1, 1])
    data = densa.read(path)
    np.testing.assert_array_equal(data.X, X)
    assert isinstance(data.X, np.memmap) == (save is np.savez)
    assert (data.y.tolist(), data.test.y.tolist(), len(data.test)) == ([0, 1, 0, 1], [1, 1], 2)
    save(path := tmp_path / "b.npz", spectra=X, grade=list("abab"))
    assert densa.read(path, x_key="spectra", y_key="grade").y.tolist() == list("abab")
    with pytest.raises(densa.InputError, match="x_key and y_key"):
        densa.read(path)


def test_pickled_and_cut_arrays_are_refused(tmp_path):
    np.save(path := tmp_path / "a.npy", np.array([{}, {}]))
    with pytest.raises(densa.InputError, match="pickled"):
        densa.read(path)
    np.save(path, np.zeros((100, 2)))
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(densa.InputError, match="not a complete NumPy file"):
        densa.read(path)


@pytest.mark.parametrize("gap", [None, (5, 3), (5, -1)], ids=["complete", "missing input", "missing label"])
def test_a_large_mapped_array_is_never_copied_into_memory(tmp_path, gap):
    array = np.random.default_rng(0).normal(5, 2, (80_000, 101)).astype(np.float32)
    array[:, 7] = 1
    if gap:
        array[gap] = np.nan
    np.save(tmp_path / "a.npy", array)
    assert array.nbytes > numpy_files.LARGE_BYTES
    tracemalloc.start()
    data, encoder = densa.read(tmp_path / "a.npy", -1), TableEncoder(scale="standard")
    matrix = encoder.fit_transform(data.X, data.y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < array.nbytes / 2
    assert large_arrays.is_large(data.X)
    assert isinstance(matrix, np.memmap if gap == (5, 3) else Rows)
    X = array[~np.isnan(array[:, -1]), :-1].astype(np.float64)
    expected = np.nan_to_num((X[:9] - np.nanmean(X, 0)) / np.nanstd(X, 0).clip(1e-9))
    for rows in (matrix[:9], TableEncoder.from_state(encoder.get_state()).transform(data.X[:9])):
        np.testing.assert_allclose((rows.toarray() if isinstance(rows, Rows) else rows)[:, :100], expected, atol=1e-5)
