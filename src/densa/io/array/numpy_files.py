"""NumPy's .npy and .npz files, mapped into memory rather than loaded wherever the file allows it."""

import math
import struct
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, TypeVar

import numpy as np
from numpy.lib import format as npy
from numpy.typing import DTypeLike

from densa._util.limits import check_decompressed_size
from densa._util.types import Array
from densa.errors import InputError
from densa.io.compression import is_compressed, open_bytes

Values = TypeVar("Values")

LARGE_BYTES = 16 * 2**20  # Below this, a copy in memory costs less than avoiding one.

_CHUNK_CELLS = 2**18


def row_chunks(n_rows: int, row_cells: int) -> list[slice]:
    """Cut rows into chunks small enough to stay in the processor's cache."""
    step = max(1, _CHUNK_CELLS // max(1, row_cells))
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


def on_disk(shape: tuple[int, ...], dtype: DTypeLike, rows: Callable[[slice], Array]) -> Array:
    """Fill an array a few rows at a time, in a temporary file that goes when the array does."""
    with tempfile.TemporaryFile() as file:
        for chunk in row_chunks(shape[0], math.prod(shape[1:])):
            file.write(np.ascontiguousarray(rows(chunk), dtype).data)
        file.flush()
        return np.memmap(file, dtype, "r", shape=shape)


def _map(path: Path, stream: IO[bytes], start: int | None) -> Array:
    """The array that begins at `stream`'s position. `start` is where that lies in the file, unless it is compressed."""
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, fortran, dtype = read_header(stream)
    if dtype.hasobject:
        raise InputError(f"{path.name} holds pickled Python objects, which could run code. Save numbers or strings.")
    if start is not None and shape and all(shape):
        return np.memmap(path, dtype, "r", start + stream.tell(), shape, "F" if fortran else "C")
    check_decompressed_size(math.prod(shape) * dtype.itemsize, path.name)
    stream.seek(0)
    return np.asarray(npy.read_array(stream))


def load_array(path: Path, key: str | None = None) -> Array:
    """Open a .npy file, or the member `key` of a .npz file."""
    try:
        if key is None:
            with open_bytes(path) as stream:
                return _map(path, stream, None if is_compressed(path) else 0)
        with zipfile.ZipFile(path) as archive, archive.open(f"{key}.npy") as member, path.open("rb") as file:
            about = archive.getinfo(f"{key}.npy")
            file.seek(about.header_offset + 26)  # The two lengths that end a zip member's 30-byte header.
            start = about.header_offset + 30 + sum(struct.unpack("<HH", file.read(4)))
            return _map(path, member, start if about.compress_type == zipfile.ZIP_STORED else None)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{path.name} is not a complete NumPy file ({error}). Save it again.") from None


def unmasked(values: Values) -> Values | Array:
    """Put NaN in the masked cells of a masked array of numbers. Anything else is returned as it is."""
    if isinstance(values, np.ma.MaskedArray) and values.dtype.kind in "biuf" and np.ma.is_masked(values):
        return np.where(values.mask, np.nan, values.data)
    return values
