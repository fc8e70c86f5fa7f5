"""Folders of image or text files, with a sub-folder per class."""

import os
import re
import unicodedata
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

_SYSTEM_NAMES = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "thumbs.db", "desktop.ini", "icon\r"}
_PART_NAME = re.compile(
    r"((?P<train>train(ing)?)|(?P<test>test(ing)?)|(?P<validation>val(id(ation)?)?))([ _-]?(set|data))?", re.IGNORECASE
)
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
    return len({place[0] for place in _walk(path) if len(place) > 1 and is_image_name(place[-1])}) > 1


def read_folder(path: Path, options: ReadOptions) -> Dataset:
    """Read the images or texts at `path`: by their class folders for training, or every one for prediction."""
    return _read_classes(path) if options.labelled else _read_inputs(path)


def _read_inputs(path: Path) -> Dataset:
    if path.is_file():
        return Dataset([path], None, "image", ids=_path_frame([path]), files=[path])
    kind, places, notes = _survey(path)
    paths = [path.joinpath(*place) for place in places]
    inputs, unreadable = FILE_KINDS[kind].read(paths, notes)
    if unreadable:
        raise InputError(f"Can't read {name_some([*unreadable.values()])}. Replace or remove each.")
    return Dataset(list(inputs), None, kind, ids=_path_frame(paths), notes=notes, files=[path, *paths])


def _read_classes(root: Path) -> Dataset:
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
    dataset = _read_part(train, kind, notes)
    if not len(dataset):
        raise InputError(
            f"{root} has no readable {kind} in a class folder. Put each class's files in a folder named after it, "
            f"such as {root / 'cat'} and {root / 'dog'}. {' '.join(notes)}".strip()
        )
    dataset.files.insert(0, root)
    if test and len(test_part := _read_part(test, kind, notes)):
        dataset.test = test_part
        dataset.files += test_part.files
    dataset.notes = notes
    return dataset


def name_some(things: Sequence[str | Path]) -> str:
    """Name the first few of `things` for a note, with a count of the rest."""
    rest = len(things) - _NAMED_IN_A_NOTE
    return ", ".join(map(_printable, things[:_NAMED_IN_A_NOTE])) + (f" and {rest:,} more" if rest > 0 else "")


def _walk(folder: Path, above: frozenset[Path] = frozenset()) -> list[Place]:
    real = folder.resolve()
    if real in above:  # a link back up the tree
        return []
    files, children = _list_folder(folder)
    places: list[Place] = [(file.name,) for file in files]
    for child in children:
        places += [(child.name, *place) for place in _walk(child, above | {real})]
    return places


def _survey(root: Path) -> tuple[Kind, list[Place], list[str]]:
    """Whether `root` holds images or texts, where they lie, and a note on its other files."""
    places = _walk(root)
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
    roles = {name: _role(name) for name in dict.fromkeys(place[0] for place in places if len(place) > 1)}
    with_classes = {roles[place[0]] for place in places if len(place) > 2}
    # A class may itself be called "train", so the name alone does not make a part.
    if "train" not in with_classes or set(roles.values()) <= {"train", None}:
        return [(root.joinpath(*place), place) for place in places], []
    test_role = "test" if "test" in with_classes else "validation"
    train: list[Entry] = []
    test: list[Entry] = []
    outside = []
    for place in places:
        path, role = root.joinpath(*place), roles.get(place[0])
        if role is None:
            outside.append(path)
        else:
            (test if role in ("test", test_role) else train).append((path, place[1:]))
    for name in (name for name, role in roles.items() if role == "validation"):
        use = "serves as the test part" if test_role == "validation" else "joins the training rows"
        notes.append(f"{root / name} {use}.")
    if outside:
        notes.append(
            f"Left out {counted(len(outside), 'file')} outside the training and test folders: {name_some(outside)}."
        )
    return train, test


def _role(name: str) -> str | None:
    match = _PART_NAME.fullmatch(name)
    return next(role for role, text in match.groupdict().items() if text) if match else None


def _read_part(entries: list[Entry], kind: Kind, notes: list[str]) -> Dataset:
    loose = [path for path, place in entries if len(place) == 1]
    if loose:
        notes.append(
            f"Left out {counted(len(loose), 'file')} in no class folder, and so with no label: {name_some(loose)}."
        )
    entries = [entry for entry in entries if len(entry[1]) > 1]
    files = [path for path, _ in entries]
    inputs, unreadable = FILE_KINDS[kind].read(files, notes)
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
