"""All that comes before training: reading the data, settling the task, and making sure the test rows can be scored."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from densa._util.messages import counted, listed, quoted, silenced
from densa._util.types import Array
from densa.encoding.table.encoder import TableEncoder
from densa.errors import DataWarning, InputError
from densa.io.dataset import Dataset
from densa.io.options import ReadOptions
from densa.io.values.cells import distinct
from densa.io.values.labels import Task, as_numbers, check_repeats, infer_task
from densa.models.heads import ClassHead
from densa.workflows.data.sources import read_for_scoring, read_for_training
from densa.workflows.kinds import KINDS
from densa.workflows.notes import Notes
from densa.workflows.options.common import DataOptions, RecipeOptions


@dataclass(frozen=True)
class Prepared:
    """Everything that training needs from the files.

    Attributes
    ----------
    train : its `y` suits `task`, and its `groups` are those of `--group` if that was given
    reason : why the task is what it is, as a clause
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
    times: pd.Series | None


def prepare(source: str, options: DataOptions, notes: Notes) -> Prepared:
    """Read and check the data, so that a fault in the test rows shows now and not after an hour of training."""
    if (options.test_labels or options.test_sheet) and not options.test:
        raise InputError("--test-labels and --test-sheet are about the data of --test, which was not given. Add it.")
    if options.test and options.labels and not options.test_labels:
        raise InputError("--labels labels only the training data. Give the labels of --test with --test-labels FILE.")
    stated = _stated_task(options)
    train, group, times = read_for_training(source, options, stated[0] if stated else None)
    task, reason = stated or _task(train)
    if stated and task == "classification":
        check_repeats(np.asarray(train.y))
    of_target = f" of {quoted(train.target)}" if train.target else ""
    notes.announce(f"{task.capitalize()}{of_target} on {counted(len(train), 'row')}, because {reason}.")
    notes.add(*train.notes)
    train.y = _targets(np.asarray(train.y), task)

    test, test_name = train.test, f"the test part of {source}"
    if options.test:
        if test is not None:
            notes.add(f"The test part of {source} is not used, because --test was given.")
        test, test_name = _read_test(options.test, train, task, group, options, notes)
    elif test is not None and test.y is None:
        notes.add(f"The test part of {source} has no labels, so it can't be scored.")
        test = None
    if test is not None:
        with about_test(test_name):
            _check_labels(train.y, np.asarray(test.y), task)
    return Prepared(train, task, reason, test, test_name, group, times)


@contextmanager
def about_test(name: str) -> Iterator[None]:
    """Name the test data in errors, since the encoders' messages don't say which file is at fault."""
    try:
        yield
    except InputError as error:
        raise InputError(f"Can't score on {name}. {error}") from None


def _stated_task(options: DataOptions) -> tuple[Task, str] | None:
    if options.task:
        return "regression" if options.task == "regression" else "classification", "--task says so"
    if isinstance(options, RecipeOptions) and options.loss:
        return "regression", f"--loss {options.loss} is for that"
    return None


def _task(data: Dataset) -> tuple[Task, str]:
    if data.ids is not None and data.column is None and "path" in data.ids:
        return "classification", f"the {KINDS[data.kind].noun} lie in a folder per class"
    return infer_task(np.asarray(data.y), data.target, is_table=KINDS[data.kind].has_columns)


def _targets(y: Array, task: Task) -> Array:
    """Regression targets as floats. Classes stay as they are, but the estimators take one such as 0.5 as text."""
    if task == "regression":
        return as_numbers(y)
    if y.ndim == 1 and y.dtype.kind == "f" and (y != np.round(y)).any():
        names, codes = distinct(y)
        y = np.array(names, dtype=object)[codes]
    return np.asarray(y)


def _read_test(
    source: str, train: Dataset, task: Task, group: str | None, options: DataOptions, notes: Notes
) -> tuple[Dataset, str]:
    """A table is tried on an encoder that is then thrown away."""
    encoder = None
    if isinstance(train.X, pd.DataFrame):
        encoder = TableEncoder(**train.options)
        encoder.fit_transform(train.X)
    in_order = None if options.test_labels else options.ordered_labels
    where = replace(options, target=train.target, labels=options.test_labels, ordered_labels=in_order)
    where = replace(where, column=train.column, sheet=options.test_sheet or options.sheet, header_row=None)
    names = train.X.columns.tolist() if isinstance(train.X, pd.DataFrame) else [*filter(None, [train.column])]
    known = ReadOptions(names=names, kind=train.kind, task=task, conventions=train.conventions)
    test, name = read_for_scoring(source, where, known, group, encoder, notes)
    with about_test(name), silenced(DataWarning):
        if encoder:
            encoder.transform(test.X)
        elif KINDS[train.kind].has_columns and (found := np.shape(test.X)[1]) != (wanted := np.shape(train.X)[1]):
            raise InputError(f"It has {found:,} columns, and the training data has {wanted:,}.")
    return test, name


def _check_labels(known: Array, new: Array, task: Task) -> None:
    if task == "regression":
        as_numbers(new)
    elif known.ndim == 1:
        classes = list(dict.fromkeys(known.tolist()))
        if (ClassHead(np.array(classes, dtype=object)).encode(new) < 0).all():
            raise InputError(f"None of its labels is among the training data's: {listed(classes)}.")
