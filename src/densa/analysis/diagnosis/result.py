"""`diagnose`, and what it returns."""

import math
from dataclasses import asdict, dataclass
from typing import Any

from densa.analysis.diagnosis.advice import NOTHING, advise
from densa.analysis.diagnosis.findings import Finding, find
from densa.analysis.diagnosis.rules import judge
from densa.analysis.diagnosis.summary import Run, read_run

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
    change: dict[str, Any]
    findings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()

    def __str__(self) -> str:
        details = [f"  {line}" for line in (*self.notes, *self.findings)]
        return "\n".join([f"{self.verdict.capitalize()}. {self.remark}", *details, f"Next: {self.advice}"])

    def to_dict(self) -> dict[str, Any]:
        """Plain data, ready for JSON."""
        change = {name: list(value) if isinstance(value, tuple) else value for name, value in self.change.items()}
        return asdict(self) | {"change": change, "findings": [*map(asdict, self.findings)], "notes": [*self.notes]}


def diagnose(model: Any) -> Diagnosis:
    """Judge a training run from the model's history and weights. It needs no data and trains nothing.

    Parameters
    ----------
    model : an MLP or Auto estimator, or a pipeline that ends in one; fitted, or loaded from a file. An MLP estimator
        whose `fit` raised `DivergenceError` will do too.
    """
    run = read_run(model)
    findings = find(run)
    ruling = judge(run, findings)
    text, change = advise(run, ruling, findings)
    evidence = _evidence(run)
    notes = _notes(run, evidence)
    if not run.is_validated and not run.overflowed:
        if ruling.verdict == "healthy":
            text = f"{NO_VALIDATION} Hold some out to check." if text == NOTHING.text else f"{text} {NO_VALIDATION}"
        else:
            notes.append(NO_VALIDATION)
    return Diagnosis(ruling.verdict, ruling.remark, evidence, text, change, (*findings.values(),), (*notes,))


def _evidence(run: Run) -> dict[str, float]:
    c = run.curves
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
        "late_wobble": c.wobble,
        "val_late_fall": c.val_fall,
        "val_late_wobble": c.val_wobble,
        "val_rise": c.val_end - c.val_lowest,
        "commonest_prediction": run.commonest_prediction,
        "missed_pattern": run.history.get("missed_pattern", [math.nan])[0],
    }
    known: dict[str, float] = {name: round(value) for name, value in counts.items() if math.isfinite(value)}
    return known | {name: float(value) for name, value in figures.items() if math.isfinite(value)}


def _notes(run: Run, evidence: dict[str, float]) -> list[str]:
    notes = []
    if "train_loss" in evidence and not run.overflowed:
        loss, constant = evidence["train_loss"], evidence.get("baseline_loss", math.nan)
        notes.append(f"Training loss {loss:.3g}, against {constant:.3g} for a constant guess.")
    if "train_score" in evidence and not run.overflowed:
        scores = f"{'Accuracy' if run.is_classifier else 'R²'} {evidence['train_score']:.3g} in training"
        scores += f" and {evidence['val_score']:.3g} in validation" if "val_score" in evidence else ""
        notes.append(
            f"{scores}, for a typical one of {len(run.members)} networks." if len(run.members) > 1 else f"{scores}."
        )
    if run.commonest_prediction == 1:
        notes.append("It predicts the same class for every row.")
    return notes
