"""Laying a table's fitted columns out as a matrix, a few thousand rows at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from densa._util.types import Array, Floats
from densa.encoding.table.columns import ABSENT, BEND, CYCLES, Category, Column, Date, LevelCodes, Mixed, Scaled, Text
from densa.engine.maths.activations import Value

Role = Literal["value", "missing", "cycle", "bin", "code", "level", "word"]

# Far past any real value, and still finite when squared in float32.
LARGEST_FEATURE = 1e18

_CHUNK_CELLS = 2**16  # A chunk's float64 values stay in the cache.
_MOST_DENSE_LEVELS = 512


@dataclass(frozen=True)
class Feature:
    """One column of the matrix: its readable name, the input column that it came from, and what it says of it."""

    name: str
    source: str
    role: Role


class MatrixLayout:
    """In order: values, missing indicators, date cycles, bins, codes, levels, words; within each, as in the table.

    Attributes
    ----------
    scaled, categories, texts : the columns of each sort
    center, factor, fill, low, high, missing_share, has_log_tails, reach : fields of the scaled columns, as arrays
    is_sparse : whether the matrix is CSR, as it is with free text or with very many levels
    """

    def __init__(self, columns: Sequence[Column]) -> None:
        self.scaled = [column for column in columns if isinstance(column, Scaled)]
        self.categories = [column for column in columns if isinstance(column, Category)]
        self.categories += [column.category for column in columns if isinstance(column, Mixed)]
        self.texts = [column for column in columns if isinstance(column, Text)]
        self.used: list[Scaled | Category | Text] = [*self.scaled, *self.categories, *self.texts]
        about = [(c.center, c.factor, c.fill, c.low, c.high, c.missing_share, c.clip) for c in self.scaled]
        self.center, self.factor, self.fill, self.low, self.high, self.missing_share, clip = (
            np.array(about, np.float64).reshape(-1, 7).T
        )
        self.softness, self.has_log_tails = clip / 9, np.array([c.log_tails for c in self.scaled], bool)
        reaches = [c.reach or (-np.inf, np.inf) for c in self.scaled]
        self.reach = np.array(reaches, np.float64).reshape(-1, 2).T
        self._indicated = np.flatnonzero(self.missing_share)
        self._cycles = [(at, name) for at, c in enumerate(self.scaled) if isinstance(c, Date) for name in c.cycles]
        bins = [(at, a, b - a) for at, c in enumerate(self.scaled) for a, b in zip(c.edges, c.edges[1:], strict=False)]
        binned, self._bin_start, self._bin_width = np.array(bins, np.float64).reshape(-1, 3).T
        self._binned = binned.astype(np.intp)
        self._coded = [at for at, column in enumerate(self.categories) if column.coded]
        self._n_quantities = len(self.scaled) + len(self._indicated) + 2 * len(self._cycles) + len(bins)
        self._n_dense = self._n_quantities + len(self._coded)
        self._level_starts = np.cumsum([0, *(column.slots.max() + 1 for column in self.categories)]).tolist()
        n_levels = self._level_starts[-1]
        n_filled = self._n_dense + len(self.categories)
        self.is_sparse = bool(self.texts) or (not self._coded and n_levels > max(_MOST_DENSE_LEVELS, 8 * n_filled))
        self.width = self._n_dense + n_levels + sum(column.encoder.n_features_out for column in self.texts)

    @cached_property
    def features(self) -> list[Feature]:
        names = [column.name for column in self.scaled]
        features = [Feature(name, name, "value") for name in names]
        features += [Feature(f"{names[at]} is missing", names[at], "missing") for at in self._indicated]
        for at, cycle in self._cycles:
            features += [
                Feature(f"{names[at]}: time of {cycle} ({wave})", names[at], "cycle") for wave in ("sin", "cos")
            ]
        for at, start, width in zip(self._binned, self._bin_start, self._bin_width, strict=True):
            features.append(Feature(f"{names[at]} from {start:.6g} to {start + width:.6g}", names[at], "bin"))
        features += [Feature(f"{c.name}: level number", c.name, "code") for c in self.categories if c.coded]
        for category in self.categories:
            features += [Feature(name, category.name, "level") for name in category.feature_names()]
        for text in self.texts:
            features += [Feature(f"{text.name}: {word}", text.name, "word") for word in text.encoder.feature_names()]
        return features

    def chunks(self, n_rows: int) -> list[slice]:
        size = max(256, _CHUNK_CELLS // max(1, self._n_dense))
        return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]

    def _write_dense(self, x: Floats, levels: Sequence[LevelCodes], out: Array) -> None:
        """Write the codes, and the features of the scaled columns `x`, which is overwritten."""
        for place, category in enumerate(self._coded, self._n_quantities):
            out[:, place] = levels[category] - ABSENT
        at = len(self.scaled)
        missing = np.isnan(x)
        if not np.isfinite(x).all():
            np.copyto(x, self.fill, where=missing)
            np.copyto(x, np.where(x > 0, self.high, self.low), where=np.isinf(x))
        out[:, at : (at := at + len(self._indicated))] = missing[:, self._indicated]
        for column, cycle in self._cycles:
            angle = (2 * np.pi * _place_in_cycle(x[:, column], cycle)).astype(out.dtype)
            present = ~missing[:, column]
            out[:, at], out[:, at + 1], at = np.sin(angle) * present, np.cos(angle) * present, at + 2
        with np.errstate(over="ignore"):
            if len(self._binned):
                through = (x[:, self._binned] - self._bin_start) / self._bin_width
                out[:, at : self._n_quantities] = through.clip(0, 1, out=through)
            x.clip(*self.reach, out=x)
            x -= self.center
            x *= self.factor
        x.clip(-LARGEST_FEATURE, LARGEST_FEATURE, out=x)
        out[:, : len(self.scaled)] = self.tamed(x)

    def tamed(self, z: Value) -> Value:
        """Scaled values with their tails drawn in. `z` is an array, or a tensor of an ONNX graph."""
        if self.softness.any():
            z = z / np.sqrt(z * z * self.softness + 1)
        return np.where(self.has_log_tails, BEND * np.arcsinh(z / BEND), z) if self.has_log_tails.any() else z

    def dense_rows(self, x: Floats, levels: Sequence[LevelCodes], out: Array) -> Array:
        """Fill `out`, which starts as zeros, with some rows of a dense matrix."""
        self._write_dense(x, levels, out)
        for column, start, positions in zip(self.categories, self._level_starts, levels, strict=False):
            slots = column.slots[positions]
            rows = (slots >= 0).nonzero()[0]
            out[rows, self._n_dense + start + slots[rows]] = 1
        return out

    def sparse_rows(self, x: Floats, levels: Sequence[LevelCodes], dtype: DTypeLike) -> sparse.csr_matrix:
        """Build some rows of a sparse matrix, without the words."""
        values = np.ones((len(x), self._n_dense + len(levels)), dtype)
        self._write_dense(x, levels, values)
        columns = np.empty(values.shape, np.int32)
        columns[:, : self._n_dense] = np.arange(self._n_dense)
        for at, (column, positions) in enumerate(zip(self.categories, levels, strict=True)):
            slots = column.slots[positions]
            values[:, self._n_dense + at] = slots >= 0
            columns[:, self._n_dense + at] = self._n_dense + self._level_starts[at] + slots
        stored = values != 0
        starts = np.append(0, np.cumsum(stored.sum(axis=1))).astype(np.int32)
        return sparse.csr_matrix(
            (values[stored], columns[stored], starts), (len(x), self._n_dense + self._level_starts[-1])
        )


def _place_in_cycle(days: Floats, cycle: str) -> Floats:
    """From 0 at the start of the year, month, week or day to 1 at its end."""
    if cycle != "month":
        turns = days / CYCLES[cycle]
        return np.asarray(turns - np.floor(turns))
    month = np.floor(days).astype("datetime64[D]").astype("datetime64[M]")
    return np.asarray((days - month.astype("datetime64[D]").view(np.int64)) / 31)
