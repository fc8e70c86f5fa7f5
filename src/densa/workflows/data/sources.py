"""Reading labelled data, to train on or to score on."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import densa
from densa._util.messages import counted, listed, quoted
from densa.errors import InputError
from densa.io.dataset import Dataset, Kind
from densa.io.media import is_media
from densa.io.table.datasets import TableOptions, table_dataset
from densa.io.values.guess import names_someone
from densa.io.values.spelling import column_lookup, find_columns
from densa.models.inputs import group_numbers
from densa.workflows.model import require_kind
from densa.workflows.notes import Notes
from densa.workflows.options.common import DataOptions, InputOptions, LabelOptions
from densa.workflows.options.parsing import flag

FEWEST_GROUPS = 10
"""An identifier with fewer different values than this is a category, such as a shop's number."""


def read_for_training(source: str, options: DataOptions) -> tuple[Dataset, str | None, Any]:
    """The rows, the name of the column that their groups came from, and their times.

    The columns of `--group` and `--time` are read even if they are dropped, and a group is never an input.
    """
    side_columns = [name for name in (options.group, options.time) if name]
    lookup, drop = column_lookup(side_columns), options.drop or ()
    reading = {name: getattr(options, name) for name in (*vars(LabelOptions()), *vars(InputOptions()))}
    types = {name: getattr(options, name) for name in ("categorical", "numeric", "text", "date_format")}
    data = densa.read(source, **reading, **types, drop=[name for name in drop if lookup.find(name) is None])
    _require_labels(data, source)
    _refuse_unused(data, options, source)
    if not side_columns:
        return data, None, None
    table = table_of(data)
    if table is None:
        raise InputError(f"--group and --time name a column, but {source} has no named columns. Leave them out.")
    names = table.columns.tolist()
    group = next(iter(find_columns(options.group, names, "to group by")), None)
    time = next(iter(find_columns(options.time, names, "to take the time from")), None)
    if group:
        data.groups = group_numbers(table[group])
        if n_alone := int(table[group].isna().sum()):
            data.notes.append(
                f"The group {quoted(group)} is empty in {counted(n_alone, 'row')}, each taken as a group of its own. "
                "If they belong with other rows, that flatters the score: fill them in."
            )
    unwanted = {group, *(names[at] for name in drop if (at := column_lookup(names).find(name)) is not None)} - {None}
    if data.kind == "table" and unwanted:
        data = _without(data, unwanted, source)
    return data, group, None if time is None else table[time]


def read_for_scoring(
    source: str,
    labels: LabelOptions,
    inputs: InputOptions,
    kind: Kind,
    group: str | None,
    as_written: Sequence[str],
    notes: Notes,
) -> tuple[Dataset, str]:
    """The rows of `source`, or of its test part if it has one, and a name for them.

    `as_written` names the columns whose spelling matters, though in this file they may hold only numbers.
    """
    data = densa.read(source, **vars(labels), **vars(inputs), categorical=as_written, as_table=kind == "table")
    _require_labels(data, source)
    notes.add_about(source, data.notes)
    name = source
    if data.test is not None and data.test.y is not None:
        data, name = replace(data.test, files=data.files), f"the test part of {source}"
    require_kind(data, kind, source)
    if group and (table := table_of(data)) is not None:
        position = column_lookup(table.columns.tolist()).find(group)
        data.groups = None if position is None else group_numbers(table.iloc[:, position])
    return data, name


def table_of(data: Dataset) -> Any:
    """The named columns of the rows: the inputs of a table, or what stands beside texts and images. May be None."""
    return data.X if hasattr(data.X, "columns") else data.ids


def files_of(data: Dataset) -> list[Path]:
    return [*data.files, *(data.X if data.kind == "image" and isinstance(data.X, list) else ())]


def repeated_identifiers(data: Dataset, identifiers: Sequence[str]) -> list[str]:
    """The columns that name something, such as a patient, that several rows are about."""
    table = table_of(data)
    columns = [] if table is None else table.columns
    names = [name for name in columns if name in identifiers or names_someone(name)]
    return [name for name in names if FEWEST_GROUPS <= table[name].nunique() < table[name].count()]


def _without(data: Dataset, columns: set[str | None], source: str) -> Dataset:
    """What is left may be no more than texts or image paths, so its kind is decided again."""
    stated: dict[str, Any] = {
        option: value if option == "date_format" else [name for name in value if name not in columns]
        for option, value in data.options.items()
    }
    folder = Path(source).expanduser().parent
    rest = table_dataset(data.X.drop(columns=list(columns)), TableOptions(**stated, labelled=False), source, folder, [])
    return replace(data, X=rest.X, kind=rest.kind, ids=rest.ids, column=rest.column, options=rest.options)


def _refuse_unused(data: Dataset, options: DataOptions, source: str) -> None:
    """A column that the user believes to be the target, or to be left out, must not silently be neither."""
    if data.column is not None or hasattr(data.X, "columns"):
        return
    is_another = data.target is None or (is_media(Path(source).expanduser()) and data.target != options.target)
    if options.target and is_another:
        raise InputError(f"{source} has no column or array named {quoted(options.target)}. Leave out --target.")
    given = [flag(name) for name in ("drop", "categorical", "numeric", "text") if getattr(options, name)]
    if given and data.kind != "table":
        raise InputError(f"{given[0]} names columns, but {source} holds {data.kind}s. Leave it out.")


def _require_labels(data: Dataset, source: str) -> None:
    if data.y is not None:
        return
    if (table := table_of(data)) is not None or data.column:
        names = [*([] if table is None else table.columns), *([data.column] if data.kind == "text" else [])]
        raise InputError(
            f"Which column of {source} holds the labels? Name it with --target, from: {listed(names, 40)}."
        )
    raise InputError(f"{source} has no labels. Give them with --labels FILE, --y-key NAME or --target POSITION.")
