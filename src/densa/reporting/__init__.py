"""Plots and HTML, from the analyses' plain data."""

from densa.reporting import plots
from densa.reporting.sweeps import SweepReport, sweep_report

__all__ = ["SweepReport", "plots", "sweep_report"]
