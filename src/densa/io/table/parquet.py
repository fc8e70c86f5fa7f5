"""Parquet files."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from densa._util.limits import check_decompressed_size
from densa.errors import InputError
from densa.io.table.frames import from_arrow, to_pandas


def read_parquet(path: Path) -> Any:
    with _open_parquet(path) as file:
        return _with_index_as_columns(from_arrow(file.read()))


def parquet_parts(path: Path, n_rows: int) -> Iterator[Any]:
    with _open_parquet(path) as file:
        for batch in file.iter_batches(n_rows):
            yield _with_index_as_columns(from_arrow(pa.Table.from_batches([batch])))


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
