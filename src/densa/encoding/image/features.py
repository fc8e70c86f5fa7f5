"""Which fixed features a picture gets, and how they are scaled."""

import math
from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np

from densa._util.threads import thread_map
from densa._util.types import Array
from densa.encoding.checks import require
from densa.encoding.image import vision
from densa.encoding.image.pictures import to_grey
from densa.encoding.image.vision import Floats32
from densa.engine.cpu.threads import serial_blas
from densa.io.image.files import WHITE

Grid = tuple[int, int]

_PIXELS_PER_TASK = 1 << 13  # the arrays for one task stay in the cache
_N_FILTERS = 128
_FEATURE_SPREAD = 0.6  # the deviation that gradients and patch responses are scaled to
_COLOUR_NORM = 10.0  # of a row's colours, where its patch responses have about 20
_MANY_ROWS = 5_000  # beyond this, patches are cut from smaller pictures, to bound the time


@dataclass(frozen=True, eq=False)
class Features:
    """Mean colours, gradient histograms and patch responses side by side, each on its own grid of cells.

    Attributes
    ----------
    colour_grid, gradient_grid, patch_grid : rows and columns of cells
    patch_frame : the height and width that a picture shrinks to before patches are cut from it
    filters : the patch dictionary; None for no patch responses
    shift, scale : per column, applied in that order
    """

    colour_grid: Grid
    gradient_grid: Grid
    patch_grid: Grid = (1, 1)
    patch_frame: Grid = (1, 1)
    filters: Floats32 | None = None
    shift: Floats32 | None = None
    scale: Floats32 | None = None

    @classmethod
    def learn(cls, sample: Array, n_rows: int, *, patches: bool) -> Self:
        """Choose the features for a set of `n_rows` pictures, and fit them to a sample of it."""
        _, height, width, channels = sample.shape
        area = height * width
        # Grey pictures are mostly centred shapes, such as digits, faces and scans, where position says a lot.
        is_aligned = channels == 1 or not patches
        n_colours, n_gradients = (min(area, 14 * 14), min(math.ceil(area / 4), 7 * 7)) if is_aligned else (16, 16)
        features = cls(grid_like(height, width, n_colours), grid_like(height, width, n_gradients))
        if patches:
            rows, columns = grid_like(height, width, min(area, 64 * 64 if n_rows <= _MANY_ROWS else 32 * 32))
            frame = max(rows, vision.PATCH), max(columns, vision.PATCH)
            with serial_blas():
                filters = vision.learn_filters(vision.shrink(_unit(sample), *frame), _N_FILTERS)
            features = replace(features, patch_grid=(3, 3), patch_frame=frame, filters=filters)
        unscaled = np.empty((len(sample), sum(features.sizes(channels))), np.float32)
        features.write(sample, unscaled)
        return features._scaled_for(unscaled, channels)

    def write(self, pictures: Array, matrix: Floats32) -> None:
        """Fill a row of `matrix` for each picture."""
        n_rows = max(1, _PIXELS_PER_TASK // math.prod(pictures.shape[1:3]))

        def fill(start: int) -> None:
            out = matrix[start : start + n_rows]
            parts = self._parts(_unit(pictures[start : start + n_rows]))
            np.concatenate([part.reshape(len(out), -1) for part in parts], axis=1, out=out)
            if self.shift is not None and self.scale is not None:
                out += self.shift
                out *= self.scale

        with serial_blas():
            thread_map(fill, range(0, len(pictures), n_rows))

    def sizes(self, channels: int) -> list[int]:
        """Count the columns of colours, gradients and patches."""
        return [
            math.prod(self.colour_grid) * channels,
            math.prod(self.gradient_grid) * vision.DIRECTIONS,
            0 if self.filters is None else math.prod(self.patch_grid) * self.filters.shape[1],
        ]

    def check(self, shape: tuple[int, int, int]) -> None:
        """Raise `ValueError` unless stored values make usable features for pictures of this shape."""
        for rows, columns in (self.colour_grid, self.gradient_grid, self.patch_grid, self.patch_frame):
            sides = zip((rows, columns), shape, strict=False)
            require(all(type(n) is int and 0 < n <= max(side, vision.PATCH) for n, side in sides))
        n_columns = sum(self.sizes(shape[2]))
        arrays: list[tuple[Floats32 | None, tuple[int, ...]]] = [(self.shift, (n_columns,)), (self.scale, (n_columns,))]
        if self.filters is not None:
            arrays.append((self.filters, (vision.PATCH**2 * shape[2], self.filters.shape[1])))
            require(min(self.patch_frame) >= vision.PATCH)
        for array, expected in arrays:
            require(array is not None and array.shape == expected and array.dtype == np.float32)
            np.asarray_chkfinite(array)

    def names(self, channel_names: list[str]) -> list[str]:
        directions = [f"edge at {360 * i // vision.DIRECTIONS}°" for i in range(vision.DIRECTIONS)]
        patterns = [] if self.filters is None else [f"pattern {i}" for i in range(self.filters.shape[1])]
        parts = (self.colour_grid, channel_names), (self.gradient_grid, directions), (self.patch_grid, patterns)
        return [
            f"{name} in cell ({row}, {column})"
            for (rows, columns), names in parts
            for row, column, name in product(range(rows), range(columns), names)
        ]

    def _parts(self, pictures: Floats32) -> list[Floats32]:
        # Square roots keep a few strong edges from drowning the rest.
        parts = [
            vision.shrink(pictures, *self.colour_grid),
            np.sqrt(vision.gradient_histograms(to_grey(pictures), *self.gradient_grid)),
        ]
        if self.filters is not None:
            small = vision.shrink(pictures, *self.patch_frame)
            parts.append(np.sqrt(vision.patch_responses(small, self.filters, *self.patch_grid)))
        return parts

    def _scaled_for(self, sample: Floats32, channels: int) -> Self:
        """Colours and gradients share one mean each, since a mean for every cell would be a training picture."""
        colours, gradients, patches = np.split(sample, np.cumsum(self.sizes(channels))[:-1], axis=1)
        means = [np.full(part.shape[1], part.mean()) for part in (colours, gradients)]
        # Patches are blind to brightness and far outnumber the colours, which would otherwise go unheard.
        colour_spread = 0.2 if self.filters is None else _COLOUR_NORM / math.sqrt(colours.shape[1])
        scales = [
            np.full(colours.shape[1], colour_spread / (colours.std() + 1e-3)),
            np.full(gradients.shape[1], _FEATURE_SPREAD / (gradients.std() + 1e-3)),
        ]
        if self.filters is not None:
            spread = patches.std(axis=0)
            means.append(patches.mean(axis=0))
            scales.append(_FEATURE_SPREAD / (spread + 0.1 * spread.mean() + 1e-3))
        return replace(self, shift=-np.concatenate(means, dtype="f4"), scale=np.concatenate(scales, dtype="f4"))


def grid_like(height: int, width: int, n_cells: int) -> Grid:
    """Choose rows and columns that make about `n_cells` nearly square cells of a picture."""
    rows = min(max(round(math.sqrt(n_cells * height / width)), 1), n_cells, height)
    return rows, min(max(round(n_cells / rows), 1), width)


def _unit(pictures: Array) -> Floats32:
    return np.asarray(pictures, np.float32, order="C") * np.float32(1 / WHITE)
