"""Parquet and Feather files, which Arrow reads."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa

from densa._util.limits import check_decompressed_size
from densa._util.threads import has_all_cores
from densa.io.folders import walk
from densa.io.options import ReadOptions
from densa.io.table.frames import from_arrow, to_pandas

_PART_ROWS = 50_000
# In nanoseconds, Arrow's default, Spark's 9999-12-31 overflows.
_INT96_UNIT = "us"


def read_parquet(path: Path, options: ReadOptions, notes: list[str]) -> pd.DataFrame:
    """Read a whole file."""
    with _open_parquet(path) as file:
        return _as_frame(file.read(use_threads=has_all_cores()))


def parquet_parts(path: Path) -> Iterator[pd.DataFrame]:
    """Read a file a part at a time."""
    with _open_parquet(path) as file:
        if not file.metadata.num_rows:
            yield _as_frame(file.read())
        for batch in file.iter_batches(_PART_ROWS, use_threads=has_all_cores()):
            yield _as_frame(pa.Table.from_batches([batch]))


def is_parquet_folder(path: Path) -> bool:
    """Whether most of the files in a folder are Parquet."""
    return path.is_dir() and any(path.glob("**/*.parquet")) and 2 * len(parquet_files(path)) >= len(_visible(path))


def parquet_files(folder: Path) -> list[Path]:
    """List the Parquet files at any depth in a folder."""
    return [file for file in _visible(folder) if file.suffix == ".parquet"]


def _visible(folder: Path) -> list[Path]:
    """Spark starts the names of its own records, and of unfinished parts, with an underscore."""
    return [folder.joinpath(*place) for place in walk(folder) if not any(name[0] == "_" for name in place)]


def read_parquet_files(files: list[Path], folder: Path) -> pd.DataFrame:
    """Read the parts of one table. A folder named like `year=2024` gives a column."""
    import pyarrow.dataset

    form = pyarrow.dataset.ParquetFileFormat(coerce_int96_timestamp_unit=_INT96_UNIT)
    about = {"format": form, "partitioning": "hive", "partition_base_dir": folder.as_posix()}
    parts = pyarrow.dataset.dataset(names := [file.as_posix() for file in files], **about)
    check_decompressed_size(sum(_size(part.metadata) for part in parts.get_fragments()), folder.name)
    schemas = [parts.schema, *(part.physical_schema for part in parts.get_fragments())]
    schema = pa.unify_schemas(schemas, promote_options="permissive")
    return _as_frame(pyarrow.dataset.dataset(names, schema, **about).to_table(use_threads=has_all_cores()))


def read_feather(path: Path, options: ReadOptions, notes: list[str]) -> pd.DataFrame:
    """Read a file in Arrow's own format."""
    import pyarrow.dataset

    file = pyarrow.dataset.dataset(path, format="feather")
    check_decompressed_size(4 * file.count_rows() * len(file.schema), path.name)
    return _as_frame(file.to_table(use_threads=has_all_cores()))


def _open_parquet(path: Path) -> "pa.parquet.ParquetFile":
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(path, coerce_int96_timestamp_unit=_INT96_UNIT)
    check_decompressed_size(_size(file.metadata), path.name)
    return file


def _size(about: "pa.parquet.FileMetaData") -> int:
    stored = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
    return int(max(stored, 4 * about.num_rows * about.num_columns))


def _as_frame(table: pa.Table) -> pd.DataFrame:
    """A named index is a column that pandas set aside; an unnamed one only numbers the rows."""
    frame = from_arrow(table)
    return to_pandas(frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True))
