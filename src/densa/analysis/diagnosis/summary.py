"""What the rules know of a fit."""

from copy import copy
from math import nan

import numpy as np

from densa.analysis.diagnosis.curves import Curves, is_stream, median, with_an_epoch
from densa.models.ensemble import Ensemble
from densa.models.params import optimiser_of, stops_early

TRICKLE_ROWS = 64  # with fewer in each call of `partial_fit`, the statistics of the units are mostly chance
MIN_DAMPING = 0.01  # stands in for 1 - momentum, which may be 0
LINEAR_ADAM_FACTOR = 10  # with no hidden layer the loss is convex, and bears longer steps
REGRESSION_SGD_FACTOR = 0.3  # squared error has no bound on its gradient, as log loss has


class FitSummary:
    """An ensemble's median curves, and the settings of its first member."""

    def __init__(self, ensemble: Ensemble) -> None:
        histories = [with_an_epoch(member) for member in ensemble.members]
        self.member_curves = list(map(Curves, ensemble.members, histories))
        self.curves = _typical(self.member_curves)
        self.overflowed = any(curves.overflowed for curves in self.member_curves)
        # An Auto classifier records how its own decisions fell, which a threshold can set apart from its networks'.
        commonest = median([history.get("commonest_prediction", [nan])[0] for history in histories])
        self.commonest_prediction = float(ensemble.record.history.get("commonest_decision", [commonest])[0])

        self.ensemble = ensemble
        self.member = member = ensemble.members[0]
        self.params = params = member.params
        self.history = histories[0]
        self.network = member.network
        self.hidden = member.network.widths[1:-1]
        self.is_classifier = member.network.loss.is_classification
        self.is_stream = is_stream(member)
        self.is_trickle = self.is_stream and self.curves.n_rows < TRICKLE_ROWS
        self.keeps_best = "best_epoch" in self.history or stops_early(params)
        self.has_recipe = ensemble.encoder is not None and not ensemble.record.params["plain"]

        self.optimiser = optimiser_of(params)
        self.is_sgd = params.solver == "sgd"
        self.momentum = params.momentum if self.is_sgd else 0.0
        self.damping = max(1 - self.momentum, MIN_DAMPING)
        if self.is_sgd:
            factor = 1 if self.is_classifier else REGRESSION_SGD_FACTOR
        else:
            factor = 1 if self.hidden else LINEAR_ADAM_FACTOR
        self.usual_rate = self.optimiser.usual_rate * factor * self.damping
        self.rate_ratio = params.learning_rate_init / self.usual_rate  # NaN for L-BFGS, which has no rate


def _typical(members: list[Curves]) -> Curves:
    if len(members) == 1:
        return members[0]
    typical = copy(members[0])
    for name in set().union(*map(vars, members)):
        values = [getattr(member, name) for member in members]
        # Scores on a few rows move in steps, which a mean smooths and a median doesn't.
        is_stepped = name in ("score", "val_score", "best_val_score", "val_baseline_score")
        setattr(typical, name, float(np.mean(values)) if is_stepped else median(values))
    typical.n_val_rows = min(sum(member.n_val_rows for member in members), typical.n_rows + typical.n_val_rows)
    return typical
