"""Tables to a matrix."""

from densa.encoding.table.encoder import TableEncoder

__all__ = ["TableEncoder"]
