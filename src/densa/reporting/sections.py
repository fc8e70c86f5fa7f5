"""From the analyses' frames to what each section of the page shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from densa._util.messages import counted
from densa.analysis import performance
from densa.analysis.evaluation import Evaluation
from densa.analysis.study import Study
from densa.analysis.subject import Subject
from densa.analysis.wording import SCORE_NAMES, about_unseen
from densa.io.dataset import Dataset
from densa.io.values.guess import names_someone
from densa.reporting import plots
from densa.reporting.examples import NOUNS, examples_context
from densa.reporting.page import svg
from densa.reporting.reliance import reliance_context

Context = dict[str, Any]

MOST_LINES = 300
"""Of any one table. The frames hold the rest."""

_LOWER_IS_BETTER = ("log_loss", "rmse", "mae")
_MOST_OUTPUTS_DRAWN = 3
_MOST_CLASSES_IN_ORDER = 12
_NOTABLE_SHARE = 0.01
_SETTINGS = {
    "activation": "activation",
    "solver": "solver",
    "learning_rate_init": "learning rate",
    "learning_rate": "schedule",
    "batch_size": "batch size",
    "dropout": "dropout",
    "weight_decay": "weight decay",
    "alpha": "L2 penalty",
}


@dataclass(frozen=True)
class Presentation:
    """How a page is put.

    Attributes
    ----------
    examples : whether rows, texts, words and pictures may appear
    source : a name for the scored data
    is_command : name flags, not arguments, and number rows as in their file, from 1
    diagnosis : `Diagnosis.to_dict()` in other words
    cautions : more sentences that a reader must see before believing the score
    """

    title: str
    examples: bool = True
    source: str | None = None
    is_command: bool = False
    diagnosis: Context | None = None
    cautions: Sequence[str] = ()


def page_context(
    study: Study, presentation: Presentation, data: Dataset, training: Dataset | None, trained_on: NDArray[Any] | None
) -> Context:
    """`trained_on` holds the labels of `training`, spelt as the model's classes."""
    e, subject = study.evaluation, study.evaluation.subject
    examples = examples_context(study, data, training, int(presentation.is_command)) if presentation.examples else None
    return {
        "has_model": True,
        "title": presentation.title,
        "source": presentation.source,
        "about": _about(subject),
        "kind": subject.kind,
        "noun": NOUNS[subject.kind],
        "is_classification": subject.classes is not None,
        "part": e.part,
        "has_learned_rows": _has_learned_rows(e),
        "n_rows": len(e),
        "answer": _answer(study, presentation),
        "diagnosis": presentation.diagnosis or (study.diagnosis and study.diagnosis.to_dict()),
        "is_command": presentation.is_command,
        "data": _data(study, trained_on, presentation.examples),
        "training": _training(subject),
        "quality": _regression(study) if subject.classes is None else _classification(study),
        "n_mistakes": len(study.mistakes),
        "slices": records(study.slices if presentation.examples else _anonymous(study.slices)),
        "in_deviations": len(e.units) > 1 if subject.classes is None else False,
        "suspects": _suspects(study, training is not None and training is not data),
        "reliance": reliance_context(study, quotes_words=presentation.examples),
        "examples": examples,
    }


def records(frame: pd.DataFrame) -> list[Context]:
    return list(frame.head(MOST_LINES).to_dict("records"))


def _anonymous(slices: pd.DataFrame) -> pd.DataFrame:
    """A slice such as patient_id = P17 is a finding worth keeping, but not the name in it."""
    names = slices["input"]
    return slices.assign(slice=slices["slice"].mask(names.map(names_someone).astype(bool), "part of " + names))


def _has_learned_rows(evaluation: Evaluation) -> bool:
    """Rows held out of one fold trained the other folds' networks. Only a single hold-out stays unseen."""
    if evaluation.part != "validation":
        return evaluation.part == "train"
    return not evaluation.subject.estimator.validation_.method.startswith("a hold-out")


def _about(subject: Subject) -> str:
    classes = "Regression" if subject.classes is None else f"{len(subject.classes):,} classes"
    shapes = dict.fromkeys("-".join(map(str, widths)) for widths in subject.layers)
    return f"{classes} · {counted(len(subject.layers), 'network')} of {' or '.join(shapes)}"


def _answer(study: Study, presentation: Presentation) -> Context:
    e, estimator = study.evaluation, study.evaluation.subject.estimator
    lines = []
    for name in (name for name in SCORE_NAMES if name in study.scores.index):
        value, low, high, baseline = study.scores.loc[name]
        above, below = low > baseline, high < baseline
        is_better, is_worse = (below, above) if name in _LOWER_IS_BETTER else (above, below)
        lines.append(
            {"name": name, "title": SCORE_NAMES[name], "value": value, "baseline": baseline}
            | {"interval": None if np.isnan(low) else (low, high), "is_better": is_better, "is_worse": is_worse}
        )
    held = getattr(estimator, "validation_", None)
    return {
        "scores": lines,
        "guess": e.scores.guess,
        "positive": e.scores.positive,
        "threshold": getattr(estimator, "threshold_", None),
        "method": held and held.method,
        "cautions": list(
            dict.fromkeys([*e.subject.leaks, *(presentation.cautions if presentation.is_command else _cautions(e))])
        ),
    }


def _cautions(evaluation: Evaluation) -> list[str]:
    cautions, share = [], evaluation.seen_share if evaluation.part == "test" else None
    if share and share >= _NOTABLE_SHARE:
        cautions.append(
            f"{'All' if share == 1 else f'About {share:.0%}'} of these rows have the same inputs as a row of the "
            "training data. Unless new data repeats them too, that flatters the score."
        )
    return cautions + about_unseen(evaluation.scores.unseen_labels)


def _data(study: Study, trained_on: NDArray[Any] | None, quotes_cells: bool) -> Context:
    e, subject = study.evaluation, study.evaluation.subject
    stored = getattr(subject.estimator, "fingerprint_", None)
    n_trained = len(trained_on) if trained_on is not None else str(stored).partition(":")[0]
    shown: Context = {
        "n_trained": int(n_trained) if str(n_trained).isdecimal() else None,
        "n_features": subject.n_features,
        "inputs": [] if study.inputs is None else records(study.inputs),
        "n_inputs": 0 if study.inputs is None else len(study.inputs),
        "notes": getattr(subject.estimator, "notes_", []) if quotes_cells else [],
    }
    if study.per_class is None:
        return shown | {"target": svg(plots.target_spread, _outputs(study)[0], height=2.3)}
    balance = study.per_class[["rows"]].assign(share=study.per_class["rows"] / len(e), trained=None)
    if trained_on is not None and e.part == "test":
        codes = subject.codes(trained_on)
        balance["trained"] = np.bincount(codes[codes >= 0], minlength=len(balance))
    if len(balance) > _MOST_CLASSES_IN_ORDER:
        balance = balance.sort_values("rows", ascending=False, kind="stable")
    return shown | {"balance": records(balance.reset_index()), "largest_share": balance["share"].max()}


def _training(subject: Subject) -> Context | None:
    history, network = getattr(subject.estimator, "history_", None), subject.networks[0]
    if not history or not len(history["loss"]):
        return None
    chosen = subject.estimator.settings_ if subject.encoder else network.get_params()
    names = ("activation", "solver", "alpha") if network.solver == "lbfgs" else tuple(_SETTINGS)
    names = names if len(network.coefs_) > 1 else names[1:]  # only hidden layers have an activation
    score = "R²" if subject.classes is None else "accuracy"
    has_scores = any(np.isfinite(history.get(name, [])).any() for name in ("score", "val_score"))
    return {
        "n_epochs": len(history["loss"]),
        "n_networks": len(subject.networks),
        "settings": {_SETTINGS[name]: chosen[name] for name in names if chosen.get(name)},
        "has_dropout": bool(network.dropout) and "val_loss" in history,
        "losses": svg(plots.loss_curves, history, height=2.6),
        "score": score,
        "scores": svg(plots.score_curves, history, score=score, height=2.6) if has_scores else None,
    }


def _classification(study: Study) -> Context:
    assert study.per_class is not None
    assert study.confused_pairs is not None
    assert study.roc is not None
    per_class, n_classes = study.per_class, len(study.per_class)
    is_sorted = n_classes > _MOST_CLASSES_IN_ORDER
    height = 2.9 if n_classes <= 4 else 4.2
    return {
        "confusion": None if study.confusion is None else svg(plots.confusion_matrix, study.confusion, height=height),
        "per_class": records((per_class.sort_values("f1", kind="stable") if is_sorted else per_class).reset_index()),
        "is_sorted": is_sorted,
        "n_classes": n_classes,
        "pairs": records(study.confused_pairs.head(8)) if is_sorted else [],
        "positive": per_class.index[performance.positive_code(study.evaluation)] if n_classes == 2 else None,
        "roc": svg(plots.roc_curves, study.roc) if len(study.roc) else None,
        "calibration": svg(plots.calibration_curve, study.calibration),
    }


def _regression(study: Study) -> Context:
    outputs = _outputs(study)
    drawn = outputs[:_MOST_OUTPUTS_DRAWN]
    return {
        "n_outputs": len(outputs),
        "outputs": [(svg(plots.predicted_against_true, one), svg(plots.residuals, one)) for one in drawn],
    }


def _outputs(study: Study) -> list[pd.DataFrame]:
    lines = study.predictions
    return [one for _, one in lines.groupby("output")] if "output" in lines else [lines]


def _suspects(study: Study, is_other_data: bool) -> Context | None:
    if study.suspects is None or study.out_of_fold is None:
        return None
    return {
        "n_found": len(study.suspects),
        "n_rows": len(study.out_of_fold),
        "is_other_data": is_other_data,
    }
