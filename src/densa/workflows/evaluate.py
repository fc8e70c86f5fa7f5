"""Scoring a saved model on labelled data."""

from dataclasses import replace

import numpy as np

from densa._util import progress
from densa.io.dataset import Dataset
from densa.models.duplicates import fingerprint, sample_fingerprint
from densa.models.ensemble import Ensemble
from densa.workflows import Result
from densa.workflows.data.sources import files_of, read_for_scoring
from densa.workflows.kinds import KINDS, encoded_keys
from densa.workflows.model import Origin, load_model, summarise
from densa.workflows.notes import Notes
from densa.workflows.options.common import InputOptions, LabelOptions, ReportOptions
from densa.workflows.outputs.report import Reporter
from densa.workflows.scoring import score_data


def evaluate(
    path: str, source: str, labels: LabelOptions, inputs: InputOptions, report: ReportOptions, notes: Notes
) -> Result:
    """Score the model at `path` on `source`, or on its test part."""
    reporter, model = Reporter(report), load_model(path)
    ensemble = model.ensemble_
    origin = Origin.of(ensemble)
    labels = replace(labels, target=labels.target or origin.target)
    inputs = replace(inputs, column=inputs.column or origin.column)
    data, name = read_for_scoring(source, labels, inputs, ensemble.kind, origin.group, ensemble.encoder, notes)
    reporter.refuse_inputs([path, *files_of(data)])
    with progress.step("Scoring"):
        scored = score_data(ensemble, data, name)
        is_training_data = _is_training_data(ensemble, data)
    result = {"n_rows": len(data), "scored_on": "test", "test": scored, "is_training_data": is_training_data}
    if reporter.is_wanted:
        result |= reporter.write(reporter.of_data(model, data, "train" if is_training_data else "test", scored, source))
    if is_training_data:
        scored["cautions"].append("This is the model's own training data, so the score says little about new data.")
    return summarise(model, path) | result | notes.as_dict()


def _is_training_data(ensemble: Ensemble, data: Dataset) -> bool:
    """Compare checksums. The command's is of the files' contents, so it holds on any machine; a Python fit has none."""
    of_command = Origin.of(ensemble).fingerprint
    stored = of_command or ensemble.record.fingerprint
    if not str(stored).startswith(f"{len(data)}:"):
        return False
    if of_command:
        return stored == fingerprint(KINDS[data.kind].input_keys(ensemble, data.X))
    X = ensemble.inputs(data.X)
    return stored == (fingerprint(encoded_keys(ensemble, X)) if ensemble.encoder else sample_fingerprint(np.asarray(X)))
