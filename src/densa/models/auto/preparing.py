"""All that comes before a plan: checking the arguments, learning the targets, and encoding the inputs."""

import inspect
import math
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from densa._util.messages import argument, listed
from densa._util.threads import limited_to
from densa._util.types import Array, Floats, Hashes, Indices, State
from densa.encoding.base import Encoder
from densa.encoding.kinds import encoder_type
from densa.encoding.table import TableEncoder
from densa.engine import devices
from densa.engine.maths.losses import LOSSES, loss_named, squared_distance
from densa.engine.rows import Rows
from densa.errors import InputError
from densa.io.dataset import Grouped, Inputs, Kind
from densa.models import decision, inputs
from densa.models.auto.options import RECIPE, Options, check_options
from densa.models.auto.recipes.base import DataSummary
from densa.models.auto.recipes.choosing import KINDS, Recipe
from densa.models.auto.schemes import choose_scheme
from densa.models.derived.learning import FeatureLearner
from densa.models.duplicates import related_rows, row_keys, same_people
from densa.models.heads import ClassHead, RegressionHead
from densa.models.matrices import as_rows, for_training
from densa.models.targets import Targets, TargetScale, as_values, encode_labels


@dataclass(frozen=True, eq=False)
class FitRequest:
    """The checked arguments of one fit.

    Attributes
    ----------
    params : the estimator's own, as it holds them
    y, targets : the targets as `head.encode` gives them, and as the networks learn them
    """

    params: State
    options: Options
    X: Inputs
    kind: Kind
    head: ClassHead | RegressionHead
    y: Array
    targets: Targets
    groups: Indices | None
    times: Floats | None

    def encoder_options(self) -> State:
        """The recipe's, with the user's on top."""
        return KINDS[self.kind].encoder_options(self.X, self.targets, self.options) | self.options.encoding


@dataclass(frozen=True, eq=False)
class EncodedData:
    """What folds, and the settings of a search, share.

    Attributes
    ----------
    options : the encoder's
    keys, related : a hash of each row, and a number that rows share if they must stay in one fold
    groups : the user's, or else the people that a table's personal columns tell apart
    learner : of the features that a table's networks read beside the encoder's. `summary` then describes their matrix.
    must_repeat : whether there are so few possible rows that equal ones are no copies
    """

    encoder: Encoder
    options: State
    rows: Rows
    keys: Hashes
    related: Indices
    must_repeat: bool
    learner: FeatureLearner | None
    summary: DataSummary
    groups: Indices | None


def check_request(
    params: State,
    X: object,
    y: ArrayLike,
    groups: ArrayLike | None,
    time: ArrayLike | None,
    *,
    is_classifier: bool,
    recipe: int = RECIPE,
) -> FitRequest:
    """Check an Auto estimator's parameters and the arguments of its `fit`."""
    if groups is None and isinstance(X, Grouped):
        groups = np.asarray([X.group_of.get(item, str(item)) for item in X])
    checked = inputs.as_inputs(X)
    kind = inputs.kind_of(checked)
    stated = params | {
        option: value for option, value in inputs.stated_types(checked).items() if params[option] is None
    }
    options = replace(check_options(stated, kind), recipe=recipe)
    head, numbers, targets = _learn_classes(params, y, recipe) if is_classifier else _learn_values(params, y, recipe)
    if len(numbers) != len(checked):
        raise InputError(f"X and y have inconsistent numbers of samples: {len(checked):,} and {len(numbers):,}.")
    return FitRequest(
        params,
        options.dropping(groups) if isinstance(groups, str) else options,
        checked,
        kind,
        head,
        numbers,
        targets,
        None if groups is None else inputs.group_numbers(inputs.side_column(checked, groups, "groups")),
        None if time is None else inputs.timestamps(inputs.side_column(checked, time, "time"), stated["date_format"]),
    )


def _learn_classes(params: State, y: ArrayLike, recipe: int) -> tuple[ClassHead, Array, Targets]:
    classes, codes = encode_labels(y)
    counts = np.bincount(codes, minlength=len(classes))
    rule = decision.stated_rule(classes, counts, **{name: params[name] for name in ("positive", "metric", "threshold")})
    if params["metric"] and not params["threshold"] and params["validation_fraction"] == 0:
        metric, fraction = argument("metric"), argument("validation_fraction")
        raise InputError(f"{metric} is tuned on held-out rows, but {fraction} is 0. Change one of them.")
    weights = None
    if (given := params["class_weight"]) is not None:
        by_class = _class_weights(given, classes, counts)
        # Weighting the rows would make the probabilities false. Weighting the probabilities gives the same decisions.
        rule, weights = (rule, by_class[codes]) if recipe == 1 else (replace(rule, weights=by_class), None)
    head = ClassHead(classes, rule=rule)
    return head, codes, Targets(codes, LOSSES["softmax" if len(classes) > 2 else "binary"], head.n_outputs, weights)


def _class_weights(given: str | dict[object, object], classes: Array, counts: Indices) -> Floats:
    if isinstance(given, str):
        return np.asarray(counts.mean() / counts.clip(min=1))
    weights = np.ones(len(counts))
    for label, weight in given.items():
        if not isinstance(weight, Real) or not 0 <= float(weight) < math.inf:
            raise InputError(f"class_weight gives {label!r} the weight {weight!r}. Give a number, 0 or more.")
        weights[decision.find_class(label, classes, "class_weight")] = weight
    if not weights.any():
        raise InputError("class_weight is 0 for every class. Give some class a weight above 0.")
    return weights


def _learn_values(params: State, y: ArrayLike, recipe: int) -> tuple[RegressionHead, Array, Targets]:
    values, loss = as_values(y), loss_named(params["loss"] or "squared_error")
    loss, columns = loss._replace(criterion=squared_distance) if recipe == 1 else loss, values.reshape(len(values), -1)
    if columns.min() < loss.least_target:
        raise InputError(
            f"{argument('loss', loss.name)} needs targets of {loss.least_target:g} or more, but y goes down to "
            f"{columns.min():g}. Leave it out."
        )
    scale = TargetScale.learn(columns, tame_tails=not params["plain"], counts=loss.link == "exp")
    head = RegressionHead(columns.shape[1], values.ndim == 1, scale)
    return head, values, Targets(scale.encode(columns), loss, head.n_outputs)


def encode(request: FitRequest) -> EncodedData:
    """Fit the encoder. Folds share it, and so one matrix. A plain run's learns from its training part alone."""
    options, targets, kind = request.options, request.targets, KINDS[request.kind]
    if options.device != "cpu":
        # A missing GPU shouldn't wait for the encoding.
        devices.trainer_type(options.device).make_ready(options.dtype)
    chosen, make = request.encoder_options(), encoder_type(request.kind)
    encoder = make(**chosen, **({"dtype": options.dtype} if "dtype" in inspect.signature(make).parameters else {}))

    def training_rows() -> Indices:
        related = np.arange(len(request.y)) if request.groups is None else request.groups
        scheme = choose_scheme(Recipe([]), options, related, targets.strata, request.groups, request.times)
        return np.unique(np.concatenate([split.train for split in scheme.splits]))

    holds_out = options.plain and options.validation_fraction != 0
    with limited_to(options.n_jobs):
        matrix = kind.encode(encoder, request.X, targets.strata, training_rows if holds_out else None)
    rows = for_training(as_rows(matrix, options.dtype), options.dtype, "X", options.n_jobs)
    (n_rows, n_features), keys = rows.shape, row_keys(rows)
    derived = kind.derived(encoder, rows, targets.n_outputs)
    is_sparse, n_features = rows.is_sparse and not derived, derived.width if derived else n_features
    summary = DataSummary(
        kind=request.kind,
        n_rows=n_rows,
        n_features=n_features,
        n_active=rows.data.nnz / n_rows if is_sparse else n_features,
        n_outputs=targets.n_outputs,
        is_classification=targets.is_classification,
        is_sparse=is_sparse,
        n_indicators=len(derived.indicators) if derived else 0,
        n_cosines=len(derived.cosines.numbers) if derived else 0,
        sources=kind.sources(encoder, rows, derived),
        frequencies=tuple((np.bincount(targets.y) / n_rows).tolist()) if targets.is_classification else (),
        recipe=options.recipe,
    )
    must_repeat = kind.must_repeat(encoder, rows, keys)
    copies = np.arange(n_rows, dtype=np.uint64) if must_repeat else keys
    people = _people(request, encoder, copies)
    related, groups = (related_rows(copies, request.groups), request.groups) if people is None else (people, people)
    learner = FeatureLearner(derived, rows, targets, related) if derived else None
    return EncodedData(encoder, chosen, rows, keys, related, must_repeat, learner, summary, groups)


def _people(request: FitRequest, encoder: Encoder, copies: Hashes) -> Indices | None:
    """Group a table's rows by person, with a note, unless the user has said how to split them."""
    is_stated = request.groups is not None or request.times is not None or request.options.plain
    if is_stated or request.options.recipe == 1 or not isinstance(encoder, TableEncoder):
        return None
    if (people := same_people(encoder.people(request.X), copies)) is not None:
        encoder.notes.append(f"Rows about one person, going by {listed(encoder.personal_columns)}, share a fold.")
    return people
