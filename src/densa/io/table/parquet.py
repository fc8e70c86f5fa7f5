"""Parquet files."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa

from densa._util.limits import check_decompressed_size
from densa.errors import InputError
from densa.io.options import ReadOptions
from densa.io.table.frames import from_arrow, to_pandas

_PART_ROWS = 50_000


def read_parquet(path: Path, options: ReadOptions, notes: list[str]) -> pd.DataFrame:
    """Read a whole file."""
    with _open_parquet(path) as file:
        return _as_frame(file.read())


def parquet_parts(path: Path, options: ReadOptions, notes: list[str]) -> Iterator[pd.DataFrame]:
    """Read a file a part at a time."""
    with _open_parquet(path) as file:
        for batch in file.iter_batches(_PART_ROWS):
            yield _as_frame(pa.Table.from_batches([batch]))


def _open_parquet(path: Path) -> "pa.parquet.ParquetFile":
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(path)
    except pa.ArrowException:
        raise InputError(f"{path.name} is not a complete Parquet file. Write or download it again.") from None
    about = file.metadata
    stored = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
    check_decompressed_size(max(stored, 4 * about.num_rows * about.num_columns), path.name)
    return file


def _as_frame(table: pa.Table) -> pd.DataFrame:
    """A named index is a column that pandas set aside; an unnamed one only numbers the rows."""
    frame = from_arrow(table)
    return to_pandas(frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True))
