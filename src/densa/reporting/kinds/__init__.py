"""How a page shows each kind of data."""

from typing import Any

from densa.reporting.kinds.base import Display
from densa.reporting.kinds.image import ImageDisplay
from densa.reporting.kinds.table import TableDisplay
from densa.reporting.kinds.text import TextDisplay

DISPLAYS: dict[str, type[Display[Any]]] = {"table": TableDisplay, "image": ImageDisplay, "text": TextDisplay}
