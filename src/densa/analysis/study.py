"""Every analysis of one model on one set of rows, gathered as frames."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from densa.analysis import learned, performance, suspects
from densa.analysis.attributions import attribute
from densa.analysis.diagnosis import Diagnosis, diagnose
from densa.analysis.evaluation import Evaluation, Labelled
from densa.analysis.slices import failing_slices
from densa.analysis.subject import Subject, some_rows
from densa.encoding.table.column_fitting import DROPPED

MISTAKES_EXPLAINED = {"table": 12, "text": 12, "image": 24}
MOST_CLASSES_IN_MATRIX = 1_000

_BACKGROUND_ROWS = 64
_NEGLIGIBLE_SHARE = 0.05


@dataclass(eq=False, repr=False, kw_only=True)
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

    scored_on: str
    scores: pd.DataFrame
    diagnosis: Diagnosis | None
    inputs: pd.DataFrame | None
    history: pd.DataFrame | None
    predictions: pd.DataFrame
    mistakes: pd.DataFrame
    attributions: pd.DataFrame | None
    slices: pd.DataFrame
    suspects: pd.DataFrame | None
    importance: pd.DataFrame | None
    weights: pd.DataFrame | None
    words: pd.DataFrame | None
    per_class: pd.DataFrame | None = None
    confusion: pd.DataFrame | None = None
    confused_pairs: pd.DataFrame | None = None
    roc: pd.DataFrame | None = None
    calibration: pd.DataFrame | None = None
    evaluation: Evaluation
    out_of_fold: Evaluation | None


def study(evaluation: Evaluation, out_of_fold: Evaluation | None, *, explain: bool = True) -> Study:
    """Run every analysis. `out_of_fold` gives the suspect labels, and `explain` asks for attributions."""
    e, subject = evaluation, evaluation.subject
    history, mistakes = getattr(subject.estimator, "history_", None), performance.mistakes(e)
    found = Study(
        scored_on=e.part,
        scores=_scores(e),
        diagnosis=diagnose(subject.estimator) if history else None,
        inputs=_treatments(subject),
        history=_epochs(history) if history else None,
        predictions=performance.predictions(e),
        mistakes=mistakes,
        attributions=_explain(e, mistakes.head(MISTAKES_EXPLAINED[subject.kind]))
        if explain and len(mistakes)
        else None,
        slices=failing_slices(e),
        suspects=suspects.rank_suspects(out_of_fold) if out_of_fold else None,
        importance=learned.importance(e),
        weights=learned.weights(subject),
        words=learned.telling_words(e),
        evaluation=e,
        out_of_fold=out_of_fold,
    )
    if subject.classes is not None:
        found.per_class, found.confused_pairs = performance.per_class(e), performance.confused_pairs(e)
        found.roc, found.calibration = performance.roc(e), performance.calibration(e)
        if len(subject.classes) + len(e.scores.unseen_labels) <= MOST_CLASSES_IN_MATRIX:
            found.confusion = performance.confusion(e)
    return found


def find_out_of_fold(
    evaluation: Evaluation, data: Labelled, *, is_training: bool, is_unseen: bool, refit: bool
) -> Evaluation | None:
    """Predictions for `data` by networks that did not train on it: at no cost, or with `refit` at any."""
    subject = evaluation.subject
    if is_training and (known := suspects.known_out_of_fold(subject, data)):
        return known
    if not refit:
        return None
    share = None if is_training else evaluation.seen_share
    is_new = not is_training and (is_unseen if share is None else share < _NEGLIGIBLE_SHARE)
    return evaluation if is_new else suspects.refit_out_of_fold(subject, data)


def _scores(evaluation: Evaluation) -> pd.DataFrame:
    metrics = evaluation.scores.metrics
    lines = [(one.value, *(one.interval or (np.nan, np.nan)), one.baseline) for one in metrics.values()]
    return pd.DataFrame(lines, pd.Index(metrics, name="score"), ["value", "low", "high", "baseline"])


def _treatments(subject: Subject) -> pd.DataFrame | None:
    """A column that the user dropped is not so much as named."""
    if not subject.encoder:
        return None
    dropped = {c.name for c in getattr(subject.encoder, "columns", ()) if getattr(c, "reason", None) == DROPPED}
    return pd.DataFrame([line for line in subject.encoder.describe() if line["input"] not in dropped])


def _epochs(history: dict[str, Any]) -> pd.DataFrame:
    curves = {name: history[name] for name in ("loss", "score", "val_loss", "val_score") if name in history}
    return (
        pd.DataFrame({name: pd.Series(values) for name, values in curves.items()})
        .rename(lambda at: at + 1)
        .rename_axis("epoch")
    )


def _explain(evaluation: Evaluation, mistakes: pd.DataFrame) -> pd.DataFrame:
    e, rows = evaluation, mistakes["row"].to_numpy()
    contrast = {"towards": mistakes.get("output")}
    if e.probabilities is not None:
        contrast = {"towards": mistakes["predicted"], "against": mistakes["true"]}
    background = e.inputs(some_rows(len(e), _BACKGROUND_ROWS)) if e.subject.kind == "table" and len(e) > 4 else None
    effects = attribute(e.subject, e.inputs(np.searchsorted(e.rows, rows)), background=background, **contrast)
    return effects.assign(row=rows[effects["row"]])
