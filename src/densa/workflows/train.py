"""From a source of data to a scored, saved model."""

import time
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from densa._util import progress
from densa._util.messages import quoted
from densa._util.types import Hashes
from densa.errors import DataWarning, InputError
from densa.io.dataset import Dataset
from densa.io.values.labels import match_labels
from densa.models.auto.estimators import AutoClassifier, AutoRegressor
from densa.models.duplicates import fingerprint
from densa.models.ensemble import Ensemble, Estimator
from densa.workflows import Result
from densa.workflows.data.preparing import Prepared, about_test, prepare
from densa.workflows.data.sources import files_of, repeated_identifiers
from densa.workflows.diagnosis import diagnosis_with_flags
from densa.workflows.kinds import KINDS
from densa.workflows.model import Origin, identifiers_of, summarise
from densa.workflows.notes import Notes
from densa.workflows.options.common import PARAMETERS, RecipeOptions, TrainOptions
from densa.workflows.options.parsing import flag, values_of
from densa.workflows.outputs.paths import Output, refuse_shared_paths
from densa.workflows.outputs.report import make_report, report_file
from densa.workflows.scoring import score_data, score_validation, true_values

if TYPE_CHECKING:
    from densa.reporting import Report

# Roughly, how much longer a row takes to score than to read.
SCORING_TO_READING = 2
SAVING_SECONDS = 0.2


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

    def finish(self, model: Estimator) -> Result:
        """Score the fitted model, and save it with what later jobs need to know."""
        train, ensemble = self.data.train, model.ensemble_
        record, handling = ensemble.record, KINDS[train.kind]
        record.metadata["origin"] = asdict(_origin(ensemble, self.data, self.source))
        with _rescuing(model, self.destination):
            self.notes.add(*record.notes)
            with progress.step("Scoring"):
                # The fit has already hashed a table's rows.
                keys = record.row_keys if handling.has_columns else handling.input_keys(ensemble, train.X)
                assert keys is not None
                scores = _scores(model, self.data, keys)
            kept = {part: _without_rows(scored) for part, scored in scores.items()}
            record.metadata["origin"] |= {"fingerprint": fingerprint(keys), "scores": kept}
            path = self.destination.write(model.save)
        scored_on = next(iter(scores))
        return summarise(model, path) | {
            "task_reason": self.data.reason,
            "kind": train.kind,
            "target": train.target,
            "n_rows": len(train),
            **({} if ensemble.classes is None else {"classes": ensemble.classes.tolist()}),
            "scored_on": scored_on,
            **scores,
            "diagnosis": diagnosis_with_flags(model),
            "suggestions": _suggest_group(ensemble, train) + handling.suggest(ensemble, len(train), scores[scored_on]),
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
    model, rows, ready = command.estimator(), command.data.train, time.monotonic()
    with _checkpointing(command.destination, notes, resume=options.resume):
        model.fit(
            rows.X,
            np.asarray(rows.y),
            groups=rows.groups,
            time=command.data.times,
            checkpoint=command.destination.checkpoint,
            resume=options.resume,
            started=options.time_limit and command.clock_start(started, options.time_limit),
        )
    seconds = time.monotonic() - ready
    return command.write_report(model, command.finish(model) | {"seconds": seconds})


def _origin(ensemble: Ensemble, prepared: Prepared, source: str) -> Origin:
    train, classes, rarer = prepared.train, ensemble.classes, None
    if classes is not None and len(classes) == 2:
        first, second = classes.tolist()
        rarer = (
            first if 2 * np.count_nonzero(true_values(np.asarray(train.y), classes) == first) < len(train) else second
        )
    # A table is read as texts only when all that stands beside them is identifiers.
    beside_texts = train.ids.columns if KINDS[train.kind].column_outside_ids(train) and train.ids is not None else ()
    identifiers = [*beside_texts, *filter(None, [prepared.group])]
    return Origin(Path(source).name, train.target, train.column, prepared.group, identifiers, rarer, len(train))


def _scores(model: Estimator, prepared: Prepared, train_keys: Hashes) -> dict[str, Result]:
    """The most trustworthy comes first. A textbook run is also scored on its training rows, to show overfitting."""
    train, test, ensemble = prepared.train, prepared.test, model.ensemble_
    held, scores = ensemble.record.validation, {}
    if test is not None:
        with about_test(prepared.test_name):
            scores["test"] = scored = score_data(ensemble, test, prepared.test_name)
        scored["n_shared"] = int(KINDS[train.kind].find_copies(ensemble, test.X, train.X, train_keys).sum())
        if scored["n_shared"]:
            scored["cautions"].append(
                f"{scored['n_shared']:,} of the {len(test):,} test rows {'has' if scored['n_shared'] == 1 else 'have'} "
                "the same inputs as a training row. Unless new data repeats them too, that flatters the score."
            )
    if held is not None:
        scores["validation"] = score_validation(ensemble, train, held)
    if not scores or (model.get_params()["plain"] and len(ensemble.members) == 1):
        rows = None if held is None else np.setdiff1d(np.arange(len(train)), held.rows)
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            scores["train"] = score_data(ensemble, train, "the training rows", rows)
    return scores


def _without_rows(scored: Result) -> Result:
    """A label that only test rows had is no part of the model."""
    return {name: value for name, value in scored.items() if name not in ("on", "cautions", "unseen_labels")}


def _suggest_group(ensemble: Ensemble, train: Dataset) -> list[str]:
    repeated = repeated_identifiers(train, identifiers_of(ensemble)) if train.groups is None else []
    return [
        f"The identifier {quoted(name)} repeats. If its rows are related, they flatter a validation score: "
        f"keep them together with --group {quoted(name, 200)}."
        for name in repeated[:1]
    ]


@contextmanager
def _checkpointing(destination: Output, notes: Notes, *, resume: bool) -> Iterator[None]:
    if resume and destination.find_checkpoint():
        notes.add(f"Resuming from {destination.checkpoint}.")
    elif resume:
        notes.add(f"There is no checkpoint {destination.checkpoint}, so training starts from the beginning.")
    elif destination.checkpoint.exists():
        notes.add(f"Starting afresh. To go on from {destination.checkpoint} instead, add --resume.")
    try:
        yield
    except KeyboardInterrupt as interrupt:
        if destination.checkpoint.exists():
            interrupt.add_note(f"Progress is in {destination.checkpoint}. To go on, repeat the command with --resume.")
        raise


@contextmanager
def _rescuing(model: Estimator, destination: Output) -> Iterator[None]:
    """A run that ends early leaves an existing model as it was, and still does not lose the one that it trained."""
    try:
        yield
    except BaseException as error:
        with suppress(InputError, OSError):
            error.add_note(f"The model was trained, and is in {destination.spare().write(model.save)}.")
        raise
