"""Fitting a head to held-out outputs, without flattering the predictions that are reported for those rows."""

from dataclasses import replace

import numpy as np

from densa._util.types import Array, Mask
from densa.models import decision
from densa.models.heads import ClassHead, Head, RegressionHead
from densa.models.targets import Targets
from densa.models.validation import HeldOut, Validation


def calibrate(
    head: Head, held_out: HeldOut, y: Array, targets: Targets, *, metric: str | None, plain: bool
) -> tuple[Head, Validation]:
    """The head learns from all the held-out rows, but each half of them is predicted by one that learned the other.

    `y` is as `head.encode` gives it. A `metric` tunes the decision rule, and a `plain` model has no temperature.
    """
    outputs, learned = held_out.outputs, targets.y[held_out.rows]

    def fitted(rows: Mask | slice) -> Head:
        if isinstance(head, RegressionHead):
            return replace(head, scale=head.scale and head.scale.calibrated(outputs[rows], learned[rows]))
        assert isinstance(head, ClassHead)
        warmed = head if plain else replace(head, temperature=decision.fit_temperature(outputs[rows], learned[rows]))
        if metric is None:
            return warmed
        rule = decision.tuned_rule(head.rule, metric, warmed.probabilities(outputs[rows]), learned[rows])
        return replace(warmed, rule=rule)

    halves = (held_out.half, ~held_out.half)
    first, second = (fitted(~half).predict(outputs[half]) for half in halves)
    order = np.argsort(np.concatenate([np.flatnonzero(half) for half in halves]))
    values = np.concatenate([first.values, second.values])[order]
    probabilities = None
    if first.probabilities is not None and second.probabilities is not None:
        probabilities = np.concatenate([first.probabilities, second.probabilities])[order]
    truth = head.classes[learned] if isinstance(head, ClassHead) else y[held_out.rows]
    return fitted(slice(None)), Validation(held_out.rows, truth, values, probabilities, held_out.method)
