"""Making pandas frames: from cells, and from the frames of polars, Arrow and NumPy."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from densa.io.values.cells import Cells, is_text
from densa.io.values.spelling import tidy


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


def as_frame(names: Sequence[str], columns: Iterable[Cells]) -> pd.DataFrame:
    """Make a frame that shares the columns' memory."""
    arrays = (pd.array(cells.cast(pa.large_string()), dtype="str") if is_text(cells) else cells for cells in columns)
    return pd.DataFrame(dict(zip(names, arrays, strict=True)), copy=False)


def is_frame(data: object) -> bool:
    """Whether `data` is a table with named columns: pandas', polars', Arrow's, or a structured array."""
    structured = isinstance(data, np.ndarray) and data.dtype.names is not None
    return structured or (hasattr(data, "columns") and hasattr(data, "__arrow_c_stream__"))


def to_pandas(data: object) -> pd.DataFrame:
    """Convert any frame to a pandas one whose column names are unique strings. The caller's frame is left as it is."""
    if isinstance(data, np.ndarray | pd.DataFrame):
        frame = pd.DataFrame(data) if isinstance(data, np.ndarray) else data
    else:
        frame = from_arrow(data.to_arrow() if hasattr(data, "to_arrow") else pa.table(data))
    written = frame.columns.tolist()
    names = unique_names(" ".join(map(str, name)) if isinstance(name, tuple) else name for name in written)
    return frame if names == written else frame.set_axis(names, axis=1)


def from_arrow(table: pa.Table) -> pd.DataFrame:
    """Convert an Arrow table, first casting the columns that pandas would refuse or change."""
    for position, (field, column) in enumerate(zip(table.schema, table.columns, strict=True)):
        if pa.types.is_decimal(field.type):
            dtype = pa.float64()
        elif pa.types.is_integer(field.type) and not table.schema.pandas_metadata and _would_round(column):
            dtype = pa.string()
        elif pa.types.is_dictionary(field.type):
            dtype = pa.dictionary(pa.int32(), field.type.value_type)
        else:
            continue
        table = table.set_column(position, field.name, column.cast(dtype))
    return table.to_pandas(split_blocks=True, date_as_object=False)


def _would_round(integers: pa.ChunkedArray) -> bool:
    """With gaps, whole numbers that pandas did not write become floats, which changes a long identifier."""
    return bool(integers.null_count and (pc.max(integers).as_py() or 0) > 2**53)
