"""Everything on a page that comes from single rows: samples, mistakes and suspects.

A page without examples never calls this module, so nothing of a row can reach it.
"""

import os
import re
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from scipy import sparse

from densa.analysis import parts
from densa.analysis.evaluation import Evaluation
from densa.analysis.study import MISTAKES_EXPLAINED, Study
from densa.analysis.subject import Subject, some_rows
from densa.analysis.wording import cell
from densa.encoding.text.encoder import as_texts
from densa.io.dataset import Dataset
from densa.models.inputs import take
from densa.reporting import pictures

Card = dict[str, Any]

NOUNS = {"table": "row", "image": "image", "text": "text"}

_SAMPLES = {"table": 5, "image": 10, "text": 3}
_SUSPECTS = {"table": 10, "image": 14, "text": 8}
_SAMPLE_COLUMNS, _SUSPECT_COLUMNS, _REASONS = 24, 4, 5
_CELL_LENGTH, _SNIPPET_LENGTH, _OPEN_TEXT_LENGTH, _TEXT_LENGTH = 40, 260, 900, 8_000
_WORDS_MARKED, _FAINTEST_MARK = 16, 0.08
_LINE_BREAKS = re.compile(r"(?:(?:<br ?/?>|[\r\n\x85\u2028\u2029])\s*)+")


def examples_context(study: Study, data: Dataset, training: Dataset | None, first_row: int) -> dict[str, Any]:
    e, kind = study.evaluation, study.evaluation.subject.kind
    chosen = _varied_rows(e, _SAMPLES[kind])
    samples = pd.DataFrame({"row": e.rows[chosen], "true": list(e.truth[chosen])})
    shown = {
        "samples": _cards(e.subject, e.X, samples, data, first_row, _first_columns(e, _SAMPLE_COLUMNS)),
        "mistakes": _mistakes(study, data, first_row),
        "suspects": [],
    }
    if study.suspects is not None and study.out_of_fold is not None:
        lines, columns = study.suspects.head(_SUSPECTS[kind]), _main_columns(study)
        shown["suspects"] = _cards(e.subject, study.out_of_fold.X, lines, training or data, first_row, columns)
    return shown


def shown_picture(picture: Image.Image, *, is_map: bool = False) -> dict[str, Any]:
    return {"url": pictures.data_url(picture), "is_coarse": is_map or max(picture.size) < pictures.COARSE_SIDE}


def _varied_rows(evaluation: Evaluation, count: int) -> parts.Index:
    """Rows at random, taking the classes in turn."""
    chosen = np.random.default_rng(0).permutation(some_rows(len(evaluation), 1_000))
    if evaluation.probabilities is None:
        return np.sort(chosen[:count])
    codes = evaluation.true_codes[chosen]
    turns = pd.Series(codes).groupby(codes).cumcount().to_numpy()
    return np.asarray(chosen[np.lexsort((codes, turns))[:count]])


def _first_columns(evaluation: Evaluation, count: int) -> parts.Index:
    subject = evaluation.subject
    return np.arange(min(count, len(parts.strengths(subject))) if subject.kind == "table" else 0)


def _main_columns(study: Study) -> parts.Index:
    subject = study.evaluation.subject
    if subject.kind != "table" or study.importance is None:
        return _first_columns(study.evaluation, _SUSPECT_COLUMNS)
    names = [column.name for column in parts.used_columns(subject)] if subject.encoder else subject.names()
    return np.array([names.index(name) for name in study.importance["input"].head(_SUSPECT_COLUMNS)])


def _cards(
    subject: Subject, X: Any, lines: pd.DataFrame, data: Dataset, first_row: int, columns: parts.Index
) -> list[Card]:
    """Each of `lines`, with a `name` for its row and a glimpse of the input: `cells`, a `text` or a `picture`."""
    if not len(lines):
        return []
    rows, cards = lines["row"].to_numpy(), lines.to_dict("records")
    inputs, glimpses = take(X, rows), list[Card]()
    if subject.kind == "image":
        glimpses = [{"image": one, "picture": shown_picture(one)} for one in pictures.thumbnails(subject, inputs)]
    elif subject.kind == "text":
        glimpses = [{"text": _clipped(_LINE_BREAKS.sub(" ", text), _SNIPPET_LENGTH)} for text in as_texts(inputs)]
    elif sparse.issparse(inputs):
        names = subject.names()
        glimpses = [
            {"text": _clipped(", ".join(names[at] for at in one.indices[:99]), _SNIPPET_LENGTH)} for one in inputs
        ]
    else:
        written = parts.as_written(subject, inputs, columns)
        glimpses = [
            {"cells": [(name, _clipped(cell(value), _CELL_LENGTH)) for name, value in zip(written, line, strict=True)]}
            for line in written.itertuples(index=False)
        ]
    return [
        card | glimpse | {"name": _name(data, row, first_row), "true": _target(card.get("true"))}
        for card, glimpse, row in zip(cards, glimpses, rows, strict=True)
    ]


def _target(value: Any) -> Any:
    return ", ".join(map(cell, value[:6])) if isinstance(value, np.ndarray) else value


def _name(data: Dataset, row: int, first_row: int) -> str:
    """What finds the row again. Of a file's path, only the end: the rest tells of the user's machine."""
    path = data.X[row] if data.kind == "image" and isinstance(data.X, list) else None
    if data.kind == "text" and data.column is None and "path" in getattr(data.ids, "columns", ()):
        path = data.ids["path"].iloc[row]
    if isinstance(path, str | os.PathLike):
        return "/".join(PurePath(path).parts[-2:])
    # The readers' index counts a file's rows, unlabelled ones too. A caller's index may be an identifier.
    table = data.X if isinstance(data.X, pd.DataFrame | pd.Series) else data.ids
    is_numbered = first_row and table is not None and table.index.dtype.kind == "i"
    return f"row {(table.index[row] if is_numbered else row) + first_row}"


def _mistakes(study: Study, data: Dataset, first_row: int) -> list[Card]:
    e, subject = study.evaluation, study.evaluation.subject
    if study.attributions is None:
        return []
    lines = study.mistakes.head(MISTAKES_EXPLAINED[subject.kind])
    cards = _cards(subject, e.X, lines, data, first_row, _first_columns(e, 1))
    for card in cards:
        effects = study.attributions[study.attributions["row"] == card["row"]]
        if subject.kind == "image":
            card["heat"] = shown_picture(pictures.tinted(card["image"], pictures.region_map(effects, "effect")))
        elif subject.kind == "text":
            card["passages"] = _passages(as_texts(take(e.X, np.array([card["row"]])))[0], effects)
        else:
            card["reasons"] = _reasons(effects)
    return cards


def _largest(effects: pd.DataFrame, count: int) -> pd.DataFrame:
    """With each effect's `share` of the largest."""
    sizes = effects["effect"].abs()
    chosen = effects.loc[sizes[sizes > 0].nlargest(count).index]
    return chosen.assign(share=chosen["effect"] / sizes.max()).sort_values("effect", ascending=False)


def _reasons(effects: pd.DataFrame) -> list[Card]:
    lines = _largest(effects, _REASONS).to_dict("records")
    return [line | {"value": _clipped(cell(line["value"]), 2 * _CELL_LENGTH)} for line in lines]


def _passages(text: str, effects: pd.DataFrame) -> list[list[Card]]:
    """The text in its own wording, as pieces with a `share` to mark them by: first its opening, then any more."""
    marked = _largest(effects, _WORDS_MARKED)
    marks = sorted(
        (start, end, line.share, line.effect)
        for line in marked[marked["share"].abs() >= _FAINTEST_MARK].itertuples()
        for start, end in line.spans
        if end <= _TEXT_LENGTH
    )
    fold = text.find(" ", _OPEN_TEXT_LENGTH, _TEXT_LENGTH) if len(text) > 1.5 * _OPEN_TEXT_LENGTH else -1
    # A tag such as <br /> has a space in it.
    fold = text.find(" ", fold + 1, _TEXT_LENGTH) if text[max(fold - 3, 0) : fold] == "<br" else fold
    passages = []
    for done, stop in [(0, fold), (fold + 1, _TEXT_LENGTH)] if fold > 0 else [(0, _TEXT_LENGTH)]:
        pieces = []
        for start, end, share, effect in (mark for mark in marks if done <= mark[0] < stop):
            pieces += [_piece(text[done:start]), _piece(text[start:end], share, effect)]
            done = end
        passages.append([*pieces, _piece(text[done:stop] + " …" * (len(text) > stop))])
    return passages


def _piece(text: str, share: float = 0.0, effect: float = 0.0) -> Card:
    lines = _LINE_BREAKS.split(text.replace("\t", " "))
    return {"lines": lines, "share": share, "effect": effect}


def _clipped(text: str, length: int) -> str:
    """Cut after a word, if one ends near enough."""
    space = text.rfind(" ", 3 * length // 4, length)
    return text if len(text) <= length else text[: space if space > 0 else length - 1] + "…"
