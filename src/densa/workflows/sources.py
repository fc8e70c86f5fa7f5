"""Reading labelled data for a job: what to train on, what to score on, and which task the labels set."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import densa
from densa.errors import InputError
from densa.io.cells import counted, distinct, listed, quoted
from densa.io.dataset import Dataset, Kind
from densa.io.guess import is_id_name
from densa.io.labels import Task, as_numbers, infer_task
from densa.io.spelling import column_lookup, find_columns
from densa.io.table import TableOptions, table_dataset
from densa.models.inputs import group_numbers
from densa.workflows.model import as_kind
from densa.workflows.notes import Notes
from densa.workflows.options import DataOptions, InputOptions, LabelOptions

FEWEST_GROUPS = 10
"""An identifier with fewer different values than this is a category, such as a shop's number."""


@dataclass(frozen=True)
class Prepared:
    """Everything that training needs from the files.

    Attributes
    ----------
    train : its `y` suits `task`, and its `groups` are those of `--group` if that was given
    test, test_name : the rows to score on, and how to refer to them
    group : the column that the groups came from
    times : the column of `--time`
    """

    train: Dataset
    task: Task
    reason: str
    test: Dataset | None
    test_name: str
    group: str | None
    times: Any

    @property
    def files(self) -> list[Path]:
        return [path for data in (self.train, self.test) if data is not None for path in files_of(data)]


def prepare(source: str, options: DataOptions, notes: Notes) -> Prepared:
    """Read the training data and the test data, and settle the task."""
    if options.test_labels and not options.test:
        raise InputError("--test-labels labels the data of --test, which was not given. Give both, or neither.")
    train, group, times = _read_training(source, options)
    task, reason = _task(train, options.task, source)
    of_target = f" of {quoted(train.target)}" if train.target else ""
    notes.announce(f"{task.capitalize()}{of_target} on {counted(len(train), 'row')}, because {reason}.")
    notes.add(*train.notes)
    train.y = targets_for(task, train.y)

    test, test_name = train.test, f"the test part of {source}"
    if options.test:
        if test is not None:
            notes.add(f"The test part of {source} is not used, because --test was given.")
        as_written = [name for option in ("categorical", "text") for name in train.options.get(option, ())]
        labels = LabelOptions(train.target, options.test_labels, options.ordered_labels, options.y_key)
        inputs = InputOptions(options.x_key, options.sheet, train.column)
        test, test_name = read_for_scoring(options.test, labels, inputs, train.kind, group, as_written, notes)
    elif test is not None and test.y is None:
        notes.add(f"The test part of {source} has no labels, so it can't be scored.")
        test = None
    return Prepared(train, task, reason, test, test_name, group, times)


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
    data = densa.read(source, **vars(labels), **vars(inputs), categorical=as_written)
    _require_labels(data, source)
    notes.add_about(source, data.notes)
    name = source
    if data.test is not None and data.test.y is not None:
        data, name = replace(data.test, files=data.files), f"the test part of {source}"
    data = as_kind(data, kind, source)
    if group and (table := table_of(data)) is not None:
        position = column_lookup(table.columns.tolist()).find(group)
        data.groups = None if position is None else group_numbers(table.iloc[:, position])
    return data, name


def targets_for(task: Task, y: Any) -> NDArray[Any]:
    """Amounts as floats. Classes stay as they are, except that the estimators take a class such as 0.5 as text."""
    if task == "regression":
        return as_numbers(y)
    if y.ndim == 1 and y.dtype.kind == "f" and (y != np.round(y)).any():
        names, codes = distinct(y)
        return np.array(names, dtype=object)[codes]
    return np.asarray(y)


def table_of(data: Dataset) -> Any:
    """The named columns of the rows: the inputs of a table, or what stands beside texts and images. May be None."""
    return data.X if hasattr(data.X, "columns") else data.ids


def files_of(data: Dataset) -> list[Path]:
    return [*data.files, *(data.X if data.kind == "image" and isinstance(data.X, list) else ())]


def repeated_identifiers(data: Dataset, identifiers: Sequence[str]) -> list[str]:
    """The columns that name something, such as a patient, that several rows are about."""
    table = table_of(data)
    names = [name for name in ([] if table is None else table.columns) if name in identifiers or is_id_name(name)]
    return [name for name in names if FEWEST_GROUPS <= table[name].nunique() < table[name].count()]


def _read_training(source: str, options: DataOptions) -> tuple[Dataset, str | None, Any]:
    """The columns of `--group` and `--time` are read even if they are dropped, and a group is never an input."""
    side_columns = [name for name in (options.group, options.time) if name]
    lookup, drop = column_lookup(side_columns), options.drop or ()
    reading = {name: getattr(options, name) for name in (*vars(LabelOptions()), *vars(InputOptions()))}
    types = {name: getattr(options, name) for name in ("categorical", "numeric", "text", "date_format")}
    data = densa.read(source, **reading, **types, drop=[name for name in drop if lookup.find(name) is None])
    _require_labels(data, source)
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
    unwanted = {group, *(names[at] for name in drop if (at := column_lookup(names).find(name)) is not None)} - {None}
    if data.kind == "table" and unwanted:
        data = _without(data, unwanted, source)
    return data, group, None if time is None else table[time]


def _without(data: Dataset, columns: set[str | None], source: str) -> Dataset:
    """What is left may be no more than texts or image paths, so its kind is decided again."""
    stated = {
        option: value if option == "date_format" else [name for name in value if name not in columns]
        for option, value in data.options.items()
    }
    folder = Path(source).expanduser().parent
    rest = table_dataset(data.X.drop(columns=list(columns)), TableOptions(**stated, labelled=False), source, folder, [])
    return replace(data, X=rest.X, kind=rest.kind, ids=rest.ids, column=rest.column, options=rest.options)


def _require_labels(data: Dataset, source: str) -> None:
    if data.y is not None:
        return
    if (table := table_of(data)) is not None or data.column:
        names = [*([] if table is None else table.columns), *([data.column] if data.kind == "text" else [])]
        raise InputError(
            f"Which column of {source} holds the labels? Name it with --target, from: {listed(names, 40)}."
        )
    raise InputError(f"{source} has no labels. Give them with --labels FILE, --y-key NAME or --target POSITION.")


def _task(data: Dataset, stated: str | None, source: str) -> tuple[Task, str]:
    if stated:
        return "regression" if stated == "regression" else "classification", "--task says so"
    if data.ids is not None and data.column is None and Path(source).expanduser().is_dir():
        return "classification", f"the {data.kind}s lie in a folder per class"
    return infer_task(data.y)
