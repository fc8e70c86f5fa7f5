"""Images to a matrix."""

from densa.encoding.image.encoder import ImageEncoder

__all__ = ["ImageEncoder"]
