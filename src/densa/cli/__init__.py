"""The `densa` command: arguments, progress and printing."""

from densa.cli.run import main

__all__ = ["main"]
