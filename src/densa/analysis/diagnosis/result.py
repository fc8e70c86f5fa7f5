"""`diagnose`, and what it returns."""

import math
from dataclasses import asdict, dataclass

from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline

from densa._util.types import State
from densa.analysis.diagnosis.advice import NOTHING, advise
from densa.analysis.diagnosis.findings import Finding, find
from densa.analysis.diagnosis.rules import judge
from densa.analysis.diagnosis.summary import FitSummary
from densa.errors import InputError
from densa.models.ensemble import Ensemble, ensemble_of

VERDICTS = ("healthy", "undertrained", "underfit", "overfit", "oscillating", "stalled", "diverged")
NO_VALIDATION = "Without validation rows, densa can't judge overfitting."


@dataclass(frozen=True)
class Diagnosis:
    """An account of a training run. `str` gives it as a few lines of text.

    Attributes
    ----------
    verdict : one of `VERDICTS`
    remark : one line on how the curves behave
    evidence : the numbers behind the verdict, by name. All are finite: what is unknown is left out.
    advice : the one change to try next, in a sentence
    change : that change as arguments for `set_params`; empty if it is not a setting
    findings : dead, saturated or identical units, vanishing gradients and unscaled inputs or targets
    notes : the main evidence in words, and what could not be judged
    """

    verdict: str
    remark: str
    evidence: dict[str, float]
    advice: str
    change: dict[str, object]
    findings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        details = [f"  {line}" for line in (*self.notes, *self.findings)]
        return "\n".join([f"{self.verdict.capitalize()}. {self.remark}", *details, f"Next: {self.advice}"])

    def to_dict(self) -> State:
        """Return every field as plain data, ready for JSON."""
        change = {name: list(value) if isinstance(value, tuple) else value for name, value in self.change.items()}
        return asdict(self) | {"change": change, "findings": [*map(asdict, self.findings)], "notes": [*self.notes]}


def diagnose(model: object) -> Diagnosis:
    """Judge a training run from the model's history and weights. It needs no data and trains nothing.

    Parameters
    ----------
    model : an MLP or Auto estimator, or a pipeline that ends in one; fitted, or loaded from a file. An MLP estimator
        whose `fit` raised `DivergenceError` will do too.
    """
    model = model[-1] if isinstance(model, Pipeline) else model
    if not isinstance(model, Ensemble):
        if not hasattr(type(model), "ensemble_"):
            raise InputError(f"diagnose got a {type(model).__name__}. Give one of densa's fitted estimators.")
        if not hasattr(model, "history_"):
            raise NotFittedError(f"This {type(model).__name__} has no training history to diagnose. Call fit first.")
    fit = FitSummary(ensemble_of(model))
    findings = find(fit)
    verdict = judge(fit, findings)
    text, change = advise(fit, verdict, findings)
    evidence = _evidence(fit)
    notes = _notes(fit, evidence)
    if not fit.curves.n_val_rows and not fit.overflowed:
        if verdict.name == "healthy":
            text = f"{NO_VALIDATION} Hold some out to check." if text == NOTHING.text else f"{text} {NO_VALIDATION}"
        else:
            notes.append(NO_VALIDATION)
    return Diagnosis(verdict.name, verdict.remark, evidence, text, dict(change), (*findings.values(),), (*notes,))


def _evidence(fit: FitSummary) -> dict[str, float]:
    c = fit.curves
    counts = {"epochs": c.n_epochs, "steps": c.n_steps, "kept_epoch": c.kept_epoch, "best_epoch": c.best_epoch}
    counts["validation_rows"] = c.n_val_rows
    figures = {
        "train_loss": c.loss,
        "train_score": c.score,
        "val_loss": c.val_loss,
        "val_score": c.val_score,
        "baseline_loss": c.baseline_loss,
        "baseline_score": c.baseline_score,
        "first_loss_ratio": c.start,
        "peak_loss_ratio": c.peak,
        "final_loss_ratio": c.end,
        "late_fall": c.fall,
        "late_wobble": c.oscillation,
        "val_late_fall": c.val_fall,
        "val_late_wobble": c.val_oscillation,
        "val_rise": c.val_end - c.val_lowest,
        "commonest_prediction": fit.commonest_prediction,
        "missed_pattern": fit.history.get("missed_pattern", [math.nan])[0],
    }
    known: dict[str, float] = {name: round(value) for name, value in counts.items() if math.isfinite(value)}
    return known | {name: float(value) for name, value in figures.items() if math.isfinite(value)}


def _notes(fit: FitSummary, evidence: dict[str, float]) -> list[str]:
    notes = []
    if "train_loss" in evidence and not fit.overflowed:
        loss, constant = evidence["train_loss"], evidence.get("baseline_loss", math.nan)
        notes.append(f"Training loss {loss:.3g}, against {constant:.3g} for a constant guess.")
    if "train_score" in evidence and not fit.overflowed:
        scores = f"{'Accuracy' if fit.is_classifier else 'R²'} {evidence['train_score']:.3g} in training"
        scores += f" and {evidence['val_score']:.3g} in validation" if "val_score" in evidence else ""
        n_members = len(fit.member_curves)
        notes.append(f"{scores}, for a typical one of {n_members} networks." if n_members > 1 else f"{scores}.")
    if fit.commonest_prediction == 1:
        notes.append("It predicts the same class for every row.")
    return notes
