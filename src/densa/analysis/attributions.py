"""Why the model said what it did: what it says instead when each part of the input is taken away.

This is occlusion (Zeiler and Fergus, 2014). It goes through the model's own `predict`, so it holds for any encoder,
ensemble and calibration.
"""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from densa._util.messages import listed
from densa.analysis import parts
from densa.analysis.parts import Index, Parts
from densa.analysis.subject import Subject, as_subject, count_rows, some_rows
from densa.encoding.text.encoder import as_texts
from densa.errors import InputError
from densa.models.inputs import take

Span = tuple[int, int]

_WORK_PER_ROW = 2e9
_MOST_DONORS = 24
_MOST_WORDS, _MOST_WORDS_IF_PRETRAINED, _FEWEST_WORDS = 600, 40, 8
_CHARACTERS_PER_TEXT = 3_000_000
_REGIONS_ACROSS, _REGIONS_ACROSS_IF_PRETRAINED = 7, 4


def attribute(model: Any, X: Any, *, towards: Any = None, against: Any = None, background: Any = None) -> pd.DataFrame:
    """The effect of each column, word or region of each row of `X`.

    An effect is how far the log-odds of `towards` over `against`, or the predicted amount, falls without that part.

    Parameters
    ----------
    towards : a class for each row, by default the predicted one; for regression, the number of an output
    against : a class for each row, by default the likeliest other
    background : for a table, rows whose values stand in for a column that is taken away. By default these are the
        training medians and a spread of categories; for a bare network, zeros.

    Returns
    -------
    A frame of `row` (a position in `X`), `input` and `effect`, with each row's largest effect first. A table adds the
    `value` as written; a text the `spans` where the word stands; an image the region's `top`, `bottom`, `left` and
    `right`, in pixels of the picture that the model sees.
    """
    subject = as_subject(model)
    X = subject.inputs(X)
    contrasts = _contrasts(subject, X, towards, against)
    if subject.kind == "text":
        effects = _of_texts(subject, as_texts(X), contrasts)
    elif subject.kind == "image":
        effects = _of_images(subject, X, contrasts)
    else:
        effects = _of_table(subject, X, contrasts, background)
    return effects.sort_values(["row", "effect"], ascending=[True, False], kind="stable", ignore_index=True)


def _contrasts(subject: Subject, X: Any, towards: Any, against: Any) -> NDArray[np.float64]:
    """For each row, the weights of the outputs whose sum is explained."""
    outputs = subject.outputs(X)
    contrasts, rows = np.zeros(outputs.shape), np.arange(len(outputs))
    if subject.classes is None:
        contrasts[rows, 0 if towards is None else np.asarray(towards)] = 1
        return contrasts

    def codes(labels: Any) -> Any:
        return subject.codes(np.broadcast_to(np.asarray(labels, object), len(rows)))

    first = codes(subject.probe(X)[0] if towards is None else towards)
    if (first < 0).any():
        raise InputError(
            f"towards names a class that the model lacks. Choose from: {listed(subject.classes.tolist())}."
        )
    outputs[rows, first] = -np.inf
    second = np.full(len(rows), -1) if against is None else codes(against)
    contrasts[rows, first] = 1
    contrasts[rows, np.where((second < 0) | (second == first), outputs.argmax(axis=1), second)] = -1
    return contrasts


def _effects(
    subject: Subject, cut: Parts, contrasts: NDArray[Any], rows: Index, which: Index, donors: Index
) -> NDArray[np.float64]:
    """`donors` has, for each row and part, a line of rows that stand in. Their effects are averaged."""
    if not len(rows):
        return np.zeros(0)
    n_donors, falls, done = donors.shape[1], [], 0
    whole, repeated = subject.outputs(take(cut.values, np.arange(len(contrasts)))), rows.repeat(n_donors)
    for batch in cut.batches(repeated, which.repeat(n_donors), donors.ravel()):
        own = repeated[done : (done := done + count_rows(batch))]
        falls.append(((whole[own] - subject.outputs(batch)) * contrasts[own]).sum(axis=1))
    return np.asarray(np.concatenate(falls).reshape(-1, n_donors).mean(axis=1))


def _of_table(subject: Subject, X: Any, contrasts: NDArray[Any], background: Any) -> pd.DataFrame:
    cut, n_rows = parts.columns_of(subject, X), count_rows(X)
    tried = _columns_to_try(subject, cut)
    if background is None or sparse.issparse(X):
        others = parts.columns_of(subject, parts.typical_rows(subject)).values
    else:
        background = subject.inputs(background)
        n_donors = int(np.clip(_WORK_PER_ROW / subject.cost / max(map(len, tried)), 2, _MOST_DONORS))
        others = parts.columns_of(subject, take(background, some_rows(count_rows(background), n_donors))).values
    rows, which = np.arange(n_rows).repeat(list(map(len, tried))), np.concatenate(tried)
    donors = np.tile(n_rows + np.arange(count_rows(others)), (len(rows), 1))
    effects = _effects(subject, cut.followed_by(others), contrasts, rows, which, donors)
    shown, places = np.unique(which, return_inverse=True)
    values = parts.as_written(subject, X, shown).astype(object).to_numpy()[rows, places]
    names = [cut.names[at] for at in which]
    return pd.DataFrame({"row": rows, "input": names, "value": pd.Series(values, dtype=object), "effect": effects})


def _columns_to_try(subject: Subject, cut: parts.Columns) -> list[Index]:
    """For each row. Of sparse input, only the columns that it has can be taken away."""
    if not sparse.issparse(cut.values):
        return [parts.worth_trying(subject, cut)] * count_rows(cut.values)
    say = parts.strengths(subject)
    return [row.indices[np.argsort(-np.abs(row.data) * say[row.indices])[: parts.MOST_COLUMNS]] for row in cut.values]


def _of_images(subject: Subject, X: Any, contrasts: NDArray[Any]) -> pd.DataFrame:
    """A region is painted over in its picture's median colour, which for a drawing is the paper."""
    cut = parts.regions_of(subject, X, _REGIONS_ACROSS_IF_PRETRAINED if subject.is_pretrained else _REGIONS_ACROSS)
    pixels, n_regions = cut.values, len(cut.names)
    blank = np.broadcast_to(np.median(pixels, axis=(1, 2), keepdims=True).astype(pixels.dtype), pixels.shape)
    rows, which = np.divmod(np.arange(len(pixels) * n_regions), n_regions)
    effects = _effects(subject, cut.followed_by(blank), contrasts, rows, which, len(pixels) + rows[:, None])
    boxes = dict(zip(("top", "bottom", "left", "right"), cut.boxes[which].T, strict=True))
    return pd.DataFrame({"row": rows, "input": [cut.names[at] for at in which], **boxes, "effect": effects})


def _of_texts(subject: Subject, texts: list[str], contrasts: NDArray[Any]) -> pd.DataFrame:
    """A word goes from everywhere at once, since a bag of words would not miss one of two."""
    lines = []
    for row, text in enumerate(texts):
        spans: dict[str, list[Span]] = defaultdict(list)
        for word, start, end in parts.tokeniser(subject).spans(text):
            spans[word].append((start, end))
        affordable = min(_MOST_WORDS, max(_FEWEST_WORDS, _CHARACTERS_PER_TEXT // (len(text) + 1)))
        words = list(spans)[: _MOST_WORDS_IF_PRETRAINED if subject.is_pretrained else affordable]
        said = subject.outputs([text, *(_without(text, spans[word]) for word in words)]) @ contrasts[row]
        lines += [(row, word, spans[word], said[0] - left) for word, left in zip(words, said[1:], strict=True)]
    return pd.DataFrame(lines, columns=["row", "input", "spans", "effect"]).astype({"row": int, "effect": float})


def _without(text: str, spans: list[Span]) -> str:
    starts, ends = [0, *(end for _, end in spans)], [*(start for start, _ in spans), len(text)]
    return " ".join(text[start:end] for start, end in zip(starts, ends, strict=True))
