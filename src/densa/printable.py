"""Users' words, made safe to show in a terminal, a page or a plot."""

import re

# Control characters, the marks that reorder a line, and the halves of characters that a file name can hold.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(value: object) -> str:
    return _UNPRINTABLE.sub(lambda match: repr(match[0])[1:-1], str(value))
