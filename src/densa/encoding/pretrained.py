"""A frozen network from Hugging Face or a local folder, as a source of features. Needs the `pretrained` extra."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
from numpy.typing import NDArray

from densa._util.progress import step
from densa._util.types import Array, State
from densa.errors import InputError
from densa.io.image.files import WHITE

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

DEFAULTS = {"image": "facebook/dinov2-small", "text": "sentence-transformers/all-MiniLM-L6-v2"}
# Settings, vocabularies and weights: no code, and no pickles.
_DATA_FILES = ["*.json", "*.txt", "*.model", "model*.safetensors"]
_MAX_TOKENS = 256
_PROBE_TEXT = "Four small boats sailed past the harbour wall."
_PROBE_VALUES = 16


def source_named_by(features: object, kind: str, choices: Sequence[str]) -> str | None:
    """Return the hub name or folder that `features` asks for; None if it is one of the built-in `choices`."""
    if features in choices:
        return None
    if features == "pretrained":
        return DEFAULTS[kind]
    if isinstance(features, str | os.PathLike) and os.fspath(features):
        if Path(features).is_dir():
            return str(Path(features).resolve())
        if isinstance(features, str) and "/" in features:
            return features
    raise InputError(
        f"features is {features!r}. For {kind}s, choose {', '.join(choices)} or pretrained, or give a model's folder "
        f"or its name on Hugging Face, such as {DEFAULTS[kind]}."
    )


@dataclass(eq=False)
class Backbone:
    """Turns each image or text into the network's summary of it, standardised on the training rows.

    Rows go through one at a time: padding and batch size would otherwise change a row's last bits.

    Attributes
    ----------
    source, revision : the folder, or the hub name and the commit
    probe : the start of the output for a fixed input, which shows whether the weights have since changed
    """

    kind: Literal["image", "text"]
    source: str
    revision: str | None = None
    probe: NDArray[np.float32] | None = None
    mean: NDArray[np.float32] | None = None
    deviation: float = 1.0

    @property
    def n_features(self) -> int:
        return 0 if self.mean is None else len(self.mean)

    def input_size(self) -> tuple[int, int]:
        size = self._image_settings.get("crop_size") or self._image_settings.get("size") or 224
        if isinstance(size, int):
            return size, size
        side = size.get("shortest_edge", 224)
        return size.get("height", side), size.get("width", side)

    def get_state(self) -> State:
        return {name: getattr(self, name) for name in ("source", "revision", "probe", "mean", "deviation")}

    @classmethod
    def from_state(cls, kind: Literal["image", "text"], state: State) -> Self:
        backbone = cls(kind, **state)
        probe, mean = np.asarray(backbone.probe), np.asarray(backbone.mean)
        if not (
            isinstance(backbone.source, str)
            and isinstance(backbone.revision, str | None)
            and probe.shape == mean[:_PROBE_VALUES].shape == (min(mean.size, _PROBE_VALUES),)
            and np.isfinite([*probe, *mean]).all()
            and backbone.deviation > 0
        ):
            raise ValueError("inconsistent state")
        return backbone

    def __getstate__(self) -> State:
        return {"kind": self.kind, **self.get_state()}

    def encode(self, inputs: Iterable[str | Array], n_rows: int) -> NDArray[np.float32]:
        """Make a row for each text or picture. The first call learns how to standardise them."""
        matrix = np.empty((n_rows, self._checked_width), np.float32)
        with step(f"Running {self.source}", n_rows) as advance:
            for row, one in enumerate(inputs):
                matrix[row] = self._summarise(one)
                advance(1)
        if self.mean is None:
            self.mean = matrix.mean(axis=0)
            self.deviation = float(np.sqrt(matrix.var(axis=0).mean())) or 1.0
        matrix -= self.mean
        matrix /= np.float32(self.deviation)
        return matrix

    @cached_property
    def _checked_width(self) -> int:
        with self._reporting_failure():
            if self.kind == "text":
                output = self._summarise(_PROBE_TEXT)
            else:
                output = self._summarise(np.indices((*self.input_size(), 3)).prod(axis=0) % 256)
        probe = output[:_PROBE_VALUES]
        if self.probe is None:
            self.probe = probe
        elif len(output) != self.n_features or np.linalg.norm(probe - self.probe) > 0.01 * np.linalg.norm(probe):
            raise InputError(f"{self.source} has changed since this model was trained on it. Restore it, or retrain.")
        return len(output)

    def _summarise(self, one: str | Array) -> NDArray[np.float32]:
        """The mean over a text's tokens; an image's class token, or the mean of a convolutional network's map."""
        network = self._network
        import torch

        with torch.inference_mode():
            if isinstance(one, str):
                limit = min(_MAX_TOKENS, self._tokenizer.model_max_length)
                text = one.encode(errors="replace").decode()
                tokens = self._tokenizer(text, truncation=True, max_length=limit, return_tensors="pt")
                summary = network(**tokens).last_hidden_state[0].mean(0)
            else:
                settings = self._image_settings
                pixels = (one / WHITE - settings.get("image_mean", 0.0)) / settings.get("image_std", 1.0)
                batch = torch.from_numpy(np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32))
                hidden = getattr(network, "vision_model", network)(pixel_values=batch).last_hidden_state[0]
                summary = hidden[0] if hidden.ndim == 2 else hidden.mean((1, 2))
        return np.array(summary.numpy(), np.float32)

    @cached_property
    def _folder(self) -> Path:
        if Path(self.source).is_absolute():
            if not Path(self.source).is_dir():
                raise InputError(f"The pretrained network's folder {self.source} is missing. Put it back there.")
            return Path(self.source)
        with self._reporting_failure():
            from huggingface_hub import snapshot_download, utils

            # A commit that is already in the cache is used with no request to the hub.
            with utils.disable_progress_bars(), step(f"Fetching {self.source}"):
                folder = Path(snapshot_download(self.source, revision=self.revision, allow_patterns=_DATA_FILES))
        self.revision = folder.name
        return folder

    @cached_property
    def _image_settings(self) -> State:
        with self._reporting_failure():
            return dict(json.loads((self._folder / "preprocessor_config.json").read_bytes()))

    @cached_property
    def _tokenizer(self) -> "PreTrainedTokenizerBase":
        import transformers

        return transformers.AutoTokenizer.from_pretrained(self._folder, trust_remote_code=False)

    @cached_property
    def _network(self) -> "PreTrainedModel":
        import transformers
        from transformers.utils import logging as logs

        verbosity, had_bars = logs.get_verbosity(), logs.is_progress_bar_enabled()
        logs.set_verbosity_error()
        logs.disable_progress_bar()
        try:
            options = {"trust_remote_code": False, "use_safetensors": True, "dtype": "float32"}
            return transformers.AutoModel.from_pretrained(self._folder, **options).eval()
        finally:
            logs.set_verbosity(verbosity)
            if had_bars:
                logs.enable_progress_bar()

    @contextmanager
    def _reporting_failure(self) -> Iterator[None]:
        try:
            yield
        except (InputError, MemoryError):
            raise
        except ImportError:
            raise InputError("Pretrained features need an extra. Run: pip install 'densa[pretrained]'") from None
        except Exception as error:  # the hub, its HTTP client and each architecture have errors of their own
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise InputError(
                f"Can't use {self.source} for {self.kind} features: {cause}. Check the name and the connection. "
                f"It must be a Transformers {self.kind} model with safetensors weights and no code of its own."
            ) from None
