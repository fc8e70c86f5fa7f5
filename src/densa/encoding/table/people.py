"""Which rows of a table are about the same person."""

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from densa._util.types import Indices
from densa.io.values.cells import Cells, as_strings, distinct_strings, values_only


def person_keys(names: list[Cells], others: list[Cells]) -> list[Indices]:
    """Number the rows by their whole name, and by each of the `others`. A row with no value gets -1.

    A first name or a surname alone is many people's, so the columns of `names` count as one.
    """
    keys = [_numbered(cells) for cells in others]
    if names:
        parts = np.array([_numbered(cells) for cells in names])
        whole = pd.DataFrame(parts.T).groupby(list(range(len(parts))), sort=False).ngroup().to_numpy()
        keys.append(np.where(parts.max(axis=0) < 0, -1, whole))
    return keys


def _numbered(cells: Cells) -> Indices:
    """Case, spaces and a number's punctuation make no difference."""
    strings, codes = distinct_strings(as_strings(cells))
    bare = pc.replace_substring_regex(pc.utf8_lower(values_only(strings)), r"[\s()-]", "")
    return np.append(distinct_strings(bare)[1], -1).astype(np.int64)[codes]
