"""The encoder of each kind of data."""

from importlib import import_module

from densa.encoding.base import Encoder
from densa.io.dataset import Kind

# Each is in the package named after its kind, and is imported on first use: a table needs no tokeniser.
_ENCODERS: dict[Kind, str] = {"table": "TableEncoder", "image": "ImageEncoder", "text": "TextEncoder"}


def encoder_type(kind: Kind) -> type[Encoder]:
    """Import and return the class that encodes `kind`."""
    name = _ENCODERS[kind]
    found: type[Encoder] = getattr(import_module(f"densa.encoding.{kind}"), name)
    return found
