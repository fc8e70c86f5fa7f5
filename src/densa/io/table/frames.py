"""Making pandas frames: from cells, and from the frames of polars, Arrow and NumPy."""

import re
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from densa._util.threads import has_all_cores
from densa.io.values.cells import EXACT_WHOLE, Cells, as_cells, is_one_of, is_text
from densa.io.values.spelling import tidy

# As pandas writes a list to CSV. Two numbers in brackets may be a range.
_WRITTEN_NUMBERS = re.compile(r"\[\s*([-+.\de]+[,\s]+){2,}[-+.\de]+\s*\]")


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
        if (
            pa.types.is_integer(field.type)
            and column.null_count
            and would_round(column)
            and not _is_nullable(table, field.name)
        ):
            dtype = pa.string()
        elif pa.types.is_dictionary(field.type):
            dtype = pa.dictionary(pa.int32(), field.type.value_type)
        else:
            continue
        table = table.set_column(position, field.name, column.cast(dtype))
    return table.to_pandas(
        split_blocks=True, use_threads=has_all_cores(), date_as_object=False, types_mapper=_kept_type
    )


def _kept_type(dtype: pa.DataType) -> pd.ArrowDtype | None:
    """A decimal may be an amount, a long identifier or a label, so it keeps its digits until that is known."""
    return pd.ArrowDtype(dtype) if pa.types.is_decimal(dtype) else None


def would_round(integers: pa.ChunkedArray) -> bool:
    """Whether whole numbers would change as floats, which is what a gap among them makes them."""
    return any(abs(end or 0) > EXACT_WHOLE for end in pc.min_max(integers).as_py().values())


def _is_nullable(table: pa.Table, name: str) -> bool:
    """Whether pandas wrote the column, and will restore it with a type that has gaps."""
    return any(column["field_name"] == name for column in (table.schema.pandas_metadata or {}).get("columns", ()))


def without_values(frame: pd.DataFrame, spellings: Sequence[str]) -> pd.DataFrame:
    """Empty the cells that hold one of the `spellings`, or a number that one of them is."""
    frame = frame.copy(deep=False) if spellings else frame
    for name, column in list(frame.items()) if spellings else ():
        if (rows := is_one_of(as_cells(column), spellings)).any():
            frame[name] = (column.convert_dtypes() if column.dtype.kind in "iu" else column).mask(rows)
    return frame


def spread_nested(frame: pd.DataFrame, kept: Collection[str] = ()) -> pd.DataFrame:
    """Give a column to each key of a column of dicts (`m.a`), and to each place in lists of numbers (`v[0]`)."""
    names = [name for name, dtype in frame.dtypes.items() if name not in kept and dtype.kind == "O"]
    spread = {name: part for name in names if (part := _spread(frame[name])) is not None}
    if not spread:
        return frame
    whole = pd.concat([spread.get(name, column) for name, column in frame.items()], axis=1)
    whole.attrs = frame.attrs
    return spread_nested(whole.set_axis(unique_names(whole.columns), axis=1), kept)


def _spread(column: pd.Series) -> pd.DataFrame | None:
    first = next((cell for cell in column.iloc[:20] if not pd.api.types.is_scalar(cell) or pd.notna(cell)), None)
    is_written = isinstance(first, str) and _WRITTEN_NUMBERS.fullmatch(first) is not None
    if not is_written and not isinstance(first, dict | list | tuple | np.ndarray):
        return None
    present = column.notna().to_numpy()
    cells = column[present].tolist()
    if all(isinstance(cell, dict) for cell in cells):
        part = pd.DataFrame(cells, dtype=object).add_prefix(f"{column.name}.")
    else:
        try:
            values = (
                np.array([cell[1:-1].replace(",", " ").split() for cell in cells], float)
                if is_written
                else np.array(cells)
            )
            values = values if values.dtype != object else values.astype(np.float64)
        except (ValueError, TypeError):
            return None
        if values.dtype.kind not in "biuf" or not values.size:
            return None
        values = values.reshape(len(cells), -1)
        part = pd.DataFrame(values, columns=[f"{column.name}[{at}]" for at in range(values.shape[1])])
    return part.set_axis(np.flatnonzero(present)).reindex(range(len(column))).set_axis(column.index)
