import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.model_selection import train_test_split

from densa.engine.rows import Rows
from densa.errors import InputError
from densa.models import splitting
from densa.models.duplicates import related_rows, row_keys
from densa.models.inputs import group_numbers, timestamps


def same_partition(a, b):
    return len(set(zip(a, b, strict=True))) == len(set(a)) == len(set(b))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint8, np.int16, bool])
@pytest.mark.parametrize("wrap", [np.asarray, np.asfortranarray, sparse.csr_matrix, lambda X: Rows(X, scale=2.0)])
def test_keys_are_equal_exactly_for_equal_rows(dtype, wrap):
    X = np.random.default_rng(0).integers(0, 3, (3000, 8)).astype(dtype)
    assert same_partition(row_keys(wrap(X)), np.unique(X, axis=0, return_inverse=True)[1].ravel())


def test_copies_and_groups_chain_together():
    keys = np.array([7, 7, 8, 9, 5, 6], np.uint64)
    assert same_partition(related_rows(keys, np.array([0, 1, 1, 2, 2, 3])), [0, 0, 0, 1, 1, 2])


def test_a_common_case_is_not_a_copy():
    related = related_rows(np.repeat(np.array([1, 2], np.uint64), [500, 10]), None)
    assert (len(set(related[:500])), len(set(related[500:]))) == (500, 1)


@given(n_groups=st.integers(2, 40), n_folds=st.integers(2, 6), seed=st.integers(0, 99), amounts=st.booleans())
def test_splits_cover_the_rows_and_never_part_a_group(n_groups, n_folds, seed, amounts):
    rng = np.random.default_rng(seed)
    related = rng.permutation(np.repeat(np.arange(n_groups), rng.integers(1, 5, n_groups)))
    strata = rng.normal(size=len(related)) if amounts else rng.integers(0, 3, len(related))
    folds = splitting.folds(related, strata, min(n_folds, n_groups), seed)
    assert sorted(np.concatenate([fold.held for fold in folds])) == list(range(len(related)))
    for split in [*folds, splitting.holdout(related, strata, 0.3, seed)]:
        assert min(len(split.train), len(split.held)) > 0
        assert sorted([*split.train, *split.held]) == list(range(len(related)))
        assert not set(related[split.train]) & set(related[split.held])
        assert not set(related[split.held[split.half]]) & set(related[split.held[~split.half]])


def test_folds_share_out_every_class_evenly():
    y = np.repeat([0, 1, 2], [500, 50, 5])
    for fold in splitting.folds(np.arange(len(y)), y, 5, 0):
        assert np.bincount(y[fold.held]).tolist() == [100, 10, 1]


def test_a_single_network_trains_on_every_class():
    y = np.r_[np.zeros(50, int), np.arange(1, 51)]
    split = splitting.holdout(np.arange(100), y, 0.2, 0)
    assert (len(set(y[split.train])), len(split.held)) == (51, 10)


@pytest.mark.parametrize(("n_rows", "fraction", "seed"), [(150, 0.2, 1), (101, 0.33, 7), (10, 0.7, 0)])
def test_the_shuffled_holdout_is_scikit_learns(n_rows, fraction, seed):
    rows = np.arange(n_rows)
    split = splitting.shuffled_holdout(rows, rows % 2, fraction, seed)
    expected = train_test_split(rows, test_size=fraction, random_state=seed)
    assert [split.train.tolist(), split.held.tolist()] == [part.tolist() for part in expected]


def test_the_latest_rows_are_later_than_every_training_row():
    times = np.random.default_rng(0).integers(0, 30, 300).astype(float)
    times[:5] = np.nan
    split = splitting.latest(times, np.arange(300), np.arange(300) % 2, 0.2, 0)
    assert np.nanmax(times[split.train]) < times[split.held].min()
    assert 50 <= len(split.held) <= 70
    with pytest.raises(InputError, match="fewer than two different times"):
        splitting.latest(np.ones(300), np.arange(300), np.arange(300) % 2, 0.2, 0)


@pytest.mark.parametrize("dtype", [object, "str", "category"])
def test_a_group_is_one_however_its_name_was_typed(dtype):
    groups = pd.Series(["P1", " p1", None, "P2", "P1 ", None], dtype=dtype)
    assert group_numbers(groups).tolist() == [0, 0, 2, 1, 0, 3]


@pytest.mark.parametrize(
    ("times", "order"),
    [
        (["01.2024", "09.2023", "12.2020"], [2, 1, 0]),
        ([1.2024, 9.2023, 12.202], [2, 1, 0]),
        ([1.5, 9.2, 12.2], [0, 1, 2]),
    ],
)
def test_months_written_with_a_point_are_in_calendar_order(times, order):
    assert np.argsort(timestamps(pd.Series(times), None)).tolist() == order
