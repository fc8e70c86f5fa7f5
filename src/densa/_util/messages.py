"""The pieces that messages are made of. Users' words in them are safe to show in a terminal, a page or a plot."""

import re
from collections.abc import Sequence
from numbers import Integral

# Control characters, the marks that reorder a line, and the halves of characters that a file name can hold.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(value: object) -> str:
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
    return f"{n:,} {noun}{'' if n == 1 else 's'}"
