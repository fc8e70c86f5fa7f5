"""Files to a `Dataset`."""

from typing import TYPE_CHECKING

from densa.io.dataset import Dataset

if TYPE_CHECKING:
    from densa.io.reading import read, read_parts

__all__ = ["Dataset", "read", "read_parts"]


def __getattr__(name: str) -> object:
    # The readers need pandas and Arrow, which a program that only saves or loads a model should not wait for.
    if name not in __all__:
        raise AttributeError(f"module 'densa.io' has no attribute {name!r}")
    from densa.io import reading

    return getattr(reading, name)
