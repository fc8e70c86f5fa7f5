"""Where networks train. Nothing of CUDA is imported until it is asked for."""

from importlib.util import find_spec
from typing import Any

from densa.engine.cpu.trainer import Trainer
from densa.errors import DeviceError

DEVICES = ("cpu", "cuda")
MOST_ON_A_GPU = 1024


def trainer_type(device: str) -> Any:
    """The device's `Trainer` class. Both have the constructor, attributes and methods that `Training` uses."""
    if device == "cpu":
        return Trainer
    if not find_spec("numba_cuda"):
        raise DeviceError("device='cuda' needs an extra: pip install 'densa[cuda]'. Or train with device='cpu'.")
    from densa.engine.cuda import trainer

    return trainer.Trainer


def side_by_side(device: str, n_cores: int) -> int:
    """How many fits to keep running at once, each on a thread. Those on a GPU share its launches and their data."""
    return n_cores if device == "cpu" else MOST_ON_A_GPU
