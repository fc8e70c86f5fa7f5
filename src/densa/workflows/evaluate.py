"""Scoring a saved model on labelled data."""

from dataclasses import replace
from typing import Any

from densa._util import progress
from densa.analysis import evaluation
from densa.io.dataset import Dataset
from densa.models.duplicates import fingerprint
from densa.workflows.data import overlap, sources
from densa.workflows.model import Model, spelt_columns
from densa.workflows.notes import Notes
from densa.workflows.options.common import InputOptions, LabelOptions, ReportOptions
from densa.workflows.outputs.report import Reporter
from densa.workflows.scoring import score_data


def evaluate(
    path: str, source: str, labels: LabelOptions, inputs: InputOptions, report: ReportOptions, notes: Notes
) -> dict[str, Any]:
    """Score the model at `path` on `source`, or on its test part. docs/command.md describes the result."""
    reporter, model = Reporter(report), Model.load(path)
    origin = model.origin
    data, name = sources.read_for_scoring(
        source,
        replace(labels, target=labels.target or origin.target),
        replace(inputs, column=inputs.column or origin.column),
        model.kind,
        origin.group,
        spelt_columns(model.encoder),
        notes,
    )
    reporter.refuse_inputs([path, *sources.files_of(data)])
    with progress.step("Scoring"):
        scored = score_data(model, data, name)
        is_training_data = _is_training_data(model, data)
    written = {}
    if reporter.is_wanted:
        written = reporter.write(reporter.of_data(model, data, "train" if is_training_data else "test", scored, source))
    if is_training_data:
        scored["cautions"].append("This is the model's own training data, so the score says little about new data.")
    return {
        "task": model.task,
        "n_rows": len(data),
        "scored_on": "test",
        "test": scored,
        "is_training_data": is_training_data,
        "leaks": model.leaks,
        "model": path,
        **model.summary(),
        **written,
        **notes.as_dict(),
    }


def _is_training_data(model: Model, data: Dataset) -> bool:
    """The command's own checksum is of the files' contents, so it holds on any machine. A Python fit has none."""
    origin = model.origin
    if origin.fingerprint is None:
        return evaluation.is_training_data(model, model.inputs(data.X))
    return len(data) == origin.n_rows and fingerprint(overlap.input_keys(data, model)) == origin.fingerprint
