"""The file that lets an interrupted fit go on."""

import os
from pathlib import Path

from densa._util.atomic import check_writable
from densa._util.messages import argument
from densa._util.types import State
from densa.errors import InputError
from densa.models.storage import container

LAYOUT = 2  # of a job's snapshot. A release that changes it can't resume an earlier one's checkpoints.


class Checkpoint:
    """Holds the progress of every network, with what is needed to recognise the same run again.

    Creating one checks, before any work is done, that the file can be written and would replace no other kind of file.
    """

    def __init__(self, path: str | os.PathLike[str], *, resume: bool) -> None:
        self.path = Path(path)
        self._run: State = {}
        self.progress: list[State] = []
        check_writable(path)
        try:
            found = container.read(path) if self.path.exists() else None
        except InputError as error:
            if resume:
                raise
            raise InputError(f"{self.path} exists, and a checkpoint would replace it. Choose another path.") from error
        if found is not None and found.get("type") != "checkpoint":
            raise InputError(f"{self.path} is a model, and a checkpoint would replace it. Choose another path.")
        self._found = found if resume else None

    def start(self, settings: State, data: State, plan: State) -> None:
        """Describe this run. If there is progress to resume, it becomes `progress`: a dict for each job."""
        self._run = {
            "settings": {name: container.digest({name: value}) for name, value in settings.items()},
            "data": container.digest(data),
            "plan": container.digest(plan | {"layout": LAYOUT}),
        }
        if self._found is None:
            return
        before, now = self._found["run"], self._run
        changed = [name for name, value in now["settings"].items() if before["settings"].get(name) != value]
        if changed or before != now:
            what = (
                f"with a different {' and '.join(map(argument, changed))}"
                if changed
                else "on different data"
                if before["data"] != now["data"]
                else "by a release of densa that trains differently"
            )
            raise InputError(
                f"Can't resume: {self.path} was written {what}. Undo the change, or start without resuming."
            )
        self.progress = list(self._found["progress"])

    def write(self, progress: list[State]) -> None:
        """Replace the file by one that holds `progress`."""
        container.write({"type": "checkpoint", "run": self._run, "progress": progress}, self.path)

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)
