"""Texts to a matrix."""

from densa.encoding.text.encoder import TextEncoder, column_weights

__all__ = ["TextEncoder", "column_weights"]
