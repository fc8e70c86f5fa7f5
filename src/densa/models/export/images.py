"""`ImageEncoder` as ONNX, from pixel arrays."""

from typing import Any

import numpy as np

from densa.encoding import vision
from densa.encoding.image_features import Features
from densa.encoding.pictures import WHITE, to_grey
from densa.errors import InputError
from densa.models.export.graph import Graph, concatenate

Tensor = Any
Grid = tuple[int, int]

_SOBEL = np.outer([1, 2, 1], [-1, 0, 1])


def image_features(graph: Graph, encoder: Any) -> Tensor:
    """Declare the input, and return the matrix in float32."""
    if encoder.method == "pretrained":
        raise InputError(
            "The model reads a pretrained network's features, and that network is not in the model file. "
            "Train again with other features, or use the .densa file."
        )
    state, (height, width, channels) = encoder.get_state(), encoder.shape
    shape = (height, width) if channels == 1 else encoder.shape
    pixels = _brightness(graph.input("X", np.float32, *shape).reshape(0, height, width, channels), state["frame"])
    if encoder.method == "pixels":
        return (pixels * state["pixels"]["scale"] + state["pixels"]["shift"]).op("Flatten")
    features, size = Features(**state["fixed"]), (height, width)
    planes = (pixels * np.float32(1 / WHITE)).transpose(0, 3, 1, 2)
    grey = planes.op("Conv", to_grey(np.eye(channels, dtype=np.float32)).reshape(1, channels, 1, 1))
    parts = [_shrink(planes, size, features.colour_grid), np.sqrt(_shrink(_votes(grey), size, features.gradient_grid))]
    if features.filters is not None:
        responses = _responses(_shrink(planes, size, features.patch_frame), features.filters, channels)
        places = (features.patch_frame[0] - vision.PATCH + 1, features.patch_frame[1] - vision.PATCH + 1)
        parts.append(np.sqrt(_shrink(responses, places, features.patch_grid)))
    matrix = concatenate([part.transpose(0, 2, 3, 1).op("Flatten") for part in parts])
    return (matrix + features.shift) * features.scale


def _brightness(pixels: Tensor, frame: dict[str, Any]) -> Tensor:
    """From 0 to 255. Unless training fixed other levels, an image whose values are all small runs to 1."""
    if levels := frame["levels"].get("float") or frame["levels"].get("integer"):
        return (pixels - levels[0]) * (WHITE / (levels[1] - levels[0]))
    return np.where(pixels.indexed("ReduceMax", [1, 2, 3]) <= 1.5, pixels * WHITE, pixels)


def _shrink(planes: Tensor, size: Grid, grid: Grid) -> Tensor:
    """Soft averages over cells: (n, c, *size) to (n, c, *grid)."""
    return (
        planes
        if tuple(size) == tuple(grid)
        else vision._tents(grid[0], size[0]) @ planes @ vision._tents(grid[1], size[1]).T
    )


def _votes(grey: Tensor) -> Tensor:
    gradients = grey.indexed("Pad", [0, 0, 1, 1] * 2, mode="edge").op("Conv", np.stack([_SOBEL, _SOBEL.T])[:, None])
    strength = np.sqrt((gradients * gradients).indexed("ReduceSum", [1]))
    return np.maximum(concatenate([gradients, strength]).op("Conv", vision._directions()[..., None, None]), 0)


def _responses(planes: Tensor, filters: Any, channels: int) -> Tensor:
    kernels = filters.reshape(vision.PATCH, vision.PATCH, channels, -1).transpose(3, 2, 0, 1)
    box = np.ones((1, *kernels.shape[1:]))
    mean = planes.op("Conv", box) / box.size
    variances = np.maximum((planes * planes).op("Conv", box) / box.size - mean * mean, 0)
    return np.abs(planes.op("Conv", kernels) / np.sqrt(variances + vision._CONTRAST_FLOOR))
