"""From a source of data to a scored, saved model."""

import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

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
from densa.workflows.data import sources
from densa.workflows.data.preparing import Prepared, about_test, prepare
from densa.workflows.diagnosis import diagnosis_with_flags
from densa.workflows.kinds import KINDS
from densa.workflows.model import Origin, identifiers_of, summarise
from densa.workflows.notes import Notes
from densa.workflows.options.common import PARAMETERS, DataOptions, OutputOptions, RecipeOptions, ReportOptions
from densa.workflows.options.parsing import flag
from densa.workflows.outputs.paths import Output, refuse_shared_paths
from densa.workflows.outputs.report import Reporter
from densa.workflows.scoring import score_data, score_validation, true_values

# Roughly, how much longer a row takes to score than to read.
SCORING_TO_READING = 2
SAVING_SECONDS = 0.2


def train(
    source: str,
    data: DataOptions,
    settings: RecipeOptions,
    output: OutputOptions,
    report: ReportOptions,
    notes: Notes,
    started: float,
) -> dict[str, Any]:
    """Train the recipe with these overrides, score it and save it. docs/command.md describes the result.

    A time limit counts from `started`, a `time.monotonic`.
    """
    destination = Output.choose(output.out, source, ".densa")
    reporter = Reporter(report)
    refuse_shared_paths({"--out": destination.path, "--report": report.report})
    destination.refuse_inputs(filter(None, (source, data.test, data.labels, data.test_labels)))
    destination.refuse_other_kinds(".densa")
    prepared = prepare(source, data, notes)
    destination.refuse_inputs(prepared.files)
    reporter.refuse_inputs(prepared.files)
    estimator = estimator_for(prepared, settings)

    ready = time.monotonic()
    with _checkpointing(destination, notes, resume=output.resume):
        estimator.fit(
            prepared.train.X,
            prepared.train.y,
            groups=prepared.train.groups,
            time=prepared.times,
            checkpoint=destination.checkpoint,
            resume=output.resume,
            started=settings.time_limit and charged_from(started, settings.time_limit, prepared),
        )
    seconds = time.monotonic() - ready
    result = finish(estimator, prepared, source, destination, notes) | {"seconds": seconds}
    return result | reporter.after_training(estimator, prepared, source, result) | notes.as_dict()


def charged_from(started: float, time_limit: float, prepared: Prepared) -> float:
    """The moment from which a fit's time limit should count, so that the job that began at `started` ends on time.

    Where starting and reading have taken most of the time, an overrun is better than an untrained model.
    """
    now, n_test = time.monotonic(), 0 if prepared.test is None else len(prepared.test)
    scoring = SCORING_TO_READING * (now - started) * n_test / (n_test + len(prepared.train))
    return max(started - scoring - SAVING_SECONDS, now - time_limit / 2)


def estimator_for(prepared: Prepared, settings: RecipeOptions) -> Any:
    """An unfitted Auto estimator for the task."""
    estimator = AutoClassifier() if prepared.task == "classification" else AutoRegressor()
    given, accepted = settings.parameters(), estimator.get_params()
    if unused := [flag(name) for name, parameter in PARAMETERS.items() if parameter in given.keys() - accepted]:
        raise InputError(
            f"{' and '.join(unused)} can't be set for {prepared.task}. Leave it out, or change the task with --task."
        )
    if settings.nesterov and settings.momentum is None:
        raise InputError("--nesterov is a kind of momentum, and none is set. Add one, such as --momentum 0.9.")
    if settings.momentum is not None and settings.solver not in (None, "sgd"):
        raise InputError(f"--momentum is for --solver sgd, and {settings.solver} would ignore it. Leave out one.")
    if settings.positive is not None and (labels := np.asarray(prepared.train.y)).ndim == 1:
        given["positive"] = match_labels([settings.positive], pd.unique(labels)).tolist()[0]
    return estimator.set_params(**prepared.train.options, **given)


def finish(model: Estimator, prepared: Prepared, source: str, destination: Output, notes: Notes) -> Result:
    """Score a model that was just fitted on `prepared`, and save it with what later jobs need to know."""
    train, ensemble = prepared.train, model.ensemble_
    record, handling = ensemble.record, KINDS[train.kind]
    record.metadata["origin"] = asdict(_origin(ensemble, prepared, source))
    with _rescuing(model, destination):
        notes.add(*record.notes)
        with progress.step("Scoring"):
            # The fit has already hashed a table's rows.
            keys = record.row_keys if handling.has_columns else handling.input_keys(ensemble, train.X)
            assert keys is not None
            scores = _scores(model, prepared, keys)
        kept = {part: _without_rows(scored) for part, scored in scores.items()}
        record.metadata["origin"] |= {"fingerprint": fingerprint(keys), "scores": kept}
        path = destination.write(model.save)
    scored_on = next(iter(scores))
    return summarise(model, path) | {
        "task_reason": prepared.reason,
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
    repeated = sources.repeated_identifiers(train, identifiers_of(ensemble)) if train.groups is None else []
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
