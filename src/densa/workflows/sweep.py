"""From a source of data and a grid to a table of runs and the best model."""

import time
from dataclasses import replace
from difflib import get_close_matches
from typing import Any

from densa.errors import InputError
from densa.io.cells import counted, quoted
from densa.search import sweeping
from densa.search.grid import Unreadable
from densa.search.result import Sweep, table_format
from densa.workflows.journals import journaling, refuse_shared_paths
from densa.workflows.model import Model
from densa.workflows.notes import Notes
from densa.workflows.options import PARAMETERS, DataOptions, OutputOptions, Settings
from densa.workflows.outputs import Output
from densa.workflows.parsing import flag, options_of
from densa.workflows.preparing import Prepared, prepare
from densa.workflows.search_options import Axis, SweepOptions
from densa.workflows.train import estimator_for, finish

CHOSEN_ON = "The best setting was chosen on these rows, which flatters its score. For a fair one, add --test."
_OPTIONS = options_of(Settings)
_SPELLINGS = {parameter: name for name, parameter in PARAMETERS.items()} | {name: name for name in PARAMETERS}


def sweep(
    source: str, data: DataOptions, settings: Settings, options: SweepOptions, output: OutputOptions, notes: Notes
) -> dict[str, Any]:
    """Compare the grid's settings, then score and save the best. docs/sweeps.md describes the result."""
    grid = _grid(options.grid or (), settings)
    destination = Output.choose(output.out, source, ".densa")
    refuse_shared_paths({"--out": destination.path, "--journal": options.journal, "--table": options.table})
    files = [destination]
    if options.table:
        table_format(options.table)
        files.append(Output(options.table.expanduser(), replaces=True))
    prepared = prepare(source, data, notes)
    for file in files:
        file.refuse_inputs([*filter(None, (source, data.test, data.labels, data.test_labels)), *prepared.files])

    started = time.monotonic()
    with journaling(options.journal, destination, notes, resume=output.resume) as journal:
        found = sweeping.sweep(
            _estimator(prepared, settings, grid),
            {PARAMETERS[name]: values for name, values in grid.items()},
            prepared.train.X,
            prepared.train.y,
            groups=prepared.train.groups,
            time=prepared.times,
            repeats=options.repeats or 1,
            executor=options.dask,
            journal=journal,
        )
        seconds, found = time.monotonic() - started, _as_typed(found)
        if found.n_resumed:
            notes.add(f"{counted(found.n_resumed, 'run')} came from {journal}.")
        if options.table:
            found.save(files[1].path)
        best = _best(found, prepared, source, destination, notes)
    about = {"grid": list(grid), "repeats": options.repeats or 1, "metric": found.metric, "method": found.method}
    return best | about | {"table": found.records(), "best": found.best_index, "seconds": seconds}


def _grid(axes: tuple[Axis, ...], settings: Settings) -> dict[str, list[Any]]:
    if not axes:
        raise InputError("There is nothing to compare. Add a setting and its values, such as --grid lr=0.01,0.1,1.")
    grid: dict[str, list[Any]] = {}
    for given, texts in axes:
        if (name := _SPELLINGS.get(given)) is None:
            close = get_close_matches(given, _SPELLINGS, 1)
            hint = f"Did you mean {quoted(flag(_SPELLINGS[close[0]])[2:])}?" if close else "See densa sweep --help."
            raise InputError(f"--grid names {quoted(given)}, which is not a setting. {hint}")
        if getattr(settings, name) is not getattr(Settings, name):
            raise InputError(f"{flag(name)} is given, and is in the grid too. Leave out one.")
        grid.setdefault(name, []).extend(_value(name, text) for text in texts)
    return grid


def _value(name: str, text: str) -> Any:
    try:
        return _OPTIONS[name].parse(name, text.strip())
    except InputError as error:
        return Unreadable(text, str(error))


def _estimator(prepared: Prepared, settings: Settings, grid: dict[str, list[Any]]) -> Any:
    """The flags are checked as if the grid's settings were among them. Only some solvers need to take a momentum."""
    present: dict[str, Any] = {name: True for name in grid if name not in ("solver", "positive")}
    estimator = estimator_for(prepared, replace(settings, **present))
    defaults = type(estimator)().get_params()
    return estimator.set_params(**{PARAMETERS[name]: defaults[PARAMETERS[name]] for name in present})


def _as_typed(found: Sweep) -> Sweep:
    """With the settings under the command's names."""
    settings = [{_SPELLINGS[name]: value for name, value in setting.items()} for setting in found.settings]
    return replace(found, table=found.table.rename(columns=_SPELLINGS), settings=settings)


def _best(found: Sweep, prepared: Prepared, source: str, destination: Output, notes: Notes) -> dict[str, Any]:
    """Only the chosen model ever meets the test rows."""
    if found.best_model is None:
        return {"task": prepared.task, "n_rows": len(prepared.train), "model": None, **notes.as_dict()}
    result = finish(Model(found.best_model), prepared, source, destination, notes)
    if len(found.settings) > 1:
        result["validation"]["cautions"].append(CHOSEN_ON)
    return result
