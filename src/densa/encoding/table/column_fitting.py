"""Choosing each column's type from its training rows, and learning what that type needs."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from densa._util.messages import argument, counted, quoted
from densa._util.types import Array, State
from densa.encoding.table.columns import (
    CYCLES,
    Boolean,
    Category,
    Column,
    Date,
    LeftOut,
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
from densa.io.values.cells import Cells, Strings, as_strings, distinct, is_missing, is_text, sample
from densa.io.values.guess import is_date_name, is_free_text, is_id_name, is_number_identifier, is_text_identifier
from densa.io.values.numbers import Numbers, has_leading_zeros, looks_numeric, parse_numbers, table_mark
from densa.io.values.spelling import fold, merge_spellings

IDENTIFIER, CONSTANT, EMPTY, NO_REPEATS, DROPPED = "identifier", "constant", "empty", "no value repeats", "dropped"
ALMOST_EMPTY = "almost empty"

_FEWEST_VALUES = 5
_MOST_LEVELS = 10_000  # Each costs a row of the first layer's weights.
_CYCLE_ROWS = 20_000  # Enough dates to show which cycles they vary in.
_ANSWERS = ({"yes", "y", "no", "n"}, {"true", "t", "false", "f"})

Fitted = tuple[Column, Array | sparse.csr_matrix | None]
"""A column, and what its `read` gives for the training rows."""


@dataclass
class ColumnFitter:
    """Fits the columns of one table. Its notes never quote a cell."""

    table: list[Cells]
    scale: str
    tails: str
    bins: int
    min_count: int
    date_format: str | None
    text_options: State
    find_identifiers: bool
    notes: list[str] = field(default_factory=list)

    @cached_property
    def _decimal(self) -> str | None:
        return table_mark(self.table)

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
        return self._scaled(Number(name), cells) if stated else self._number(Number(name), cells)

    def _has_stated_format(self, cells: Cells) -> bool:
        if not self.date_format or not (is_text(cells) or cells.dtype.kind in "iuf"):
            return False
        texts = sample(cells if is_text(cells) else as_strings(cells[:500]), 50)
        # strptime would read the count 202411 as a %Y%m%d date.
        short = len(pd.Timestamp(2001, 11, 11).strftime(self.date_format))
        texts = ["" if text.isdecimal() and len(text) != short else text for text in texts]
        return bool(texts) and np.isnan(dates.parse_with_format(pa.array(texts), self.date_format)).mean() <= 0.1

    def _from_strings(self, name: str, strings: Strings) -> Fitted:
        texts = Counter(sample(strings, 100))
        if is_id_name(name) and self.find_identifiers and is_text_identifier(name, strings):
            return LeftOut(name, IDENTIFIER), None
        if sum(n for text, n in texts.items() if dates.looks_like_date(text)) > 0.8 * texts.total():
            return self._date(name, strings)
        numeric = sum(n for text, n in texts.items() if looks_numeric(text)) > texts.total() / 2
        if numeric and not has_leading_zeros(strings):
            numbers = parse_numbers(strings, self._decimal)
            if not numbers.unread.any():
                column = self._written_number(name, numbers)
                return self._number(column, column.quantities(numbers.values, numbers.unit))
            _refuse_stray_text(strings, numbers)
            self.notes.append(f"The column {quoted(name)} mixes numbers and text, so it was not read as numbers.")
        answers = {fold(text) for text in texts}
        if any(answers <= family for family in _ANSWERS):
            values = Boolean(name).read(strings, None)
            answers = {fold(text) for text in distinct(strings.filter(~np.isnan(values)))[0]}
            if any(answers <= family for family in _ANSWERS) and (np.isnan(values) == is_missing(strings)).all():
                return self._scaled(Boolean(name), values)
        if is_free_text(strings):
            return self._text(name, strings)
        if self.find_identifiers and is_text_identifier(name, strings):
            return LeftOut(name, IDENTIFIER), None
        return self._category(name, strings)

    def _written_number(self, name: str, numbers: Numbers) -> Number:
        if numbers.ambiguous:
            example = "1,234 as 1234 and 1.234 as a fraction" if numbers.decimal == "." else "1.234 as 1234"
            self.notes.append(f"Nothing shows the decimal mark of the column {quoted(name)}. Read {example}.")
        return Number(name, decimal=numbers.decimal, unit=numbers.unit)

    def _stated_number(self, name: str, strings: Strings) -> Fitted:
        numbers = parse_numbers(strings, self._decimal)
        column = self._written_number(name, numbers)
        if numbers.unread.any():
            if np.isnan(numbers.values).all():
                remedy = f"Leave it out of {argument('numeric')}"
                raise UnreadCellError(np.flatnonzero(numbers.unread), "no numbers", remedy)
            column.lenient = True
            cells = counted(int(numbers.unread.sum()), "cell")
            self.notes.append(f"Took {cells} of text in the number column {quoted(name)} as missing.")
        return self._scaled(column, column.quantities(numbers.values, numbers.unit))

    def _number(self, column: Number, values: Array) -> Fitted:
        if is_date_name(column.name) and _are_dates(values):
            self.notes.append(f"Read the numbers in {quoted(column.name)} as dates, by its name and their size.")
            return self._date(column.name, values)
        if self.find_identifiers and is_number_identifier(column.name, values):
            return LeftOut(column.name, IDENTIFIER), None
        if self.find_identifiers and is_id_name(column.name) and not (np.modf(values)[0] > 0).any():
            self.notes.append(f"Read the numbers in {quoted(column.name)} as categories, by its name.")
            return self._category(column.name, values)
        return self._scaled(column, values)

    def _date(self, name: str, cells: Cells) -> Fitted:
        column = Date(name, format=self.date_format or "", order=dates.order_of_format(self.date_format) or "")
        if is_text(cells) and not column.order:
            order, in_doubt = dates.find_order(cells)
            column.order = order or (self._order_elsewhere(name, in_doubt) if in_doubt else "")
        try:
            days = column.read(cells, None)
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

    def _scaled(self, column: Scaled, values: Array) -> Fitted:
        ordered = values.astype(np.float64)
        ordered.sort()
        n_present = int(np.searchsorted(ordered, np.nan))
        finite = ordered[np.searchsorted(ordered, -np.inf, "right") : np.searchsorted(ordered, np.inf)]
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
        counts = np.bincount(codes + 1, minlength=len(texts) + 1)[1:].tolist()
        merged = merge_spellings(texts, counts)
        totals: Counter[str] = Counter()
        for level, count in zip(merged, counts, strict=True):
            if level is not None:
                totals[level] += count
        n_missing = len(codes) - totals.total()
        if len(totals) + bool(n_missing) < 2:
            return LeftOut(name, CONSTANT if totals else EMPTY), None
        common = [level for level, count in totals.most_common(_MOST_LEVELS) if count >= self.min_count]
        n_rare = totals.total() - sum(totals[level] for level in common)
        if not common:
            return LeftOut(name, NO_REPEATS), None
        if n_merged := len({text.strip() for text, level in zip(texts, merged, strict=True) if level}) - len(totals):
            self.notes.append(
                f"Merged {counted(n_merged, 'spelling')} in the column {quoted(name)} that differ only in case or form."
            )
        levels = sorted(common, key=lambda level: (fold(level), level))
        column = Category(name, levels, n_rare >= 2, n_rare / len(codes), n_missing / len(codes))
        return column, column.positions(texts, codes)

    def _text(self, name: str, cells: Cells) -> Fitted:
        from densa.encoding.text.encoder import TextEncoder

        encoder = TextEncoder(**self.text_options)
        try:
            matrix = encoder.fit_transform(cell_texts(cells))
        except InputError:
            return LeftOut(name, NO_REPEATS), None
        return Text(name, encoder.get_state()), matrix


def _are_dates(values: Array) -> bool:
    present = values[~np.isnan(values)]
    return len(present) > 0 and not np.isnan(dates.days_from_numbers(present)).any()


def _refuse_stray_text(strings: Strings, numbers: Numbers) -> None:
    """A few words among measurements are mistakes or remarks. Among a few levels, such as 1, 2 and 3+, they are not."""
    values = pd.unique(numbers.values[~np.isnan(numbers.values)])
    few_words = len(distinct(strings.filter(numbers.unread))[0]) <= 3
    if (len(values) > 10 or np.modf(values)[0].any()) and (few_words or numbers.unread.mean() <= 0.05):
        raise UnreadCellError(
            np.flatnonzero(numbers.unread),
            "numbers",
            f"Correct such cells, or name the column with {argument('numeric')} to take them as missing, "
            f"or with {argument('categorical')}",
        )
