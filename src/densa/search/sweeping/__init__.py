"""Vary settings, compare the runs, and say what happened to each."""
