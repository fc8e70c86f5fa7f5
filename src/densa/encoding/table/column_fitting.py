"""Choosing each column's type from its training rows, and learning what that type needs."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from densa._util.messages import argument, counted, quoted
from densa._util.types import Array, State
from densa.encoding.table.columns import (
    ABSENT,
    CYCLES,
    MOST_CODED_LEVELS,
    NO_ZONE,
    SEVERAL_ZONES,
    Boolean,
    Category,
    Column,
    Date,
    LeftOut,
    Mixed,
    Number,
    Scaled,
    Text,
    UnreadCellError,
    cell_texts,
)
from densa.encoding.table.rounding import outwards, rounded_edges, unless_shared
from densa.encoding.table.scaling import fit_scale, quantiles
from densa.errors import InputError
from densa.io.values import dates
from densa.io.values.cells import (
    Cells,
    Strings,
    as_strings,
    distinct,
    is_duration,
    is_missing,
    is_text,
    sample,
    values_only,
    zone_of,
)
from densa.io.values.codes import are_choice_lists, are_long_codes, find_missing_codes
from densa.io.values.durations import Durations
from densa.io.values.guess import (
    is_code_name,
    is_date_name,
    is_free_text,
    is_id_name,
    is_number_identifier,
    is_text_identifier,
    is_time_name,
)
from densa.io.values.numbers import Numbers, has_leading_zeros, looks_numeric, parse_numbers, table_mark, without_bounds
from densa.io.values.spelling import fold, merge_spellings

IDENTIFIER, CONSTANT, EMPTY, NO_REPEATS, DROPPED = "identifier", "constant", "empty", "no value repeats", "dropped"
ALMOST_EMPTY = "almost empty"

_FEWEST_VALUES = 5
_FEWEST_QUANTITIES = 10
_MOST_LEVELS = 10_000  # Each costs a row of the first layer's weights.
_MOST_DISTINCT = 0.6  # of the rows, in a code that is an input
_CYCLE_ROWS = 20_000  # Enough dates to show which cycles they vary in.
_ANSWERS = ({"yes", "y", "no", "n"}, {"true", "t", "false", "f"})

Numeric = TypeVar("Numeric", bound=Number)
Fitted = tuple[Column, Array | sparse.csr_matrix | None]
"""A column, and what its `read` gives for the training rows."""


@dataclass
class ColumnFitter:
    """Fits the columns of one table. Its notes never quote what one row alone holds."""

    table: list[Cells]
    scale: str
    tails: str
    bins: int
    min_count: int
    date_format: str | None
    text_options: State
    find_identifiers: bool
    codes: bool
    notes: list[str] = field(default_factory=list)

    @cached_property
    def _decimal(self) -> str | None:
        return table_mark(self.table) if any(map(is_text, self.table)) else None

    def fit(self, name: str, cells: Cells, stated: str | None) -> Fitted:
        """Fit one column, as the type that the user `stated` or else as the one that its cells suggest."""
        if stated == "drop":
            return LeftOut(name, DROPPED), None
        if stated == "categorical":
            return self._category(name, cells)
        if stated == "text":
            return self._text(name, cells)
        if stated == "numeric" and is_text(cells):
            return self._stated_number(name, cells)
        if stated is None and self._has_stated_format(cells):
            return self._date(name, as_strings(cells))
        if is_text(cells):
            return self._from_strings(name, cells)
        if cells.dtype.kind == "b":
            return self._scaled(Boolean(name), cells)
        if cells.dtype.kind == "M":
            return self._date(name, cells)
        column = Number(name, decimal=self._decimal or ".", clock="seconds" if is_duration(cells) else "")
        return self._scaled(column, cells) if stated or column.clock else self._number(column, cells)

    def _has_stated_format(self, cells: Cells) -> bool:
        if not self.date_format or not (is_text(cells) or cells.dtype.kind in "iuf"):
            return False
        texts = sample(cells if is_text(cells) else as_strings(cells[:500]), 50)
        # strptime would read the count 202411 as a %Y%m%d date.
        short = len(pd.Timestamp(2001, 11, 11).strftime(self.date_format))
        texts = ["" if text.isdecimal() and len(text) != short else text for text in texts]
        return bool(texts) and np.isnan(dates.parse_with_format(pa.array(texts), self.date_format)).mean() <= 0.1

    def _may_be_identifier(self, cells: Cells) -> bool:
        """With `codes`, a level costs no weights, so a code is an input wherever most rows share theirs."""
        if not (self.find_identifiers and self.codes):
            return self.find_identifiers
        texts, codes = distinct(cells)
        return len(texts) >= _MOST_DISTINCT * int(np.count_nonzero(codes >= 0))

    def _from_strings(self, name: str, strings: Strings) -> Fitted:
        texts = Counter(sample(strings, 100))
        if is_id_name(name) and is_text_identifier(name, strings) and self._may_be_identifier(strings):
            return LeftOut(name, IDENTIFIER), None
        if sum(n for text, n in texts.items() if dates.looks_like_date(text)) > 0.8 * texts.total():
            return self._date(name, strings)
        if fitted := self._from_numerals(name, strings, texts):
            return fitted
        answers = {fold(text) for text in texts}
        if any(answers <= family for family in _ANSWERS):
            values = Boolean(name).read(strings, None)
            answers = {fold(text) for text in distinct(strings.filter(~np.isnan(values)))[0]}
            if any(answers <= family for family in _ANSWERS) and (np.isnan(values) == is_missing(strings)).all():
                written, codes = distinct(strings)
                repeated = np.flatnonzero(np.bincount(codes + 1)[1:] >= self.min_count)
                return self._scaled(Boolean(name, spellings=sorted(written[at] for at in repeated)), values)
        if is_free_text(strings):
            return self._text(name, strings)
        if is_text_identifier(name, strings) and self._may_be_identifier(strings):
            return LeftOut(name, IDENTIFIER), None
        return self._category(name, strings)

    def _from_numerals(self, name: str, strings: Strings, texts: Counter[str]) -> Fitted | None:
        """Fit a column of which most cells are numbers, unless they are codes. `texts` is a sample of it."""
        bare = without_bounds(pa.array(list(texts), pa.string())).to_pylist()
        numeric = [n for text, n in zip(bare, texts.values(), strict=True) if looks_numeric(text or "")]
        # One code, such as "ND", may fill most of the rows.
        is_varied = len(numeric) > max(_FEWEST_QUANTITIES, 0.7 * len(texts))
        if not (sum(numeric) > texts.total() / 2 or is_varied) or has_leading_zeros(strings):
            return None
        if are_choice_lists(strings, self._decimal):
            self.notes.append(f"Read the column {quoted(name)} as lists of choices, not as decimal numbers.")
            return self._category(name, strings)
        numbers = parse_numbers(strings, self._decimal)
        if not numbers.unread.any():
            return self._number(*self._written_number(Number(name), strings, numbers), strings)
        values, n_words = (
            pd.unique(numbers.values[~np.isnan(numbers.values)]),
            len(distinct(strings.filter(numbers.unread))[0]),
        )
        # A few levels, such as 1, 2 and 3+, are a category. Serial codes are no quantity, though most lack a letter.
        are_levels = len(values) <= _FEWEST_QUANTITIES and not np.modf(values)[0].any()
        are_serial = n_words > max(20, numbers.unread.sum() / 2) and numbers.unread.mean() > 0.05
        return None if are_levels or are_serial else self._mixed(name, strings, numbers)

    def _written_number(self, column: Numeric, strings: Strings, numbers: Numbers) -> tuple[Numeric, Array]:
        """Note in `column` how its numbers are written. Also returns their quantities."""
        if numbers.ambiguous:
            example = "1,234 as 1234 and 1.234 as a fraction" if numbers.decimal == "." else "1.234 as 1234"
            self.notes.append(f"Nothing shows the decimal mark of the column {quoted(column.name)}. Read {example}.")
        column.decimal, column.unit = numbers.decimal, numbers.unit
        if not numbers.is_time:
            return column, column.quantities(numbers.values, numbers.unit)
        times = Durations.parse(values_only(strings))
        is_short = (times.is_short | np.isnan(times.hours)).all()
        column.clock = (
            "seconds" if times.has_days else "short" if is_short else "m:ss" if times.short_means_minutes else "h:mm"
        )
        return column, column.parse(strings, None)[0] if times.has_days else times.in_hours(column.clock == "m:ss")

    def _stated_number(self, name: str, strings: Strings) -> Fitted:
        numbers = parse_numbers(strings, self._decimal)
        column, values = self._written_number(Number(name), strings, numbers)
        if numbers.unread.any():
            if np.isnan(numbers.values).all():
                remedy = f"Leave it out of {argument('numeric')}"
                raise UnreadCellError(np.flatnonzero(numbers.unread), "no numbers", remedy)
            column.lenient = True
            cells = counted(int(numbers.unread.sum()), "cell")
            self.notes.append(f"Took {cells} of text in the number column {quoted(name)} as missing.")
        return self._scaled(column, values)

    def _mixed(self, name: str, strings: Strings, numbers: Numbers) -> Fitted:
        column, _ = self._written_number(Mixed(name, lenient=True), strings, numbers)
        is_word = column.parse(strings, None)[1]
        column.words, column.spellings, n_rare, _ = self._levels(name, *distinct(strings.filter(is_word)))
        column.other, column.rare_share = n_rare >= 2, n_rare / len(strings)
        self.notes.append(
            f"The column {quoted(name)} holds numbers, and {counted(int(is_word.sum()), 'cell')} with a code, a bound "
            "or other text. Learned from both: the numbers as amounts, and the rest as categories."
        )
        return self._scaled(column, column.read(strings, None), find_codes=True)

    def _number(self, column: Number, values: Array, written: Strings | None = None) -> Fitted:
        """Tell quantities from the dates, identifiers and codes that are written as numbers too."""
        name, exact = column.name, values if written is None else written
        if not column.unit and not column.clock and _are_dates(name, values):
            self.notes.append(
                f"Read the numbers in {quoted(name)} as dates. If they are amounts, name it with {argument('numeric')}."
            )
            return self._date(name, values)
        if are_long_codes(exact):
            is_identifier = is_text_identifier(name, as_strings(exact)) and self._may_be_identifier(exact)
            return (LeftOut(name, IDENTIFIER), None) if is_identifier else self._category(name, exact)
        if is_number_identifier(name, values) and self._may_be_identifier(values):
            return LeftOut(name, IDENTIFIER), None
        if self.find_identifiers and is_id_name(name) and not (np.modf(values)[0] > 0).any():
            self.notes.append(f"Read the numbers in {quoted(name)} as categories, by its name.")
            return self._category(name, values)
        return self._scaled(column, values, find_codes=True)

    def _date(self, name: str, cells: Cells) -> Fitted:
        column = Date(name, format=self.date_format or "", order=dates.order_of_format(self.date_format) or "")
        if is_text(cells) and not column.order:
            order, in_doubt = dates.find_order(cells)
            column.order = order or (self._order_elsewhere(name, in_doubt) if in_doubt else "")
        try:
            days = column.read(cells, None)
            column.zone = _zone(cells, days)
            if is_text(cells) and column.zone not in ("", NO_ZONE):
                # Among several zones, a time with none can only be taken as UTC.
                column.zone = "" if column.zone == SEVERAL_ZONES and _has_local_times(cells, days) else column.zone
                days = column.in_its_zone(days, cells) if column.zone else days
        except UnreadCellError as error:
            others = f"{argument('date_format')}, {argument('categorical')} or {argument('drop')}"
            remedy = f"Correct or empty such cells, or use {others}"
            raise UnreadCellError(*error.args[:2], remedy) from None
        present = days[~np.isnan(days)]
        if is_text(cells) and not self.date_format and dates.may_be_a_century_late(cells, days):
            self.notes.append(
                f"Read the two-digit years in {quoted(name)} as 1950 to 2049, which puts some dates in the future. "
                "If that is wrong, write the years in full."
            )
        if len(present) > _CYCLE_ROWS:
            present = np.random.default_rng(0).choice(present, _CYCLE_ROWS)
        if len(present):
            midnights = np.floor(present)
            # Weekly or daily rows have one place in the shorter cycles, and less than a cycle can't show its shape.
            varies = {"year": True, "week": np.ptp(midnights % 7) > 0, "day": np.ptp(present - midnights) > 1e-6}
            months = midnights.astype("datetime64[D]").astype("datetime64[M]")
            varies["month"] = np.ptp(midnights - months.astype("datetime64[D]").view(np.int64)) > 3
            column.cycles = [
                cycle for cycle, length in CYCLES.items() if varies[cycle] and np.ptp(present) > 0.75 * length
            ]
        return self._scaled(column, days)

    def _order_elsewhere(self, name: str, in_doubt: str) -> str:
        orders = {dates.find_order(cells)[0] for cells in self.table if is_text(cells)} - {None}
        if len(orders) != 1:
            raise InputError(
                f"The dates in the column {quoted(name)} are ambiguous: {quoted(in_doubt)} could be day first or month "
                f'first. Say which with {argument("date_format")} "%d/%m/%Y" or "%m/%d/%Y".'
            )
        return str(orders.pop())

    def _scaled(self, column: Scaled, values: Array, *, find_codes: bool = False) -> Fitted:
        ordered = values.astype(np.float64)
        ordered.sort()
        n_present = int(np.searchsorted(ordered, np.nan))
        finite = ordered[np.searchsorted(ordered, -np.inf, "right") : np.searchsorted(ordered, np.inf)]
        if find_codes and isinstance(column, Number) and (codes := find_missing_codes(finite)):
            column.missing_codes, is_code = codes, np.isin(values, codes)
            self.notes.append(
                f"Took {' and '.join(f'{code:.12g}' for code in codes)} in {counted(int(is_code.sum()), 'row')} of the "
                f"column {quoted(column.name)} as missing. If that is a real value, name it with {argument('numeric')}."
            )
            return self._scaled(column, np.where(is_code, np.nan, values))
        if not len(finite) or (finite[0] == finite[-1] and n_present == len(values)):
            return LeftOut(column.name, CONSTANT if n_present else EMPTY), None
        # The summaries of so few values would give each of them away.
        if len(finite) < min(_FEWEST_VALUES, len(values) / 4) and not isinstance(column, Boolean):
            return LeftOut(column.name, ALMOST_EMPTY), None
        if len(finite) < n_present:
            cells = counted(n_present - len(finite), "infinite value")
            self.notes.append(f"Took {cells} in the column {quoted(column.name)} as its largest or smallest number.")
        np.clip(finite, -1e150, 1e150, out=finite)
        ends, column.missing_share = finite[[0, -1]], 1 - n_present / len(values)
        if isinstance(column, Boolean):
            (column.low, column.high), column.fill = ends.tolist(), float(finite.mean())
            return column, values
        column.fill = float(quantiles(finite, np.array([0.5]))[0])
        column.low, column.high = unless_shared(ends, outwards(ends, column.fill), finite).tolist()
        scale = "standard" if self.scale == "none" and isinstance(column, Date) else self.scale
        fit_scale(column, finite, scale, self.tails)
        if self.bins:
            edges = np.unique(quantiles(finite, np.linspace(0, 1, self.bins + 1), interpolate=False))
            if len(edges) > 2:
                column.edges = np.unique(unless_shared(edges, rounded_edges(edges), finite)).tolist()
        return column, values

    def _category(self, name: str, cells: Cells) -> Fitted:
        texts, codes = distinct(cells)
        levels, spellings, n_rare, n_missing = self._levels(name, texts, codes)
        if n_missing == len(codes) or (not n_missing and len(levels) + n_rare < 2):
            return LeftOut(name, EMPTY if n_missing else CONSTANT), None
        if not levels:
            return LeftOut(name, NO_REPEATS), None
        column = Category(name, levels, n_rare >= 2, n_rare / len(codes), n_missing / len(codes), spellings=spellings)
        positions = column.positions(texts, codes)
        column.least_share = float(np.bincount(positions - ABSENT)[-ABSENT:].min() / len(codes))
        return column, positions

    def _levels(self, name: str, texts: list[str], codes: Array) -> tuple[list[str], list[str], int, int]:
        """The values common enough to store, their other spellings, and the numbers of rows with another or none."""
        counts = np.bincount(codes + 1, minlength=len(texts) + 1)[1:].tolist()
        merged = merge_spellings(texts, counts)
        totals: Counter[str] = Counter()
        for level, count in zip(merged, counts, strict=True):
            if level is not None:
                totals[level] += count
        most = MOST_CODED_LEVELS if self.codes else _MOST_LEVELS
        common = [level for level, count in totals.most_common(most) if count >= self.min_count]
        n_merged = len({text.strip() for text, level in zip(texts, merged, strict=True) if level}) - len(totals)
        if n_merged and common:
            self.notes.append(
                f"Merged {counted(n_merged, 'spelling')} in the column {quoted(name)} that differ only in case or form."
            )
        n_rare = totals.total() - sum(totals[level] for level in common)
        kept = {None, *common}
        spellings = sorted(
            text
            for text, level, count in zip(texts, merged, counts, strict=True)
            if text != level and count >= self.min_count and level in kept
        )
        return sorted(common, key=lambda level: (fold(level), level)), spellings, n_rare, len(codes) - totals.total()

    def _text(self, name: str, cells: Cells) -> Fitted:
        from densa.encoding.text.encoder import TextEncoder

        encoder = TextEncoder(**self.text_options)
        try:
            matrix = encoder.fit_transform(cell_texts(cells))
        except InputError:
            return LeftOut(name, NO_REPEATS), None
        self.notes += [f"In the column {quoted(name)}: {note}" for note in encoder.notes]
        return Text(name, encoder.get_state()), matrix


def _are_dates(name: str, values: Array) -> bool:
    """Whether numbers are dates by their values. The name has a say only where amounts could look the same."""
    head = values[:20]
    if (head[~np.isnan(head)] < 20_000).any():
        return False
    present = values[~np.isnan(values)]
    if not len(present) or np.isnan(dates.days_from_numbers(present)).any():
        return False
    is_unix = is_time_name(name) and present.min() >= 1e8
    return (
        is_date_name(name) or is_unix or (not is_code_name(name) and dates.show_they_are_dates(present.astype(float)))
    )


def _has_local_times(strings: Strings, days: Array) -> bool:
    return bool((~dates.find_zones(strings)[0] & ~np.isnan(days)).any())


def _zone(cells: Cells, days: Array) -> str:
    """`Date.zone`, for training cells that are these days if those with no zone are in UTC."""
    if is_text(cells):
        zones = dates.find_zones(cells)[1]
        if not zones and dates.are_unix_times(cells[:100]).any():
            return ""
    elif cells.dtype.kind == "M":
        zones = {zone if dates.is_zone(zone) else SEVERAL_ZONES for zone in filter(None, [zone_of(cells)])}
    elif np.nanmin(cells) >= 1e8:
        return ""
    else:
        zones = set()
    if zones:
        return zones.pop() if len(zones) == 1 else SEVERAL_ZONES
    return NO_ZONE if (days % 1 > 0).any() else ""
