"""The steps of an Auto estimator's `fit`: encode, choose a recipe, split, train."""

import math
import time
import warnings
from dataclasses import asdict, dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from densa._util.limits import check_parameters
from densa._util.threads import count_cores
from densa._util.types import State
from densa.encoding.base import Encoder, Matrix
from densa.encoding.table.large_arrays import is_large
from densa.engine import devices
from densa.engine.rows import Rows
from densa.errors import DataWarning
from densa.io.array.numpy_files import on_disk
from densa.io.dataset import Kind
from densa.models import inputs
from densa.models.auto import recipes
from densa.models.auto.job import NetworkJob
from densa.models.auto.options import Options
from densa.models.auto.planning import Plan, plan_splits
from densa.models.auto.recipes import Member, Problem, Recipe
from densa.models.duplicates import must_repeat, related_rows, row_keys
from densa.models.ensemble import Columns, as_rows, take_columns
from densa.models.mlp import MLPRegressor
from densa.models.scheduler import run_jobs
from densa.models.storage.checkpoint import Checkpoint
from densa.models.targets import Task
from densa.models.validation import HeldOut, gather

# The share of a time limit that training leaves for scoring and calibration.
TIME_IN_RESERVE = 0.04
IMAGES_SAMPLED = 12_000


@dataclass(frozen=True)
class Data:
    X: Any
    kind: Kind
    task: Task
    groups: NDArray[np.int64] | None
    times: NDArray[np.float64] | None


@dataclass(frozen=True)
class Trained:
    encoder: Encoder
    networks: list[Any]
    columns: list[Columns]
    settings: dict[str, Any]
    history: dict[str, NDArray[Any]]
    held_out: HeldOut | None
    notes: list[str]
    keys: NDArray[np.uint64]


@dataclass(frozen=True)
class Encoded:
    """`encoding` holds the encoder's options, `keys` a hash of each row, and `related` the rows to keep together."""

    encoder: Encoder
    encoding: dict[str, Any]
    rows: Rows
    keys: NDArray[np.uint64]
    problem: Problem
    related: NDArray[np.int64]


@dataclass(frozen=True)
class Design:
    """A fit with every choice made: each member trains on each split. Sweeps and tuning share one `Encoded`."""

    network_type: Any
    encoded: Encoded
    task: Task
    options: Options
    members: list[Member]
    plan: Plan

    def n_at_once(self, n_cores: int) -> int:
        problem = self.encoded.problem
        sizes = (recipes.count_parameters(problem.n_features, m.settings, problem.n_outputs) for m in self.members)
        return devices.side_by_side(self.options.device, n_cores, max(sizes))

    def jobs(self) -> list[NetworkJob]:
        return _jobs(self.network_type, self.members, self.plan, self.encoded.rows, self.task, self.options.seed)

    def trained(self, results: list[State]) -> Trained:
        """The model that the results of `jobs` make."""
        splits, encoded, options = self.plan.splits, self.encoded, self.options
        kept = [
            (m, result) for (m, split), result in zip(product(self.members, splits), results, strict=True) if split.kept
        ]
        outputs = [[result["outputs"] for result in results[i :: len(splits)]] for i in range(len(splits))]
        encoding = encoded.encoding | {"sparse_input": encoded.problem.is_sparse}
        return Trained(
            encoded.encoder,
            [self.network_type.from_state(result["network"]).set_params(n_jobs=options.n_jobs) for _, result in kept],
            [_columns(member) for member, _ in kept],
            _settings(encoding, self.members, self.plan, options, len(kept)),
            self.network_type.from_state(results[0]["network"]).history_,
            gather(splits, outputs, self.plan.method),
            [*encoded.encoder.notes, *self.plan.notes],
            encoded.keys,
        )


def train(network_type: Any, data: Data, options: Options, checkpoint: Checkpoint | None, started: float) -> Trained:
    encoded = encode(data, options)
    design = design_fit(network_type, encoded, data, options)
    notes, saved = [], None
    if checkpoint:
        seen = {"keys": encoded.keys, "y": data.task.y, "groups": data.groups, "times": data.times}
        plan = {"members": [*map(asdict, design.members)], "method": design.plan.method}
        saved = checkpoint.start(options.identity, seen | {"all": encoded.encoder.get_state()}, plan)
    load_engine(options.dtype)
    deadline = options.time_limit and started + options.time_limit * (1 - TIME_IN_RESERVE)
    if deadline and time.monotonic() > deadline:
        notes.append(f"Getting ready took all {options.time_limit:g} s, so the model has barely trained. Allow more.")
    n_cores = count_cores(options.n_jobs)
    trained = design.trained(run_jobs(design.jobs(), saved, checkpoint, n_cores, deadline, design.n_at_once(n_cores)))
    return replace(trained, notes=[*trained.notes, *notes])


def encoding_for(data: Data, options: Options) -> dict[str, Any]:
    shape = inputs.raw_shape(data.X, data.kind)
    return (
        recipes.encoder_options(data.kind, shape, data.task.n_outputs, options.time_limit, plain=options.plain)
        | options.encoding
    )


def encode(data: Data, options: Options) -> Encoded:
    if options.device != "cpu":
        devices.trainer_type(options.device).make_ready(options.dtype)
    encoding = encoding_for(data, options)
    precision = {"dtype": options.dtype} if data.kind == "table" else {}
    encoder = inputs.encoder_type(data.kind)(**encoding, **precision)
    rows = _encode(encoder, data, options)
    keys = row_keys(rows)
    return Encoded(encoder, encoding, rows, keys, _problem(data, encoder, rows), _related(data, encoder, rows, keys))


def design_fit(network_type: Any, encoded: Encoded, data: Data, options: Options, plan: Plan | None = None) -> Design:
    """Follow the recipe, on its own splits or on those of `plan`."""
    problem, recipe = encoded.problem, recipe_for(encoded.problem, options)
    plan = plan or plan_splits(recipe, options, encoded.related, data.task.strata, data.groups, data.times)
    members = [_fit_member_to_plan(member, plan, options) for member in recipe.members]
    for member in members:
        n_inputs = len(member.columns or range(problem.n_features))
        check_parameters(len(plan.splits) * recipes.count_parameters(n_inputs, member.settings, problem.n_outputs))
    return Design(network_type, encoded, data.task, options, members, plan)


def _encode(encoder: Encoder, data: Data, options: Options) -> Rows:
    """Folds share one encoder, and so one matrix. A plain run fits its encoder on the training part alone.

    The exceptions are where that would copy a memory-mapped file or decode photos twice.
    """
    X, task = data.X, data.task
    if data.kind == "image" and isinstance(X, np.memmap) and is_large(X):
        return as_rows(_encode_mapped_images(encoder, X), options.dtype)
    if not options.plain or data.kind == "image" or isinstance(X, np.memmap) or options.validation_fraction == 0:
        return as_rows(encoder.fit_transform(X, task.strata), options.dtype)
    related = np.arange(len(X)) if data.groups is None else data.groups
    recipe = _with_overrides(Recipe([], 1, recipes.PLAIN_FRACTION), options)
    splits = plan_splits(recipe, options, related, task.strata, data.groups, data.times).splits
    fitted_on = np.unique(np.concatenate([split.train for split in splits]))
    encoder.fit_transform(inputs.take(X, fitted_on), task.strata[fitted_on])
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        return as_rows(encoder.transform(X), options.dtype)


def _encode_mapped_images(encoder: Any, X: NDArray[Any]) -> Matrix:
    """Pixels are read where they lie. Features may be no smaller than the file, so they go to a file too."""
    if encoder.features == "pixels" and encoder.size is None:
        return encoder.fit_transform(X)
    encoder.fit(X[:: math.ceil(len(X) / IMAGES_SAMPLED)])
    shape = (len(X), encoder.n_features_out)
    return on_disk(shape, np.float32, lambda rows: as_rows(encoder.transform(X[rows]), np.float32).toarray())


def _related(data: Data, encoder: Any, rows: Rows, keys: NDArray[np.uint64]) -> NDArray[np.int64]:
    if data.kind == "table" and must_repeat(rows, keys, encoder.groups.values()):
        keys = np.arange(len(keys), dtype=np.uint64)
    return related_rows(keys, data.groups)


def _problem(data: Data, encoder: Any, rows: Rows) -> Problem:
    (n_rows, n_features), is_sparse = rows.shape, sparse.issparse(rows.data)
    n_active = rows.data.nnz / n_rows if is_sparse else n_features
    task, sources = data.task, tuple(range(n_features))
    if data.kind == "table" and not is_sparse and encoder.bins:
        numbers = {f.source: column for column, f in enumerate(encoder.features) if f.role == "value"}
        sources = tuple(numbers[f.source] if f.role == "bin" else column for column, f in enumerate(encoder.features))
    return Problem(
        *(data.kind, n_rows, n_features, n_active, task.n_outputs, bool(task.n_classes), is_sparse),
        sources=() if is_sparse or data.kind != "table" else sources,
        majority_share=np.bincount(task.y).max() / n_rows if task.n_classes else 0.0,
    )


def recipe_for(problem: Problem, options: Options) -> Recipe:
    if options.plain:
        return _with_overrides(recipes.plain_recipe(problem, options.network), options)
    return _with_overrides(recipes.default_recipe(problem, options.network, options.time_limit), options)


def _with_overrides(recipe: Recipe, options: Options) -> Recipe:
    if options.validation_fraction is not None:
        return replace(recipe, n_folds=1, validation_fraction=options.validation_fraction)
    return replace(recipe, n_folds=options.n_folds or recipe.n_folds)


def _fit_member_to_plan(member: Member, plan: Plan, options: Options) -> Member:
    asked = options.network.get("early_stopping", "n_iter_no_change" in options.network)
    fewest = min(len(split.held) for split in plan.splits)
    enough = fewest >= (1 if asked else recipes.MIN_ROWS_TO_CHOOSE_EPOCH)
    early_stopping = bool(member.settings["early_stopping"] and enough)
    settings = member.settings | {"early_stopping": early_stopping, "device": options.device}
    # The task's row weights already hold it, and the networks know classes only by number.
    settings.pop("class_weight", None)
    return replace(member, settings=settings)


def load_engine(dtype: np.dtype[Any]) -> None:
    """A first use compiles for seconds, and Ctrl-C can stop that only on this thread."""
    MLPRegressor(hidden_layer_sizes=(), max_iter=1, n_iter_no_change=None, init="zeros", random_state=0).fit(
        np.zeros((1, 1), dtype), np.zeros(1)
    )


def _columns(member: Member) -> Columns:
    return None if member.columns is None else np.array(member.columns, np.int64)


def _jobs(network_type: Any, members: list[Member], plan: Plan, rows: Rows, task: Task, seed: int) -> list[NetworkJob]:
    """Member by member. The first network takes the seed itself, so a single one equals the bare estimator's."""
    seeds = iter([seed, *np.random.RandomState(seed).randint(2**31, size=len(members) * len(plan.splits)).tolist()])
    views = [take_columns(rows, _columns(member)) for member in members]
    return [
        NetworkJob(network_type, member, view, task, split, next(seeds))
        for member, view in zip(members, views, strict=True)
        for split in plan.splits
    ]


def _settings(encoding: State, members: list[Member], plan: Plan, options: Options, n_networks: int) -> dict[str, Any]:
    first = members[0].settings
    others = [{name: value for name, value in m.settings.items() if value is not first.get(name)} for m in members[1:]]
    settings = (
        options.network | first | encoding | plan.settings | {"dtype": options.dtype.name, "n_networks": n_networks}
    )
    if isinstance(settings.get("init"), tuple | list):
        settings["init"] = "given"
    return settings | ({"other_members": others} if others else {})
