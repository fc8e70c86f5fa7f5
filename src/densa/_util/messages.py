"""The pieces that messages are made of. Users' words in them are safe to show in a terminal, a page or a plot."""

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from numbers import Integral
from typing import cast

# Control characters, the marks that reorder a line, and the halves of characters that a file name can hold.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")

Spelling = Callable[[str, object], str | None]
"""From an argument's Python name, and a value or None, to the way that another interface writes them, if it has one."""

_spelling: ContextVar[Spelling | None] = ContextVar("spelling", default=None)
_silenced: ContextVar[tuple[type[Warning], ...]] = ContextVar("silenced", default=())


def argument(name: str, value: object = None) -> str:
    """An argument as the user writes it: `sheet` or `task='regression'` in Python, and a flag under the command."""
    spelling = _spelling.get()
    return (spelling and spelling(name, value)) or (name if value is None else f"{name}={value!r}")


@contextmanager
def arguments_spelt(spelling: Spelling) -> Iterator[None]:
    """Have the messages that are made inside this block name their arguments by `spelling`."""
    token = _spelling.set(spelling)
    try:
        yield
    finally:
        _spelling.reset(token)


def warn(message: str, category: type[Warning], stacklevel: int = 1) -> None:
    """`warnings.warn`, unless the caller is inside `silenced`."""
    if not is_silenced(category):
        warnings.warn(message, category, stacklevel + 1)


def is_silenced(category: type[Warning]) -> bool:
    """Whether the caller is inside `silenced` for this kind of warning."""
    return issubclass(category, _silenced.get())


@contextmanager
def silenced(category: type[Warning]) -> Iterator[None]:
    """Drop densa's own warnings of one kind. Unlike a warnings filter, this leaves other threads as they are."""
    token = _silenced.set((*_silenced.get(), category))
    try:
        yield
    finally:
        _silenced.reset(token)


@contextmanager
def filtering(action: str, category: type[Warning], message: str = "") -> Iterator[None]:
    """Put one warnings filter first, and take only that out again, so that other threads' changes are never undone."""
    filters, entry = cast(list[object], warnings.filters), (action, re.compile(message), category, None, 0)
    filters.insert(0, entry)
    try:
        yield
    finally:
        with suppress(ValueError):
            filters.remove(entry)


def printable(value: object) -> str:
    """`value` as text, with control characters spelt out."""
    return _UNPRINTABLE.sub(lambda match: repr(match[0])[1:-1], str(value))


def quoted(value: object, limit: int = 40) -> str:
    """A user's value for a message: in quotes, short, and with control characters spelt out."""
    text = str(value)
    return repr(text if len(text) <= limit else text[: limit - 3] + "...")


def listed(items: Sequence[object], limit: int = 8, width: int = 60) -> str:
    """Numbers as they are and anything else quoted, with the tail of a long list counted."""
    head = ", ".join(str(item) if isinstance(item, Integral) else quoted(item, width) for item in items[:limit])
    return head if len(items) <= limit else f"{head} and {len(items) - limit:,} more"


def counted(n: int, noun: str) -> str:
    """Such as "1 row" or "1,200 rows"."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"
