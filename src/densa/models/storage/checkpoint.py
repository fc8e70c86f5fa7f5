"""The file that lets an interrupted fit go on."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import densa
from densa._util.atomic import check_writable
from densa._util.messages import argument
from densa._util.signals import stopping_gracefully
from densa._util.types import State
from densa.errors import InputError
from densa.models.storage import container

LAYOUT = 2  # of a job's snapshot. A release that changes it can't resume an earlier one's checkpoints.


class Checkpoint:
    """Holds the progress of every network, with what is needed to recognise the same run again.

    Creating one checks, before any work is done, that the file can be written and would replace nothing of value.

    Attributes
    ----------
    progress : gives a dict for each job: at first those of the file, and then whatever the scheduler has
    """

    def __init__(self, path: str | os.PathLike[str], *, resume: bool) -> None:
        self.path = Path(path)
        self.progress: Callable[[], list[State]] = list
        self._run: State = {}
        check_writable(path)
        self._found = self._read() if self.path.exists() else {}
        if not resume and any(self._found.get("progress", ())):
            raise InputError(
                f"{self.path} holds the progress of an unfinished run. "
                f"Add {argument('resume', True)} to go on from it, or remove the file."
            )

    def _read(self) -> State:
        try:
            found = container.read(self.path)
        except InputError as error:
            cause = str(error).rpartition(". ")[0]  # The remedy is one for a model.
            raise InputError(
                f"{cause}. It can't be resumed, and a checkpoint would replace it. "
                "Remove the file to start again, or choose another path."
            ) from None
        if found.get("type") != "checkpoint":
            raise InputError(f"{self.path} is a model, and a checkpoint would replace it. Choose another path.")
        return found

    def start(self, settings: State, data: State, plan: State) -> None:
        """Describe this run, and take up the file's progress, which must be that of the same run."""
        self._run = {
            "settings": {name: container.digest({name: value}) for name, value in settings.items()},
            "data": container.digest(data),
            "plan": container.digest(plan | {"layout": LAYOUT}),
        }
        if any(saved := self._found.get("progress", [])):
            if self._found["run"] != self._run:
                raise InputError(f"Can't resume: {self.path} was written {self._difference()}, or remove the file.")
            self.progress = saved.copy

    def _difference(self) -> str:
        """Another release may describe the same settings and data differently, so they are not blamed then."""
        before, now, version = self._found["run"], self._run, self._found.get("densa_version")
        if version == densa.__version__:
            if changed := [name for name, value in now["settings"].items() if before["settings"].get(name) != value]:
                return f"with a different {' and '.join(map(argument, changed))}. Undo the change"
            if before["data"] != now["data"]:
                return "on different data. Undo the change"
        return f"by densa {version or '0.1.0'}, and this release can't continue it. Finish the run with that release"

    def write(self) -> str | None:
        """Replace the file, if there is any progress. A failure must not end the training, so it is returned."""
        content = {"type": "checkpoint", "densa_version": densa.__version__, "run": self._run}
        try:
            if any(progress := self.progress()):
                container.write(content | {"progress": progress}, self.path)
        except (InputError, OSError) as error:
            cause = f"Can't write {self.path}: {error.strerror}." if isinstance(error, OSError) else error
            return f"The latest progress is not saved. {cause}"
        return None

    @contextmanager
    def guarding(self) -> Iterator[None]:
        """Write the file if this block is stopped by a signal, or by the loss of its terminal."""
        with stopping_gracefully():
            try:
                yield
            except (KeyboardInterrupt, SystemExit, OSError) as stop:
                if failure := self.write():
                    stop.add_note(failure)
                if self.path.exists():
                    stop.add_note(f"Progress is in {self.path}. To go on, run again with {argument('resume', True)}.")
                raise

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)
