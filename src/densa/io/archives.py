"""Zip archives, which are read as what they hold: a table, or folders of images or texts."""

import os
import zipfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from densa._util.limits import check_archive_members, check_unpacking
from densa.errors import InputError
from densa.io.dataset import Dataset
from densa.io.folders import has_class_folders, name_some, walk
from densa.io.image.files import is_image_name
from densa.io.options import ReadOptions
from densa.io.parts import role_of
from densa.io.scratch import ScratchFolder, Unpacked

_ABOUT_THE_DATA = ("readme", "license", "licence", "index")


def check_archive(archive: zipfile.ZipFile, path: Path) -> None:
    """Refuse an archive that is past the limits, by its own list of sizes, which unpacking never exceeds."""
    check_archive_members(len(archive.infolist()), path.name)
    check_unpacking(sum(member.file_size for member in archive.infolist()), path.stat().st_size, path.name)


def read_archive(
    path: Path, options: ReadOptions, read: Callable[[Path, ReadOptions], Dataset], is_table: Callable[[Path], bool]
) -> Dataset:
    """Unpack to a temporary folder, and `read` what is there. Messages and paths name places in the archive."""
    scratch = ScratchFolder()
    with zipfile.ZipFile(path) as archive:
        check_archive(archive, path)
        archive.extractall(scratch.path)

    def renamed(text: str) -> str:
        return text.replace(str(scratch.path), str(path)).replace(scratch.path.name, path.name)

    def relocated(data: Dataset) -> Dataset:
        X, ids = data.X, data.ids
        if data.kind == "image" and isinstance(X, list):
            X = [file if isinstance(file, Unpacked) else Unpacked(file, renamed(str(file)), scratch) for file in X]
        if ids is not None and data.column is None and "path" in ids:
            ids = ids.assign(path=ids["path"].map(renamed))
        test = None if data.test is None else relocated(data.test)
        return replace(data, X=X, ids=ids, test=test, notes=list(map(renamed, data.notes)), files=[])

    try:
        content, notes = _content(scratch.path, options, is_table)
        data = read(content, options)
    except InputError as error:
        raise InputError(renamed(str(error))) from None
    return relocated(replace(data, notes=notes + data.notes))


def _content(root: Path, options: ReadOptions, is_table: Callable[[Path], bool]) -> tuple[Path, list[str]]:
    """The one file to read, with a note on the others; or else the folder."""
    files = [root.joinpath(*place) for place in walk(root)]
    files = [file for file in files if file.stem.lower() not in _ABOUT_THE_DATA] or files
    if len(files) == 1 and not is_image_name(files[0].name):
        if zipfile.is_zipfile(files[0]) and not is_table(files[0]) and files[0].suffix != ".npz":
            raise InputError(f"{root} holds another archive, {files[0].name}. Unpack it, and give that.")
        return files[0], []
    tables = [file for file in files if is_table(file)]
    names_columns = options.target is not None or options.column is not None
    are_parts = len(tables) > 1 and all(file.suffix == ".parquet" for file in tables)
    if not tables or are_parts or (has_class_folders(root) and not names_columns):
        return Path(os.path.commonpath([file.parent for file in tables])) if are_parts else root, []
    wanted = "test" if options.kind or not options.labelled else "train"
    chosen = tables if len(tables) == 1 else [file for file in tables if role_of(file.name) == wanted]
    if len(chosen) != 1:
        found = name_some([file.relative_to(root) for file in tables])
        raise InputError(f"{root} holds several tables: {found}. Unpack it, and give one of them.")
    others = [file.relative_to(root) for file in tables if file != chosen[0]]
    note = f"Read {chosen[0]}, and passed over {name_some(others)}. To use those, unpack the archive."
    return chosen[0], [note] if others else []
