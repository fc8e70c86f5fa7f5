"""Small pictures for a page: thumbnails, and maps of effects and weights."""

import base64
import io
from collections.abc import Sequence

import numpy as np
import pandas as pd
from PIL import Image, ImageColor

from densa._util.types import Array, Floats
from densa.reporting.style import BLUE, ORANGE

THUMBNAIL_SIDE = 220
COARSE_SIDE = 48
"""A picture smaller than this is shown as squares, and stored without loss."""

_TINT = 0.8
_FADED = 0.6


def of(pixels: Array) -> Image.Image:
    """Make a thumbnail. Values other than bytes are stretched, and channels other than three averaged."""
    pixels = np.atleast_3d(pixels)
    if pixels.dtype != np.uint8:
        pixels = pixels.astype(np.float64)
        pixels = (pixels - pixels.min()) * (255 / (np.ptp(pixels) or 1))
    return small(Image.fromarray((pixels if pixels.shape[2] == 3 else pixels.mean(axis=2)).astype(np.uint8)))


def region_map(regions: pd.DataFrame, column: str) -> Floats:
    """Return a value for each pixel, from a frame with a line for each region."""
    values = np.zeros((regions["bottom"].max(), regions["right"].max()))
    for top, bottom, left, right, value in regions[["top", "bottom", "left", "right", column]].itertuples(index=False):
        values[top:bottom, left:right] = value
    return values


def weight_map(weights: pd.Series, shape: Sequence[int]) -> Image.Image:
    """Paint a weight for each pixel, summed over its channels. The intercept, which comes last, is left out."""
    return signed(weights.to_numpy()[:-1].reshape(shape[0], shape[1], -1).sum(axis=2))


def signed(values: Array) -> Image.Image:
    """Paint values orange above zero and blue below, on white."""
    return small(_painted(np.full((*values.shape, 3), 255.0), values, 1.0))


def tinted(picture: Image.Image, values: Array) -> Image.Image:
    """Paint the colours of `signed` over a faded, grey copy of `picture`."""
    stretched = Image.fromarray(values.astype(np.float32)).resize(picture.size, Image.Resampling.NEAREST)
    grey = np.asarray(picture.convert("L"), np.float64)
    if picture.mode == "L" and np.median(grey) < 64:  # ink on black would leave no light for the colours
        grey = 255 - grey
    faded = np.repeat(255 - _FADED * (255 - grey)[..., None], 3, axis=2)
    return _painted(faded, np.asarray(stretched), _TINT)


def embedded(picture: Image.Image, *, is_map: bool = False) -> dict[str, object]:
    """Put the pixels alone in a `url`: a photo's place, date and camera stay behind."""
    plain, stored = Image.fromarray(np.asarray(picture)), io.BytesIO()
    kind = "png" if max(plain.size) <= 2 * COARSE_SIDE else "jpeg"
    plain.save(stored, kind, quality=85)
    url = f"data:image/{kind};base64,{base64.b64encode(stored.getvalue()).decode()}"
    return {"url": url, "is_coarse": is_map or max(plain.size) < COARSE_SIDE}


def _painted(paper: Array, values: Array, strength: float) -> Image.Image:
    opacity = (strength * np.abs(values) / (np.abs(values).max() or 1))[..., None]
    colours = np.where(values[..., None] > 0, ImageColor.getrgb(ORANGE), ImageColor.getrgb(BLUE))
    return Image.fromarray((paper * (1 - opacity + opacity * colours / 255)).round().astype(np.uint8))


def small(picture: Image.Image) -> Image.Image:
    """Shrink a picture, in place, to a thumbnail."""
    picture.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    return picture
