"""Scoring a saved model on labelled data."""

from densa._util import progress
from densa.models.duplicates import fingerprint
from densa.workflows import Result
from densa.workflows.data.sources import files_of, read_for_scoring
from densa.workflows.kinds import KINDS
from densa.workflows.model import Origin, expectations, load_model, summarise
from densa.workflows.notes import Notes
from densa.workflows.options.common import EvaluateOptions
from densa.workflows.outputs.report import make_report, report_file
from densa.workflows.scoring import as_result, score


def evaluate(path: str, source: str, options: EvaluateOptions, notes: Notes) -> Result:
    """Score the model at `path` on `source`, or on its test part."""
    report, model = report_file(options), load_model(path)
    ensemble = model.ensemble_
    origin = Origin.of(ensemble)
    data, name = read_for_scoring(source, options, expectations(ensemble), origin.group, ensemble.encoder, notes)
    if report:
        report.check([path, *files_of(data)])
    with progress.step("Scoring"):
        # The command's own checksum is of the files' contents, so it holds on any machine. A Python fit has none.
        found = score(model, data, name, "test" if origin.fingerprint else None)
        is_training_data = found.part == "train" or (
            len(data) == origin.n_rows
            and fingerprint(KINDS[data.kind].input_keys(ensemble, data.X)) == origin.fingerprint
        )
        scored = as_result(found.scores, name)
        scored["cautions"] += [] if is_training_data else found.about_seen()
    result = {"n_rows": len(data), "scored_on": "test", "test": scored, "is_training_data": is_training_data}
    if report:
        result["report"] = str(report.write(make_report(model, data, None, source, result, options).save))
    if is_training_data:
        scored["cautions"].append("This is the model's own training data, so the score says little about new data.")
    summary = {key: value for key, value in summarise(model, path).items() if key not in ("kind", "target", "classes")}
    return summary | result | notes.as_dict()
