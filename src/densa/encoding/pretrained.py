"""A frozen network from Hugging Face or a local folder, as a source of features. Needs the `pretrained` extra."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Generic, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from densa._util.progress import step
from densa._util.types import State
from densa.encoding.checks import require
from densa.errors import InputError
from densa.io.dataset import Kind

if TYPE_CHECKING:
    from torch import Tensor
    from transformers import PreTrainedModel

Row = TypeVar("Row")

# Settings, vocabularies and weights: no code, and no pickles.
_DATA_FILES = ["*.json", "*.txt", "*.model", "model*.safetensors"]
_PROBE_VALUES = 16


@dataclass(eq=False)
class Backbone(ABC, Generic[Row]):
    """Turns each image or text into the network's summary of it, standardised on the training rows.

    Rows go through one at a time: padding and batch size would otherwise change a row's last bits.

    Attributes
    ----------
    default : the hub name that "pretrained" stands for
    source, revision : the folder, or the hub name and the commit
    probe : the start of the output for a fixed input, which shows whether the weights have since changed
    """

    kind: ClassVar[Kind]
    default: ClassVar[str]

    source: str
    revision: str | None = None
    probe: NDArray[np.float32] | None = None
    mean: NDArray[np.float32] | None = None
    deviation: float = 1.0

    @classmethod
    def named_by(cls, features: object, choices: Sequence[str]) -> Self | None:
        """Return the network that `features` asks for; None if it is one of the built-in `choices`."""
        if features in choices:
            return None
        if features == "pretrained":
            return cls(cls.default)
        if isinstance(features, str | os.PathLike) and os.fspath(features):
            if Path(features).is_dir():
                return cls(str(Path(features).resolve()))
            if isinstance(features, str) and "/" in features:
                return cls(features)
        raise InputError(
            f"features is {features!r}. For {cls.kind}s, choose {', '.join(choices)} or pretrained, or give a model's "
            f"folder or its name on Hugging Face, such as {cls.default}."
        )

    @property
    def n_features(self) -> int:
        return 0 if self.mean is None else len(self.mean)

    def get_state(self) -> State:
        return {name: getattr(self, name) for name in ("source", "revision", "probe", "mean", "deviation")}

    @classmethod
    def from_state(cls, state: State) -> Self:
        backbone = cls(**state)
        probe, mean = np.asarray(backbone.probe), np.asarray(backbone.mean)
        require(
            isinstance(backbone.source, str)
            and isinstance(backbone.revision, str | None)
            and probe.shape == mean[:_PROBE_VALUES].shape == (min(mean.size, _PROBE_VALUES),)
            and np.isfinite([*probe, *mean]).all()
            and backbone.deviation > 0
        )
        return backbone

    def __getstate__(self) -> State:
        return self.get_state()

    def encode(self, inputs: Iterable[Row], n_rows: int) -> NDArray[np.float32]:
        """Make a row for each text or picture. The first call learns how to standardise them."""
        matrix = np.empty((n_rows, self._checked_width), np.float32)
        with step(f"Running {self.source}", n_rows) as advance:
            for row, one in enumerate(inputs):
                matrix[row] = self._run(one)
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
            output = self._run(self._probe_input())
        probe = output[:_PROBE_VALUES]
        if self.probe is None:
            self.probe = probe
        elif len(output) != self.n_features or np.linalg.norm(probe - self.probe) > 0.01 * np.linalg.norm(probe):
            raise InputError(f"{self.source} has changed since this model was trained on it. Restore it, or retrain.")
        return len(output)

    def _run(self, one: Row) -> NDArray[np.float32]:
        network = self._network
        import torch

        with torch.inference_mode():
            return np.array(self._summarise(network, one).numpy(), np.float32)

    @abstractmethod
    def _summarise(self, network: "PreTrainedModel", one: Row) -> "Tensor":
        """Pool the network's output for one input into a vector."""

    @abstractmethod
    def _probe_input(self) -> Row:
        """Make the fixed input whose output is `probe`."""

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
