"""A table's derived features as ONNX."""

import numpy as np
from onnx import numpy_helper

from densa.models.derived.features import Derived, TargetMeans
from densa.models.export.graph import Tensor, concatenate


def derived_features(encoded: Tensor, derived: Derived) -> Tensor:
    """The networks' matrix from the encoder's, in the same dtype. A table with words is never exported."""
    pairs, cosines, exact = derived.differences, derived.cosines, encoded.cast(np.float64)
    levels = derived.indicators
    parts = [exact.take(levels.columns, axis=1) == levels.codes] if len(levels) else []
    parts += [encoded.take(np.arange(*run), axis=1) for run in derived.runs if np.ptp(run)]
    if len(pairs.offsets):
        parts.append(pairs.of(exact.take(pairs.columns, axis=1)))
    parts += [_means(exact, table) for table in derived.means]
    if len(cosines.numbers):
        columns, (starts, ends) = np.arange(derived.n_dense)[:, None], cosines.bins.T
        sums = exact @ ((columns >= starts) & (columns < ends))
        parts.append(cosines.of(sums.cast(np.float32)))
    return concatenate([part.cast(encoded.dtype) for part in parts])


def _means(encoded: Tensor, table: TargetMeans) -> Tensor:
    keys = table.keys_of(encoded.take(table.columns, axis=1))
    # The operator needs a key, and infinity is none of a finite matrix's.
    known, n_keys = numpy_helper.from_array(np.append(table.keys, np.inf)), len(table.keys)
    places = numpy_helper.from_array(np.arange(n_keys + 1))
    default = numpy_helper.from_array(np.array([n_keys]))
    found = keys.op(
        "LabelEncoder",
        dtype=np.int64,
        domain="ai.onnx.ml",
        keys_tensor=known,
        values_tensor=places,
        default_tensor=default,
    )
    values = np.vstack([table.values, np.zeros((1, table.values.shape[1]))])
    return encoded.graph.constant(values, np.float32).op("Gather", found)
