"""The report of a sweep: its table, and its curves on shared axes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from densa.analysis import wording
from densa.errors import InputError
from densa.reporting.page import Page, svg
from densa.reporting.plots.curves import History, sweep_colours, sweep_losses, sweep_scores

_HEADINGS = {
    "train_loss": "training loss",
    "train_score": "training {}",
    "val_loss": "validation loss",
    "val_score": "validation {}",
    "val_score_std": "its deviation",
}


@dataclass(eq=False, repr=False)
class SweepReport(Page):
    """What `sweep_report` returns."""

    table: pd.DataFrame
    labels: Sequence[object]
    histories: Sequence[History | None]
    title: str
    score: str
    best: int | None
    notes: Sequence[str]
    best_report: Page | None

    _template = "sweep.html"

    def _context(self) -> dict[str, Any]:
        runs = (self.labels, self.histories)
        names = list(self.table.columns)
        cells = [[self._written(name, value) for value in self.table[name]] for name in names]
        has_best = self.best is not None and "val_score" in names
        sweep = {
            "title": self.title,
            "score": self.score,
            "best": self.best,
            "best_label": None if self.best is None else self.labels[self.best],
            "best_score": cells[names.index("val_score")][self.best or 0] if has_best else None,
            "headings": [_HEADINGS[name].format(self.score) if name in _HEADINGS else name for name in names],
            "numeric": [pd.api.types.is_numeric_dtype(dtype) for dtype in self.table.dtypes],
            "rows": list(zip(*cells, strict=True)),
            "colours": sweep_colours(self.histories),
            "notes": self.notes,
            "has_repeats": "val_score_std" in names,
            "losses": svg(sweep_losses, *runs, legend=False),
            "scores": svg(sweep_scores, *runs, score=self.score, legend=False),
        }
        return {"sweep": sweep, "has_model": False} | (self.best_report._context() if self.best_report else {})

    def _written(self, name: str, value: Any) -> str:
        if not isinstance(value, float):
            return ("x".join(map(str, value)) or "none") if isinstance(value, tuple) else str(value)
        if np.isnan(value):
            return ""
        if "score" in str(name):
            return wording.score("accuracy", value, 0.5) if self.score == "accuracy" else wording.score("r2", value)
        return (
            wording.score("log_loss", value)
            if "loss" in str(name) and 0.01 <= value < 100
            else wording.amount(value, 3)
        )


def sweep_report(
    table: pd.DataFrame,
    labels: Sequence[object],
    histories: Sequence[History | None],
    *,
    title: str = "Sweep",
    score: str = "score",
    best: int | None = None,
    notes: Sequence[str] = (),
    best_report: Page | None = None,
) -> SweepReport:
    """A page with the settings' table and overlaid curves. `.save(path)` writes it.

    Parameters
    ----------
    table : a row for each setting. Every column is shown.
    labels, histories : for each row, a short name and a `history_` (None for a run that left none)
    score : what the scores are: "accuracy" (shown as percentages) or "R²"
    best : the position of the chosen row; by default that of the highest `val_score`
    notes : sentences to show under the answer
    best_report : `densa.report` of the chosen model, which then follows on the same page
    """
    if not len(table) == len(labels) == len(histories):
        raise InputError(
            f"The table has {len(table)} rows, with {len(labels)} labels and {len(histories)} histories. "
            "Give one of each for every row."
        )
    if best is None and "val_score" in table and table["val_score"].notna().any():
        best = int(table["val_score"].argmax())
    return SweepReport(table, labels, histories, title, score, best, notes, best_report)
