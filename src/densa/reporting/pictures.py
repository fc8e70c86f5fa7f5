"""Small pictures for a page: thumbnails, and maps of effects and weights."""

import base64
import io
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image, ImageColor

from densa.analysis.parts import pixels_of
from densa.analysis.subject import Subject
from densa.io.image.files import read_image
from densa.reporting.colours import BLUE, ORANGE

THUMBNAIL_SIDE = 220
COARSE_SIDE = 48
"""A picture smaller than this is shown as squares, and stored without loss."""

_TINT = 0.8
_FADED = 0.6


def thumbnails(subject: Subject, X: Any) -> list[Image.Image]:
    """Files are shown as they are, and arrays as the model sees them."""
    found = []
    for row, pixels in enumerate(pixels_of(subject, X)):
        is_file = isinstance(X, list) and isinstance(X[row], str | os.PathLike)
        image = read_image(X[row], at_least=THUMBNAIL_SIDE) if is_file else None
        found.append(_small(image) if isinstance(image, Image.Image) else of(pixels))
    return found


def of(pixels: NDArray[Any]) -> Image.Image:
    """Values other than bytes are stretched from black to white. Channels other than three are averaged."""
    pixels = np.atleast_3d(pixels)
    if pixels.dtype != np.uint8:
        pixels = pixels.astype(np.float64)
        pixels = (pixels - pixels.min()) * (255 / (np.ptp(pixels) or 1))
    return _small(Image.fromarray((pixels if pixels.shape[2] == 3 else pixels.mean(axis=2)).astype(np.uint8)))


def region_map(regions: pd.DataFrame, column: str) -> NDArray[np.float64]:
    """A value for each pixel, from a frame with a line for each region."""
    values = np.zeros((regions["bottom"].max(), regions["right"].max()))
    for top, bottom, left, right, value in regions[["top", "bottom", "left", "right", column]].itertuples(index=False):
        values[top:bottom, left:right] = value
    return values


def weight_map(weights: pd.Series, shape: Sequence[int]) -> NDArray[np.float64]:
    """A weight for each pixel, summed over its channels. The intercept, which comes last, is left out."""
    return np.asarray(weights.to_numpy()[:-1].reshape(shape[0], shape[1], -1).sum(axis=2))


def signed(values: NDArray[Any]) -> Image.Image:
    """Orange above zero and blue below, on white."""
    return _small(_painted(np.full((*values.shape, 3), 255.0), values, 1.0))


def tinted(picture: Image.Image, values: NDArray[Any]) -> Image.Image:
    """The same colours over a faded, grey copy of `picture`."""
    stretched = Image.fromarray(values.astype(np.float32)).resize(picture.size, Image.Resampling.NEAREST)
    grey = np.asarray(picture.convert("L"), np.float64)
    if picture.mode == "L" and np.median(grey) < 64:  # ink on black would leave no light for the colours
        grey = 255 - grey
    faded = np.repeat(255 - _FADED * (255 - grey)[..., None], 3, axis=2)
    return _painted(faded, np.asarray(stretched), _TINT)


def data_url(picture: Image.Image) -> str:
    """The pixels alone: a photo's place, date and camera stay behind."""
    bare, stored = Image.fromarray(np.asarray(picture)), io.BytesIO()
    kind = "png" if max(bare.size) <= 2 * COARSE_SIDE else "jpeg"
    bare.save(stored, kind, quality=85)
    return f"data:image/{kind};base64,{base64.b64encode(stored.getvalue()).decode()}"


def _painted(paper: NDArray[Any], values: NDArray[Any], strength: float) -> Image.Image:
    shares = (strength * np.abs(values) / (np.abs(values).max() or 1))[..., None]
    colours = np.where(values[..., None] > 0, ImageColor.getrgb(ORANGE), ImageColor.getrgb(BLUE))
    return Image.fromarray((paper * (1 - shares + shares * colours / 255)).round().astype(np.uint8))


def _small(picture: Image.Image) -> Image.Image:
    picture.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    return picture
