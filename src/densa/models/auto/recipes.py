"""The settings that the Auto estimators choose: rules on the data's kind and size, and nothing else.

Nothing here may look at the machine, or the same seed would give different models on different core counts.
"""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from densa.io.dataset import Kind
from densa.models.mlp.parameters import hidden_widths

Settings = dict[str, Any]

# Rough costs in multiply-adds of one forward pass, and the work that a default fit aims to stay within.
UPDATE_COST = 12
WORK_BUDGETS = {"table": 1.2e12, "image": 2e11, "text": 2e11}
WORK_PER_SECOND = 1.2e10
# Roughly, on two cores, for each pixel value or character.
ENCODING_SECONDS = {"image": 5e-8, "text": 1e-7}


@dataclass(frozen=True)
class Problem:
    """All that a recipe knows.

    Attributes
    ----------
    n_active : the mean number of inputs that a row stores, which is fewer than `n_features` if the matrix is sparse
    sources : for each column of a dense table's matrix, itself or, if it is a bin, the column of its number
    majority_share : the share of the rows in the commonest class
    """

    kind: Kind
    n_rows: int
    n_features: int
    n_active: float
    n_outputs: int
    is_classification: bool
    is_sparse: bool
    sources: tuple[int, ...] = ()
    majority_share: float = 0.0


@dataclass(frozen=True)
class Member:
    """One kind of network in the ensemble. It trains once on every split.

    Attributes
    ----------
    settings : keyword arguments for `MLPClassifier` or `MLPRegressor`
    columns : the encoder's columns that it reads; all of them by default
    naive_bayes : weight sparse inputs by how well they tell the classes apart in its own training rows
    sources, gain : if given, a scout scales the inputs by relevance, alike where their source is the same, times `gain`
    """

    settings: Settings
    columns: tuple[int, ...] | None = None
    naive_bayes: bool = False
    sources: tuple[int, ...] | None = None
    gain: float = 1.0


@dataclass(frozen=True)
class Recipe:
    """`n_folds` networks of each member; or, if that is 1, one that leaves out `validation_fraction` of the rows."""

    members: list[Member]
    n_folds: int
    validation_fraction: float


PLAIN_FRACTION = 0.2
TIME_FRACTION = 0.2
# On fewer held-out rows, the best epoch is mostly luck.
MIN_ROWS_TO_CHOOSE_EPOCH = 8
MIN_ROWS_TO_SCOUT, SCOUT_ROWS = 60, 20_000
FEWEST_EPOCHS, NARROWEST = 4, 64
# The largest matrix that bins may make, and the most first-layer weights of a network for text.
MOST_BINNED_CELLS, MOST_TEXT_WEIGHTS = 10**8, 4 * 10**6


def encoder_options(
    kind: Kind, shape: tuple[int, ...], n_outputs: int, time_limit: float | None, *, plain: bool
) -> Settings:
    """`shape` is that of the raw data. An encoding that would take over half of the time gives way to a cheaper one."""
    if kind == "table":
        bins = 16 if shape[0] >= 300 and shape[1] <= 40 else 8
        if plain or shape[0] < 100 or shape[1] > 150 or math.prod(shape) * bins > MOST_BINNED_CELLS:
            bins = 0
        return {"scale": "standard" if plain else "robust", "bins": bins, "plain": plain}
    is_hurried = math.prod(shape) * ENCODING_SECONDS[kind] > (time_limit or math.inf) / 2
    if kind == "image":
        return {"features": "pixels" if plain or is_hurried else "auto"}
    cap = {} if plain else {"max_features": MOST_TEXT_WEIGHTS // _text_width(n_outputs)}
    return {"plain": plain} | ({"ngrams": 1} if is_hurried else {}) | cap


def plain_recipe(problem: Problem, overrides: Settings) -> Recipe:
    """One textbook network: whatever speeds up or restrains it is off unless asked for."""
    small_steps = problem.kind == "image" or not problem.is_classification
    settings = {
        "hidden_layer_sizes": (100,),
        "activation": "relu",
        "solver": "sgd",
        "learning_rate": "constant",
        "learning_rate_init": 0.001 if "adam" in overrides.get("solver", "") else 0.01 if small_steps else 0.1,
        "momentum": 0.0,
        "nesterovs_momentum": False,
        "alpha": 0.0,
        "batch_size": 32,
        "max_iter": 50,
        "early_stopping": "n_iter_no_change" in overrides,
        "n_iter_no_change": None,
    }
    return Recipe([Member(settings | overrides)], 1, PLAIN_FRACTION)


def default_recipe(problem: Problem, overrides: Settings, time_limit: float | None) -> Recipe:
    """The first to fit the budget of: five folds of each member, each member with one hold-out, or the last alone."""
    affordable = (time_limit or math.inf) * WORK_PER_SECOND
    is_image = problem.kind == "image"
    chosen = _sparse(problem) if problem.is_sparse else _image(problem) if is_image else _table(problem, affordable)
    members = [replace(m, settings=_overridden(m.settings, overrides)) for m in chosen]
    budget = min(WORK_BUDGETS[problem.kind], affordable)
    work = sum(count_work(problem, member) for member in members)
    if 4 * work <= budget:
        return Recipe(members, 5, 0.2)
    held_rows = min(max(0.05 * problem.n_rows, 2_000), 20_000)
    return Recipe(members if work <= budget else members[-1:], 1, min(0.2, held_rows / problem.n_rows))


def _table(problem: Problem, affordable: float) -> list[Member]:
    """A narrow network that sees its rows a few times beats a wide one that a time limit cuts short."""
    width = 256 if problem.n_rows > 50_000 or problem.n_outputs > 128 else 128
    while True:
        members = _table_members(problem, width)
        epoch_work = count_work(problem, members[-1]) / members[-1].settings["max_iter"]
        if FEWEST_EPOCHS * epoch_work <= affordable or width <= max(NARROWEST, problem.n_outputs):
            return members
        width //= 2


def _table_members(problem: Problem, width: int) -> list[Member]:
    """After Holzmüller et al., "Better by Default" (2024), with smaller networks and more of them.

    A deep, smooth network on the numbers and a shallower ReLU one on their bins win on different tables, and their
    mistakes differ enough for the mean to beat both.
    """
    n_rows, batch_size = problem.n_rows, _batch_size(problem.n_rows)
    restraint = min(1.0, (20_000 / n_rows) ** 0.7)
    shared = _adam(
        batch_size=batch_size,
        max_iter=_clamp(max(min(38, 6e6 / n_rows), 1_550 * batch_size / n_rows), 6, 80),
        weight_decay=round(min(80 / n_rows, 1.0) if n_rows < 400 else 0.2 * restraint, 3),
    )
    if problem.is_classification:
        # Smoothing puts a floor under every probability, which would drown a rare class's.
        shared["label_smoothing"] = round(min(0.1, 0.7 * (1 - problem.majority_share)), 3)
    smooth = {"hidden_layer_sizes": (width,) * 3, "activation": "mish", "learning_rate_init": round(1.024 / width, 4)}
    sharp = {"hidden_layer_sizes": (width,) * 2, "activation": "relu", "learning_rate_init": round(1.536 / width, 4)}
    smooth["dropout"], sharp["dropout"] = round(0.1 * restraint, 3), round(0.15 * restraint, 3)
    sources = problem.sources if problem.sources and n_rows >= MIN_ROWS_TO_SCOUT else None
    numbers = tuple(column for column, source in enumerate(problem.sources) if column == source)
    has_bins = len(numbers) < len(problem.sources)
    members = [
        Member(
            shared | smooth, numbers if has_bins else None, sources=sources and tuple(range(len(numbers))), gain=1.7
        ),
        Member(shared | sharp, sources=sources),
    ]
    # Where time allows only one, it is the last.
    return members if has_bins else members[::-1]


def scout_settings(n_rows: int) -> Settings:
    return _adam(
        hidden_layer_sizes=(64, 64),
        learning_rate_init=0.01,
        batch_size=min(_batch_size(n_rows), n_rows),
        max_iter=12,
        dropout=0.15,
        weight_decay=0.2,
        early_stopping=False,
    )


def _batch_size(n_rows: int) -> int:
    return _clamp(2 ** round(math.log2(math.sqrt(n_rows) * 1.5)), 16, 512)


def _image(problem: Problem) -> list[Member]:
    n_rows = problem.n_rows
    settings = _adam(
        hidden_layer_sizes=(384 if n_rows > 5_000 or problem.n_outputs > 64 else 128,),
        activation="relu",
        learning_rate_init=0.002,
        batch_size=128 if n_rows > 5_000 else 32,
        max_iter=_clamp(2e5 / n_rows, 12, 30),
        dropout=0.2,
        weight_decay=0.05,
    )
    return [Member(settings)]


def _sparse(problem: Problem) -> list[Member]:
    """Text, or a table with text in it. The weights are from Wang and Manning, "Baselines and Bigrams" (2012)."""
    n_rows, only_text = problem.n_rows, problem.kind == "text"
    # A few epochs are best, unless there are many classes, or too few texts to make enough steps.
    text_epochs = _clamp(80_000 / n_rows, 3, _clamp(max(6 + problem.n_outputs / 3, 8_000 / n_rows), 6, 40))
    settings = _adam(
        hidden_layer_sizes=(_text_width(problem.n_outputs),) if only_text else (64, 64),
        activation="relu",
        solver="lazy_adam",
        learning_rate_init=0.004,
        batch_size=_clamp(n_rows / 100, 8, 64),
        max_iter=text_epochs if only_text else _clamp(300_000 / n_rows, 6, 40),
        dropout=0.1,
    )
    return [Member(settings, naive_bayes=only_text and problem.is_classification)]


def _text_width(n_outputs: int) -> int:
    return _clamp(2 * n_outputs, 16, 128)


def _adam(**settings: Any) -> Settings:
    shared = {"solver": "adam", "beta_2": 0.95, "learning_rate": "one_cycle", "alpha": 0.0, "fade": True}
    return shared | {"early_stopping": True, "n_iter_no_change": None} | settings


def _overridden(settings: Settings, overrides: Settings) -> Settings:
    """Apply `overrides`, and refit the settings that suit only the solver or the depth that they replace."""
    solver = overrides.get("solver") or ("sgd" if "momentum" in overrides else settings["solver"])
    if solver == "sgd":
        settings = settings | {
            "solver": "sgd",
            "learning_rate_init": 0.02,
            "momentum": 0.9,
            "nesterovs_momentum": False,
        }
    if solver == "lbfgs":
        kept = {name: settings[name] for name in ("hidden_layer_sizes", "activation")}
        settings = kept | {"alpha": 1.0, "max_iter": 200, "early_stopping": False, "n_iter_no_change": None}
    if not _widths(settings | overrides) and "adam" in solver:
        settings = settings | {"dropout": 0.0, "learning_rate_init": 0.03}
    return settings | overrides


def count_parameters(n_inputs: float, settings: Settings, n_outputs: int) -> int:
    widths = [math.ceil(n_inputs), *_widths(settings), n_outputs]
    return sum((n_in + 1) * n_out for n_in, n_out in pairwise(widths))


def count_work(problem: Problem, member: Member) -> float:
    """The multiply-adds of one network's forward passes over every row, with its updates counted in that unit."""
    settings, n_inputs = member.settings, len(member.columns or ()) or problem.n_active
    batch_size = settings.get("batch_size")
    updates = UPDATE_COST / (batch_size if isinstance(batch_size, int) else 200)
    per_row = count_parameters(n_inputs * (8 if problem.is_sparse else 1), settings, problem.n_outputs)
    return float(per_row * (1 + updates) * problem.n_rows * settings["max_iter"])


def _widths(settings: Settings) -> tuple[int, ...]:
    return hidden_widths(settings["hidden_layer_sizes"])


def _clamp(value: float, low: int, high: int) -> int:
    return int(min(max(value, low), high))
