"""Plumbing that every package may use, and that knows nothing of networks or data."""
