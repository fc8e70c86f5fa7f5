"""`TableEncoder` as ONNX, from raw columns."""

from collections.abc import Iterable
from itertools import zip_longest

import numpy as np
import pyarrow as pa

from densa._util.messages import listed
from densa.encoding.table import TableEncoder
from densa.encoding.table.columns import ABSENT, CYCLES, UNSEEN, Boolean, Category, Date, Mixed, Number, Scaled, Words
from densa.encoding.table.matrix import LARGEST_FEATURE, MatrixLayout
from densa.errors import InputError
from densa.io.values.cells import MISSING, NO_VALUE
from densa.io.values.spelling import TRUTH
from densa.models.export.graph import Graph, Tensor, concatenate


def table_features(graph: Graph, encoder: TableEncoder) -> Tensor:
    """Declare the inputs, and return the matrix in float64."""
    layout = MatrixLayout(encoder.columns)
    if layout.texts:
        raise InputError(
            f"The model reads free text ({listed([column.name for column in layout.texts])}), and ONNX can't split and "
            "normalise words as its encoder does. Train again with those columns dropped, or use the .densa file."
        )
    numbered = not encoder.get_state()["by_name"] and not layout.categories and {*map(type, layout.scaled)} == {Number}
    inputs = {
        column.name: graph.input(
            column.name, object if isinstance(column, Boolean | Mixed | Category) else np.float64, 1
        )
        for column in ([] if numbered else layout.used)
        if not isinstance(column, Words)
    }
    parts = []
    if numbered:
        used = [at for at, column in enumerate(encoder.columns) if isinstance(column, Number)]
        parts = _quantities(graph.input("X", np.float64, len(encoder.columns)).take(used, axis=1), layout)
    elif layout.scaled:
        parts = _quantities(concatenate([_quantity(inputs[column.name], column) for column in layout.scaled]), layout)
    coded = [(column, _code(inputs[column.name], column)) for column in layout.categories if column.slots.max() >= 0]
    parts += [code.cast(np.float64) for column, code in coded if column.coded]
    return concatenate(parts + [_one_hot(code, column) for column, code in coded])


def _quantity(cells: Tensor, column: Scaled) -> Tensor:
    if isinstance(column, Mixed):
        return _mixed_quantity(cells, column)
    if not isinstance(column, Boolean):
        return cells
    texts = _spellings([*TRUTH, "0", "1"])
    meanings = np.nan_to_num(column.read(pa.array(texts), None), nan=-1)
    value = _look_up(cells, texts, meanings, default=-1).cast(np.float64)
    return np.where(value < 0, np.nan, value)


def _mixed_quantity(cells: Tensor, column: Mixed) -> Tensor:
    """The input is text. Plain numbers are cast, and the bounds that the model knows are looked up."""
    texts = _spellings(column.words)
    bounds = cells.graph.constant([*column.read(pa.array(texts, pa.string()), None), np.nan], np.float64)
    known = bounds.op("Gather", _look_up(cells, ["", *texts], [len(texts), *range(len(texts))], default=len(texts)))
    is_number = _is_number(cells)
    numerals: Tensor = np.where(is_number, cells, np.array("0", object))
    return np.where(is_number, numerals.cast(np.float64), known)


def _is_number(cells: Tensor) -> Tensor:
    return cells.op("RegexFullMatch", dtype=bool, pattern=r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def _code(cells: Tensor, column: Category) -> Tensor:
    """Each cell's position among the levels, counted from `ABSENT`."""
    texts = _spellings([*column.levels, *(NO_VALUE if isinstance(column, Words) else MISSING)])
    code = _look_up(cells, texts, column.read(pa.array(texts)) - ABSENT, default=UNSEEN - ABSENT)
    return np.where(_is_number(cells), 0, code) if isinstance(column, Words) else code


def _one_hot(code: Tensor, column: Category) -> Tensor:
    slot = code.graph.constant(np.roll(column.slots, -ABSENT), np.int64).op("Gather", code)
    return (slot == np.arange(column.slots.max() + 1)).cast(np.float64)


def _spellings(texts: list[str]) -> list[str]:
    """ONNX matches strings exactly, so the usual respellings are listed, for the column itself to interpret."""
    variants = (
        (text, text.lower(), text.upper(), text.title(), text + ".0" * text.lstrip("-").isdecimal()) for text in texts
    )
    return sorted({spelling for spellings in variants for spelling in spellings})


def _look_up(strings: Tensor, keys: list[str], values: Iterable[float], default: int) -> Tensor:
    table = {"keys_strings": keys, "values_int64s": [int(value) for value in values], "default_int64": int(default)}
    return strings.op("LabelEncoder", dtype=np.int64, domain="ai.onnx.ml", **table)


def _quantities(raw: Tensor, layout: MatrixLayout) -> list[Tensor]:
    """Values, missing indicators, date cycles and bins, as `MatrixLayout` orders them."""
    codes = [column.missing_codes if isinstance(column, Number) else [] for column in layout.scaled]
    for nth in zip_longest(*codes, fillvalue=np.nan):
        raw = np.where(raw == np.array(nth), np.nan, raw)
    missing: Tensor = np.isnan(raw)
    x: Tensor = np.where(missing, layout.fill, raw)
    x = np.where(x > np.finfo(float).max, layout.high, np.where(x < np.finfo(float).min, layout.low, x))
    z = (np.clip(x, *layout.reach) - layout.center) * layout.factor
    parts = [layout.tamed(np.clip(z, -LARGEST_FEATURE, LARGEST_FEATURE))]
    missing = missing.cast(np.float64)
    if layout.missing_share.any():
        parts.append(missing.take(np.flatnonzero(layout.missing_share), axis=1))
    for at, column in enumerate(layout.scaled):
        for cycle in column.cycles if isinstance(column, Date) else ():
            angle = (2 * np.pi * _place_in_cycle(x.take([at], axis=1), cycle)).cast(np.float32)
            parts.append(
                concatenate([np.sin(angle), np.cos(angle)]).cast(np.float64) * (1 - missing.take([at], axis=1))
            )
    bins = [(at, a, b) for at, c in enumerate(layout.scaled) for a, b in zip(c.edges, c.edges[1:], strict=False)]
    if bins:
        source, start, end = map(np.array, zip(*bins, strict=True))
        parts.append(np.clip((x.take(source, axis=1) - start) / (end - start), 0, 1))
    return parts


def _place_in_cycle(days: Tensor, cycle: str) -> Tensor:
    if cycle != "month":
        return days / CYCLES[cycle] % 1
    # Counted from 1 March of the year 0, leap days come last, and the calendar repeats every 146,097 days.
    of_era = (np.floor(days) + 719_468) % 146_097
    year = (of_era - of_era // 1_460 + of_era // 36_524 - of_era // 146_096) // 365
    of_year = of_era - (365 * year + year // 4 - year // 100)
    month = (5 * of_year + 2) // 153
    return (of_year - (153 * month + 2) // 5 + days % 1) / 31
