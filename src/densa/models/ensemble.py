"""Networks that read one encoded matrix and answer as one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from densa.encoding.base import Matrix
from densa.engine.rows import Rows

Columns = NDArray[np.int64] | None


def as_rows(matrix: Matrix, dtype: Any) -> Rows:
    return replace(matrix, dtype=dtype) if isinstance(matrix, Rows) else Rows(matrix, dtype=dtype)


def take_columns(rows: Rows, columns: Columns) -> Rows:
    """Only these columns. A run of neighbouring dense columns is a view; any other choice is a copy."""
    if columns is None:
        return rows
    neighbours = not sparse.issparse(rows.data) and bool((np.diff(columns) == 1).all())
    chosen = slice(columns[0], columns[-1] + 1) if neighbours else columns
    scale, shift = (term[chosen] if isinstance(term, np.ndarray) else term for term in (rows.scale, rows.shift))
    return replace(rows, data=rows.data[:, chosen], scale=scale, shift=shift)


def network_outputs(network: Any, rows: Rows) -> NDArray[Any]:
    """A classifier's logits or a regressor's values, as (n, n_outputs)."""
    compute = network.decision_function if hasattr(network, "classes_") else network.predict
    return np.asarray(compute(rows)).reshape(len(rows), -1)


def mean_outputs(networks: Sequence[Any], columns: Sequence[Columns], rows: Rows) -> NDArray[np.float64]:
    total = network_outputs(networks[0], take_columns(rows, columns[0])).astype(np.float64)
    for network, chosen in zip(networks[1:], columns[1:], strict=True):
        total += network_outputs(network, take_columns(rows, chosen))
    return total / len(networks)
