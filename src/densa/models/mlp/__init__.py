"""One network, exactly as specified: drop-in replacements for scikit-learn's estimators."""

from densa.models.mlp.classifier import MLPClassifier
from densa.models.mlp.regressor import MLPRegressor

__all__ = ["MLPClassifier", "MLPRegressor"]
