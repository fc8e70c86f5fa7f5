"""The reasons behind a few predictions."""

from typing import Any

import numpy as np

from densa._util.messages import counted
from densa.analysis import attribute
from densa.analysis.wording import cell
from densa.errors import InputError
from densa.models.inputs import take
from densa.workflows.model import Model
from densa.workflows.notes import Notes

MOST_INPUTS = 5

_MOST_REASONS = 10
_PLACES = (("top", "", "bottom"), ("left", "", "right"))


class Explainer:
    """Watches the rows go by, and explains the one numbered `row` (from 1), or else the first few."""

    def __init__(self, model: Model, row: int | None) -> None:
        self._model, self._row, self._n_seen = model, row, 0
        self._wanted = range(MOST_INPUTS) if row is None else range(row - 1, row)
        self._explanations: list[dict[str, Any]] = []

    @property
    def is_done(self) -> bool:
        return self._n_seen > self._wanted.stop

    def offer(self, X: Any, ids: dict[str, Any], is_predicted: Any) -> None:
        """The next rows, the Arrow columns that identify them, and which of them could be read."""
        for at in (row - self._n_seen for row in self._wanted):
            if 0 <= at < len(X) and is_predicted[at].as_py():
                about = {"row": self._n_seen + at + 1, "ids": {name: ids[name][at].as_py() for name in ids}}
                self._explanations.append(about | explain(self._model, take(X, np.array([at]))))
        self._n_seen += len(X)

    def finish(self, notes: Notes) -> list[dict[str, Any]]:
        if self._row is not None and self._row > self._n_seen:
            raise InputError(f"--row is {self._row:,}, but the data has {counted(self._n_seen, 'row')}.")
        if self._row is None and self._n_seen > MOST_INPUTS:
            notes.add(f"Explained the first {MOST_INPUTS} inputs. Choose another with --row.")
        return self._explanations


def explain(model: Model, X: Any) -> dict[str, Any]:
    """The prediction for the one row of `X`, and its largest reasons. They never depend on the rows beside it."""
    predictions, probabilities = model.probe(X)
    said: dict[str, Any] = {"prediction": predictions.tolist()[0]}
    if probabilities is not None and model.classes is not None:
        chosen = int(model.codes(predictions)[0])
        rival = next(code for code in np.argsort(-probabilities[0], kind="stable") if code != chosen)
        said |= {"probability": float(probabilities[0, chosen]), "against": model.classes.tolist()[rival]}
    effects = attribute(model, X, against=said.get("against"))
    sizes = effects["effect"].abs()
    largest = effects.loc[sizes[sizes > 0].nlargest(_MOST_REASONS).index].sort_values("effect", ascending=False)
    reasons = [
        {"input": line["input"], **_about(model, line), "effect": line["effect"]} for line in largest.to_dict("records")
    ]
    return said | {"reasons": reasons}


def _about(model: Model, line: dict[str, Any]) -> dict[str, str]:
    """A cell's value, or where in the picture a region lies."""
    if model.kind != "image":
        return {"value": cell(line["value"])} if model.kind == "table" else {}
    middles = (line["top"] + line["bottom"]) / 2, (line["left"] + line["right"]) / 2
    sides = model.picture_shape[:2]
    words = [names[int(3 * middle / side)] for names, middle, side in zip(_PLACES, middles, sides, strict=True)]
    return {"value": " ".join(words).strip() or "centre"}
