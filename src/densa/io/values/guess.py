"""Telling free text and identifiers from other columns."""

import re

import numpy as np
import pyarrow.compute as pc

from densa._util.types import Array
from densa.io.values.cells import Cells, is_missing, is_text, sample
from densa.io.values.dates import looks_like_date
from densa.io.values.numbers import looks_numeric

_FEWEST_ROWS = 20
_ID_NAME = re.compile(
    r"(.* )?(id|uuid|guid)|id .*|#|row ?(names?|number|num|no)|unnamed \d+"
    r"|(customer|client|patient|subject|sample|record|case|order|invoice|serial|account|user) ?(id|no|nr|number)"
)
_PERSON_NAME = re.compile(
    r"(patient|subject|participant|respondent|student|employee|customer|client|user|speaker|author|person|donor)"
    r"( ?(name|code|key|id|no|nr|number))?|(full )?name|e ?mail( address)?|mrn"
)
# These also name measurements, such as NO in air, so their values must never repeat.
_COUNTER_NAMES = ("index", "idx", "key", "pk", "no", "nr", "row")
_TIME_NAME = re.compile(r"\b(t|ts|age|year|month|week|day|date|hour|minute|second|time|timestamp|step|epoch)s?\b")
_DATE_NAME = re.compile(
    r"\b(date|datetime|timestamp|datum|fecha|dob|birthday)\b|(\bday|ed (at|on)|^(created|updated|modified))$"
)
_CLASS_NAME = re.compile(r"\b(labels?|class|category|intent|topic|type|code|tag)\b")
_CODE_NAME = re.compile(r"\b((tele)?phone|tel|mobile|fax|card|account|iban|isbn|ean|upc|barcode|ssn|number|no|code)$")
_UNSPACED_SCRIPT = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")


def name_words(name: str) -> str:
    """Split a column's name into lower-case words, joined by spaces."""
    return " ".join(re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def is_id_name(name: str) -> bool:
    """Whether a column is named as an identifier, such as `customer_id`."""
    return _ID_NAME.fullmatch(name_words(name)) is not None


def names_someone(name: str) -> bool:
    """Whether a column's name suggests that it says whom or what a row is about. It may still be a useful input."""
    return is_id_name(name) or _PERSON_NAME.fullmatch(name_words(name)) is not None


def is_code_name(name: str) -> bool:
    """Whether a column is named as one whose numbers are no quantity, such as `tweet_id` or `phone`."""
    return is_id_name(name) or _CODE_NAME.search(name_words(name)) is not None


def is_date_name(name: str) -> bool:
    """Whether a column is named as a date, as `order_date` and `created_at` are, and `visits_per_day` is not."""
    return _DATE_NAME.search(name_words(name)) is not None and "per" not in name_words(name).split()


def is_time_name(name: str) -> bool:
    """Whether a column is named as a point in time, or as a length of it."""
    return is_date_name(name) or _TIME_NAME.search(name_words(name)) is not None


def is_class_name(name: str | None) -> bool:
    """Whether a column is named as one that holds classes."""
    return is_id_name(name or "") or _CLASS_NAME.search(name_words(name or "")) is not None


def is_image_column_name(name: str) -> bool:
    """Whether a column is named as one that says which picture a row is about."""
    return re.fullmatch(r"(image|img|photo|picture|file)( ?(id|name|path|file))?", name_words(name)) is not None


def is_free_text(cells: Cells) -> bool:
    """Whether cells hold several words each and seldom repeat."""
    texts = sample(cells, 300) if is_text(cells) else []
    if len(set(texts)) <= min(50, len(texts) / 2):
        return False
    if sum(looks_numeric(text) or looks_like_date(text) for text in texts[:20]) > len(texts[:20]) / 2:
        return False
    starts = [text[:200] for text in texts]
    words = np.mean([len(text.split()) + len(_UNSPACED_SCRIPT.findall(text)) / 2 for text in starts])
    variety = len(set(texts)) / len(texts)
    return bool((words >= 3 and variety > 0.5) or (words >= 5 and len(set(texts)) > 50))


def is_text_identifier(name: str, cells: Cells) -> bool:
    """Whether a column of names or codes tells rows apart rather than sorting them into groups."""
    if is_text(cells) and not is_id_name(name) and len(set(texts := sample(cells, 100))) < len(texts) / 2:
        return False
    n = len(cells) - int(is_missing(cells).sum())
    n_distinct = pc.count_distinct(cells).as_py() if is_text(cells) else len(np.unique(cells))
    if is_id_name(name):
        return bool(n_distinct >= n > 1 or n_distinct > max(50, n / 5))
    return bool(n_distinct > 0.9 * n and n >= 5)


def is_number_identifier(name: str, values: Array) -> bool:
    """Whether whole numbers name or count the rows: by their column's name, or as a run or as long codes."""
    head = values[:200]
    if len(values) < 2 or not np.isfinite(head).all() or (head != np.round(head)).any():
        return False
    if is_id_name(name):
        return is_text_identifier(name, values)
    if name_words(name) in _COUNTER_NAMES:
        return len(np.unique(values)) == len(values)
    if len(values) < _FEWEST_ROWS or len(np.unique(head)) < len(head) or _TIME_NAME.search(name_words(name)):
        return False
    if _are_long_codes(name, values):
        return bool(len(np.unique(values)) > 0.99 * len(values))
    # Chance gives no such run; a random part of the rows, as in a training split, leaves gaps in it.
    dense = values.max() - values.min() < max(2, len(values) / 50) * len(values)
    return bool(dense and len(np.unique(values)) == len(values))


def _are_long_codes(name: str, values: Array) -> bool:
    """Phone, card and account numbers have ten or more digits, as many in each. Up to 14, so may amounts."""
    low, high = float(values.min()), float(values.max())
    if not 1e9 <= low <= high < 1e20 or (n_digits := len(f"{low:.0f}")) != len(f"{high:.0f}"):
        return False
    return (n_digits > 14 or is_code_name(name)) and bool((values % 10 != 0).mean() > 0.5)
