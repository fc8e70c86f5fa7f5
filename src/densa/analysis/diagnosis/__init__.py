"""What went wrong in a training run, if anything, and what to try next."""

from densa.analysis.diagnosis.findings import Finding
from densa.analysis.diagnosis.result import VERDICTS, Diagnosis, diagnose

__all__ = ["VERDICTS", "Diagnosis", "Finding", "diagnose"]
