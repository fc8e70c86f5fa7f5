"""How an option is declared, and how its text becomes a value."""

import csv
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, Generic, TypeVar

from densa.errors import InputError

T = TypeVar("T")


@dataclass(frozen=True)
class Form(Generic[T]):
    """A kind of value. `convert` raises `ValueError` on text that is not what `wanted` describes."""

    metavar: str
    wanted: str
    convert: Callable[[str], T]
    repeats: bool = False


@dataclass(frozen=True)
class Option:
    """`form` is None for a switch. `parameter` is the estimators' name for the option, where that differs."""

    help: str
    form: Form[Any] | None
    section: str
    parameter: str | None = None

    def parse(self, name: str, text: str) -> Any:
        form = self.form or SWITCH
        try:
            return form.convert(text)
        except (ValueError, csv.Error):
            raise InputError(f"{flag(name)} is {text!r}. Give {form.wanted}.") from None


def declare(section: str) -> Callable[..., Any]:
    """A function that declares dataclass fields as options, which help lists under `section`."""

    def option(help: str, form: Form[Any] | None = None, *, default: Any = None, parameter: str | None = None) -> Any:
        return field(default=default, metadata={"option": Option(help, form, section, parameter)})

    return option


def options_of(group: Any) -> dict[str, Option]:
    return {item.name: item.metadata["option"] for item in fields(group)}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def text(metavar: str) -> Form[str]:
    return Form(metavar, "some text", lambda given: _checked(given, bool(given)))


def choice(*names: str) -> Form[str]:
    return Form("NAME", f"one of: {', '.join(names)}", lambda given: names[names.index(given.lower())])


def names(metavar: str) -> Form[tuple[str, ...]]:
    """Names between commas, read as a line of CSV so that one can hold a comma."""

    def convert(given: str) -> tuple[str, ...]:
        found = tuple(name for name in next(csv.reader([given], skipinitialspace=True)) if name)
        return _checked(found, bool(found))

    return Form(metavar, 'names with commas between them, and "quotes" around one with a comma', convert, repeats=True)


def number(wanted: str, holds: Callable[[float], bool], metavar: str = "X") -> Form[float]:
    return Form(metavar, wanted, lambda given: _checked(value := float(given), math.isfinite(value) and holds(value)))


def whole(lowest: int, highest: int = 2**31 - 1) -> Form[int]:
    wanted = f"a whole number from {lowest} to {highest:,}"
    return Form("N", wanted, lambda given: _checked(value := int(given), lowest <= value <= highest))


def either(form: Form[T], *words: str, metavar: str) -> Form[T | str]:
    wanted = f"{', '.join(words)} or {form.wanted}"
    return Form(metavar, wanted, lambda given: given.lower() if given.lower() in words else form.convert(given))


def _checked(value: T, holds: bool) -> T:
    if not holds:
        raise ValueError(value)
    return value


def _sizes(given: str) -> tuple[int, ...]:
    return tuple(COUNT.convert(part) for part in re.split("[x,]", given.lower()))


def _widths(given: str) -> tuple[int, ...]:
    return () if given.lower() == "none" else _sizes(given)


def _image_size(given: str) -> tuple[int, ...]:
    sides = _sizes(given)
    return _checked((sides * 2)[:2], len(sides) <= 2)


COUNT = whole(1)
SEED = whole(0, 2**32 - 1)
POSITIVE = number("a number above 0", lambda value: value > 0)
NOT_NEGATIVE = number("a number from 0 up", lambda value: value >= 0)
FRACTION = number("a share from 0 up to, but not, 1", lambda value: 0 <= value < 1)
WIDTHS = Form("WxW", "the layers' widths, such as 100 or 50x50, or none", _widths)
IMAGE_SIZE = Form("HxW", "a side or a height and width in pixels, such as 64 or 48x64", _image_size)
SWITCH = Form("", "yes or no", lambda given: ("no", "yes").index(given.lower()) == 1)
