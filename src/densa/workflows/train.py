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
from densa.errors import DataWarning, InputError
from densa.io.values.labels import match_labels
from densa.models.auto.estimators import AutoClassifier, AutoRegressor
from densa.models.duplicates import fingerprint
from densa.workflows.data import overlap, sources
from densa.workflows.data.preparing import Prepared, about_test, prepare
from densa.workflows.diagnosis import diagnosis_with_flags
from densa.workflows.model import Model, Origin
from densa.workflows.notes import Notes
from densa.workflows.options.common import PARAMETERS, DataOptions, OutputOptions, ReportOptions, Settings
from densa.workflows.options.parsing import flag
from densa.workflows.outputs.paths import Output, refuse_shared_paths
from densa.workflows.outputs.report import Reporter
from densa.workflows.scoring import Scored, score_data, score_validation, true_values

SMALL_PHOTO_SET = 20_000
POOR_ACCURACY = 0.9
# Roughly, how much longer a row takes to score than to read.
SCORING_TO_READING = 2
SAVING_SECONDS = 0.2


def train(
    source: str,
    data: DataOptions,
    settings: Settings,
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
    result = finish(Model(estimator), prepared, source, destination, notes) | {"seconds": seconds}
    return result | reporter.after_training(Model(estimator), prepared, source, result) | notes.as_dict()


def charged_from(started: float, time_limit: float, prepared: Prepared) -> float:
    """The moment from which a fit's time limit should count, so that the job that began at `started` ends on time.

    Where starting and reading have taken most of the time, an overrun is better than an untrained model.
    """
    now, n_test = time.monotonic(), 0 if prepared.test is None else len(prepared.test)
    scoring = SCORING_TO_READING * (now - started) * n_test / (n_test + len(prepared.train))
    return max(started - scoring - SAVING_SECONDS, now - time_limit / 2)


def estimator_for(prepared: Prepared, settings: Settings) -> Any:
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


def finish(model: Model, prepared: Prepared, source: str, destination: Output, notes: Notes) -> dict[str, Any]:
    """Score a model that was just fitted on `prepared`, and save it with what later jobs need to know."""
    train = prepared.train
    model.estimator.metadata_["origin"] = asdict(_origin(model, prepared, source))
    with _rescuing(model, destination):
        notes.add(*model.estimator.notes_)
        with progress.step("Scoring"):
            keys = model.estimator.row_keys_ if train.kind == "table" else overlap.input_keys(train, model)
            scores = _scores(model, prepared, keys)
        kept = {part: _without_rows(scored) for part, scored in scores.items()}
        model.estimator.metadata_["origin"] |= {"fingerprint": fingerprint(keys), "scores": kept}
        path = destination.write(model.estimator.save)
    scored_on = next(iter(scores))
    return {
        "task": prepared.task,
        "task_reason": prepared.reason,
        "kind": train.kind,
        "target": train.target,
        "n_rows": len(train),
        **({} if model.classes is None else {"classes": model.classes.tolist()}),
        "scored_on": scored_on,
        **scores,
        "leaks": model.leaks,
        "diagnosis": diagnosis_with_flags(model.estimator),
        "suggestions": _suggestions(model, prepared, scores[scored_on]),
        "model": str(path),
        **model.summary(),
        "settings": model.estimator.settings_,
        **notes.as_dict(),
    }


def _origin(model: Model, prepared: Prepared, source: str) -> Origin:
    train = prepared.train
    # A table is read as texts only when all that stands beside them is identifiers.
    beside_texts = train.ids.columns if train.kind == "text" and train.column and train.ids is not None else ()
    return Origin(
        source=Path(source).name,
        target=train.target,
        column=train.column,
        group=prepared.group,
        identifiers=[*beside_texts, *filter(None, [prepared.group])],
        rarer=_rarer(model, train.y),
        n_rows=len(train),
    )


def _rarer(model: Model, y: Any) -> Any:
    if model.classes is None or len(model.classes) != 2:
        return None
    first, second = model.classes.tolist()
    return first if 2 * np.count_nonzero(true_values(y, model.classes) == first) < len(y) else second


def _scores(model: Model, prepared: Prepared, train_keys: Any) -> dict[str, Scored]:
    """The most trustworthy comes first. A textbook run is also scored on its training rows, to show overfitting."""
    train, test, held = prepared.train, prepared.test, model.estimator.validation_
    scores = {}
    if test is not None:
        with about_test(prepared.test_name):
            scores["test"] = scored = score_data(model, test, prepared.test_name)
        scored["n_shared"] = overlap.count_shared(test, train, model, train_keys)
        if scored["n_shared"]:
            scored["cautions"].append(
                f"{scored['n_shared']:,} of the {len(test):,} test rows {'has' if scored['n_shared'] == 1 else 'have'} "
                "the same inputs as a training row. Unless new data repeats them too, that flatters the score."
            )
    if held is not None:
        scores["validation"] = score_validation(model, train)
    if not scores or (model.estimator.plain and len(model.networks) == 1):
        rows = slice(None) if held is None else np.setdiff1d(np.arange(len(train)), held.rows)
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            scores["train"] = score_data(model, train, "the training rows", rows)
    return scores


def _without_rows(scored: Scored) -> Scored:
    """A label that only test rows had is no part of the model."""
    return {name: value for name, value in scored.items() if name not in ("on", "cautions", "unseen_labels")}


def _suggestions(model: Model, prepared: Prepared, scored: Scored) -> list[str]:
    train, suggestions = prepared.train, []
    if train.groups is None and (repeated := sources.repeated_identifiers(train, model.identifiers)):
        suggestions.append(
            f"The identifier {quoted(repeated[0])} repeats. If its rows are related, they flatter a validation score: "
            f"keep them together with --group {quoted(repeated[0], 200)}."
        )
    if train.kind == "image" and len(train) < SMALL_PHOTO_SET and scored.get("accuracy", 1) < POOR_ACCURACY:
        height, width, channels = model.encoder.shape
        if model.encoder.method != "pretrained" and (channels > 1 or height * width > 32 * 32):
            suggestions.append(
                "Few photos seldom teach a network to see. Try --features pretrained, which builds on one that already "
                "can (pip install 'densa[pretrained]')."
            )
    return suggestions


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
def _rescuing(model: Model, destination: Output) -> Iterator[None]:
    """A run that ends early leaves an existing model as it was, and still does not lose the one that it trained."""
    try:
        yield
    except BaseException as error:
        with suppress(InputError, OSError):
            error.add_note(f"The model was trained, and is in {destination.spare().write(model.estimator.save)}.")
        raise
