"""Gathering blocks of text into a frame, with the columns that are plainly numbers stored as numbers."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from densa.io.cells import Cells, as_mask, is_text, sample, values_only
from densa.io.numbers import cast_to_float, shown_mark
from densa.io.spelling import tidy

Blocks = Callable[[], Iterable[list[Any]]]

_ZERO, _NINE = b"09"


def unique_names(names: Iterable[object]) -> list[str]:
    """Tidy column names. A blank one is named by its position, as pandas does, and a repeat gets a number."""
    unique: dict[str, None] = {}
    for position, written in enumerate(names):
        name = base = tidy(str(written)) or f"Unnamed: {position}"
        copy = 1
        while name in unique:
            copy += 1
            name = f"{base} ({copy})"
        unique[name] = None
    return list(unique)


def as_frame(names: Sequence[str], columns: Iterable[Cells]) -> Any:
    """A frame that shares the columns' memory."""
    arrays = (pd.array(cells.cast(pa.large_string()), dtype="str") if is_text(cells) else cells for cells in columns)
    return pd.DataFrame(dict(zip(names, arrays, strict=True)), copy=False)


class _Column:
    """Holds numbers for as long as every cell is one, and no reader could take it for another."""

    def __init__(self, is_text: bool, point_in_doubt: bool) -> None:
        self.is_text, self.lost_text = is_text, False
        self.chunks: list[Any] = []
        self._point_in_doubt = point_in_doubt
        self._bytes = bytearray()  # Grows in place, where joining arrays at the end would need twice the memory.
        self._whole = True

    def add(self, strings: Any) -> None:
        values = None if self.is_text else self._numbers(strings)
        if values is not None:
            self._bytes += memoryview(values).cast("B")
            return
        if not self.is_text:
            self.is_text, self.lost_text, self._bytes = True, bool(self._bytes), bytearray()
        if not self.lost_text:
            self.chunks.append(strings.cast(pa.large_string()))

    def _numbers(self, strings: Any) -> NDArray[np.float64] | None:
        values = cast_to_float(strings)
        if values is None:
            strings = values_only(strings)
            values = cast_to_float(strings)
        if values is None or _starts_with_zeros(strings):
            return None
        self._whole = self._whole and bool(
            pc.all(pc.ascii_is_decimal(pc.ascii_ltrim(strings, "-"))).as_py() is not False
        )
        long = np.abs(values) >= 2**53
        if long.any() and as_mask(pc.ascii_is_decimal(strings.filter(long))).any():
            return None
        if self._point_in_doubt and not self._whole:
            self._point_in_doubt = shown_mark(sample(strings, 100)) != "."
            return None if self._point_in_doubt else values
        return values

    def cells(self) -> Cells:
        if self.is_text:
            return pa.chunked_array(self.chunks, pa.large_string())
        values = np.frombuffer(self._bytes, np.float64)
        if self._whole and not np.isnan(values).any():
            values.view(np.int64)[:] = values.astype(np.int64)
            return values.view(np.int64)
        return values


def _starts_with_zeros(strings: Any) -> bool:
    """Whether a cell starts like 007. This reads Arrow's buffers, since a pattern would cost more than the parsing."""
    _, offset_buffer, data_buffer = strings.buffers()
    if data_buffer is None:
        return False
    offsets = np.frombuffer(offset_buffer, np.int32, len(strings) + 1, 4 * strings.offset)
    starts = offsets[:-1][np.diff(offsets) > 1]
    data = np.frombuffer(data_buffer, np.uint8)
    second = data.take(starts[data.take(starts) == _ZERO] + 1)
    return bool(((second >= _ZERO) & (second <= _NINE)).any())


def gather(names: Sequence[str], blocks: Blocks, *, as_text: Collection[str], point_in_doubt: bool) -> Any:
    """Join the blocks into a frame. `point_in_doubt` says that 1.234 might be a thousand and more."""
    columns = [_Column(name in as_text, point_in_doubt) for name in names]
    for block in blocks():
        for column, strings in zip(columns, block, strict=True):
            if len(strings):
                column.add(strings)
    # A column that turned out late to be text needs its early cells again, as they were written.
    lost = [position for position, column in enumerate(columns) if column.lost_text]
    for block in blocks() if lost else ():
        for position in lost:
            columns[position].chunks.append(block[position].cast(pa.large_string()))
    return as_frame(names, (column.cells() for column in columns))
