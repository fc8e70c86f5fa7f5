"""IDX files, the format of MNIST."""

import gzip
import math
import re
import zlib
from pathlib import Path

import numpy as np

from densa._util import limits
from densa._util.types import Array
from densa.errors import InputError
from densa.io.compression import open_bytes
from densa.io.dataset import Dataset
from densa.io.folders import files_at
from densa.io.options import ReadOptions

_NAME = re.compile(r"(?P<part>.*)(?P<role>images|labels)[-._]idx\d([-._][a-z]+?)??(\.gz|\.bz2|\.xz)?", re.IGNORECASE)
_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_BLOCK_BYTES = 1 << 22


def is_idx(path: Path) -> bool:
    """Whether a file is named as MNIST's are."""
    return _NAME.fullmatch(path.name) is not None


def find_files(path: Path) -> list[Path]:
    """List the IDX files at `path`, by their names."""
    return list(filter(is_idx, files_at(path)))


def read_idx(path: Path, options: ReadOptions) -> Dataset:
    """Read a file of images, or a training and a test file, with the label files that lie beside them."""
    files = find_files(path)
    parts = _by_part(files, "images")
    tests = [part for part in parts if re.search("test|t10k", part, re.IGNORECASE)]
    trains = [part for part in parts if part not in tests]
    if not parts or len(trains) > 1 or len(tests) > 1:
        raise InputError(
            f"Expected one IDX file of images, or one for training and one for testing, and found "
            f"{', '.join(file.name for file in files)}. Give the images file to use."
        )
    dataset, *rest = (_read_part(parts[part], part, options.labelled) for part in trains + tests)
    if rest:
        dataset.test = rest[0]
        dataset.files += rest[0].files
    return dataset


def _by_part(files: list[Path], role: str) -> dict[str, Path]:
    """Files by the start of their names. An unpacked file wins over its gzipped twin."""
    matches = [(_NAME.fullmatch(file.name), file) for file in sorted(files, key=lambda file: file.suffix != ".gz")]
    return {match["part"]: file for match, file in matches if match and match["role"].lower() == role}


def _read_part(path: Path, part: str, labelled: bool) -> Dataset:
    images = _read_array(path)
    if images.ndim not in (3, 4):
        raise InputError(f"{path} holds an array of shape {images.shape}, not images. Check that it is the right file.")
    if not labelled:
        return Dataset(images, None, "image", files=[path])
    label_path = _by_part([file for file in path.parent.iterdir() if file.is_file()], "labels").get(part)
    if label_path is None:
        raise InputError(f"{path} has no labels. Put {part}labels-idx1-ubyte beside it.")
    labels = _read_array(label_path)
    if labels.shape != images.shape[:1]:
        raise InputError(
            f"{path} has {len(images):,} images, but {label_path} has labels of shape {labels.shape}. "
            "Check that they belong together."
        )
    y = labels if labels.dtype.kind == "f" else labels.astype(np.int64)
    return Dataset(images, y, "image", files=[path, label_path])


def _read_array(path: Path) -> Array:
    # Browsers unpack downloads without renaming them, so the content decides.
    with open_bytes(path) as file:
        try:
            zero, code, n_axes = int.from_bytes(file.read(2)), *file.read(2)
            if zero or code not in _DTYPES:
                raise ValueError("it does not start as one")
            shape = tuple(np.frombuffer(file.read(4 * n_axes), ">u4", n_axes).tolist())
            dtype = np.dtype(_DTYPES[code])
            n_bytes = math.prod(shape) * dtype.itemsize
            limits.check_decompressed_size(n_bytes, path)
            content = bytearray()
            while len(content) <= n_bytes and (block := file.read(_BLOCK_BYTES)):
                content += block
            if len(content) != n_bytes:
                raise ValueError(f"its size does not match the shape {shape} in its header")
            return np.frombuffer(content, dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)
        except InputError:
            raise
        except (ValueError, EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"{path} is not a whole IDX file: {error}. Get a fresh copy.") from None
