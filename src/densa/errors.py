"""The errors and warnings that densa raises on purpose."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from densa._util.types import Array


class InputError(ValueError):
    """Data, a file or a setting can't be used. The message names the cause and the remedy."""


class DeviceError(InputError):
    """The GPU is missing or has failed."""


class DeviceMemoryError(DeviceError):
    """The GPU has too little free memory."""


class DivergenceError(ValueError):
    """Training left the weights or the loss infinite or NaN.

    An Auto estimator keeps no such network, so it leaves the network's curves in the error's `history`.
    """

    def __init__(self, *message: object, history: "dict[str, Array] | None" = None) -> None:
        super().__init__(*message)
        self.history = history


class DataWarning(UserWarning):
    """The data can be used, but differs from the training data or from what the user probably meant."""
