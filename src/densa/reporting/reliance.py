"""What the page shows of what the model learned."""

from typing import Any

import numpy as np
import pandas as pd

from densa.analysis.study import Study
from densa.analysis.subject import Subject
from densa.io.values.guess import names_someone
from densa.reporting import pictures
from densa.reporting.examples import shown_picture

_MOST_COLUMNS = 60
_MOST_WEIGHT_MAPS, _MOST_LISTS = 20, 12
_LINES_FOR_ONE_OUTPUT, _LINES_FOR_EACH_OUTPUT = 12, 8


def reliance_context(study: Study, *, quotes_words: bool) -> dict[str, Any]:
    """Words come from users' texts, so they are shown only with `quotes_words`."""
    subject, importance, weights = study.evaluation.subject, study.importance, study.weights
    shown: dict[str, Any] = dict.fromkeys(("columns", "regions", "weight_maps", "weights", "words"))
    if importance is not None and "top" in importance:
        shown["regions"] = shown_picture(pictures.signed(pictures.region_map(importance, "importance")), is_map=True)
    elif importance is not None:
        shown["columns"] = importance.head(_MOST_COLUMNS).to_dict("records")
    if weights is not None and subject.kind == "image" and getattr(subject.encoder, "method", "pixels") == "pixels":
        shown["weight_maps"] = [
            (name, shown_picture(pictures.signed(pictures.weight_map(values, subject.picture_shape)), is_map=True))
            for name, values in weights.iloc[:, :_MOST_WEIGHT_MAPS].items()
        ]
    elif weights is not None and (quotes_words or subject.kind != "text"):
        shown["weights"] = _largest(
            subject, weights.iloc[:-1] if quotes_words else _without_quotes(subject, weights.iloc[:-1])
        )
        shown["intercept"] = weights.iloc[-1, 0] if weights.shape[1] == 1 else None
    elif study.words is not None and len(study.words) and quotes_words:
        shown["words"] = _largest(subject, study.words)
    return shown


def _without_quotes(subject: Subject, weights: pd.DataFrame) -> pd.DataFrame:
    if subject.encoder and subject.kind == "table":
        features = subject.encoder.features
        return weights[[f.role != "word" and not (f.role == "level" and names_someone(f.source)) for f in features]]
    return weights


def _largest(subject: Subject, weights: pd.DataFrame) -> list[dict[str, Any]]:
    """Lists of (name, weight, share of the largest): one output's two directions, or each output's own largest."""
    if weights.shape[1] == 1:
        values = weights.iloc[:, 0]
        ends = values[values > 0].nlargest(_LINES_FOR_ONE_OUTPUT), values[values < 0].nsmallest(_LINES_FOR_ONE_OUTPUT)
        other = ("away from", values.name) if subject.classes is None else ("towards", subject.classes[0])
        lists = [("towards", values.name, ends[0]), (*other, ends[1])]
    else:
        # Among thousands of words, a class is known by those in its favour. Among a few columns, by all of them.
        rank = np.abs if len(weights) <= 4 * _LINES_FOR_EACH_OUTPUT else np.positive
        lists = [
            ("for", name, values.iloc[np.argsort(-rank(values.to_numpy()), kind="stable")[:_LINES_FOR_EACH_OUTPUT]])
            for name, values in weights.iloc[:, :_MOST_LISTS].items()
        ]
    largest = max((values.abs().max() for *_, values in lists if len(values)), default=0) or 1
    return [
        {
            "how": how,
            "output": name,
            "largest": largest,
            "lines": [(key, value, value / largest) for key, value in values.items()],
        }
        for how, name, values in lists
        if len(values)
    ]
