"""Gathering blocks of text into a frame, with the columns that are plainly numbers stored as numbers."""

import re
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from densa.io.table.delimited import DECIMAL, TEXT, WHOLE, Delimited
from densa.io.table.frames import as_frame
from densa.io.values.cells import Cells, is_text, sample, values_only
from densa.io.values.numbers import cast_to_float, has_leading_zeros, shown_mark

_PLAIN_NUMBER = re.compile(r"-?\d+(\.\d+(?:[eE][-+]?\d+)?)?")


class _Column:
    """Holds numbers for as long as every cell is one, and no reader could take it for another."""

    def __init__(self, first: str, is_text: bool, point_in_doubt: bool, capacity: int) -> None:
        self.is_text, self.lost_text = is_text, False
        self.chunks: list[Any] = []
        self.expected = TEXT
        if not is_text and (number := _PLAIN_NUMBER.fullmatch(first)):
            self.expected = WHOLE if not number[1] else TEXT if point_in_doubt else DECIMAL
        self._point_in_doubt = point_in_doubt
        # Pages that are never written cost nothing, while joining blocks at the end would need twice the memory.
        self._values: NDArray[Any] = np.empty(capacity, np.float64 if self.expected is DECIMAL else np.int64)
        self._size, self._is_empty = 0, True

    def add(self, cells: Cells) -> None:
        was_empty = self._is_empty
        self._is_empty = was_empty and is_text(cells) and cells.null_count == len(cells)
        values = None if self.is_text else self._numbers(cells) if is_text(cells) else cells
        if values is not None:
            self._append(values)
            return
        if not self.is_text:
            self.is_text, self.lost_text, self.expected, self._values = True, not was_empty, TEXT, np.empty(0)
            self.chunks.append(pa.nulls(self._size, TEXT))
        # Blocks are parsed ahead, so one may still arrive as numbers.
        self.lost_text = self.lost_text or not is_text(cells)
        if not self.lost_text:
            self.chunks.append(cells)

    def _numbers(self, strings: Any) -> NDArray[Any] | None:
        if (values := cast_to_float(strings)) is None:
            if cast_to_float(values_only(strings[:8])) is None:
                return None
            values = cast_to_float(strings := values_only(strings))
        if values is None or strings.null_count == len(strings):
            return values
        if has_leading_zeros(strings):
            return None
        if pc.all(pc.ascii_is_decimal(pc.ascii_ltrim(strings, "-"))).as_py():
            self.expected = DECIMAL if self.expected is DECIMAL else WHOLE
            return (
                None if (np.abs(values) >= 2**53).any() else values if strings.null_count else values.astype(np.int64)
            )
        if self._point_in_doubt and shown_mark(sample(strings, 100)) != ".":
            return None
        self.expected, self._point_in_doubt = DECIMAL, False
        return values

    def _append(self, values: NDArray[Any]) -> None:
        end, stored = self._size + len(values), self._values
        dtype = stored.dtype if stored.dtype == values.dtype else np.dtype(np.float64)
        if end > len(stored) or dtype != stored.dtype:
            self._values = np.empty(len(stored) if end <= len(stored) else 2 * end, dtype)
            self._values[: self._size] = stored[: self._size]
        self._values[self._size : end], self._size = values, end

    def cells(self) -> Cells:
        return pa.chunked_array(self.chunks, pa.large_string()) if self.is_text else self._values[: self._size]


def gather(table: Delimited, names: Sequence[str], as_text: Collection[str]) -> Any:
    """Read a whole file into a frame."""
    point_in_doubt, capacity = table.may_have_decimal_commas, int(1.2 * table.estimated_rows)
    first = table.first_row + [""] * len(names)
    columns = [_Column(first[at], name in as_text, point_in_doubt, capacity) for at, name in enumerate(names)]
    for block in table.blocks(lambda: [column.expected for column in columns]):
        for column, cells in zip(columns, block, strict=True):
            if len(cells):
                column.add(cells)
    # A column that turned out late to be text needs its early cells again, as they were written.
    lost = {position: column for position, column in enumerate(columns) if column.lost_text}
    for column in lost.values():
        column.chunks.clear()
    for block in table.blocks() if lost else ():
        for position, column in lost.items():
            column.chunks.append(block[position])
    return as_frame(names, (column.cells() for column in columns))
