"""Checking what an encoder is given: its options, and its stored state."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral

from densa.errors import InputError

_SCALES = ("robust", "standard", "minmax", "none")


def check_scale(scale: str) -> None:
    """Refuse an unknown way of scaling."""
    if scale not in _SCALES:
        raise InputError(f"scale is {scale!r}. Choose from: {', '.join(_SCALES)}.")


def check_count(name: str, value: object, lowest: int, highest: int) -> None:
    """Refuse anything but a whole number in a range."""
    if not (isinstance(value, Integral) and lowest <= int(value) <= highest):
        raise InputError(f"{name} is {value!r}. Give a whole number from {lowest} to {highest:,}.")


@contextmanager
def reading_state(part: str) -> Iterator[None]:
    """Report any fault in a stored state as damage to that `part` of the model."""
    try:
        yield
    except (KeyError, TypeError, ValueError, AttributeError, IndexError, OverflowError):
        raise InputError(f"The model's {part} is damaged. Use another copy of the file, or train again.") from None


def require(condition: object) -> None:
    """Fail the enclosing `reading_state` unless `condition` holds."""
    if not condition:
        raise ValueError("inconsistent state")
