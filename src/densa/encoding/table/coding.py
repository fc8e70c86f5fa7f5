"""Numbering the levels of categories, so that a table with very many of them still makes a narrow, dense matrix."""

from collections.abc import Sequence

import numpy as np

from densa.encoding.table.columns import ABSENT, Category, LevelCodes

# A category of up to `MOST_OWN_FEATURES` levels has a feature for each. Of a larger one, only the commonest have.
MOST_OWN_FEATURES, COMMON_LEVELS = 100, 4
MOST_FEATURES, MOST_CELLS = 512, 10**8  # for all the categories together, beyond which the first number is halved
FEWEST_OWN_FEATURES = 8


def add_codes(categories: Sequence[tuple[Category, LevelCodes]], n_rows: int) -> None:
    """Set `coded` and `common`, given each category with its training rows' positions."""
    sizes, most = np.array([len(column.levels) for column, _ in categories], np.int64), MOST_OWN_FEATURES
    budget = min(MOST_FEATURES, MOST_CELLS // n_rows)
    while most > FEWEST_OWN_FEATURES and np.where(sizes > most, COMMON_LEVELS, sizes).sum() > budget:
        most //= 2
    for column, positions in categories:
        column.coded = len(column.levels) > 1
        if len(column.levels) > most:
            counts = np.bincount(positions - ABSENT)[-ABSENT:]
            column.common = np.sort(np.argsort(-counts, kind="stable")[:COMMON_LEVELS]).tolist()
