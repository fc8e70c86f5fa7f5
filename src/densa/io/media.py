"""Images and texts to a `Dataset`: which reader a path goes to."""

import os
from collections.abc import Sequence
from pathlib import Path

from densa.errors import InputError
from densa.io import folders
from densa.io.array import hdf5, idx
from densa.io.dataset import Dataset
from densa.io.image.files import IMAGE_SUFFIXES
from densa.io.text import lines


def is_media(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is a folder, or by its name an image, HDF5 or IDX file."""
    path = Path(path)
    return path.is_dir() or path.suffix.lower() in IMAGE_SUFFIXES | hdf5.SUFFIXES or idx.is_idx(path)


def read_media(
    path: str | os.PathLike[str],
    *,
    x_key: str | None = None,
    y_key: str | None = None,
    target: str | None = None,
    labels: str | os.PathLike[str] | None = None,
    ordered_labels: str | Sequence[str] | None = None,
    labelled: bool = True,
) -> Dataset:
    """Read a folder of images, texts, IDX or HDF5 files, or one such file, or a file with one text a line.

    Parameters
    ----------
    x_key, y_key : the names of the inputs and the labels in an HDF5 file
    target : stands for `y_key` if an array has that name
    labels : for one text a line, a file with one label a line
    ordered_labels : for one text a line, the labels of equal blocks of lines, as a list or joined by commas
    labelled : False reads for prediction: no labels are needed, and every input stays a row
    """
    path = Path(path)
    if not path.exists():
        raise InputError(f"There is no file or folder {path}. Check the name.")
    try:
        files = folders.list_folder(path)[0] if path.is_dir() else [path]
        stores = [file for file in files if file.suffix.lower() in hdf5.SUFFIXES]
        arrays = [file for file in files if idx.is_idx(file)]
        is_lines = not is_media(path)
        if (x_key or y_key) and not stores:
            raise InputError(f"--x-key and --y-key name arrays in an HDF5 file, and {path} is none. Leave them out.")
        if (labels or ordered_labels) and not is_lines:
            raise InputError(
                f"--labels and --ordered-labels are for a file with one text a line, and {path} is none. "
                "Leave them out."
            )
        if is_lines:
            return lines.read_lines(path, labels=labels, ordered_labels=ordered_labels, labelled=labelled)
        if arrays:
            return idx.read_idx(arrays, labelled=labelled)
        if stores and (x_key or y_key or not folders.has_class_folders(path)):
            return hdf5.read_hdf5(stores, x_key=x_key, y_key=y_key, target=target, labelled=labelled)
        return folders.read_classes(path) if labelled else folders.read_inputs(path)
    except OSError as error:
        raise InputError(f"Can't read {error.filename or path}: {error.strerror or error}.") from None
