"""Every analysis of one model on one set of rows, gathered as frames."""

import numpy as np
import pandas as pd

from densa.analysis import learned, performance
from densa.analysis.diagnosis import diagnose
from densa.analysis.evaluation import Evaluation
from densa.analysis.probing import some_rows
from densa.analysis.slices import failing_slices
from densa.analysis.suspects import rank_suspects

MOST_CLASSES_IN_MATRIX = 1_000

_CURVES = ("loss", "score", "val_loss", "val_score")
_BACKGROUND_ROWS, _FEWEST_BACKGROUND_ROWS = 64, 5


class Study:
    """The parts of a report. One that does not apply to the model is None. `row` is always a position in the data.

    Attributes
    ----------
    scored_on : "test", "validation", or "train" for the model's own training rows
    scores : each score's `value`, the `low` and `high` ends of its 95% interval, and the constant guess's `baseline`
    diagnosis : what `densa.diagnose` says
    inputs : how each input was treated
    history : the curves, a line for each epoch
    predictions, mistakes, per_class, confusion, confused_pairs, roc, calibration, slices, importance, weights, words :
        as the functions of those names in `densa.analysis`, `failing_slices` and `telling_words` give them
    attributions : `attribute` for the first mistakes, towards the prediction and against the truth
    suspects : `suspect_labels` of the training data if that was given, and otherwise of the scored rows
    """

    def __init__(self, evaluation: Evaluation, out_of_fold: Evaluation | None, *, explain: bool = True) -> None:
        """Run every analysis. `out_of_fold` gives the suspect labels, and `explain` asks for attributions."""
        self.evaluation = e = evaluation
        self.out_of_fold = out_of_fold
        history, classes, metrics = e.ensemble.record.history, e.ensemble.classes, e.scores.metrics
        self.scored_on = e.part
        lines = [(one.value, *(one.interval or (np.nan, np.nan)), one.baseline) for one in metrics.values()]
        self.scores = pd.DataFrame(lines, pd.Index(metrics, name="score"), ["value", "low", "high", "baseline"])
        self.diagnosis = diagnose(e.ensemble) if history else None
        self.inputs = e.view.treatments()
        curves = pd.DataFrame({name: pd.Series(history[name]) for name in _CURVES if name in history})
        self.history = curves.rename(lambda at: at + 1).rename_axis("epoch") if history else None
        self.predictions = performance.predictions(e)
        self.mistakes = performance.mistakes(e)
        explained = self.mistakes.head(e.view.n_explained)
        self.attributions = _explain(e, explained) if explain and len(explained) else None
        self.slices = failing_slices(e)
        self.suspects = rank_suspects(out_of_fold) if out_of_fold else None
        self.importance = learned.importance(e)
        self.weights = learned.weights(e.view)
        self.words = learned.telling_words(e)
        self.per_class = None if classes is None else performance.per_class(e)
        self.confused_pairs = None if classes is None else performance.confused_pairs(e)
        self.roc = None if classes is None else performance.roc(e)
        self.calibration = None if classes is None else performance.calibration(e)
        has_matrix = classes is not None and len(classes) + len(e.scores.unseen_labels) <= MOST_CLASSES_IN_MATRIX
        self.confusion = performance.confusion(e) if has_matrix else None


def _explain(evaluation: Evaluation, mistakes: pd.DataFrame) -> pd.DataFrame:
    e, rows = evaluation, mistakes["row"].to_numpy()
    contrast = {"towards": mistakes.get("output")}
    if e.probabilities is not None:
        contrast = {"towards": mistakes["predicted"], "against": mistakes["true"]}
    background = e.inputs(some_rows(len(e), _BACKGROUND_ROWS)) if len(e) >= _FEWEST_BACKGROUND_ROWS else None
    effects = learned.attribute(e.view, e.inputs(np.searchsorted(e.rows, rows)), background=background, **contrast)
    return effects.assign(row=rows[effects["row"]])
