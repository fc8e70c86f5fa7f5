"""Where the journal of a search goes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from densa.errors import InputError
from densa.search.journal import version_of
from densa.workflows.notes import Notes
from densa.workflows.outputs.paths import Output


@contextmanager
def journaling(journal: Path | None, destination: Output, notes: Notes, *, resume: bool) -> Iterator[Path]:
    """Yield the user's journal, which stays, or else the model's checkpoint, which goes on success."""
    if journal is None:
        if resume and not destination.find_checkpoint():
            notes.add(f"There is no checkpoint {destination.checkpoint}, so the search starts from the beginning.")
        if not resume and version_of(destination.checkpoint):
            raise InputError(
                f"{destination.checkpoint} holds the runs of an unfinished search. Add --resume to go on from them, "
                "or remove the file."
            )
    path = destination.checkpoint if journal is None else journal.expanduser()
    is_new = not path.exists()
    try:
        yield path
    except BaseException as error:
        if is_new and version_of(path) and not _has_runs(path):
            path.unlink()
        elif isinstance(error, KeyboardInterrupt) or (is_new and path.exists()):
            how = "repeat the command" if journal else "repeat the command with --resume"
            error.add_note(f"The finished runs are in {path}. To go on, {how}.")
        raise
    if journal is None:
        path.unlink(missing_ok=True)


def _has_runs(path: Path) -> bool:
    with path.open("rb") as file:
        return all(file.readline() for _ in range(3))
