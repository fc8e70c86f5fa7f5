"""The model file and the checkpoint."""
