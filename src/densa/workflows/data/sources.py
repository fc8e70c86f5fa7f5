"""Reading labelled data, to train on or to score on."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from densa._util.messages import counted, listed, quoted
from densa.encoding.base import Encoder
from densa.errors import InputError
from densa.io.dataset import Dataset, Kind
from densa.io.options import ReadOptions
from densa.io.reading import read_with
from densa.io.table.datasets import table_dataset
from densa.io.values.guess import names_someone
from densa.io.values.labels import Task
from densa.io.values.spelling import column_lookup, find_columns, fold
from densa.models.inputs import group_numbers, stated_types
from densa.workflows.kinds import KINDS
from densa.workflows.notes import Notes
from densa.workflows.options.common import DataOptions, InputOptions, LabelOptions, SourceOptions
from densa.workflows.options.parsing import flag, values_of

FEWEST_GROUPS = 10
"""An identifier with fewer different values than this is a category, such as a shop's number."""


def read_options(options: InputOptions, known: ReadOptions) -> ReadOptions:
    """Put the flags that say how to read on top of what is `known` already."""
    stated = values_of(SourceOptions if isinstance(options, LabelOptions) else InputOptions, options)
    no_header, header_row = stated.pop("no_header"), stated.pop("header_row")
    if no_header and header_row:
        raise InputError("--no-header and --header-row contradict each other. Leave out one.")
    stated["header"] = False if no_header else header_row
    stated = {name: value for name, value in stated.items() if value is not None}
    return replace(known, **stated, as_table=known.kind is not None and KINDS[known.kind].has_columns)


def read_for_training(
    source: str, options: DataOptions, task: Task | None
) -> tuple[Dataset, str | None, pd.Series | None]:
    """Read the rows, the name of the column that their groups came from, and their times.

    The columns of `--group` and `--time` are read even if they are dropped, and a group is never an input.
    """
    side_columns = [name for name in (options.group, options.time) if name]
    lookup, drop = column_lookup(side_columns), options.drop or ()
    types = {name: getattr(options, name) for name in ("categorical", "numeric", "text", "date_format")}
    dropped = [name for name in drop if lookup.find(name) is None]
    data = read_with(source, read_options(options, ReadOptions(**types, drop=dropped, task=task)))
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
    if isinstance(data.X, pd.DataFrame) and unwanted:
        data = _narrowed(data, data.X.drop(columns=list(unwanted)), source)
    return data, group, None if time is None else table[time]


def read_for_scoring(
    source: str, options: SourceOptions, known: ReadOptions, group: str | None, encoder: Encoder | None, notes: Notes
) -> tuple[Dataset, str]:
    """Read the rows of `source`, or of its test part if it has one, for `encoder`. Returns a name for them too."""
    # Spelling matters in these, though in this file they may hold only numbers: `1.10` is not the category `1.1`.
    as_written = [column.name for column in getattr(encoder, "columns", ()) if column.type in ("category", "text")]
    data = read_with(source, read_options(options, replace(known, as_written=as_written)))
    _require_labels(data, source)
    notes.add_about(source, data.notes)
    name = source
    if data.test is not None and data.test.y is not None:
        data, name = replace(data.test, files=data.files), f"the test part of {source}"
    require_kind(data, known.kind or data.kind, source)
    if group and (table := table_of(data)) is not None:
        position = column_lookup(table.columns.tolist()).find(group)
        data.groups = None if position is None else group_numbers(table.iloc[:, position])
    return data, name


def require_kind(data: Dataset, kind: Kind, source: str) -> None:
    """Refuse data of another kind than the model takes."""
    if data.kind != kind:
        remedy = "Give it data like its training data."
        if isinstance(data.X, pd.DataFrame):
            remedy = f"If a column holds the {KINDS[kind].column_holds} name it with --column."
        raise InputError(f"The model takes {KINDS[kind].noun}, but {source} holds {KINDS[data.kind].noun}. {remedy}")


def table_of(data: Dataset) -> pd.DataFrame | None:
    """Find the rows' named columns: the inputs of a table, or what stands beside texts and images."""
    return data.X if isinstance(data.X, pd.DataFrame) else data.ids


def files_of(data: Dataset) -> list[Path]:
    """List the files that the rows came from."""
    return [*data.files, *KINDS[data.kind].files(data.X)]


def suggest_group(data: Dataset, identifiers: Sequence[str]) -> list[str]:
    """Suggest `--group` if a column names something, such as a patient, that several rows are about."""
    table = table_of(data)
    for name, column in table.items() if table is not None and data.groups is None else ():
        if (name in identifiers or names_someone(name)) and FEWEST_GROUPS <= column.nunique() < column.count():
            return [
                f"The identifier {quoted(name)} repeats. If its rows are related, they flatter a validation score: "
                f"keep them together with --group {quoted(name, 200)}."
            ]
    return []


def _narrowed(data: Dataset, left: pd.DataFrame, source: str) -> Dataset:
    """What is left may be no more than texts or image paths, so its kind is decided again."""
    rest = table_dataset(left, ReadOptions(**stated_types(left), labelled=False), Path(source).expanduser(), [])
    return replace(data, X=rest.X, kind=rest.kind, ids=rest.ids, column=rest.column, options=rest.options)


def _refuse_unused(data: Dataset, options: DataOptions, source: str) -> None:
    """A column that the user believes to be the target, or to be left out, must not silently be neither."""
    if data.column is not None or isinstance(data.X, pd.DataFrame):
        return
    is_position = ReadOptions(target=options.target).target_is_position and re.fullmatch(r"x\d+", data.target or "")
    if options.target and fold(data.target or "") != fold(options.target) and not is_position:
        raise InputError(f"{source} has no column or array named {quoted(options.target)}. Leave out --target.")
    given = [flag(name) for name in ("drop", "categorical", "numeric", "text") if getattr(options, name)]
    if given and not KINDS[data.kind].has_columns:
        raise InputError(f"{given[0]} names columns, but {source} holds {KINDS[data.kind].noun}. Leave it out.")


def _require_labels(data: Dataset, source: str) -> None:
    if data.y is not None:
        return
    if (table := table_of(data)) is not None or data.column:
        names = [*([] if table is None else table.columns), *KINDS[data.kind].column_outside_ids(data)]
        raise InputError(
            f"Which column of {source} holds the labels? Name it with --target, from: {listed(names, 40)}."
        )
    raise InputError(f"{source} has no labels. Give them with --labels FILE, --y-key NAME or --target POSITION.")
