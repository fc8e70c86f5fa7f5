"""Tables as CSV, in which no cell is a formula to a spreadsheet."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

_FORMULA = "^[\t\r]|^[\\s\\pZ]*[-+=@\uff0b\uff0d\uff1d\uff20]"
# A signed number, however its digits are grouped, or a grade such as + or --.
_HARMLESS = r"^ *[-+]([$€£]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?( ?[%$€£])?|[-+]*) *$"


def csv_header(names: Sequence[str]) -> str:
    """Write the line of column names."""
    return csv_rows([pa.array([name]) for name in names])


def csv_rows(columns: Sequence[pa.Array]) -> str:
    """Write Arrow arrays as lines. Text is in quotes only in a block of rows where some of it has to be."""
    columns = [_as_inert(column) if _is_text(column) else column for column in columns]
    needs_quotes = any(pc.any(pc.match_substring_regex(c, '[",;\t\r\n]')).as_py() for c in columns if _is_text(c))
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="needed" if needs_quotes else "none")
    lines = pa.BufferOutputStream()
    pyarrow.csv.write_csv(pa.table(columns, names=list(map(str, range(len(columns))))), lines, options)
    return str(lines.getvalue(), "utf-8")


def _is_text(column: pa.Array) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def _as_inert(cells: pa.Array) -> pa.Array:
    """An apostrophe in front is how spreadsheets mark a cell as text."""
    risky = pc.and_not(pc.match_substring_regex(cells, _FORMULA), pc.match_substring_regex(cells, _HARMLESS))
    return pc.if_else(risky, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)
