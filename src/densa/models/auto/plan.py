"""The plan of an Auto fit."""

from collections import defaultdict
from copy import copy
from dataclasses import asdict, dataclass, field, replace
from itertools import product
from typing import Protocol, Self

import numpy as np

from densa._util import limits
from densa._util.types import Array, Floats, Indices, Mask, State
from densa.engine.history import History
from densa.engine.maths.losses import log_distance
from densa.engine.rows import Rows
from densa.engine.statistics import SECOND_LOOK_ROWS
from densa.models import duplicates
from densa.models.auto.calibration import Calibrator, as_ensemble
from densa.models.auto.job import NetworkJob
from densa.models.auto.options import Options, plain_options
from densa.models.auto.preparing import EncodedData, FitRequest
from densa.models.auto.recipes import choosing
from densa.models.auto.recipes.choosing import KINDS, Recipe
from densa.models.auto.regression import choose_targets
from densa.models.auto.schemes import choose_scheme, later_split, with_overrides
from densa.models.ensemble import Ensemble, Estimator, FitRecord
from densa.models.heads import ClassHead, RegressionHead
from densa.models.matrices import take_columns
from densa.models.member import Member
from densa.models.params import check_combination, params_type
from densa.models.plan import FitPlan, GivenRows, JobResult, MemberRecipe
from densa.models.splitting import Split, SplitScheme
from densa.models.storage import container
from densa.models.targets import Targets
from densa.models.validation import HeldOut, gather

MIN_ROWS_TO_CHOOSE_EPOCH = 8  # on fewer held-out rows, the best epoch is mostly luck
# The rows on which the level of the predictions is measured: more for a skewed regression target than for classes.
LEVEL_ROWS, LEVEL_VALUES = {True: 20_000, False: 200_000}, 2**21


class AutoModel(Estimator, Protocol):
    """An Auto estimator, which is fitted once it is given an ensemble."""

    ensemble_: Ensemble


@dataclass(frozen=True, eq=False, kw_only=True)
class AutoPlan(FitPlan):
    """Each member trains on each split, and one more network may follow them to score the latest rows.

    Attributes
    ----------
    estimator : an unfitted clone
    columns : the raw table's width and names, if the data is one
    usual, notes : the regression targets whose total the predictions should have, and what to say of the others
    later : the split by a date column that nobody asked for, and its description
    groups : a number for each row, if there are groups
    """

    estimator: AutoModel
    options: Options
    encoded: EncodedData
    targets: Targets
    columns: tuple[int | None, Array | None]
    usual: Mask | None = None
    notes: list[str] = field(default_factory=list)
    later: tuple[Split, str] | None = None
    groups: Indices | None = None

    def _pairs(self) -> list[tuple[MemberRecipe, Split]]:
        return [
            *product(self.members, self.scheme.splits),
            *([(self.members[-1], self.later[0])] if self.later else []),
        ]

    @property
    def n_networks(self) -> int:
        return super().n_networks + bool(self.later)

    def with_members(self, members: list[MemberRecipe], weights: Floats) -> Self:
        """The plan of a weighted mean of these members.

        Smoothing holds logits within about log(1 / smoothing), and so their mean within the mean of that. A linear
        model is left linear, for its weights are there to be read.
        """
        head = self.head
        if isinstance(head, ClassHead) and self.options.recipe > 1 and not (self.options.plain or members[0].is_linear):
            each = np.array([member.settings.get("label_smoothing", 0.0) for member in members])
            head = replace(head, smoothing=round(float(np.prod(each ** (weights / weights.sum()))), 6))
        return replace(self, members=members, head=head)

    def jobs(self) -> list[NetworkJob]:
        """The first network takes the seed itself, so a single one equals the MLP estimator's."""
        seeds = [self.seed, *np.random.RandomState(self.seed).randint(2**31, size=self.n_networks).tolist()]
        views = {id(member): self._view(member) for member in self.members}
        return [
            NetworkJob(member, *views[id(member)], split, seed, seeks_pattern=self.options.plain)
            for (member, split), seed in zip(self._pairs(), seeds, strict=False)
        ]

    def _view(self, member: MemberRecipe) -> tuple[Rows, Targets, tuple[Targets, Rows] | None]:
        """The rows and targets of one member, and the user's rows if it has no held-out ones to draw its curves on."""
        columns, targets = member.column_indices, self.targets
        if columns is not None and targets.trend_columns is not None:
            targets = replace(targets, trend_columns=np.flatnonzero(np.isin(columns, targets.trend_columns)))
        if self.given is None or len(self.scheme.splits[0].held):
            return take_columns(self.rows, columns), targets, None
        rows, y = self.given
        if isinstance(self.head, RegressionHead) and self.head.scale:
            y = self.head.scale.encode(y.reshape(len(y), -1))
        else:
            rows, y = rows[y >= 0], y[y >= 0]
        return (
            take_columns(self.rows, columns),
            targets,
            (replace(targets, y=y, weights=None), take_columns(rows, columns)),
        )

    def held_out(self, results: list[JobResult], *, kept: bool = False) -> HeldOut | None:
        """The members' mean outputs on the splits that are scored or, if `kept`, on those that the model keeps."""
        splits, pairs = self.scheme.splits, list(zip(self._pairs(), results, strict=False))
        return gather(
            [
                (split, [result.outputs for (_, own), result in pairs if own is split and result.outputs is not None])
                for split in splits
                if (split.kept if kept else split.scored)
            ]
        )

    def calibrator(self, held_out: HeldOut | None) -> Calibrator:
        """What fits the head to these outputs alone."""
        return Calibrator(
            head=self.head,
            targets=self.targets,
            y=self.y,
            groups=self.groups,
            usual=self.usual,
            held_out=held_out,
            metric=self.estimator.get_params(deep=False).get("metric"),
            plain=self.options.plain,
            fits_level=self.options.recipe > 1,
        )

    def ensemble(self, results: list[JobResult]) -> Ensemble:
        by_split: dict[int, list[Member]] = defaultdict(list)
        kept = []
        for (recipe, split), result in zip(self._pairs(), results, strict=True):
            params = replace(result.member.params, n_jobs=self.options.n_jobs)
            member = replace(result.member, columns=recipe.column_indices, params=params)
            by_split[id(split)].append(member)
            kept += [member] if split.kept else []
        record = FitRecord(
            estimator=type(self.estimator).__name__,
            params=plain_options(self.estimator.get_params(deep=False)),
            history=results[0].member.history,
            settings=self._settings(len(kept)),
            notes=[*self.encoded.encoder.notes, *self.scheme.notes, *self.notes],
            fingerprint=duplicates.fingerprint(self.encoded.keys),
            sketch=None if self.encoded.must_repeat else duplicates.sketch(self.encoded.keys),
            row_keys=self.encoded.keys,
            fold_members=[by_split[id(split)] for split in self.scheme.splits if split.scored],
        )
        ensemble = Ensemble(self.encoded.encoder, kept, self.head, record, *self.columns)
        calibrator = self.calibrator(self.held_out(results, kept=self.options.recipe > 1))
        if scored := self.held_out(results):
            by_halves = self.scheme.splits[0].kept or self.options.recipe == 1
            record = replace(record, validation=calibrator.validation(scored, self.scheme.method, by_halves=by_halves))
        if self.later and (latest := gather([(self.later[0], [np.asarray(results[-1].outputs)])])):
            later_rows = calibrator.validation(latest, self.later[1], by_halves=False)[~latest.half]
            record = replace(record, later_rows=later_rows)
        by_fold = [by_split[id(split)] for split in self.scheme.splits if split.kept]
        ensemble = replace(ensemble, head=self._for_ensemble(calibrator, ensemble, by_fold).final_head(), record=record)
        return replace(ensemble, record=replace(record, history=record.history | self._decisions(ensemble)))

    def _for_ensemble(self, calibrator: Calibrator, ensemble: Ensemble, by_fold: list[list[Member]]) -> Calibrator:
        """The reported outputs come from single folds, at epochs that other rows chose. The model is their mean."""
        held_out, is_classification = calibrator.held_out, self.targets.is_classification
        if self.options.plain or self.options.recipe == 1:
            return calibrator
        if isinstance(self.head, ClassHead) and held_out and len(held_out.rows) == len(self.y):
            held_out, reliability = as_ensemble(self.head, by_fold, self.rows, held_out)
            return replace(calibrator, held_out=held_out, reliability=reliability)
        if self.usual is None and not (is_classification and held_out):
            return calibrator
        n_rows = min(len(self.y), LEVEL_ROWS[is_classification], LEVEL_VALUES // self.head.n_outputs)
        sample = np.sort(np.random.default_rng(0).choice(len(self.y), n_rows, replace=False))
        return replace(calibrator, spread=ensemble.outputs(self.rows[sample]))

    def _decisions(self, ensemble: Ensemble) -> History:
        """Held-out rows come free. If they all got one class, the finished model is asked about the other classes."""
        if not isinstance(self.head, ClassHead) or not (held := ensemble.record.validation):
            return {}
        counts = np.bincount(self.head.encode(held.predictions))
        fraction, others = counts.max() / counts.sum(), np.flatnonzero(self.y != counts.argmax())
        if fraction == 1 and len(others):
            decided = ensemble.decide(self.rows[others].sample(SECOND_LOOK_ROWS))
            fraction -= np.mean(decided != counts.argmax()) * len(others) / len(self.y)
        return {"commonest_decision": np.array([fraction])}

    def _settings(self, n_networks: int) -> State:
        first, *others = (member.settings for member in self.members)
        encoding = self.encoded.options | {"sparse_input": self.rows.is_sparse}
        settings = self.options.network | first | encoding | self.scheme.settings
        settings |= {"dtype": self.options.dtype.name, "n_networks": n_networks}
        settings |= (
            {} if self.targets.is_classification or self.options.recipe == 1 else {"loss": self.targets.loss.name}
        )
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
    return choose_scheme(recipe, request.options, encoded.related, strata, encoded.groups, request.times)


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
    plan = AutoPlan(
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
        groups=encoded.groups,
        columns=(
            np.shape(request.X)[1] if KINDS[request.kind].has_columns else None,
            np.array(names, dtype=object) if all(isinstance(name, str) for name in names) else None,
        ),
    )
    if options.plain or options.recipe == 1:
        return plan
    if (
        request.times is None
        and scheme.splits[0].scored
        and (dates := KINDS[request.kind].dates(encoded.encoder, plan.rows))
    ):
        plan = replace(plan, later=later_split(*dates, encoded.related, request.targets.strata, options.split_seed))
    if isinstance(request.head, RegressionHead):
        return _with_regression_targets(plan, request.head)
    if encoded.summary.has_rare_class:
        plan = replace(plan, targets=replace(plan.targets, loss=plan.targets.loss._replace(criterion=log_distance)))
    return plan.with_members(members, np.ones(len(members)))


def _with_regression_targets(plan: AutoPlan, head: RegressionHead) -> AutoPlan:
    columns, bend = KINDS[plan.encoded.summary.kind].trend_columns(plan.encoded.encoder)
    # A linear model is its own trend.
    is_bounded = plan.options.network.get("output_activation", "identity") != "identity"
    scale, targets, usual, notes = choose_targets(
        plan.y.reshape(len(plan.y), -1),
        plan.targets,
        plan.rows,
        None if plan.members[0].is_linear or is_bounded else columns,
        bend,
        is_loss_free="loss" not in plan.options.network and not is_bounded,
    )
    return replace(plan, head=replace(head, scale=scale), targets=targets, usual=usual, notes=notes)


def _fitted_to_scheme(member: MemberRecipe, scheme: SplitScheme, options: Options) -> MemberRecipe:
    asked = options.network.get("early_stopping", "n_iter_no_change" in options.network)
    has_enough = min(len(split.held) for split in scheme.splits) >= (1 if asked else MIN_ROWS_TO_CHOOSE_EPOCH)
    early_stopping = bool(member.settings["early_stopping"] and has_enough)
    settings = member.settings | {"early_stopping": early_stopping, "device": options.device}
    # The targets' row weights already hold it, and the networks know classes only by number.
    settings.pop("class_weight", None)
    if member.is_linear and options.recipe > 1 and "label_smoothing" not in options.network:
        settings.pop("label_smoothing", None)
    return replace(member, settings=settings)
