"""What a model's predictions and history say about it, as plain data."""

from densa.analysis.metrics import Estimate, Scores, classification_scores, regression_scores

__all__ = ["Estimate", "Scores", "classification_scores", "regression_scores"]
