"""Every plot, as a function of plain data that draws on a Matplotlib `ax` (a new one by default) and returns it."""

from densa.reporting.plots.curves import loss_curves, score_curves, sweep_curves, sweep_losses, sweep_scores

__all__ = ["loss_curves", "score_curves", "sweep_curves", "sweep_losses", "sweep_scores"]
