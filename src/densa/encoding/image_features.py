"""Which fixed features a picture gets, and how they are scaled."""

import math
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from densa.encoding import vision
from densa.encoding.pictures import WHITE, to_grey
from densa.encoding.vision import Floats
from densa.io.images import for_each_image

Grid = tuple[int, int]

_PIXELS_PER_BLOCK = 1 << 13  # the arrays for one block stay in the cache
_ROWS_SAMPLED = 1_000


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
    filters: Floats | None = None
    shift: Floats | None = None
    scale: Floats | None = None

    @classmethod
    def learn(cls, pictures: NDArray[Any], *, patches: bool) -> Self:
        n, height, width, channels = pictures.shape
        rows = np.sort(np.random.default_rng(0).choice(n, min(n, _ROWS_SAMPLED), replace=False))
        sample = pictures[rows]
        fine = grid_like(height, width, min(height * width, 32 * 32))
        if not patches:
            cell = 4 if min(fine) >= 16 else 2
            features = cls(fine, (math.ceil(fine[0] / cell), math.ceil(fine[1] / cell)))
        else:
            frame = grid_like(height, width, min(height * width, 64 * 64 if n <= 5_000 else 32 * 32))
            frame = max(frame[0], vision.PATCH), max(frame[1], vision.PATCH)
            with threadpool_limits(1):
                filters = vision.learn_filters(vision.shrink(_unit(sample[:256]), *frame), 128)
            features = cls(grid_like(height, width, 16), grid_like(height, width, 16), (3, 3), frame, filters)
        return features._scaled_for(features(sample), channels)

    def __call__(self, pictures: NDArray[Any]) -> Floats:
        n, height, width, channels = pictures.shape
        matrix = np.empty((n, sum(self.sizes(channels))), np.float32)
        rows = max(1, _PIXELS_PER_BLOCK // (height * width))

        def fill(block: int) -> None:
            chosen = slice(block * rows, (block + 1) * rows)
            out = matrix[chosen]
            np.concatenate([part.reshape(len(out), -1) for part in self._parts(_unit(pictures[chosen]))], 1, out)
            if self.shift is not None and self.scale is not None:
                out += self.shift
                out *= self.scale

        with threadpool_limits(1):
            for_each_image(fill, math.ceil(n / rows), "Finding features")
        return matrix

    def sizes(self, channels: int) -> list[int]:
        """The number of columns of colours, gradients and patches."""
        return [
            math.prod(self.colour_grid) * channels,
            math.prod(self.gradient_grid) * vision.DIRECTIONS,
            0 if self.filters is None else math.prod(self.patch_grid) * self.filters.shape[1],
        ]

    def check(self, shape: tuple[int, int, int]) -> None:
        """Raise `ValueError` unless stored values make usable features for pictures of this shape."""
        for rows, columns in (self.colour_grid, self.gradient_grid, self.patch_grid, self.patch_frame):
            if not all(
                type(n) is int and 0 < n <= max(side, vision.PATCH)
                for n, side in zip((rows, columns), shape, strict=False)
            ):
                raise ValueError("bad grid")
        arrays = [(self.shift, (sum(self.sizes(shape[2])),)), (self.scale, (sum(self.sizes(shape[2])),))]
        if self.filters is not None:
            arrays.append((self.filters, (vision.PATCH**2 * shape[2], self.filters.shape[1])))
            if min(self.patch_frame) < vision.PATCH:
                raise ValueError("bad frame")
        for array, expected in arrays:
            if array is None or array.shape != expected or array.dtype != np.float32 or not np.isfinite(array).all():
                raise ValueError("bad array")

    def names(self, channel_names: list[str]) -> list[str]:
        directions = [f"edge at {360 * i // vision.DIRECTIONS}°" for i in range(vision.DIRECTIONS)]
        patterns = [] if self.filters is None else [f"pattern {i}" for i in range(self.filters.shape[1])]
        parts = (self.colour_grid, channel_names), (self.gradient_grid, directions), (self.patch_grid, patterns)
        return [
            f"{name} in cell ({row}, {column})"
            for (rows, columns), names in parts
            for row, column, name in product(range(rows), range(columns), names)
        ]

    def _parts(self, pictures: Floats) -> list[Floats]:
        # Square roots keep a few strong edges from drowning the rest.
        parts = [
            vision.shrink(pictures, *self.colour_grid),
            np.sqrt(vision.gradient_histograms(to_grey(pictures), *self.gradient_grid)),
        ]
        if self.filters is not None:
            small = vision.shrink(pictures, *self.patch_frame)
            parts.append(np.sqrt(vision.patch_responses(small, self.filters, *self.patch_grid)))
        return parts

    def _scaled_for(self, sample: Floats, channels: int) -> Self:
        shifts, scales = [], []
        for part in np.split(sample, np.cumsum(self.sizes(channels))[:-1], axis=1):
            if part.size:
                shifts.append(np.full(part.shape[1], -part.mean()))
                scales.append(np.full(part.shape[1], 1 / (part.std() + 1e-3)))
        return replace(self, shift=np.concatenate(shifts, dtype="f4"), scale=np.concatenate(scales, dtype="f4"))


def grid_like(height: int, width: int, n_cells: int) -> Grid:
    """Rows and columns that make about `n_cells` nearly square cells of a picture."""
    rows = min(max(round(math.sqrt(n_cells * height / width)), 1), n_cells, height)
    return rows, min(max(round(n_cells / rows), 1), width)


def _unit(pictures: NDArray[Any]) -> Floats:
    return np.multiply(pictures, np.float32(1 / WHITE), dtype=np.float32, order="C")
