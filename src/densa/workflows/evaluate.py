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
from densa.workflows.options.common import EvaluateOptions
from densa.workflows.outputs.report import make_report, report_file
from densa.workflows.scoring import score_data


def evaluate(path: str, source: str, options: EvaluateOptions, notes: Notes) -> Result:
    """Score the model at `path` on `source`, or on its test part."""
    report, model = report_file(options), load_model(path)
    ensemble = model.ensemble_
    origin = Origin.of(ensemble)
    options = replace(options, target=options.target or origin.target, column=options.column or origin.column)
    data, name = read_for_scoring(source, options, ensemble.kind, origin.group, ensemble.encoder, notes)
    if report:
        report.check([path, *files_of(data)])
    with progress.step("Scoring"):
        scored = score_data(ensemble, data, name)
        is_training_data = _is_training_data(ensemble, data)
    result = {"n_rows": len(data), "scored_on": "test", "test": scored, "is_training_data": is_training_data}
    if report:
        result["report"] = str(report.write(make_report(model, data, None, source, result, options).save))
    if is_training_data:
        scored["cautions"].append("This is the model's own training data, so the score says little about new data.")
    return summarise(model, path) | result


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
