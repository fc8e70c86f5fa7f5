"""What a job tells the user along the way."""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Literal

from densa._util.messages import filtering
from densa.errors import DataWarning

Level = Literal["status", "note", "warning"]

_QUOTED_OR_FIGURE = re.compile(r"""('[^']*'|"[^"]*")|[-+]?\d[\d.,]*(?:e[-+]?\d+)?""")


class Notes:
    """Keeps each sentence once, and tells `listener` at once, so that nobody waits for a long job to learn it."""

    def __init__(self, listener: Callable[[Level, str], None] = lambda level, text: None) -> None:
        self._listener = listener
        self._notes: dict[str, None] = {}
        self._warnings: dict[str, str] = {}

    def announce(self, text: str) -> None:
        """Say something that the job's result also holds as data."""
        self._listener("status", text)

    def add(self, *texts: str) -> None:
        for text in texts:
            if text not in self._notes:
                self._notes[text] = None
                self._listener("note", text)

    def add_about(self, source: str, texts: Iterable[str]) -> None:
        self.add(*(f"{source}: {text}" for text in texts))

    def warn(self, text: str) -> None:
        """Give a warning, unless it repeats one with other figures, as each block of a long file would."""
        gist = _QUOTED_OR_FIGURE.sub(lambda match: match[1] or "", text)
        if gist not in self._warnings:
            self._warnings[gist] = text
            self._listener("warning", text)

    @contextmanager
    def catching_warnings(self) -> Iterator[None]:
        """Turn Python's warnings into sentences. Those about the data are the product's, so no filter hides them.

        It takes those of every thread, so only the command may use it.
        """

        def show(message: Warning | str, *_: object, **__: object) -> None:
            self.warn(str(message))

        before, warnings.showwarning = warnings.showwarning, show
        try:
            with filtering("always", DataWarning):
                yield
        finally:
            warnings.showwarning = before

    def as_dict(self) -> dict[str, list[str]]:
        return {"notes": list(self._notes), "warnings": list(self._warnings.values())}
