"""What can be measured about each input without its label, so that failures can be sorted by kind."""

import math
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from densa.analysis import parts
from densa.analysis.evaluation import Evaluation
from densa.analysis.subject import Subject, some_rows
from densa.encoding.image.pictures import to_grey
from densa.encoding.text.encoder import as_texts
from densa.io.image.files import WHITE

Ends = tuple[str, str]
"""What to call the inputs with a measure's lowest and highest values. An end with no name is not tried."""

_MOST_ROWS, _MOST_FILES, _MOST_CELLS = 200_000, 5_000, 2**23
_BLOCK_VALUES = 2**22
_THUMBNAIL_SIDE = 8
_ENDS = {
    "brightness": ("dark images", "bright images"),
    "contrast": ("low-contrast images", "high-contrast images"),
    "distance from the average image": ("", "unusual images"),
    "words": ("short texts", "long texts"),
    "share of unknown words": ("", "texts with many unknown words"),
    "inputs that are not zero": ("rows with few entries", "rows with many entries"),
}


def measure(evaluation: Evaluation) -> tuple[NDArray[np.int64], pd.DataFrame, dict[str, Ends]]:
    """Which of the scored rows were measured (all, unless they are very many), their measures, and the ends' names."""
    subject, X = evaluation.subject, evaluation.X
    if subject.kind == "image":
        chosen = some_rows(len(evaluation), _MOST_FILES if isinstance(X, list) else _MOST_ROWS)
        return chosen, _of_images(evaluation, chosen), _ENDS
    if subject.kind == "text":
        chosen = some_rows(len(evaluation), _MOST_ROWS // 10)
        return chosen, _of_texts(subject, as_texts(evaluation.inputs(chosen))), _ENDS
    if sparse.issparse(X):
        chosen = some_rows(len(evaluation), _MOST_ROWS)
        return chosen, pd.DataFrame({"inputs that are not zero": evaluation.inputs(chosen).getnnz(axis=1)}), _ENDS
    chosen = some_rows(len(evaluation), min(_MOST_ROWS, max(1_000, _MOST_CELLS // X.shape[1])))
    cut = parts.columns_of(subject, evaluation.inputs(chosen))
    frame = cut.frame(parts.worth_trying(subject, cut))
    known = parts.used_columns(subject) if subject.encoder else []
    texts = [column.name for column in known if column.type == "text" and column.name in frame]
    lengths = pd.DataFrame({f"characters in {name}": frame[name].str.len().astype(float) for name in texts})
    return chosen, pd.concat([frame.drop(columns=texts), lengths], axis=1), {}


def _of_images(evaluation: Evaluation, chosen: NDArray[np.int64]) -> pd.DataFrame:
    """Brightness and contrast are the mean and the deviation of the grey levels, with white at 1 if they are bytes."""
    subject, levels, thumbnails = evaluation.subject, [], []
    size = max(1, _BLOCK_VALUES // math.prod(subject.picture_shape))
    for start in range(0, len(chosen), size):
        pixels = parts.pixels_of(subject, evaluation.inputs(chosen[start : start + size]))
        grey = to_grey(pixels) / (WHITE if pixels.dtype == np.uint8 else 1)
        levels.append(np.column_stack([grey.mean(axis=(1, 2)), grey.std(axis=(1, 2))]))
        thumbnails.append(_shrunk(_shrunk(grey, 1), 2).reshape(len(grey), -1))
    brightness, contrast = np.concatenate(levels).T
    small = np.concatenate(thumbnails)
    distance = np.sqrt(np.square(small - small.mean(axis=0)).mean(axis=1))
    return pd.DataFrame({"brightness": brightness, "contrast": contrast, "distance from the average image": distance})


def _shrunk(grey: NDArray[Any], axis: int) -> NDArray[Any]:
    return np.stack(
        [band.mean(axis) for band in np.array_split(grey, min(_THUMBNAIL_SIDE, grey.shape[axis]), axis)], axis
    )


def _of_texts(subject: Subject, texts: list[str]) -> pd.DataFrame:
    blocks = parts.tokeniser(subject)(texts, frozenset()).blocks
    measures = pd.DataFrame({"words": np.concatenate([np.diff(starts) for _, starts in blocks])})
    if not subject.is_pretrained:
        measures["share of unknown words"] = subject.encoder.unknown_share(texts)
    return measures
