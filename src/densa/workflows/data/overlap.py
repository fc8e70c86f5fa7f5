"""Recognising rows that a model was trained on."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from densa.analysis.evaluation import keys_of
from densa.io.dataset import Dataset
from densa.models.duplicates import row_keys
from densa.workflows.model import Model


def input_keys(data: Dataset, model: Model) -> NDArray[np.uint64]:
    """A hash of each row's inputs.

    A table's rows are hashed as they are encoded, so identifiers and spelling make no difference. Images and texts are
    hashed by their content, which is far quicker than encoding them again.
    """
    if data.kind == "table":
        return keys_of(model, data.X)
    if isinstance(data.X, np.ndarray):
        return row_keys(data.X.reshape(len(data), -1))
    if data.kind == "image":
        return _hashes(Path(path).read_bytes() for path in data.X)
    return _hashes(text.strip().encode(errors="replace") for text in data.X)


def count_shared(test: Dataset, train: Dataset, model: Model, train_keys: NDArray[np.uint64]) -> int:
    """How many rows of `test` copy a row of `train`, which has these `input_keys` and has just fitted the model."""
    if test.kind == "text":
        return int(np.isin(_wording_keys(test.X), _wording_keys(train.X)).sum())
    shared = np.isin(input_keys(test, model), train_keys)
    if isinstance(test.X, list) and not model.is_pretrained:
        # A picture that was saved again, in another format or with other tags, has other bytes.
        shared |= np.isin(keys_of(model, test.X), model.estimator.row_keys_)
    return int(shared.sum())


def _wording_keys(texts: Iterable[str]) -> NDArray[np.uint64]:
    return _hashes(b" ".join(text.lower().encode(errors="replace").split()) for text in texts)


def _hashes(contents: Iterable[bytes]) -> NDArray[np.uint64]:
    return np.frombuffer(b"".join(hashlib.sha256(content).digest()[:8] for content in contents), "<u8")
