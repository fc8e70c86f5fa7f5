"""Recognising rows that a model was trained on."""

import hashlib
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from densa.errors import DataWarning
from densa.io.dataset import Dataset
from densa.models.duplicates import row_keys
from densa.models.inputs import blocks

_BLOCK_VALUES = 2**23
_FEWEST_BLOCK_ROWS = 2_000


def input_keys(data: Dataset, encoder: Any) -> NDArray[np.uint64]:
    """A hash of each row's inputs.

    A table's rows are hashed as `encoder` gives them to the networks, so identifiers and spelling make no difference.
    """
    if data.kind == "table":
        size = max(_FEWEST_BLOCK_ROWS, _BLOCK_VALUES // encoder.n_features_out)
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            return np.concatenate([row_keys(encoder.transform(block)) for _, block in blocks(data.X, size)])
    if isinstance(data.X, np.ndarray):
        return row_keys(data.X.reshape(len(data), -1))
    if data.kind == "image":
        return _hashes(Path(path).read_bytes() for path in data.X)
    return _hashes(text.strip().encode(errors="replace") for text in data.X)


def fingerprint(keys: NDArray[np.uint64]) -> str:
    """One checksum for a set of rows, in whatever order."""
    return hashlib.sha256(np.sort(keys).astype("<u8").data).hexdigest()


def _hashes(contents: Iterable[bytes]) -> NDArray[np.uint64]:
    return np.frombuffer(b"".join(hashlib.sha256(content).digest()[:8] for content in contents), "<u8")
