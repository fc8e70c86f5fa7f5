"""What every reader is told."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from numpy.typing import ArrayLike

from densa.io.table.datasets import TableOptions

Labels: TypeAlias = str | os.PathLike[str] | ArrayLike | None
"""A file of labels, or the labels themselves."""


@dataclass(frozen=True, kw_only=True)
class ReadOptions(TableOptions):
    """The arguments of `read` and `read_parts`, which describe them."""

    sheet: str | int | None = None
    x_key: str | None = None
    y_key: str | None = None
    labels: Labels = None
    ordered_labels: str | Sequence[str] | None = None
    names: Sequence[str] = ()

    @property
    def has_labels(self) -> bool:
        return self.labels is not None or self.ordered_labels is not None
