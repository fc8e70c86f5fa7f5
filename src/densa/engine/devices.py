"""Where networks train. Nothing of CUDA is imported until it is asked for."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

from densa.engine.cpu.trainer import Trainer
from densa.errors import DeviceError

if TYPE_CHECKING:
    from densa.engine.cuda.trainer import Trainer as GpuTrainer

DEVICES = ("cpu", "cuda")
MOST_ON_A_GPU = 1024
MOST_PARAMETERS_AT_ONCE = 2**27  # as each fit under way also holds several copies of its own on the host


def trainer_type(device: str) -> "type[Trainer] | type[GpuTrainer]":
    """Both classes have the constructor, attributes and methods that `Training` uses."""
    return Trainer if device == "cpu" else _gpu_trainer_type()


def _gpu_trainer_type() -> "type[GpuTrainer]":
    if not find_spec("numba_cuda"):
        raise DeviceError("device='cuda' needs an extra: pip install 'densa[cuda]'. Or use device='cpu'.")
    from densa.engine.cuda import trainer

    return trainer.Trainer


def make_ready(device: str, dtype: np.dtype[Any]) -> None:
    """Find the GPU and compile its kernels, so that a long job fails early and Ctrl-C can stop the compiler."""
    if device != "cpu":
        _gpu_trainer_type().make_ready(dtype)


def side_by_side(device: str, n_cores: int, n_parameters: int) -> int:
    """How many fits of that size to keep under way, each on a thread. On a GPU they share launches and data."""
    return n_cores if device == "cpu" else max(1, min(MOST_ON_A_GPU, MOST_PARAMETERS_AT_ONCE // n_parameters))
