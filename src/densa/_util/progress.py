"""How long steps report their progress, without knowing who shows it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[float], None]
Display = Callable[[str, float | None], AbstractContextManager[Advance]]

_display: ContextVar[Display | None] = ContextVar("display", default=None)


@contextmanager
def shown_by(display: Display | None) -> Iterator[None]:
    """Send the steps that begin inside this block, on this thread, to `display`."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)


def step(description: str, total: float | None = None) -> AbstractContextManager[Advance]:
    """Open a step of `total` units. Call what it yields, from any thread, with each amount done."""
    display = _display.get()
    return display(description, total) if display else nullcontext(lambda amount: None)
