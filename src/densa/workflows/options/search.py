"""The options that only `sweep` and `tune` have. As in `options.py`, nothing heavy is imported."""

# ruff: noqa: RUF009 (the calls in the defaults below return dataclass fields)

from dataclasses import dataclass
from pathlib import Path

from densa.workflows.options import parsing
from densa.workflows.options.common import _FILE
from densa.workflows.options.parsing import COUNT

Axis = tuple[str, tuple[str, ...]]
"""A setting's name, and its values as they were typed."""

_search, _output = parsing.declare("Search"), parsing.declare("Output")
_JOURNAL = "Record each run here as it ends, and skip the runs that it already has."


def _axis(given: str) -> tuple[Axis]:
    name, values = given.split("=", 1)
    return ((name.strip().lstrip("-").replace("-", "_"), parsing.names("").convert(values)),)


_AXIS = parsing.Form("NAME=A,B", "a setting and its values, such as lr=0.01,0.1,1", _axis, repeats=True)


@dataclass(frozen=True)
class SweepOptions:
    grid: tuple[Axis, ...] | None = _search("A setting below, and the values to try: lr=0.01,0.1. Repeatable.", _AXIS)
    repeats: int | None = _search("Train each setting with this many seeds.", COUNT)
    dask: str | None = _search(
        "Train on the Dask cluster whose scheduler is here.", parsing.text("ADDRESS"), parameter="executor"
    )
    journal: Path | None = _search(_JOURNAL, _FILE)
    table: Path | None = _output("Write the table to this .csv or .json file.", _FILE)


@dataclass(frozen=True)
class TuneOptions:
    max_trials: int | None = _search("Stop before --time-limit, after this many trials.", COUNT)
    journal: Path | None = _search(_JOURNAL, _FILE)
