"""Plots and HTML, from the analyses' plain data."""

from densa.reporting import plots
from densa.reporting.model_report import Report, report
from densa.reporting.page import Page
from densa.reporting.sweeps import sweep_report

__all__ = ["Page", "Report", "plots", "report", "sweep_report"]
