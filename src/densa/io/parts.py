"""Telling training, validation and test parts by their names."""

import re
from typing import Literal, cast

Role = Literal["train", "validation", "test"]

_ROLE = re.compile(
    r"(?<![a-z])((?P<train>train(ing)?)|(?P<test>test(ing)?)|(?P<validation>val(id(ation)?)?|dev|eval))"
    r"([ _-]?(set|data))?(?![a-z])"
)


def role_of(name: str) -> Role | None:
    """Find the part that a word in a file's or folder's name stands for, as in `seg_train` or `test-00001.parquet`."""
    match = _ROLE.search(name.lower())
    return cast(Role, next(role for role, text in match.groupdict().items() if text)) if match else None


def without_role(name: str) -> str:
    """Strip that word. The parts of one data set agree in what is left."""
    return _ROLE.sub("", name.lower(), count=1)
