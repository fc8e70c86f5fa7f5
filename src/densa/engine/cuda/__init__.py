"""Training on an NVIDIA GPU. docs/gpu.md describes the design."""
