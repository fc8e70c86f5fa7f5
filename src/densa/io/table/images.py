"""Tables that name images, or hold their bytes."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from densa._util.messages import listed
from densa.errors import InputError
from densa.io.folders import walk
from densa.io.image.files import image_paths, is_image_name
from densa.io.parts import role_of
from densa.io.scratch import ScratchFolder, Unpacked

_SIGNATURE = re.compile(rb"(?s)\x89PNG|\xff\xd8\xff|GIF8|BM.{4}\0{4}|RIFF.{4}WEBP|II\*\0|MM\0\*")
_SEARCH_DEPTH = 3


def holds_image_bytes(column: pd.Series) -> bool:
    """Whether the cells are image files: as bytes, or under the key `bytes`, as Hugging Face stores them."""
    return column.dtype == object and any(_SIGNATURE.match(_content(cell)) for cell in column.iloc[:20])


def _content(cell: object) -> bytes:
    content = cell.get("bytes") if isinstance(cell, dict) else cell
    return content if isinstance(content, bytes) else b""


def unpack_images(column: pd.Series, source: str) -> list[Unpacked]:
    """Write each cell to a temporary file, which is named by the cell's own `path` or else by its row."""
    scratch, files = ScratchFolder(), []
    for position, (row, cell) in enumerate(column.items()):
        (path := scratch.path / str(position)).write_bytes(_content(cell))
        name = cell.get("path") if isinstance(cell, dict) else None
        files.append(Unpacked(path, name or f"{source}, row {row + 1 if isinstance(row, int) else row}", scratch))
    return files


def find_images(cells: Sequence[str], table: Path, is_training: bool) -> list[Path] | None:
    """Find the file that each cell names: by its path, or else by its name or stem in the folders beside the table.

    Returns None unless most are found. The others still get a path, so that rows stay aligned.
    """
    folder = table.parent
    if paths := image_paths(cells, folder) or image_paths(cells, Path()):
        return paths
    found: dict[str, list[Path]] = defaultdict(list)
    for place in walk(folder, _SEARCH_DEPTH):
        if is_image_name(place[-1]):
            tails = ["/".join(place[start:]) for start in range(len(place))]
            for key in (*tails, *(tail.rpartition(".")[0] for tail in tails)):
                found[key].append(folder.joinpath(*place))
    choices = [found.get(cell.strip().replace("\\", "/"), []) for cell in cells]
    if 2 * sum(map(bool, choices)) <= len(choices):
        return None
    # Training and test images are often numbered alike. The table's own name, or its rows, say which are meant.
    counts = Counter(home for files in choices for home in {file.parent for file in files})
    role = role_of(table.name) or ("train" if is_training else None)
    merits = {
        home: (role is not None and role == role_of(os.path.relpath(home, folder)), n) for home, n in counts.items()
    }

    def choose(cell: str, files: list[Path]) -> Path:
        ranked = sorted(files, key=lambda file: merits[file.parent], reverse=True)
        if len(ranked) > 1 and merits[ranked[0].parent] == merits[ranked[1].parent]:
            raise InputError(
                f"{table.name} names an image that could be any of {listed(ranked, width=200)}. "
                "Write each image's path in the table."
            )
        return ranked[0] if ranked else folder / cell

    return list(map(choose, cells, choices))
