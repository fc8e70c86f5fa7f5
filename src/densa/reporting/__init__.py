"""Plots and HTML, from the analyses' plain data."""

from densa.reporting import plots
from densa.reporting.model_report import Report, report
from densa.reporting.sweeps import SweepReport, sweep_report

__all__ = ["Report", "SweepReport", "plots", "report", "sweep_report"]
