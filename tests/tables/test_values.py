import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import densa
from densa.io.values.dates import DAY_FIRST, MONTH_FIRST, looks_like_date, parse_dates
from densa.io.values.labels import as_numbers, clean_labels, infer_task, match_labels
from densa.io.values.numbers import parse_numbers

NAN = np.nan


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,5", "2,250"], [1.5, 2.25]),
        (["1,234.5", "2,250"], [1234.5, 2250]),
        (["1.234,5", "2.250"], [1234.5, 2250]),
        (["0,125", "2,250"], [0.125, 2.25]),
        (["1\xa0234,5", "12 000"], [1234.5, 12000]),
        (["1'234.50", "12,34,567"], [1234.5, 1234567]),
        (["950", "1.200", "2.350", "3.000", "4.125", "10.500"], [950, 1200, 2350, 3000, 4125, 10500]),
        (["$1,200", "-$5", "$-5", "($7.50)", "3"], [1200, -5, -5, -7.5, 3]),
        (["12,50 €", "3 €"], [12.5, 3]),
        (["12%", "0", "7.5 %"], [12, 0, 7.5]),
        (["5 kg", "7kg"], [5, 7]),
        (["\u22123", "4-", "\uff11\uff12", "+1e3", ".5"], [-3, -4, 12, 1000, 0.5]),
        (["1,5E-3", "inf", "-Infinity"], [0.0015, np.inf, -np.inf]),
        (["9:30", "10:15:36"], [9.5, 10.26]),
        ([" 1 ", "NA", "#DIV/0!", "-", "None", "", None], [1, NAN, NAN, NAN, NAN, NAN, NAN]),
    ],
)
def test_numbers(cells, values):
    numbers = parse_numbers(pa.array(cells))
    np.testing.assert_allclose(numbers.values, values)
    assert not numbers.unread.any()


@pytest.mark.parametrize(
    "cells",
    [
        ["1", "2", "2M"],
        ["1", "2", "12%"],
        ["5 kg", "6 kg", "300 g"],
        ["$1", "$2", "€3"],
        ["1", "2", "1.2.3"],
        ["1", "2", "(3"],
    ],
)
def test_a_cell_on_another_scale_is_not_read(cells):
    assert parse_numbers(pa.array(cells)).unread.tolist() == [False, False, True]


@given(st.lists(st.integers(-(10**12), 10**12), min_size=1), st.sampled_from([",.", ".,", " ,", "'."]))
def test_any_grouped_amount(cents, marks):
    cells = [f"{amount / 100:,.2f}".translate(str.maketrans(",.", marks)) for amount in cents]
    assert parse_numbers(pa.array(cells)).values.tolist() == [amount / 100 for amount in cents]


@pytest.mark.parametrize(
    ("form", "order"),
    [
        ("%Y-%m-%dT%H:%M:%SZ", None),
        ("%Y/%m/%d %H:%M", None),
        ("%d.%m.%Y %H:%M", MONTH_FIRST),
        ("%d/%m/%y %H:%M:%S", DAY_FIRST),
        ("%m/%d/%Y %I:%M %p", MONTH_FIRST),
        ("%d-%b-%y %H:%M", None),
        ("%A, %B %d, %Y %H:%M", None),
    ],
)
@given(st.datetimes(datetime.datetime(1950, 1, 1), datetime.datetime(2049, 1, 1)))
def test_any_moment(form, order, moment):
    moment = moment.replace(second=0, microsecond=0)
    days, _ = parse_dates(pa.array([moment.strftime(form)]), order)
    assert days[0] == pytest.approx((moment - datetime.datetime(1970, 1, 1)) / datetime.timedelta(1), abs=1e-9)


def test_zones_and_serial_numbers_name_the_same_moment():
    cells = ["2024-01-31T05:30:00+05:30", "2024-01-30 19:00 -0500", "2024-01-31", "45322", "20240131"]
    assert parse_dates(pa.array(cells), None)[0].tolist() == [19753] * 5


@pytest.mark.parametrize("text", ["1.2.10", "31/31/2024", "12-34", "Room 2024", "2024"])
def test_lookalikes_are_not_dates(text):
    assert not looks_like_date(text)


@pytest.mark.parametrize(
    ("written", "read"),
    [
        (["yes", "Yes", "YES ", "yes", "no", "No"], ["yes", "yes", "yes", "yes", "no", "no"]),
        (["Y", "y", "Y", "N"], ["Y", "Y", "Y", "N"]),
        (["a", "A", "b"], None),
        (["AA", "Aa", "aa", "AaBb", "AABB"], None),
        (["mW", "MW"], None),
        (["007", "7", "07"], None),
        (["1.10", "1.1"], None),
        (["0.5 mg", "1.0 mg", "2.5 mg"] * 2, None),
        (["None", "Some"], None),
        (["EU", "NA", "AS"], None),
        (["=1+1", "+x"], None),
        (["1", "1.0", "1", "2"], [1, 1, 1, 2]),
        (["0.0", "1.0"], [0.0, 1.0]),
        (["caf\u00e9", "cafe\u0301", "tea", "tea."], ["café", "café", "tea", "tea"]),
        (["1,5", "2,25", "3,5"], [1.5, 2.25, 3.5]),
    ],
)
def test_labels(written, read):
    labels, keep, notes = clean_labels(written)
    assert list(map(repr, labels.tolist())) == list(map(repr, read or written))
    assert keep.all()
    assert read or not notes


def test_rows_with_no_label_are_counted_and_named(write):
    data = densa.read(write("size,kind\n1,a\n2,\n,\n3,NA\n4,b\n"), "kind")
    assert (data.X["size"].tolist(), data.y.tolist()) == ([1, 4], ["a", "b"])
    assert data.notes == [
        "Left out 2 rows with no label: rows 2, 3.",
        "Took 'NA' to mean that a row has no label. If that is a class, give it another name.",
    ]


def test_a_target_takes_the_decimal_mark_of_its_table(write):
    assert densa.read(write("size;price\n1,5;1.200\n2,5;3.400\n3,5;5.600\n"), "price").y.tolist() == [1200, 3400, 5600]


def test_next_months_labels_match_known_classes():
    assert match_labels(["YES ", "no", "maybe"], np.array(["No", "Yes"])).tolist() == ["Yes", "No", "maybe"]
    assert match_labels(["1.0", "2"], np.array([1, 2])).tolist() == [1, 2]
    assert match_labels(np.array([7, 8]), np.array(["007", "008"])).tolist() == ["007", "008"]
    assert match_labels(["aA", "aa"], np.array(["AA", "Aa", "aa"])).tolist() == ["aA", "aa"]
    assert match_labels(["TRUE", "0"], np.array([False, True])).tolist() == [True, False]


@pytest.mark.parametrize(
    ("y", "task", "reason"),
    [
        (["a", "b", "a"], "classification", "text"),
        ([True, False], "classification", "true or false"),
        ([0.5, 1.5, 0.5], "classification", "only 2"),
        ([1, 2, 3] * 4, "classification", "only 3"),
        (list(range(100)) * 6, "classification", "counts from 0 to 99"),
        ([f"{n:03}" for n in range(50)] * 2, "classification", "text"),
        (np.eye(3), "classification", "zeros and ones"),
        ([0.5, 1.5, 2.5], "regression", "decimals"),
        ([10, 25, 31, 47], "regression", "4 different"),
        (np.random.default_rng(0).poisson(20, 2000), "regression", "different numbers"),
        ([f"${n},000" for n in range(1, 40)] + ["ask"], "regression", "39 different"),
    ],
)
def test_the_task_and_its_reason(y, task, reason):
    assert infer_task(y)[0] == task
    assert reason in infer_task(y)[1]


def test_regression_targets():
    assert as_numbers(pd.Series(["$1,200.50", "007"])).tolist() == [1200.5, 7]
    for y, shown in ((["1", "ask"], "'ask'"), ([1.0, np.inf], "'inf'")):
        with pytest.raises(densa.InputError, match=f"row 2 has {shown}"):
            as_numbers(y)


@pytest.mark.parametrize("regions", [["NA", "EU"], ["NA", "EMEA", "APAC"]])
def test_na_among_regions_is_a_class(regions):
    assert clean_labels(regions * 3)[0].tolist() == regions * 3
