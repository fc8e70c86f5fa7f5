"""Images as thumbnails, with maps of their regions."""

import os

import pandas as pd
from PIL import Image

from densa.analysis.kinds.image import ImageView
from densa.io.dataset import Dataset, Inputs
from densa.io.image.files import read_image
from densa.reporting import pictures
from densa.reporting.kinds.base import Display
from densa.reporting.page import Context

_MOST_WEIGHT_MAPS = 20


class ImageDisplay(Display[ImageView]):
    noun, input_noun, part_noun = "image", "image", "region"
    removal = "is painted over"
    searched = "brightness, contrast and distance from the average image"
    n_samples, n_suspects, n_open = 10, 14, 12

    def glimpses(self, X: Inputs, *, is_brief: bool) -> list[Context]:
        return [{"picture": pictures.embedded(one)} for one in self._thumbnails(X)]

    def reasons(self, X: Inputs, effects: pd.DataFrame) -> Context:
        (picture,) = self._thumbnails(X)
        heat = pictures.tinted(picture, pictures.region_map(effects, "effect"))
        return {"picture": pictures.embedded(picture), "heat": pictures.embedded(heat)}

    def learned(self, *, may_quote: bool) -> Context:
        ranked, weights, shown = self.study.importance, self.study.weights, Context()
        if ranked is not None:
            shown["regions"] = pictures.embedded(
                pictures.signed(pictures.region_map(ranked, "importance")), is_map=True
            )
        if weights is None or (self.view.encoder and self.view.encoder.method != "pixels"):
            return shown | {"weights": weights}
        shown["weight_maps"] = [
            (name, pictures.embedded(pictures.weight_map(values, self.view.shape), is_map=True))
            for name, values in weights.iloc[:, :_MOST_WEIGHT_MAPS].items()
        ]
        return shown

    def path(self, data: Dataset, row: int) -> object:
        return data.X[row] if isinstance(data.X, list) else None

    def _thumbnails(self, X: Inputs) -> list[Image.Image]:
        """Files are shown as they are, and arrays as the model sees them."""
        found = []
        for row, pixels in enumerate(self.view.pixels(X)):
            is_file = isinstance(X, list) and isinstance(X[row], str | os.PathLike)
            image = read_image(X[row], at_least=pictures.THUMBNAIL_SIDE) if is_file else None
            found.append(pictures.small(image) if isinstance(image, Image.Image) else pictures.of(pixels))
        return found
