"""A column's type is decided once, from its training values, and later rows are read by it."""

import decimal

import numpy as np
import pandas as pd
import pytest

import densa
from densa.encoding.drift import DriftWatch
from densa.encoding.table import TableEncoder
from densa.encoding.text import TextEncoder
from densa.errors import DataWarning, InputError
from densa.io.values.labels import infer_task

N = 200
IDS = [1234567890123456789 + n for n in range(4)]
HOURS = pd.date_range("2024-01-01", periods=N, freq="29h")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def fit(**columns):
    """An encoder that has been stored and loaded, and the one that was fitted."""
    fitted = TableEncoder(scale="none", dtype="float64")
    fitted.fit_transform(pd.DataFrame(columns))
    encoder = TableEncoder.from_state(fitted.get_state())
    encoder.notes = fitted.notes
    return encoder


def encode(encoder, **columns):
    return encoder.transform(pd.DataFrame(columns))


@pytest.mark.parametrize("labelled", [True, False])
def test_a_later_point_is_a_thousands_mark_after_decimal_commas(write, labelled):
    encoder = TableEncoder(scale="none")
    encoder.fit_transform(densa.read(write("cost;count;kind\n1,5;10;a\n9000,5;9000;b\n"), "kind").X)
    later = densa.read(write("cost,count,kind\n5.000,5.000,a\n"), "kind", labelled=labelled)
    assert encoder.transform(later.X).tolist() == [[5000, 5000]]


@pytest.mark.parametrize(
    "column",
    [
        pd.array([*IDS, None], "Int64"),
        pd.array([*map(str, IDS), None], "str"),
        pd.Series([*map(decimal.Decimal, IDS), None]),
    ],
    ids=["Int64", "text", "decimal"],
)
@pytest.mark.parametrize("save", [None, "parquet", "csv"])
def test_long_ids_never_merge(tmp_path, column, save):
    encoder, later = fit(account=IDS * 10, size=np.arange(40.0) % 7), pd.DataFrame({"account": column, "size": 1.0})
    if save:
        getattr(later, f"to_{save}")(tmp_path / f"t.{save}", index=False)
        later = densa.read(tmp_path / f"t.{save}").X
    assert encoder.transform(later)[:, 1:].tolist() == np.eye(5, 4).tolist()


def test_long_ids_that_came_as_floats_are_refused():
    with pytest.raises(InputError, match="lost their last digits"):
        encode(fit(account=IDS * 10), account=np.array(IDS, float))


@pytest.mark.parametrize("labels", [["1.100", "1.200", "2.100"], ["1.1", "1.10", "1.100"], list(map(str, IDS))])
def test_labels_keep_their_spelling(write, labels):
    data = densa.read(write("size;kind\n" + "".join(f"1,5;{label}\n" for label in labels * 4)), "kind")
    assert list(map(str, data.y)) == labels * 4
    assert infer_task(data.y)[0] == "classification"


def test_decimal_labels_keep_their_digits(tmp_path):
    pd.DataFrame({"size": range(4), "kind": map(decimal.Decimal, ["1.100", "2.250"] * 2)}).to_parquet(tmp_path / "t.pq")
    assert densa.read(tmp_path / "t.pq", "kind").y.tolist() == ["1.100", "2.250"] * 2


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/New_York"])
def test_times_with_no_zone_are_taken_in_the_training_zone(zone):
    zoned = HOURS.tz_localize("UTC").tz_convert(zone)
    encoder, local = fit(when=zoned), zoned.tz_localize(None)
    for later in (local, local.astype(str), zoned.astype(str), zoned.tz_convert("UTC")):
        np.testing.assert_allclose(encode(encoder, when=later), encode(encoder, when=zoned), atol=1e-6)


def test_a_zone_that_cannot_be_known_is_refused():
    zoned = HOURS.tz_localize("UTC").tz_convert("Europe/Paris")
    for later in (zoned, zoned.astype(str)):
        with pytest.raises(InputError, match="no time zone"):
            encode(fit(when=HOURS), when=later)
    with pytest.raises(InputError, match="Give its zone"):
        encode(fit(when=zoned.astype(str)), when=HOURS)
    encoder = fit(when=HOURS.strftime("%Y-%m-%dT%H:%M+09:00"))
    np.testing.assert_allclose(encode(encoder, when=HOURS), encode(encoder, when=HOURS.tz_localize("Asia/Tokyo")))


@pytest.mark.parametrize(
    "trained",
    [
        ["0:45:10", "0:58:30", "1:02:10"],
        ["45:10", "58:30", "62:10"],
        ["45:10", "58:30", "1:02:10"],
        ["0 days 00:45:10", "0 days 00:58:30", "0 days 01:02:10"],
        pd.to_timedelta([2710, 3510, 3730], "s"),
    ],
    ids=range(5),
)
def test_a_duration_is_the_same_in_any_form(trained):
    encoder = fit(time=trained)
    for later in (["58:30"], ["0:58:30"], ["0 days 00:58:30"], pd.to_timedelta([3510], "s")):
        assert encode(encoder, time=later)[0, 0] == pytest.approx(encoder.columns[0].fill)


def test_times_of_day_stay_hours():
    assert encode(fit(at=["0:05", "12:00", "23:30"]), at=["0:12:00", "9:30"]).ravel().tolist() == [0.2, 9.5]
    assert encode(fit(at=["08:00:00", "12:00:00", "23:30:00"]), at=["9:30"]).tolist() == [[9.5]]


@pytest.mark.parametrize(
    ("name", "low", "high", "kind"),
    [
        ("timestamp", 1.6e9, 1.7e9, "date"),
        ("x3", 1.6e12, 1.7e12, "date"),
        ("time", 1.6e18, 1.7e18, "date"),
        ("created_at", 44_000, 46_000, "date"),
        ("visits_per_day", 30_000, 50_000, "number"),
        ("response_time", 30_000, 50_000, "number"),
        ("revenue", 4e9, 6e9, "number"),
        ("revenue", 1e9, 2e9, "number"),
    ],
)
def test_dates_among_numbers(rng, name, low, high, kind):
    assert fit(**{name: rng.integers(low, high, N), "other": rng.random(N)}).columns[0].type == kind


def test_numbers_mixed_with_codes_and_bounds():
    encoder = fit(years=[*map(str, range(1, 20)), *["<1", ">20", "V57"] * 2, "E9", "E8"])
    assert "Learned from both" in encoder.notes[0]
    rows = pd.DataFrame(encode(encoder, years=["7", ">20", "V57", "401A", None]), columns=encoder.feature_names())
    assert rows["years"].tolist()[:2] == [7, 20]
    assert rows.iloc[:, 1:].to_dict("list") == {
        "years is missing": [0, 0, 1, 1, 1],
        "years = <1": [0, 0, 0, 0, 0],
        "years = >20": [0, 1, 0, 0, 0],
        "years = V57": [0, 0, 1, 0, 0],
        "years is another value": [0, 0, 0, 1, 0],
    }


def test_a_statistics_office_s_marks():
    assert encode(fit(rate=["49.6 p", ": ", "3.5 ", "8 e", ": c"]), rate=["7.5 b", ":"]).tolist() == [[7.5, 0], [8, 1]]


def test_lists_of_choices_are_not_decimals():
    assert fit(picks=["1,3", "2", "2,4"] * 3, size=np.arange(9) / 2).columns[0].type == "category"
    assert fit(size=["1,3", "2", "2,4"] * 3).columns[0].type == "number"


@pytest.mark.parametrize(
    ("code", "low", "high", "is_code"),
    [(-999, 1, 5, True), (-200, 600, 2000, True), (9999, 18, 90, True), (0, 900, 910, False), (99, 1, 90, False)],
)
def test_a_far_off_code_is_missing(rng, code, low, high, is_code):
    values = np.where(np.arange(N) % 10, rng.uniform(low, high, N), code)
    encoder = fit(a=values)
    assert encoder.columns[0].missing_codes == [code] * is_code
    assert np.isclose(encoder.transform(values[:, None])[:, 0], code).any() != is_code
    table = pd.DataFrame({"size": range(N), "y": values})
    assert len(densa.read(table, "y")) == N - 20 * is_code
    assert len(densa.read(table, "y", numeric="y")) == N


def test_stated_spellings_of_missing_hold_later_too(write):
    data = densa.read(write("size,kind\n1,a\nn.d.,b\n-1.0,a\n3,n.d.\n5,b\n"), "kind", missing=["n.d.", -1])
    assert data.y.tolist() == list("abab")
    (encoder := TableEncoder(scale="none")).fit_transform(data.X)
    loaded = TableEncoder.from_state(encoder.get_state())
    assert encode(loaded, size=[-1, 5]).tolist() == encode(loaded, size=["n.d.", "5"]).tolist() == [[3, 1], [5, 0]]


def test_class_ids_and_labels_that_never_repeat(rng):
    ids = np.append(np.arange(77), rng.zipf(1.5, 900) % 77)
    assert infer_task(ids, "label")[0] == infer_task(ids, is_table=False)[0] == "classification"
    assert infer_task(ids, "age", is_table=False)[0] == infer_task(ids, "target")[0] == "regression"
    with pytest.raises(InputError, match="No value of the target repeats"):
        infer_task([f"lot {n}" for n in range(9)])


@pytest.mark.parametrize(
    ("row", "warning"),
    [
        ({"size": 500}, "'size' is well outside the range"),
        ({"colour": "mauve"}, "'colour' has a value that the model does not know"),
        ({"member": "perhaps"}, "'member' is missing or is neither"),
        ({"size": None, "colour": None, "member": None}, "Every input is missing"),
    ],
)
def test_one_odd_row_warns_and_ordinary_ones_do_not(rng, row, warning):
    table = pd.DataFrame(
        {"size": rng.normal(50, 9, N), "colour": rng.choice(["red", "blue"], N), "member": rng.choice(["yes", "no"], N)}
    )
    encoder = fit(**table[:150])
    for at in range(150, N):
        encoder.transform(table[at : at + 1])
    encoder.transform(table[:1].assign(size=None))
    with pytest.warns(DataWarning, match=warning):
        encoder.transform(table[:1].assign(**row))


def test_a_text_with_no_known_word_warns():
    (encoder := TextEncoder()).fit_transform(["a good film.", "a poor film.", "a good play."] * 2)
    encoder = TextEncoder.from_state(encoder.get_state())
    encoder.transform(["good enough"])
    with pytest.warns(DataWarning, match="no word that the model knows"):
        encoder.transform(["ein guter Streifen."])


def test_blocks_of_a_sorted_table_are_judged_together():
    table, watch = pd.DataFrame({"size": [None] * 50 + list(np.arange(150) / 7)}), DriftWatch()
    encoder = fit(**table)
    with pytest.warns(DataWarning):
        encoder.transform(table[:50].assign(size=[1.0, *[None] * 49]))
    for start in range(0, N, 50):
        with watch.counting(50):
            encoder.transform(table[start : start + 50])
    watch.warn()


def test_several_codes_and_one_that_fills_most_rows(rng):
    sizes = rng.uniform(1, 9, 60).round(2).tolist()
    assert fit(a=[-9, -8, -7] * 3 + sizes).columns[0].missing_codes == [-9, -8, -7]
    assert fit(a=["ND"] * 100 + list(map(str, sizes))).columns[0].type == "mixed"
    assert np.isnan(densa.read(np.array([[1, -1], [2, 3]]), missing=-1).X).tolist() == [[False, True], [False, False]]
