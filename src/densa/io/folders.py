"""Folders of image or text files, with a sub-folder per class."""

import math
import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from densa._util.messages import counted
from densa._util.types import Array
from densa.errors import InputError
from densa.io.dataset import Dataset, Kind
from densa.io.image.files import is_image_name
from densa.io.kinds import FILE_KINDS
from densa.io.options import ReadOptions
from densa.io.parts import Role, role_of, without_role

_SYSTEM_NAMES = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "thumbs.db", "desktop.ini", "icon\r"}
_NAMED_IN_A_NOTE = 10

Place = tuple[str, ...]
"""The names that lead from a folder to a file inside it."""


def files_at(path: Path) -> list[Path]:
    """List the files directly inside a folder, or else the one file that `path` is."""
    return _list_folder(path)[0] if path.is_dir() else [path]


def _list_folder(folder: Path) -> tuple[list[Path], list[Path]]:
    """The files and the folders in `folder`, in name order, without hidden and system ones."""
    with os.scandir(folder) as scan:
        entries = [entry for entry in scan if entry.name[0] != "." and entry.name.lower() not in _SYSTEM_NAMES]
    entries.sort(key=lambda entry: entry.name)
    # A broken link counts as a file, so that it is named as unreadable. A pipe does not: reading it would hang.
    files = [entry for entry in entries if entry.is_file() or not os.path.exists(entry)]  # noqa: PTH110
    return [folder / entry.name for entry in files], [folder / entry.name for entry in entries if entry.is_dir()]


def has_class_folders(path: Path) -> bool:
    """Whether at least two folders inside `path` hold images."""
    if not path.is_dir():
        return False
    return len({place[0] for place in walk(path) if len(place) > 1 and is_image_name(place[-1])}) > 1


def read_folder(path: Path, options: ReadOptions) -> Dataset:
    """Read the images or texts at `path`: by their class folders for training, or every one for prediction."""
    return _read_classes(path, options) if options.labelled else _read_inputs(path, options)


def _read_inputs(path: Path, options: ReadOptions) -> Dataset:
    if path.is_file():
        return Dataset([path], None, "image", ids=_path_frame([path]), files=[path])
    kind, places, notes = _survey(path)
    paths = [path.joinpath(*place) for place in places]
    inputs, unreadable = FILE_KINDS[kind].read(paths, options, notes)
    if unreadable:
        raise InputError(f"Can't read {name_some([*unreadable.values()])}. Replace or remove each.")
    return Dataset(list(inputs), None, kind, ids=_path_frame(paths), notes=notes, files=[path, *paths])


def _read_classes(root: Path, options: ReadOptions) -> Dataset:
    """Images or texts labelled by the folder that they lie in, with a test part where `root` has one."""
    if root.is_file():
        raise InputError(f"{root} is one image, with no label. Give a folder that has a folder of images per class.")
    kind, places, notes = _survey(root)
    folder = root
    while len({place[0] for place in places}) == 1 and all(len(place) > 2 for place in places):
        # Unpacking an archive often leaves one folder around the real ones.
        folder, places = folder / places[0][0], [place[1:] for place in places]
    if folder != root:
        notes.append(f"Read {folder}, the only folder with {kind}s in {root}.")
    train, test = _split_parts(folder, places, notes)
    dataset = _read_part(train, kind, options, notes)
    if not len(dataset):
        raise InputError(
            f"{root} has no readable {kind} in a class folder. Put each class's files in a folder named after it, "
            f"such as {root / 'cat'} and {root / 'dog'}. {' '.join(notes)}".strip()
        )
    dataset.files.insert(0, root)
    if test and len(test_part := _read_part(test, kind, options, notes)):
        dataset.test = test_part
        dataset.files += test_part.files
    dataset.notes = notes
    return dataset


def name_some(things: Sequence[str | Path]) -> str:
    """Name the first few of `things` for a note, with a count of the rest."""
    rest = len(things) - _NAMED_IN_A_NOTE
    return ", ".join(map(_printable, things[:_NAMED_IN_A_NOTE])) + (f" and {rest:,} more" if rest > 0 else "")


def walk(folder: Path, depth: float = math.inf, above: frozenset[Path] = frozenset()) -> list[Place]:
    """List the files in `folder`, and in its folders down to `depth`. A limited search skips what it can't enter."""
    real = folder.resolve()
    if real in above:  # a link back up the tree
        return []
    files, children = _list_folder(folder)
    places: list[Place] = [(file.name,) for file in files]
    for child in children if depth else ():
        if depth == math.inf or os.access(child, os.R_OK | os.X_OK):
            places += [(child.name, *place) for place in walk(child, depth - 1, above | {real})]
    return places


def _survey(root: Path) -> tuple[Kind, list[Place], list[str]]:
    """Whether `root` holds images or texts, where they lie, and a note on its other files."""
    places = walk(root)
    by_kind = {kind: [place for place in places if FILE_KINDS[kind].recognises(place[-1])] for kind in FILE_KINDS}
    kind = max(by_kind, key=lambda kind: FILE_KINDS[kind].weight * len(by_kind[kind]))
    if not (chosen := by_kind[kind]):
        found = f"only {name_some([Path(*place) for place in places])}" if places else "no files"
        raise InputError(f"{root} has no images or texts: it holds {found}. For a table, give the file itself.")
    others = [root.joinpath(*place) for place in sorted(set(places).difference(chosen))]
    notes = [f"Passed over {counted(len(others), 'file')} of another kind: {name_some(others)}."] if others else []
    return kind, chosen, notes


Entry = tuple[Path, Place]
"""A file, and its place in the folder that holds the class folders."""


def _split_parts(root: Path, places: list[Place], notes: list[str]) -> tuple[list[Entry], list[Entry]]:
    """The training and the test files."""
    inside: dict[str, list[Entry]] = defaultdict(list)
    for place in places:
        inside[place[0]].append((root.joinpath(*place), place[1:]))
    # A class may itself be called "train", so the name alone does not make a part.
    nested = [name for name, entries in inside.items() if any(len(place) > 1 for _, place in entries)]
    first = min((name for name in nested if role_of(name) == "train"), key=len, default="")
    roles = {name: role_of(name) for name in inside if without_role(name) in ("", without_role(first))}
    if not first or set(roles.values()) <= {"train", None}:
        return [(root.joinpath(*place), place) for place in places], []
    inside[first] = _unwrapped(inside[first], set())
    classes = {place[0] for _, place in inside[first]}
    parts = {name: _unwrapped(inside[name], classes) for name, role in roles.items() if role}
    has_test = any(len(place) > 1 for name in parts if roles[name] == "test" for _, place in parts[name])
    train: list[Entry] = []
    test: list[Entry] = []
    for name, entries in parts.items():
        (test if _is_for_testing(root / name, roles[name], has_test, notes) else train).extend(entries)
    if outside := [path for name, entries in inside.items() if name not in parts for path, _ in entries]:
        notes.append(
            f"Left out {counted(len(outside), 'file')} outside the training and test folders: {name_some(outside)}."
        )
    return train, test


def _unwrapped(entries: list[Entry], classes: set[str]) -> list[Entry]:
    """Step into a part's only folder, such as `images` in `train/images/cat`, unless it is one of the `classes`."""
    while len(names := {place[0] for _, place in entries}) == 1 and not names & classes:
        if not all(len(place) > (1 if classes else 2) for _, place in entries):
            break
        entries = [(path, place[1:]) for path, place in entries]
    return entries


def _is_for_testing(part: Path, role: Role | None, has_test: bool, notes: list[str]) -> bool:
    if role == "validation":
        notes.append(f"{part} {'joins the training rows' if has_test else 'serves as the test part'}.")
    return role == "test" or (role == "validation" and not has_test)


def split_files(root: Path, files: list[Path], notes: list[str]) -> tuple[list[Path], list[Path]]:
    """Sort the files that make up one table into its training and its test part, by their names."""
    roles = {file: role_of(str(file.relative_to(root))) for file in files}
    if "train" not in roles.values():
        return files, []
    test = [file for file in files if _is_for_testing(file, roles[file], "test" in roles.values(), notes)]
    return [file for file in files if file not in test], test


def _read_part(entries: list[Entry], kind: Kind, options: ReadOptions, notes: list[str]) -> Dataset:
    loose = [path for path, place in entries if len(place) == 1]
    if loose:
        notes.append(
            f"Left out {counted(len(loose), 'file')} in no class folder, and so with no label: {name_some(loose)}."
        )
    entries = [entry for entry in entries if len(entry[1]) > 1]
    files = [path for path, _ in entries]
    inputs, unreadable = FILE_KINDS[kind].read(files, options, notes)
    unreadable |= FILE_KINDS[kind].check(files)
    if unreadable:
        notes.append(f"Left out {counted(len(unreadable), f'unreadable {kind}')}: {name_some([*unreadable.values()])}.")
    X = [one for row, one in enumerate(inputs) if row not in unreadable]
    entries = [entry for row, entry in enumerate(entries) if row not in unreadable]
    paths = [path for path, _ in entries]
    # macOS stores accents as separate characters, which would not match the same label typed elsewhere.
    labels = np.array([unicodedata.normalize("NFC", _printable(place[0])) for _, place in entries], dtype=object)
    groups = _groups(entries)
    if groups is not None:
        first = next(Path(*place[:2]) for _, place in entries if len(place) > 2)
        notes.append(f"Folders inside the class folders, such as {first}, are kept together as groups.")
    return Dataset(X, labels, kind, ids=_path_frame(paths), groups=groups, files=files)


def _groups(entries: list[Entry]) -> Array | None:
    """A group per folder name inside the classes: one patient's folder may occur in several classes."""
    groups = [place[1] if len(place) > 2 else str(path) for path, place in entries]
    classes = [place[0] for _, place in entries]
    one_per_class = len(set(zip(classes, groups, strict=True))) == len(set(classes))
    if one_per_class or all(len(place) == 2 for _, place in entries):
        return None
    return np.array(groups, dtype=object)


def _path_frame(paths: list[Path]) -> pd.DataFrame:
    return pd.DataFrame({"path": [_printable(path) for path in paths]})


def _printable(name: str | Path) -> str:
    """A name that is not valid UTF-8, as from an old archive, shows its odd bytes as escapes."""
    return os.fsencode(name).decode(errors="backslashreplace")
