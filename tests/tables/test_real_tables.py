import json

import numpy as np
import pandas as pd
import pytest

import densa
from densa.encoding.table.encoder import TableEncoder
from densa.io.values.labels import infer_task

SAME = [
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


def fitted(path):
    data, encoder = densa.read(path, "species"), TableEncoder()
    return data, encoder, encoder.fit_transform(data.X)


@pytest.mark.parametrize("name", SAME)
def test_a_messy_file_encodes_as_the_clean_one(data_dir, name):
    clean, clean_encoder, expected = fitted(data_dir / "messy/clean.csv")
    data, encoder, matrix = fitted(data_dir / "messy" / name)
    np.testing.assert_array_equal(matrix, expected)
    assert data.y.tolist() == clean.y.tolist()
    assert encoder.feature_names() == clean_encoder.feature_names()
    assert "tag = None" in encoder.feature_names()
    np.testing.assert_array_equal(
        encoder.transform(densa.read(data_dir / "messy/clean.csv", labelled=False).X), expected
    )


@pytest.mark.parametrize("name", [*SAME, "predict_reordered.csv"])
def test_a_messy_file_predicts_as_the_clean_one(data_dir, name):
    _, encoder, expected = fitted(data_dir / "messy/clean.csv")
    np.testing.assert_array_equal(encoder.transform(densa.read(data_dir / "messy" / name, labelled=False).X), expected)


def test_what_was_changed_is_noted(data_dir):
    assert "'adelie'" in fitted(data_dir / "messy/same_label_case_and_spaces.csv")[0].notes[0]
    assert "identifier" in fitted(data_dir / "messy/same_row_numbers.csv")[1].notes[0]


@pytest.mark.parametrize(
    ("name", "cause"), [("refuse_extra_fields.csv", "Line 31 .* 10 fields"), ("refuse_header_only.csv", "no data rows")]
)
def test_a_broken_file_is_refused(data_dir, name, cause):
    with pytest.raises(densa.InputError, match=cause):
        densa.read(data_dir / "messy" / name, "species")


def test_ordinary_tables_read_as_in_pandas_and_raise_no_alarm(data_dir):
    for name, about in json.loads((data_dir / "tables/peers.json").read_text()).items():
        path = data_dir / f"tables/{name}_train.csv"
        data, encoder = densa.read(path, about["target"]), TableEncoder()
        expected = pd.read_csv(path, keep_default_na=False, na_values=[""])
        # pandas 3.0 reads only the first 17 digits.
        pd.testing.assert_frame_equal(data.X, expected.drop(columns=about["target"]), rtol=1e-15, atol=1e-15)
        assert data.test is None
        assert infer_task(data.y)[0] == about["task"]
        encoder.fit_transform(data.X, data.y * 1.0 if about["task"] == "regression" else pd.factorize(data.y)[0])
        encoder.transform(densa.read(data_dir / f"tables/{name}_test.csv", labelled=False).X)
        assert encoder.leaks == encoder.notes == data.notes == []
