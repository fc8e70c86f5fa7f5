"""Every plot, as a function of plain data that draws on a Matplotlib `ax` (a new one by default) and returns it."""

from densa.reporting.plots.curves import loss_curves, score_curves, sweep_curves, sweep_losses, sweep_scores
from densa.reporting.plots.findings import (
    attribution,
    class_balance,
    importance,
    precision_and_recall,
    slice_errors,
    weights,
)
from densa.reporting.plots.scores import (
    calibration_curve,
    confusion_matrix,
    predicted_against_true,
    residuals,
    roc_curves,
    target_spread,
)

__all__ = [
    "attribution",
    "calibration_curve",
    "class_balance",
    "confusion_matrix",
    "importance",
    "loss_curves",
    "precision_and_recall",
    "predicted_against_true",
    "residuals",
    "roc_curves",
    "score_curves",
    "slice_errors",
    "sweep_curves",
    "sweep_losses",
    "sweep_scores",
    "target_spread",
    "weights",
]
