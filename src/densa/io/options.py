"""What every reader is told."""

import codecs
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import Literal, TypeAlias

from numpy.typing import ArrayLike

from densa._util.messages import argument, listed, quoted
from densa.errors import InputError
from densa.io.dataset import Conventions, Kind, Names, StatedTypes
from densa.io.values.spelling import column_lookup, find_columns, name_key

Labels: TypeAlias = str | os.PathLike[str] | ArrayLike | None
"""A file of labels, or the labels themselves."""
Missing: TypeAlias = Sequence[str | float] | str | float | None

COLUMN_TYPES = {"categorical": "categories", "numeric": "numbers", "text": "text"}

_TARGET_NAMES = ("target", "label", "labels", "class")
_POSITION = re.compile(r"-?\d{1,3}")


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The arguments of `read`, which describes them, and what a model knows about data like its own.

    Attributes
    ----------
    names : the model's input columns, in their order
    as_written : those whose spelling matters to it, though in this file they may hold only numbers
    kind, task : the model's, or the task that the user stated
    conventions : how the training data was written
    """

    target: str | int | None = None
    drop: Names = None
    categorical: Names = None
    numeric: Names = None
    text: Names = None
    date_format: str | None = None
    sheet: str | int | None = None
    column: str | None = None
    as_table: bool = False
    x_key: str | None = None
    y_key: str | None = None
    labels: Labels = None
    ordered_labels: str | Sequence[str] | None = None
    labelled: bool = True
    encoding: str | None = None
    header: bool | int | None = None
    missing: Missing = None

    names: Sequence[str] = ()
    as_written: Sequence[str] = ()
    kind: Kind | None = None
    task: Literal["classification", "regression"] | None = None
    conventions: Conventions = field(default_factory=Conventions)

    def __post_init__(self) -> None:
        header = self.header
        if not (header is None or isinstance(header, bool) or (isinstance(header, Integral) and header >= 1)):
            raise InputError(f"header is {header!r}. Give its line's number, from 1, or False if there is none.")
        try:
            "".encode(codecs.lookup(self.encoding or "ascii").name)
        except (LookupError, TypeError, ValueError):
            raise InputError(
                f"{argument('encoding')} is {quoted(self.encoding)}. Give one such as utf-8, cp1252 or shift_jis."
            ) from None

    @property
    def has_labels(self) -> bool:
        return self.labels is not None or self.ordered_labels is not None

    @property
    def missing_spellings(self) -> list[str]:
        """What stands for a missing value besides the usual spellings: as stated now, and in training."""
        stated = [self.missing] if isinstance(self.missing, str | int | float) else self.missing
        return list(dict.fromkeys([*self.conventions.missing, *map(str, () if stated is None else stated)]))

    @property
    def target_is_position(self) -> bool:
        return _POSITION.fullmatch(str(self.target)) is not None

    @property
    def expected_names(self) -> list[str]:
        """The names that the header should hold, by what the user said and the model knows."""
        target = None if self.target is None or self.target_is_position else str(self.target)
        return [name for name in (target, self.column, *self.names) if name]

    @cached_property
    def expected_keys(self) -> set[str]:
        return set(map(name_key, self.expected_names))

    @property
    def expects_no_header(self) -> bool:
        """Whether the model's training data had none."""
        return bool(self.names) and all(re.fullmatch(r"x\d+", name) for name in self.names)

    def find_target(self, names: Sequence[str]) -> str | None:
        """Find the target by name, else by position; or with no target given, the column that is named as such."""
        lookup = column_lookup(names)
        if self.target is None:
            found = [at for name in _TARGET_NAMES if self.labelled and (at := lookup.find(name)) is not None]
            return names[found[0]] if len(found) == 1 else None
        wanted, position = str(self.target), lookup.find(str(self.target))
        if position is not None:
            return names[position]
        if not self.labelled:
            return None
        if wanted.removeprefix("-").isdecimal() and -len(names) <= int(wanted) < len(names):
            return names[int(wanted)]
        raise InputError(f"No column named {quoted(wanted)}. Choose the target from: {listed(names, 40)}.")

    @property
    def for_array(self) -> StatedTypes:
        """The encoder's options for an array, whose columns are x0, x1 and so on, and none is dropped in reading."""
        stated = {name: getattr(self, name) for name in ("drop", *COLUMN_TYPES, "date_format")}
        return {name: value for name, value in stated.items() if value}

    def kept_as_text(self, names: Sequence[str]) -> set[str]:
        """List the columns whose exact spelling matters."""
        if not self.labelled or self.conventions.decimal == ",":
            return set(names)
        categories = find_columns(self.categorical, names, "to read as categories")
        keys = set(map(name_key, self.as_written))
        categories += [name for name in names if keys and name_key(name) in keys]
        return {*categories, *find_columns(self.text, names, "to read as text"), self.find_target(names) or ""}
