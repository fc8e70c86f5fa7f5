"""Categories with very many levels, as numbers beside a few features of their own."""

import numpy as np
import pandas as pd
import pytest

from densa.encoding.table import TableEncoder


def test_codes_keep_a_table_of_many_levels_dense_and_narrow():
    ids = np.r_[np.arange(15_000).repeat(2), np.zeros(50, int), 99_999]
    X = pd.DataFrame({"movieId": ids, "colour": np.resize(["red", "green", "blue", None], len(ids))})
    encoder = TableEncoder(codes=True)
    matrix = pd.DataFrame(encoder.fit_transform(X), columns=encoder.feature_names())
    assert matrix.shape[1] == 2 + 5 + 4
    assert matrix["movieId: level number"].nunique() == 15_001
    assert matrix.groupby(ids)["movieId: level number"].nunique().max() == 1
    assert matrix["movieId: level number"].iloc[-1] == 1
    assert matrix["colour: level number"][:4].tolist() == [4, 3, 2, 0]
    assert (matrix["movieId = 0"] == (ids == 0)).all()
    assert (matrix.filter(regex="^movieId (=|is)").sum(axis=1) == 1).all()
    np.testing.assert_array_equal(TableEncoder.from_state(encoder.get_state()).transform(X), matrix)


@pytest.mark.parametrize(("n_each", "is_input"), [(1, False), (2, True)])
def test_a_code_that_repeats_is_an_input(n_each, is_input):
    X = pd.DataFrame({"product_id": np.arange(400) // n_each, "x": np.sin(np.arange(400))})
    encoder = TableEncoder(codes=True)
    encoder.fit_transform(X)
    assert ("product_id" in encoder.groups) == is_input
