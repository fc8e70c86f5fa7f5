"""From a grid to the settings that it stands for."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import product
from typing import Any

from densa._util.messages import listed, quoted
from densa.errors import InputError

Setting = dict[str, object]
Grid = Mapping[str, Iterable[object]] | Iterable[Mapping[str, Iterable[object]]]

MAX_RUNS = 100_000


@dataclass(frozen=True)
class Unreadable:
    """Stands in a grid for text that is no value of its setting, so that its rows can say why."""

    text: str
    reason: str

    def __str__(self) -> str:
        return self.text


def expand(grid: Grid, known: Collection[str], repeats: int) -> list[Setting]:
    """Every combination, with the last name varying fastest. A list of grids gives one after another."""
    parts: list[Any] = list(grid) if isinstance(grid, list | tuple) else [grid]
    if not parts or not all(isinstance(part, Mapping) and (part or len(parts) > 1) for part in parts):
        raise InputError(
            f"grid is {quoted(grid, 60)}. Give a dict of lists, such as {{'learning_rate_init': [0.01, 0.1]}}."
        )
    axes = [{name: _values(name, values, known) for name, values in part.items()} for part in parts]
    n_runs = repeats * sum(math.prod(map(len, part.values())) for part in axes)
    if n_runs > MAX_RUNS:
        raise InputError(f"The sweep has {n_runs:,} runs, and the limit is {MAX_RUNS:,}. Vary fewer settings at once.")
    return [dict(zip(part, values, strict=True)) for part in axes for values in product(*part.values())]


def _values(name: str, values: Iterable[Any], known: Collection[str]) -> list[object]:
    if name == "n_jobs":
        raise InputError("n_jobs never changes a result, so there is nothing to compare. Leave it out of the grid.")
    if name not in known:
        close = get_close_matches(str(name), known, cutoff=0.5)
        choices = f"Did you mean {listed(close)}?" if close else f"Choose from: {', '.join(sorted(known))}."
        raise InputError(f"The grid names {quoted(name)}, which is not a setting of this model. {choices}")
    is_list = isinstance(values, Iterable) and not isinstance(values, str | Mapping | set | frozenset)
    found = [value.item() if getattr(value, "shape", None) == () else value for value in values] if is_list else []
    if not found:
        raise InputError(f"The grid's {name} is {quoted(values, 60)}. Give a list of one value or more.")
    return found


def check_readable(setting: Setting) -> None:
    """Raise the reason of the first value that is `Unreadable`."""
    for value in setting.values():
        if isinstance(value, Unreadable):
            raise InputError(value.reason)


def label(setting: Setting) -> str:
    """Such as `learning_rate_init=0.1, hidden_layer_sizes=50x50`."""
    return ", ".join(f"{name}={as_text(value)}" for name, value in setting.items()) or "as given"


def as_text(value: object) -> str:
    """A value as the command line would spell it."""
    if isinstance(value, tuple | list) and all(type(item) is int for item in value):
        return "x".join(map(str, value)) or "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    text = f"{value:.12g}" if isinstance(value, float) else " ".join(str(value).split())
    return text if len(text) <= 60 else text[:57] + "..."
