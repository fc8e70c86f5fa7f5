"""From a source of data and a time limit to a tuned, scored and saved model."""

import math
import time
from typing import Any

import numpy as np

from densa.errors import InputError
from densa.search.tuning.tuner import Tuner
from densa.workflows.data.preparing import prepare
from densa.workflows.notes import Notes
from densa.workflows.options.common import DataOptions, OutputOptions, RecipeOptions, ReportOptions
from densa.workflows.options.search import TuneOptions
from densa.workflows.outputs.journals import files_read, journaling
from densa.workflows.outputs.paths import Output, refuse_shared_paths
from densa.workflows.outputs.report import Reporter
from densa.workflows.train import charged_from, estimator_for, finish


def tune(
    source: str,
    data: DataOptions,
    settings: RecipeOptions,
    options: TuneOptions,
    output: OutputOptions,
    report: ReportOptions,
    notes: Notes,
    started: float,
) -> dict[str, Any]:
    """The result is that of `train`, with the `trials`. The time limit counts from `started`, a `time.monotonic`."""
    if settings.time_limit is None:
        raise InputError("Tuning goes on for as long as you allow. Say how long, such as --time-limit 60.")
    destination, reporter = Output.choose(output.out, source, ".densa"), Reporter(report)
    refuse_shared_paths({"--out": destination.path, "--journal": options.journal, "--report": report.report})
    prepared = prepare(source, data, notes)
    destination.refuse_inputs(read := files_read(source, data, prepared))
    destination.refuse_other_kinds(".densa")
    reporter.refuse_inputs(read)

    charged = charged_from(started, settings.time_limit, prepared)
    train, estimator = prepared.train, estimator_for(prepared, settings)
    with journaling(options.journal, destination, notes, resume=output.resume) as journal:
        tuner = Tuner(estimator, train.X, np.asarray(train.y), train.groups, prepared.times, journal, charged)
        model = tuner.run(options.max_trials or math.inf)
        result = finish(model, prepared, source, destination, notes)
    result |= {"trials": model.trials_.to_dict("records"), "seconds": time.monotonic() - started}
    return result | reporter.after_training(model, prepared, source, result) | notes.as_dict()
