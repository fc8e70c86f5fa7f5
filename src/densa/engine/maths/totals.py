"""From sums over rows to a line of the log. Like those of `control`, devices compile these functions as they stand."""

import math

from densa.engine.history import LOSS, N_COLUMNS, RATE, SCORE, VAL_LOSS, VAL_SCORE
from densa.engine.jit.structs import Doubles, Struct
from densa.engine.maths.control import DIVERGED, TRAINING_LOSS, VALIDATION_SCORE, Control


class RunningTotals(Struct):
    """Sums over rows, and how far they have come."""

    loss: float
    misses: float
    weight: float
    n_rows: int


def clear(totals: RunningTotals) -> None:
    totals.loss, totals.misses, totals.weight, totals.n_rows = 0.0, 0.0, 0.0, 0


def add_batch(run: Control, epoch: RunningTotals, batch: RunningTotals, loss: float) -> None:
    """Count a batch, whose penalised mean loss was `loss`, towards its epoch."""
    epoch.loss += loss * batch.n_rows
    epoch.misses += batch.misses
    epoch.weight += batch.weight
    epoch.n_rows += batch.n_rows
    if loss - loss != 0:
        run.status = DIVERGED


def log_training(run: Control, log: Doubles, n_columns: int, epoch: RunningTotals, best_score: float) -> None:
    """Fill in an epoch's line. Its norms arrive as sums, over the steps, of their squares times the batch's rows."""
    log[LOSS] = epoch.loss / epoch.n_rows
    log[SCORE] = (best_score * epoch.weight - epoch.misses) / epoch.weight
    log[RATE] = run.scheduled_rate
    for column in range(N_COLUMNS, n_columns):
        log[column] = math.sqrt(log[column] / epoch.n_rows)


def log_validation(run: Control, log: Doubles, checked: RunningTotals, loss_scale: float, best_score: float) -> float:
    """Add the validation rows to the line. Returns the monitored value, signed so that higher is better."""
    log[VAL_LOSS] = checked.loss * loss_scale / checked.weight
    log[VAL_SCORE] = (best_score * checked.weight - checked.misses) / checked.weight
    if log[VAL_LOSS] - log[VAL_LOSS] != 0:
        run.status, log[VAL_SCORE] = DIVERGED, math.nan
    if run.monitor == TRAINING_LOSS:
        return -float(log[LOSS])
    return float(log[VAL_SCORE] if run.monitor == VALIDATION_SCORE else -log[VAL_LOSS])
