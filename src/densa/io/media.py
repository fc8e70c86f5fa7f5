"""Telling sources that have no named columns from their paths alone."""

from pathlib import Path

from densa.io.array import hdf5, idx
from densa.io.image.files import IMAGE_SUFFIXES


def is_media(path: str | Path) -> bool:
    """Whether `path` is a folder, or by its name an image, HDF5 or IDX file."""
    path = Path(path)
    return path.is_dir() or path.suffix.lower() in IMAGE_SUFFIXES | hdf5.SUFFIXES or idx.is_idx(path)
