"""Log tails, and the scaling of arrays that are too large to copy."""

import numpy as np
import pytest

from densa.encoding.table import TableEncoder
from densa.engine.rows import Rows

pytestmark = pytest.mark.filterwarnings("ignore::densa.errors.DataWarning")


def dense(matrix):
    return matrix.toarray() if isinstance(matrix, Rows) else np.asarray(matrix)


@pytest.fixture
def mapped(tmp_path, monkeypatch):
    monkeypatch.setattr("densa.encoding.table.large_arrays.LARGE_BYTES", 1)

    def save(X):
        np.save(tmp_path / "X.npy", X)
        return np.load(tmp_path / "X.npy", mmap_mode="r")

    return save


def test_log_tails_are_the_asinh_of_the_robust_score():
    x = np.random.default_rng(0).lognormal(0, 1.5, (2000, 1))
    lower, median, upper = np.quantile(x, [0.25, 0.5, 0.75])
    expected = 3**0.5 * np.arcsinh((x - median) / (upper - lower) / 3**0.5)
    np.testing.assert_allclose(TableEncoder(tails="log", dtype="float64").fit_transform(x), expected)


@pytest.mark.parametrize("wild", [None, 1e9])
def test_a_wild_value_stops_one_range_beyond_the_ordinary_ones(wild):
    x = np.repeat(np.arange(101.0), 3)[:, None]
    x[150] = wild or x[150]
    encoder = TableEncoder(tails="log")
    encoder.fit_transform(x)
    at = encoder.transform(np.array([[-1e300], [-100], [150], [200], [1e300]]))[:, 0]
    assert at[0] == at[1] < at[2] < at[3] == at[4] < 3


@pytest.mark.parametrize("tails", ["clip", "log"])
def test_a_mapped_table_with_a_wild_value_is_scaled_as_one_in_memory(mapped, tails):
    X = np.random.default_rng(0).normal(size=(3000, 3))
    X[7, 0] = 1e12
    found, expected = (dense(TableEncoder(tails=tails).fit_transform(table)) for table in (mapped(X), X))
    np.testing.assert_allclose(np.delete(found, 7, 0), np.delete(expected, 7, 0), atol=0.02)
    assert 2 < found[7, 0] < 6


def test_short_tails_are_scaled_in_place_and_later_wild_values_are_still_held(mapped):
    X, encoder = np.random.default_rng(0).normal(size=(3000, 3)), TableEncoder(tails="log")
    rows = encoder.fit_transform(table := mapped(X))
    assert np.shares_memory(rows.data, table)
    np.testing.assert_allclose(np.subtract(*np.quantile(dense(rows), [0.75, 0.25], axis=0)), 1, atol=0.01)
    later = dense(encoder.transform(np.array([X[0], [1e12, 0, 0]])))
    np.testing.assert_allclose(later[0], dense(rows)[0], atol=1e-6)
    assert 4 < later[1, 0] < 12
