"""A frozen network's features of pictures."""

import json
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from densa._util.types import Array, State
from densa.encoding.pretrained import Backbone
from densa.io.image.files import WHITE

if TYPE_CHECKING:
    from torch import Tensor
    from transformers import PreTrainedModel

_USUAL_SIDE = 224  # ImageNet's, for a model that states none


class ImageBackbone(Backbone[Array]):
    """Summarises a picture by its class token, or by the mean of a convolutional network's map."""

    kind = "image"
    default = "facebook/dinov2-small"

    def input_size(self) -> tuple[int, int]:
        """Return the height and width that the network was trained on."""
        size = self._settings.get("crop_size") or self._settings.get("size") or _USUAL_SIDE
        if isinstance(size, int):
            return size, size
        side = size.get("shortest_edge", _USUAL_SIDE)
        return size.get("height", side), size.get("width", side)

    def _probe_input(self) -> Array:
        return np.asarray(np.indices((*self.input_size(), 3)).prod(axis=0) % 256)

    def _summarise(self, network: "PreTrainedModel", one: Array) -> "Tensor":
        import torch

        pixels = (one / WHITE - self._settings.get("image_mean", 0.0)) / self._settings.get("image_std", 1.0)
        batch = torch.from_numpy(np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32))
        hidden = getattr(network, "vision_model", network)(pixel_values=batch).last_hidden_state[0]
        return hidden[0] if hidden.ndim == 2 else hidden.mean((1, 2))

    @cached_property
    def _settings(self) -> State:
        with self._reporting_failure():
            return dict(json.loads((self._folder / "preprocessor_config.json").read_bytes()))
