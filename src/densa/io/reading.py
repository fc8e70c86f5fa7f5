"""`densa.read`: from a source of any sort to a `Dataset`."""

import gzip
import os
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from densa.errors import InputError
from densa.io import samples
from densa.io.array.datasets import array_dataset, load_labels
from densa.io.array.numpy_files import unmasked
from densa.io.dataset import Dataset, Names
from densa.io.formats import find_format
from densa.io.options import Labels, ReadOptions
from densa.io.pipes import as_file
from densa.io.table.datasets import table_dataset
from densa.io.table.frames import is_frame, to_pandas


def read(
    source: object,
    target: str | int | None = None,
    *,
    drop: Names = None,
    categorical: Names = None,
    numeric: Names = None,
    text: Names = None,
    date_format: str | None = None,
    sheet: str | int | None = None,
    column: str | None = None,
    as_table: bool = False,
    x_key: str | None = None,
    y_key: str | None = None,
    labels: Labels = None,
    ordered_labels: Sequence[str] | None = None,
    labelled: bool = True,
) -> Dataset:
    """Read a table, images or texts.

    Parameters
    ----------
    source : a file, folder or pipe; `"sample:NAME"` or `"openml:NAME"`; a pandas or polars frame; or a NumPy array
    target : the column to predict, by name or else by position (0 is the first, -1 the last). By default it is the
        column named target, label or class; with no such column, `y` is None
    drop : columns to leave out
    categorical, numeric, text : columns whose type is not to be guessed
    date_format : how dates are written, such as `"%d/%m/%Y"`
    sheet : a workbook's sheet, by name or by number from 1
    column : a table's column of texts or image paths, to be the only input
    as_table : keep a table as a table, even if it holds image paths or only texts
    x_key, y_key : the arrays of inputs and labels in a .npz or HDF5 file
    labels : a file of labels, one for each line of a text file or row of an array
    ordered_labels : the labels of equal blocks of lines
    labelled : False reads for prediction: `y` is None, no row is dropped, and a CSV file's cells stay as written
    """
    stated = target, drop, categorical, numeric, text, date_format, column, as_table, labelled
    options = ReadOptions(*stated, sheet=sheet, x_key=x_key, y_key=y_key, ordered_labels=ordered_labels)
    if isinstance(source, str) and source.startswith(("sample:", "openml:")):
        home, _, name = source.partition(":")
        return samples.read_sample(name, options) if home == "sample" else samples.read_openml(name, options)
    if is_frame(source):
        return table_dataset(to_pandas(source), options, "The frame", Path(), [])
    if isinstance(source, np.ndarray):
        return array_dataset(unmasked(source), load_labels(labels), options, "The array")
    with as_file(source) as file, as_file(labels) as labels, _explaining(path := _existing(file)):
        data = find_format(path, options).read(path, replace(options, labels=labels))
    data.files = list(dict.fromkeys([path, *([Path(labels)] if isinstance(labels, str | Path) else []), *data.files]))
    return data


def read_parts(
    source: object,
    target: str | None = None,
    *,
    column: str | None = None,
    as_table: bool = False,
    names: Sequence[str] = (),
    **options: Any,
) -> Iterator[Dataset]:
    """Read for prediction, as `read(..., labelled=False)` does, but a part at a time where the format allows it.

    CSV, Parquet, JSON Lines and text lines allow it. The parts' frames are indexed by position in the whole file.
    `names` are for the columns of a CSV file that has no header and just that many.
    """
    stated = ReadOptions(target, column=column, as_table=as_table, labelled=False, names=names)
    with as_file(source) as file:
        path = Path(file).expanduser() if isinstance(file, str | os.PathLike) else None
        if path and os.path.isfile(path) and not any(options.values()):  # noqa: PTH113 (never raises)
            with _explaining(path):
                if parts := find_format(path, stated).read_parts:
                    yield from parts(path, stated)
                    return
        yield read(file, target, column=column, as_table=as_table, labelled=False, **options)


def _existing(source: object) -> Path:
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Can't read a {type(source).__name__}. Give a path, a pandas or polars frame, or an array.")
    path = Path(source).expanduser()
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long)
        raise InputError(f"No file or folder at {os.fspath(source)!r}. Check the path, or try sample:iris.")
    return path


@contextmanager
def _explaining(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise InputError(f"{path.name} mixes text encodings, or is not text. Save it again as UTF-8.") from None
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, pa.ArrowException) as error:
        raise InputError(f"{path.name} is damaged or cut short ({error}). Copy or save it again.") from None
    except OSError as error:
        raise InputError(f"Can't read {error.filename or path}: {error.strerror or error}.") from None
