"""Sweeps and tuning: many runs on data that is encoded once."""
