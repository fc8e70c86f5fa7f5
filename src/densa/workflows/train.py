"""From a source of data to a scored, saved model."""

import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from densa._util import progress
from densa._util.messages import silenced
from densa._util.types import Hashes
from densa.analysis.diagnosis import assess
from densa.analysis.standing import about_later_rows, leading_part
from densa.analysis.wording import PART_NAMES
from densa.errors import DataWarning, InputError
from densa.io.values.labels import match_labels
from densa.models.auto.estimators import AutoClassifier, AutoRegressor
from densa.models.duplicates import fingerprint
from densa.models.ensemble import Ensemble, Estimator
from densa.models.heads import ClassHead
from densa.models.metrics import Scores
from densa.models.storage.checkpoint import Checkpoint
from densa.search.journal import version_of
from densa.workflows import Result
from densa.workflows.data.preparing import Prepared, about_test, prepare
from densa.workflows.data.sources import files_of, suggest_group
from densa.workflows.kinds import KINDS
from densa.workflows.model import Origin, identifiers_of, summarise
from densa.workflows.notes import Notes
from densa.workflows.options.common import PARAMETERS, RecipeOptions, TrainOptions
from densa.workflows.options.parsing import flag, values_of
from densa.workflows.outputs.paths import Output, refuse_shared_paths
from densa.workflows.outputs.report import make_report, report_file
from densa.workflows.scoring import as_result, score

if TYPE_CHECKING:
    from densa.reporting import Report

# Roughly, how much longer a row takes to score than to read.
SCORING_TO_READING = 2
SAVING_SECONDS = 0.2
ABOUT_ROWS = ("on", "cautions", "unseen_labels")  # not saved: a label that only test rows had is no part of a model


class TrainingCommand:
    """The steps that `train`, `sweep` and `tune` share, before and after their fits.

    Making one checks the files to be written, and reads the data. `others` holds any further files, by their flags.
    """

    def __init__(self, source: str, options: TrainOptions, notes: Notes, others: dict[str, Path | None]) -> None:
        self.source, self.options, self.notes = source, options, notes
        self.destination, self.report = Output.choose(options.out, source, ".densa"), report_file(options)
        refuse_shared_paths({"--out": self.destination.path, **others, "--report": options.report})
        self.files_read = [str(name) for name in (source, options.test, options.labels, options.test_labels) if name]
        self.destination.check(self.files_read)
        self.data = data = prepare(source, options, notes)
        self.files_read += [str(path) for part in (data.train, data.test) if part for path in files_of(part)]
        for file in filter(None, (self.destination, self.report)):
            file.check(self.files_read)

    def estimator(self, swept: Collection[str] = ()) -> AutoClassifier | AutoRegressor:
        """Make an unfitted estimator for the task. The options are checked as if those in `swept` were given too."""
        options, task = self.options, self.data.task
        estimator = AutoClassifier() if task == "classification" else AutoRegressor()
        values = values_of(RecipeOptions, options) | {"nesterov": options.nesterov or None}
        given = {name: value for name, value in values.items() if value is not None}
        named, accepted = {*given, *swept}, estimator.get_params()
        if unused := [flag(name) for name in PARAMETERS if name in named and PARAMETERS[name] not in accepted]:
            raise InputError(
                f"{' and '.join(unused)} can't be set for {task}. Leave it out, or change the task with --task."
            )
        if "nesterov" in named and "momentum" not in named:
            raise InputError("--nesterov is a kind of momentum, and none is set. Add one, such as --momentum 0.9.")
        if "momentum" in named and options.solver not in (None, "sgd"):
            raise InputError(f"--momentum is for --solver sgd, and {options.solver} would ignore it. Leave out one.")
        if options.positive is not None and (labels := np.asarray(self.data.train.y)).ndim == 1:
            given["positive"] = match_labels([options.positive], pd.unique(labels)).tolist()[0]
        estimator.set_params(**self.data.train.options, **{PARAMETERS[name]: value for name, value in given.items()})
        return estimator

    def clock_start(self, started: float, time_limit: float) -> float:
        """Find the time from which a fit's limit should count, so that a job that began at `started` ends on time.

        Where starting and reading have taken most of the time, an overrun is better than an untrained model.
        """
        now, n_test = time.monotonic(), 0 if self.data.test is None else len(self.data.test)
        scoring = SCORING_TO_READING * (now - started) * n_test / (n_test + len(self.data.train))
        return max(started - scoring - SAVING_SECONDS, now - time_limit / 2)

    def checkpoint(self) -> Checkpoint:
        """Open the checkpoint of a single fit, and say whether the fit will go on from it."""
        is_found = self.options.resume and self.destination.find_checkpoint()
        path = self.destination.checkpoint
        if version_of(path):
            raise InputError(f"{path} holds the runs of an unfinished search. Finish that, or remove the file.")
        checkpoint = Checkpoint(path, resume=self.options.resume)
        if is_found:
            self.notes.add(f"Resuming from {path}.")
        elif self.options.resume:
            self.notes.add(f"There is no checkpoint {path}, so training starts from the beginning.")
        return checkpoint

    @contextmanager
    def journaling(self, journal: Path | None) -> Iterator[Path]:
        """Yield the user's journal of a search, which stays, or else the model's checkpoint, which goes on success."""
        if journal is None and self.options.resume and not self.destination.find_checkpoint():
            self.notes.add(
                f"There is no checkpoint {self.destination.checkpoint}, so the search starts from the beginning."
            )
        path = self.destination.checkpoint if journal is None else journal.expanduser()
        if journal is None and not self.options.resume and version_of(path):
            raise InputError(
                f"{path} holds the runs of an unfinished search. Add --resume to go on from them, or remove the file."
            )
        is_new = not path.exists()
        try:
            yield path
        except BaseException as error:
            if is_new and version_of(path) and not _has_runs(path):
                path.unlink()
            elif path.exists() and (is_new or not isinstance(error, Exception)):
                how = "repeat the command" if journal else "repeat the command with --resume"
                error.add_note(f"The finished runs are in {path}. To go on, {how}.")
            raise
        if journal is None:
            path.unlink(missing_ok=True)

    def finish(self, model: Estimator) -> Result:
        """Score the fitted model, and save it with what later jobs need to know."""
        train, ensemble = self.data.train, model.ensemble_
        record, handling = ensemble.record, KINDS[train.kind]
        record.metadata["origin"] = asdict(_origin(ensemble, self.data, self.source))
        with self.destination.rescuing(model.save):
            self.notes.add(*record.notes)
            with progress.step("Scoring"):
                # The fit has already hashed a table's rows.
                keys = record.row_keys if handling.has_columns else handling.input_keys(ensemble, train.X)
                assert keys is not None
                scores = _scores(model, self.data)
                results = _results(ensemble, scores, self.data, keys)
            kept = {
                part: {key: scored[key] for key in scored if key not in ABOUT_ROWS} for part, scored in results.items()
            }
            record.metadata["origin"] |= {"fingerprint": fingerprint(keys), "scores": kept}
            path = self.destination.write(model.save)
        is_grouped = record.validation is not None and record.validation.groups is not None
        suggested = [] if is_grouped else suggest_group(train, identifiers_of(ensemble))
        diagnosis = assess(ensemble, scores, suggested).to_dict()
        return summarise(model, path) | {
            "task_reason": self.data.reason,
            "scored_on": leading_part(scores),
            **results,
            "diagnosis": diagnosis,
            "suggestions": diagnosis["suggestions"],
            "settings": record.settings,
        }

    def page(self, model: Estimator, result: Result) -> "Report":
        """Make the report on a model that `finish` gave this `result` for."""
        scored = self.data.test if result["scored_on"] == "test" else None
        return make_report(model, scored or self.data.train, self.data.train, self.source, result, self.options)

    def write_report(self, model: Estimator, result: Result) -> Result:
        """Write that report, if one is wanted, and return `result` with its path."""
        try:
            return result | {"report": str(self.report.write(self.page(model, result).save))} if self.report else result
        except BaseException as error:
            error.add_note(f"The model is in {result['model']}, but there is no report.")
            raise


def train(source: str, options: TrainOptions, started: float, notes: Notes) -> Result:
    """Train the recipe with these overrides, score it and save it. A time limit counts from `started`."""
    command = TrainingCommand(source, options, notes, {})
    model, checkpoint, rows, ready = command.estimator(), command.checkpoint(), command.data.train, time.monotonic()
    model.fit(
        rows.X,
        np.asarray(rows.y),
        groups=rows.groups,
        time=command.data.times,
        checkpoint=checkpoint,
        started=options.time_limit and command.clock_start(started, options.time_limit),
    )
    seconds = time.monotonic() - ready
    result = command.finish(model) | {"seconds": seconds}
    checkpoint.remove()
    return command.write_report(model, result) | notes.as_dict()


def _origin(ensemble: Ensemble, prepared: Prepared, source: str) -> Origin:
    train, head, rarer = prepared.train, ensemble.head, None
    if isinstance(head, ClassHead) and len(head.classes) == 2:
        rarer = head.classes.tolist()[int(2 * np.count_nonzero(head.encode(np.asarray(train.y)) == 0) >= len(train))]
    # A table is read as texts only when all that stands beside them is identifiers.
    beside_texts = train.ids.columns if KINDS[train.kind].column_outside_ids(train) and train.ids is not None else ()
    identifiers = [*beside_texts, *filter(None, [prepared.group])]
    origin = Origin(Path(source).name, train.target, train.column, prepared.group, identifiers, rarer, len(train))
    return replace(origin, conventions=asdict(train.conventions))


def _scores(model: Estimator, prepared: Prepared) -> dict[str, Scores]:
    """A textbook run is also scored on its training rows, to show overfitting."""
    train, test, ensemble = prepared.train, prepared.test, model.ensemble_
    held, scores = ensemble.record.validation, dict(ensemble.scores)
    if test is not None:
        with about_test(prepared.test_name):
            scores["test"] = replace(score(model, test, prepared.test_name, "test").scores, on=prepared.test_name)
    if not scores or (model.get_params()["plain"] and len(ensemble.members) == 1):
        rows, on = None if held is None else np.setdiff1d(np.arange(len(train)), held.rows), "the training rows"
        with silenced(DataWarning):
            scores["train"] = replace(score(model, train, on, "train", rows).scores, on=on)
    return scores


def _results(ensemble: Ensemble, scores: dict[str, Scores], prepared: Prepared, keys: Hashes) -> dict[str, Result]:
    """The scores with their cautions. `keys` are those of the training rows."""
    train, test = prepared.train, prepared.test
    results = {part: as_result(scores[part], scores[part].on) for part in PART_NAMES if part in scores}
    results[leading_part(scores)]["cautions"] += about_later_rows(scores)
    if test is not None:
        results["test"]["n_shared"] = n = int(KINDS[train.kind].find_copies(ensemble, test.X, train.X, keys).sum())
        if n:
            results["test"]["cautions"].append(
                f"{n:,} of the {len(test):,} test rows {'has' if n == 1 else 'have'} the same inputs as a training "
                "row. Unless new data repeats them too, that flatters the score."
            )
    return results


def _has_runs(journal: Path) -> bool:
    with journal.open("rb") as file:
        return all(file.readline() for _ in range(3))
