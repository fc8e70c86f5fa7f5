"""Tables that come with their types: Parquet files, and pandas, polars and Arrow tables in memory."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from densa._util.limits import check_decompressed_size
from densa.errors import InputError
from densa.io.table.columns import unique_names


def is_frame(data: Any) -> bool:
    structured = isinstance(data, np.ndarray) and data.dtype.names is not None
    return structured or (hasattr(data, "columns") and hasattr(data, "__arrow_c_stream__"))


def to_pandas(data: Any) -> Any:
    """Any frame as a pandas one whose column names are unique strings. The caller's frame is left as it is."""
    if isinstance(data, np.ndarray):
        data = pd.DataFrame(data)
    elif not isinstance(data, pd.DataFrame):
        data = _from_arrow(data.to_arrow() if hasattr(data, "to_arrow") else pa.table(data))
    written = data.columns.tolist()
    names = unique_names(" ".join(map(str, name)) if isinstance(name, tuple) else name for name in written)
    return data if names == written else data.set_axis(names, axis=1)


def _from_arrow(table: Any) -> Any:
    for position, column in enumerate(table.schema):
        if pa.types.is_decimal(column.type):
            table = table.set_column(position, column.name, table.column(position).cast(pa.float64()))
        elif (
            pa.types.is_integer(column.type)
            and not table.schema.pandas_metadata
            and _would_round(table.column(position))
        ):
            table = table.set_column(position, column.name, table.column(position).cast(pa.string()))
        elif pa.types.is_dictionary(column.type):
            table = table.set_column(
                position, column.name, table.column(position).cast(pa.dictionary(pa.int32(), column.type.value_type))
            )
    return table.to_pandas(split_blocks=True, date_as_object=False)


def _would_round(integers: Any) -> bool:
    """With gaps, whole numbers that pandas did not write become floats, which changes a long identifier."""
    return bool(integers.null_count and (pc.max(integers).as_py() or 0) > 2**53)


def read_parquet(path: Path) -> Any:
    with _open_parquet(path) as file:
        return _with_index_as_columns(_from_arrow(file.read()))


def parquet_parts(path: Path, n_rows: int) -> Iterator[Any]:
    with _open_parquet(path) as file:
        for batch in file.iter_batches(n_rows):
            yield _with_index_as_columns(_from_arrow(pa.Table.from_batches([batch])))


def _open_parquet(path: Path) -> Any:
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(path)
    except pa.ArrowException:
        raise InputError(f"{path.name} is not a complete Parquet file. Write or download it again.") from None
    about = file.metadata
    stored = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
    check_decompressed_size(max(stored, 4 * about.num_rows * about.num_columns), path.name)
    return file


def _with_index_as_columns(frame: Any) -> Any:
    """A named index is a column that pandas set aside; an unnamed one only numbers the rows."""
    return to_pandas(frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True))
