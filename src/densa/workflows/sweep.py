"""From a source of data and a grid to a table of runs and the best model."""

import time
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import numpy as np

import densa
from densa._util.messages import counted, listed, quoted
from densa.errors import InputError
from densa.search.result import Sweep, table_format
from densa.search.sweeping.grid import Unreadable
from densa.workflows.data.preparing import Prepared, prepare
from densa.workflows.notes import Notes
from densa.workflows.options.common import PARAMETERS, DataOptions, OutputOptions, RecipeOptions, ReportOptions
from densa.workflows.options.parsing import flag, options_of
from densa.workflows.options.search import Axis, SweepOptions
from densa.workflows.outputs.journals import files_read, journaling
from densa.workflows.outputs.paths import Output, refuse_shared_paths
from densa.workflows.outputs.report import Reporter
from densa.workflows.train import estimator_for, finish

CHOSEN_ON = "The best setting was chosen on these rows, which flatters its score. For a fair one, add --test."
_OPTIONS = options_of(RecipeOptions)
_SPELLINGS = {parameter: name for name, parameter in PARAMETERS.items()} | {name: name for name in PARAMETERS}


def sweep(
    source: str,
    data: DataOptions,
    settings: RecipeOptions,
    options: SweepOptions,
    output: OutputOptions,
    report: ReportOptions,
    notes: Notes,
) -> dict[str, Any]:
    """Compare the grid's settings, then score and save the best. docs/sweeps.md describes the result."""
    grid, reporter = _grid(options.grid or (), settings), Reporter(report)
    destination, table = Output.choose(output.out, source, ".densa"), _table_file(options.table)
    refuse_shared_paths(
        {"--out": destination.path, "--journal": options.journal, "--table": options.table, "--report": report.report}
    )
    prepared = prepare(source, data, notes)
    reporter.refuse_inputs(read := files_read(source, data, prepared))
    for file in filter(None, (destination, table)):
        file.refuse_inputs(read)
    destination.refuse_other_kinds(".densa")

    started = time.monotonic()
    with journaling(options.journal, destination, notes, resume=output.resume) as journal:
        found = _run(prepared, settings, grid, options, journal)
        result: dict[str, Any] = {
            "grid": list(grid),
            "repeats": options.repeats or 1,
            "seconds": time.monotonic() - started,
        }
        if found.n_resumed:
            notes.add(f"{counted(found.n_resumed, 'run')} came from {journal}.")
        if table:
            table.write(found.save)
        result |= _best(found, prepared, source, destination, notes)
    result |= {"metric": found.metric, "method": found.method, "table": found.records(), "best": found.best_index}
    if reporter.is_wanted:
        result |= reporter.write(_page(found, reporter, prepared, source, result))
    return result | notes.as_dict()


def _table_file(path: Path | None) -> Output | None:
    if path is None:
        return None
    table_format(path)
    return Output(path.expanduser(), replaces=True, flag="--table")


def _grid(axes: tuple[Axis, ...], settings: RecipeOptions) -> dict[str, list[Any]]:
    if not axes:
        raise InputError("There is nothing to compare. Add a setting and its values, such as --grid lr=0.01,0.1,1.")
    grid: dict[str, list[Any]] = {}
    for given, texts in axes:
        if (name := _SPELLINGS.get(given)) is None:
            close = get_close_matches(given, _SPELLINGS, 1)
            hint = f"Did you mean {quoted(flag(_SPELLINGS[close[0]])[2:])}?" if close else "See densa sweep --help."
            raise InputError(f"--grid names {quoted(given)}, which is not a setting. {hint}")
        if getattr(settings, name) is not getattr(RecipeOptions, name):
            raise InputError(f"{flag(name)} is given, and is in the grid too. Leave out one.")
        grid.setdefault(name, []).extend(_value(name, text) for text in texts)
    return grid


def _value(name: str, text: str) -> Any:
    try:
        return _OPTIONS[name].parse(name, text.strip())
    except InputError as error:
        return Unreadable(text, str(error))


def _estimator(prepared: Prepared, settings: RecipeOptions, grid: dict[str, list[Any]]) -> Any:
    """The flags are checked as if the grid's settings were among them. Only some solvers need to take a momentum."""
    present: dict[str, Any] = {name: True for name in grid if name not in ("solver", "positive")}
    estimator = estimator_for(prepared, replace(settings, **present))
    defaults = type(estimator)().get_params()
    return estimator.set_params(**{PARAMETERS[name]: defaults[PARAMETERS[name]] for name in present})


def _run(
    prepared: Prepared, given: RecipeOptions, grid: dict[str, list[Any]], options: SweepOptions, journal: Path
) -> Sweep:
    """The result has the settings under the command's names."""
    found = densa.sweep(
        _estimator(prepared, given, grid),
        {PARAMETERS[name]: values for name, values in grid.items()},
        prepared.train.X,
        np.asarray(prepared.train.y),
        groups=prepared.train.groups,
        time=prepared.times,
        repeats=options.repeats or 1,
        executor=options.dask,
        journal=journal,
    )
    settings = [{_SPELLINGS[name]: value for name, value in setting.items()} for setting in found.settings]
    return replace(found, table=found.table.rename(columns=_SPELLINGS), settings=settings)


def _best(found: Sweep, prepared: Prepared, source: str, destination: Output, notes: Notes) -> dict[str, Any]:
    """Only the chosen model ever meets the test rows."""
    if found.best_model is None:
        return {"task": prepared.task, "n_rows": len(prepared.train), "model": None}
    result = finish(found.best_model, prepared, source, destination, notes)
    if len(found.settings) > 1:
        result["validation"]["cautions"].append(CHOSEN_ON)
    return result


def _page(found: Sweep, reporter: Reporter, prepared: Prepared, source: str, result: dict[str, Any]) -> Any:
    from densa.reporting.sweeps import sweep_report

    remarks = [f"Every setting was scored by {found.metric.replace('_', ' ')} on {found.method}."]
    if ties := [label for label, is_tied in zip(found.labels, found.table["tied"], strict=True) if is_tied]:
        remarks.append(f"Tied with the best: {listed(ties)}.")
    return sweep_report(
        found.table.drop(columns=["best", "tied", "train_loss_std", "train_score_std"], errors="ignore"),
        found.labels,
        found.histories,
        title=f"Sweep of {', '.join(result['grid'])}",
        score=found.curve_score if found.metric in ("accuracy", "r2") else "score",
        best=found.best_index,
        notes=remarks,
        best_report=reporter.of_training(best, prepared, source, result) if (best := found.best_model) else None,
    )
