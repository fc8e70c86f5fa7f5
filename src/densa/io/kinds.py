"""The kinds of data that come as one file a row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from densa.io.dataset import Kind
from densa.io.image.files import find_unreadable, is_image_name
from densa.io.options import ReadOptions
from densa.io.text.files import is_text_name, read_texts


@dataclass(frozen=True)
class FileKind:
    """How a folder's files of one kind are found and read.

    Attributes
    ----------
    recognises : whether a file's name is of this kind
    weight : what each such file counts for, in a folder that holds several kinds
    read : from paths, options and a list for notes, to the inputs and, by position, the files that could not be read
    check : for files that `read` leaves unopened, finds the unreadable ones before training
    """

    recognises: Callable[[str], bool]
    weight: int
    read: Callable[[list[Path], ReadOptions, list[str]], tuple[Sequence[str | Path], dict[int, str]]]
    check: Callable[[list[Path]], dict[int, str]] = lambda paths: {}


FILE_KINDS: dict[Kind, FileKind] = {
    # Images often come with a caption or annotation file each, and a few more at the top.
    "image": FileKind(is_image_name, 2, lambda paths, options, notes: (paths, {}), find_unreadable),
    "text": FileKind(is_text_name, 1, read_texts),
}
