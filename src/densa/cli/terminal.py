"""The two output streams. Whatever passes through here is text: never markup, and never a control sequence."""

import json
import math
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Literal, TextIO

from rich.console import Console, RenderableType
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.text import Text

from densa._util import progress
from densa._util.messages import printable
from densa.workflows import Result
from densa.workflows.notes import Level, Notes

BAR_AFTER_SECONDS = 0.3
LOG_AFTER_SECONDS = 2.0

_PREFIXES = {
    "status": ("", ""),
    "note": ("Note: ", "dim"),
    "warning": ("Warning: ", "yellow"),
    "error": ("Error: ", "red"),
}


class _Stdout(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError


class _Stderr(Console):
    def on_broken_pipe(self) -> None:
        """A reader who has stopped listening to notes is no reason to lose a model."""
        self.quiet = True


def text(value: object, style: str = "") -> Text:
    """Make a value safe to print."""
    return Text(printable(value), style)


def show(*parts: RenderableType) -> None:
    """Print results. Lines of text are left for the terminal to wrap, so that paths can be copied and searched for."""
    console = _Stdout(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = 120
    for part in parts:
        for line in [part] if isinstance(part, Text) else _lines(console, part):
            console.print(line, soft_wrap=True)


def _lines(console: Console, part: RenderableType) -> Iterator[Text]:
    """Without the spaces that pad a table's last column."""
    for segments in console.render_lines(part):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        yield line


def show_json(result: Result) -> None:
    """Print a result as one line of JSON."""
    _write(json.dumps(_strict(result), allow_nan=False) + "\n")


def show_csv(lines: str) -> None:
    """Print lines of CSV. A pipe or a file gets every cell as it is, in UTF-8."""
    if sys.stdout.isatty():
        sys.stdout.write("\n".join(map(printable, lines.split("\n"))))
    else:
        _write(lines)


def _write(content: str) -> None:
    """An unbuffered stream may take only a part. The next write then says why."""
    rest = memoryview(content.encode())
    while rest:
        rest = rest[sys.stdout.buffer.write(rest) :]


def say(level: Level | Literal["error"], message: str) -> None:
    """Print on standard error."""
    _stderr().print(Text.assemble(_PREFIXES[level], text(message)), soft_wrap=True)


@contextmanager
def reporting(*, bars: bool = True) -> Iterator[Notes]:
    """Show the notes, warnings and long steps of the job that runs inside."""
    notes = Notes(say)
    display = _Bars().step if bars and _stderr().is_interactive else _logged_step
    with progress.shown_by(display), notes.catching_warnings():
        yield notes


def _stderr() -> Console:
    """One console for each stream, because notes must know about the bars that they are printed above."""
    return _console_for(getattr(sys.stderr, "rich_proxied_file", sys.stderr))


@cache
def _console_for(stream: TextIO) -> Console:
    return _Stderr(file=stream, markup=False, emoji=False, highlight=False)


class _Bars:
    """A bar for each step that lasts long enough to be seen. They vanish when the last one ends."""

    def __init__(self) -> None:
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(30),
            TaskProgressColumn(),
            TimeElapsedColumn(),
        )
        self._bars = Progress(*columns, console=_stderr(), transient=True, redirect_stdout=False, refresh_per_second=5)

    @contextmanager
    def step(self, description: str, total: float | None) -> Iterator[progress.Advance]:
        task = self._bars.add_task(printable(description), total=total)
        try:
            with _after(BAR_AFTER_SECONDS, self._bars.start):
                yield lambda amount: self._bars.advance(task, amount)
        finally:
            self._bars.remove_task(task)
            if not self._bars.tasks and self._bars.live.is_started:
                self._bars.stop()


@contextmanager
def _logged_step(description: str, total: float | None) -> Iterator[progress.Advance]:
    """A log gets a line for each long step."""
    with _after(LOG_AFTER_SECONDS, lambda: say("status", f"{description} ...")):
        yield lambda amount: None


@contextmanager
def _after(seconds: float, action: Callable[[], None]) -> Iterator[None]:
    timer = threading.Timer(seconds, action)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()


def _strict(value: object) -> object:
    """JSON has no NaN or infinity, and no arrays but lists."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value if value is None or isinstance(value, str | int | float) else str(value)
