"""The training loop, compiled for the CPU."""
