"""Times of day and lengths of time, written as `9:30`, `1:02:10` or `11 days 03:22:35`."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow.compute as pc

from densa._util.types import Floats, Mask
from densa.io.values.cells import Strings, as_mask

_CLOCK = r"(?P<hours>\d{1,3}):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?"
_DURATION = rf"^(?:(?P<days>-?\d+) days?,? ?\+?)?(?:{_CLOCK})?$"
LONGEST_SHORT_HOURS = 3  # Beside 1:02:10, 9:30 is minutes. Beside 10:15:36, it is hours.


def looks_like_duration(text: str) -> bool:
    """Whether one trimmed cell has one of the forms."""
    return ":" in text and re.match(_DURATION, text) is not None


@dataclass(frozen=True)
class Durations:
    """A parsed column.

    Attributes
    ----------
    hours : NaN where a cell is no duration. One of two parts is taken as hours and minutes
    is_short : the cells of two parts, which could as well be minutes and seconds
    has_days : whether some cell counts days
    """

    hours: Floats
    is_short: Mask
    has_days: bool

    @classmethod
    def parse(cls, strings: Strings) -> Self:
        parts = pc.extract_regex(strings, _DURATION)
        has = {name: as_mask(pc.not_equal(pc.struct_field(parts, name), "")) for name in ("days", "hours", "seconds")}
        hours = np.zeros(len(strings))
        for name, per_hour in (("days", 1 / 24), ("hours", 1), ("minutes", 60), ("seconds", 3600)):
            digits = pc.utf8_lpad(pc.struct_field(parts, name), 1, "0")
            hours += pc.cast(digits, "float64").to_numpy(zero_copy_only=False) / per_hour
        return cls(hours, has["hours"] & ~has["seconds"] & ~has["days"], bool(has["days"].any()))

    @property
    def short_means_minutes(self) -> bool:
        """What the cells of three parts say about those of two."""
        full = self.hours[~self.is_short & ~np.isnan(self.hours)]
        if not len(full):
            return False
        return bool(np.median(full) < LONGEST_SHORT_HOURS or full.max() < 24 < self.hours[self.is_short].max(initial=0))

    def in_hours(self, short_means_minutes: bool) -> Floats:
        return np.where(self.is_short & short_means_minutes, self.hours / 60, self.hours)
