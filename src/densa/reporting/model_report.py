"""`densa.report`: a model and labelled rows to frames and a page."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from densa._util import progress
from densa.analysis.evaluation import Labelled, Part, evaluate, labelled
from densa.analysis.study import Study, find_out_of_fold, study
from densa.analysis.subject import Subject, as_subject
from densa.errors import InputError
from densa.io.dataset import Dataset
from densa.reporting.page import Page
from densa.reporting.sections import Presentation, page_context


@dataclass(eq=False, repr=False, kw_only=True)
class Report(Study, Page):
    """A page, with each of its parts as a frame (see `densa.analysis.Study`). `save(path)` writes the page."""

    _shown: dict[str, Any] = field(default_factory=dict)
    _template = "report.html"

    def _context(self) -> dict[str, Any]:
        return self._shown

    def __repr__(self) -> str:
        name, value = self.scores.index[0], self.scores["value"].iloc[0]
        return f"<Report: {name} {value:.4g} on {len(self.evaluation):,} rows ({self.scored_on})>"


def report(
    model: Any,
    X: Any,
    y: Any,
    *,
    training: Dataset | tuple[Any, Any] | None = None,
    scored_on: Part | None = None,
    groups: Any = None,
    examples: bool = True,
    suspects: bool = False,
    title: str | None = None,
    image_shape: Sequence[int] | None = None,
    feature_names: Sequence[str] | None = None,
) -> Report:
    """Score a model on labelled rows, and show where and why it is wrong. The result shows inline in Jupyter.

    Parameters
    ----------
    model : a fitted Auto or MLP estimator
    X, y : what the model's `score` takes
    training : the training data, as `(X, y)` or a `Dataset`. It adds the classes' training counts and suspect labels.
    scored_on : "validation" scores an Auto estimator's training data, `X` and `y`, by the networks that held each row
        out. "test" and "train" say what the rows are; by default the model recognises its own.
    groups : a value for each row, or a column's name. Related rows widen the intervals, and share a fold.
    examples : False leaves out every row, text, word and picture, so that the page can go to those who may not see them
    suspects : look for wrong labels even where that means fitting three copies of the model
    image_shape, feature_names : what a bare network's columns are. The first is not needed if `X` holds images.
    """
    if image_shape is None and isinstance(X, np.ndarray) and X.ndim > 2 and not hasattr(model, "encoder_"):
        image_shape = X.shape[1:]
    subject = as_subject(model, image_shape, feature_names)
    if isinstance(training, tuple) and len(training) == 2:
        training = Dataset(*training, kind=subject.kind)
    if not isinstance(training, Dataset | None):
        raise InputError(f"training is a {type(training).__name__}. Give (X, y), or a Dataset.")
    presentation = Presentation(title or _title(subject, getattr(y, "name", None)), examples)
    return build(subject, Dataset(X, y, subject.kind, groups=groups), training, scored_on, presentation, refit=suspects)


def build(
    subject: Subject,
    data: Dataset,
    training: Dataset | None,
    scored_on: Part | None,
    presentation: Presentation,
    *,
    refit: bool,
) -> Report:
    """Everything is worked out now, so that fitting the model again can't change a report of it."""
    evaluation = evaluate(subject, data.X, data.y, groups=data.groups, scored_on=scored_on)
    if evaluation.part != "test":
        training = data
    doubted = training or data
    checked: Labelled = labelled(subject, doubted.X, doubted.y, doubted.groups)
    out_of_fold = find_out_of_fold(
        evaluation, checked, is_training=training is not None, is_unseen=scored_on == "test", refit=refit
    )
    with progress.step("Making the report"):
        found = study(evaluation, out_of_fold, explain=presentation.examples)
        shown = page_context(found, presentation, data, training, checked.truth if training else None)
    return Report(**vars(found), _shown=shown)


def _title(subject: Subject, target: object) -> str:
    what = {"table": "Table", "image": "Image", "text": "Text"}[subject.kind]
    return f"Predicting {target}" if isinstance(target, str) else f"{what} {subject.task}"
