"""The plan of an Auto fit."""

from copy import copy
from dataclasses import asdict, dataclass, replace
from itertools import product
from typing import Protocol

import numpy as np

from densa._util import limits
from densa._util.types import Array, State
from densa.engine.network import Examples
from densa.models import duplicates
from densa.models.auto.calibration import calibrate
from densa.models.auto.job import NetworkJob
from densa.models.auto.options import Options, plain_options
from densa.models.auto.preparing import EncodedData, FitRequest
from densa.models.auto.recipes import choosing
from densa.models.auto.recipes.choosing import KINDS, Recipe
from densa.models.auto.schemes import choose_scheme, with_overrides
from densa.models.ensemble import Ensemble, Estimator, FitRecord
from densa.models.heads import ClassHead, Head, RegressionHead
from densa.models.matrices import take_columns
from densa.models.params import check_combination, params_type
from densa.models.plan import FitPlan, GivenRows, JobResult, MemberRecipe
from densa.models.splitting import SplitScheme
from densa.models.storage import container
from densa.models.targets import Targets
from densa.models.validation import HeldOut, Validation, gather

MIN_ROWS_TO_CHOOSE_EPOCH = 8  # on fewer held-out rows, the best epoch is mostly luck


class AutoModel(Estimator, Protocol):
    """An Auto estimator, which is fitted once it is given an ensemble."""

    ensemble_: Ensemble


@dataclass(frozen=True, eq=False, kw_only=True)
class AutoPlan(FitPlan):
    """`estimator` is an unfitted clone, and `columns` the raw table's width and names, if the data is one."""

    estimator: AutoModel
    options: Options
    encoded: EncodedData
    targets: Targets
    columns: tuple[int | None, Array | None]

    def jobs(self) -> list[NetworkJob]:
        """The first network takes the seed itself, so a single one equals the MLP estimator's."""
        seeds = iter([self.seed, *np.random.RandomState(self.seed).randint(2**31, size=self.n_networks).tolist()])
        jobs, watched = [], self._watched()
        for member in self.members:
            rows = take_columns(self.rows, member.column_indices)
            own = watched and replace(watched, X=take_columns(watched.X, member.column_indices))
            jobs += [NetworkJob(member, rows, self.targets, split, next(seeds), own) for split in self.scheme.splits]
        return jobs

    def _watched(self) -> Examples | None:
        """Networks that have no held-out rows of their own draw their curves on the user's."""
        if self.given is None or len(self.scheme.splits[0].held):
            return None
        rows, y = self.given
        if isinstance(self.head, RegressionHead) and self.head.scale:
            return replace(self.targets, y=self.head.scale.encode(y.reshape(len(y), -1))).examples(rows)
        return replace(self.targets, y=y[y >= 0], weights=None).examples(rows[y >= 0])

    def held_out(self, results: list[JobResult]) -> HeldOut | None:
        """The mean outputs of the members, for the rows that are scored."""
        n_splits = len(self.scheme.splits)
        by_split = [[r.outputs for r in results[i::n_splits] if r.outputs is not None] for i in range(n_splits)]
        return gather(self.scheme, by_split)

    def calibrated(self, held_out: HeldOut) -> tuple[Head, Validation]:
        """The head that suits these outputs, and what it would have said of rows that it had not learned from."""
        metric = self.estimator.get_params(deep=False).get("metric")
        return calibrate(self.head, held_out, self.y, self.targets, metric=metric, plain=self.options.plain)

    def ensemble(self, results: list[JobResult]) -> Ensemble:
        members = [
            replace(
                result.member,
                columns=recipe.column_indices,
                params=replace(result.member.params, n_jobs=self.options.n_jobs),
            )
            for (recipe, split), result in zip(product(self.members, self.scheme.splits), results, strict=True)
            if split.kept
        ]
        held_out, history = self.held_out(results), results[0].member.history
        head, validation = self.calibrated(held_out) if held_out else (self.head, None)
        if validation and isinstance(head, ClassHead):
            counts = np.bincount(head.encode(validation.predictions))
            history = history | {"commonest_decision": np.array([counts.max() / counts.sum()])}
        record = FitRecord(
            estimator=type(self.estimator).__name__,
            params=plain_options(self.estimator.get_params(deep=False)),
            history=history,
            settings=self._settings(len(members)),
            notes=[*self.encoded.encoder.notes, *self.scheme.notes],
            fingerprint=duplicates.fingerprint(self.encoded.keys),
            row_keys=self.encoded.keys,
            validation=validation,
        )
        return Ensemble(self.encoded.encoder, members, head, record, *self.columns)

    def _settings(self, n_networks: int) -> State:
        first, *others = (member.settings for member in self.members)
        encoding = self.encoded.options | {"sparse_input": self.rows.is_sparse}
        settings = self.options.network | first | encoding | self.scheme.settings
        settings |= {"dtype": self.options.dtype.name, "n_networks": n_networks}
        if isinstance(settings.get("init"), tuple | list):
            settings["init"] = "given"
        changes = [{name: value for name, value in own.items() if value is not first.get(name)} for own in others]
        return settings | ({"other_members": changes} if changes else {})

    def model(self, results: list[JobResult]) -> AutoModel:
        model = copy(self.estimator)
        model.ensemble_ = self.ensemble(results)
        return model

    def identity(self, metric: str) -> State:
        given = {name: value for name, value in sorted(self.options.identity.items()) if value is not None}
        members = [asdict(member) for member in self.members]
        return {"params": given, "members": members, "seed": self.seed, "metric": metric, "source": self.source()}

    def source(self, *others: object) -> str:
        """A checksum of the encoded rows, their splits and `others`. A saved network fits only where it is the same."""
        held = [split.held for split in self.scheme.splits]
        return container.digest({"keys": self.encoded.keys, "held": held, "others": others})


def recipe_for(request: FitRequest, encoded: EncodedData) -> Recipe:
    """What the rules and the user together ask for."""
    options, summary = request.options, encoded.summary
    if options.plain:
        return with_overrides(choosing.plain_recipe(summary, options.network), options)
    return with_overrides(choosing.default_recipe(summary, options.network, options.time_limit), options)


def scheme_for(request: FitRequest, encoded: EncodedData) -> SplitScheme:
    """The splits of the request's own recipe."""
    recipe, strata = recipe_for(request, encoded), request.targets.strata
    return choose_scheme(recipe, request.options, encoded.related, strata, request.groups, request.times)


def make_plan(
    estimator: AutoModel,
    request: FitRequest,
    encoded: EncodedData,
    scheme: SplitScheme | None = None,
    given: GivenRows | None = None,
) -> AutoPlan:
    """Follow the recipe, on its own splits or on those of `scheme`."""
    options, scheme = request.options, scheme or scheme_for(request, encoded)
    members = [_fitted_to_scheme(member, scheme, options) for member in recipe_for(request, encoded).members]
    for member in members:
        check_combination(params_type(is_classification=request.targets.is_classification)(**member.settings))
        n_inputs = len(member.columns or ()) or encoded.summary.n_features
        limits.check_parameters(len(scheme.splits) * member.count_parameters(n_inputs, request.head.n_outputs))
    names = list(getattr(request.X, "columns", [None]))
    return AutoPlan(
        rows=encoded.rows,
        y=request.y,
        head=request.head,
        scheme=scheme,
        members=members,
        seed=options.seed,
        device=options.device,
        time_limit=options.time_limit,
        given=given,
        estimator=type(estimator)(**request.params),
        options=options,
        encoded=encoded,
        targets=request.targets,
        columns=(
            np.shape(request.X)[1] if KINDS[request.kind].has_columns else None,
            np.array(names, dtype=object) if all(isinstance(name, str) for name in names) else None,
        ),
    )


def _fitted_to_scheme(member: MemberRecipe, scheme: SplitScheme, options: Options) -> MemberRecipe:
    asked = options.network.get("early_stopping", "n_iter_no_change" in options.network)
    has_enough = min(len(split.held) for split in scheme.splits) >= (1 if asked else MIN_ROWS_TO_CHOOSE_EPOCH)
    early_stopping = bool(member.settings["early_stopping"] and has_enough)
    settings = member.settings | {"early_stopping": early_stopping, "device": options.device}
    # The targets' row weights already hold it, and the networks know classes only by number.
    settings.pop("class_weight", None)
    return replace(member, settings=settings)
