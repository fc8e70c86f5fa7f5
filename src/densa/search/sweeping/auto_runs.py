"""The runs of a sweep over `AutoClassifier` or `AutoRegressor`."""

from copy import copy
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from densa._util.messages import counted, listed
from densa._util.types import State
from densa.engine.rows import Rows
from densa.errors import InputError
from densa.io.values.labels import match_labels
from densa.models import decision, inputs, targets
from densa.models.auto import fitting
from densa.models.auto.fitting import Data, Design, Encoded
from densa.models.auto.options import Options
from densa.models.auto.planning import Plan, plan_splits
from densa.models.ensemble import as_rows, mean_outputs
from densa.models.scheduler import Job
from densa.models.storage import container
from densa.search.sweeping.grid import Setting, check_readable
from densa.search.sweeping.runs import Run, Runs, accuracy, r2


@dataclass(frozen=True)
class Truth:
    """Class numbers or amounts: `y` for the training rows, and `y_val` for the user's own validation rows."""

    metric: str
    y: NDArray[Any]
    y_val: NDArray[Any] | None

    def score(self, model: Any, y: NDArray[Any], predictions: NDArray[Any]) -> float:
        if self.metric in ("r2", "accuracy"):
            return r2(y, predictions) if self.metric == "r2" else accuracy(y, predictions)
        positive = model.decision_rule_.positive
        classes = np.unique(y[y >= 0]) if positive is None else [positive]
        counts = np.array([np.bincount(2 * (y != c) + (predictions != c), minlength=4) for c in classes], float)
        true_positives, false_negatives, false_positives, true_negatives = counts.T
        if self.metric == "balanced_accuracy" and positive is None:
            return float((true_positives / (true_positives + false_negatives)).mean())
        measure = decision.METRICS[self.metric]
        return float(measure(true_positives, false_positives, false_negatives, true_negatives).mean())


@dataclass(frozen=True)
class AutoRun:
    """`blank` has learned its targets, and `layout` is the raw data without its rows. `source` names the encoding."""

    blank: Any
    layout: Any
    design: Design
    truth: Truth
    X_val: Rows | None
    source: str

    @property
    def n_networks(self) -> int:
        return len(self.design.members) * len(self.design.plan.splits)

    @property
    def time_limit(self) -> float | None:
        return self.design.options.time_limit

    @property
    def dtype(self) -> Any:
        return self.design.options.dtype

    @property
    def device(self) -> str:
        return self.design.options.device

    def n_at_once(self, n_cores: int) -> int:
        return self.design.n_at_once(n_cores)

    def identity(self) -> State:
        design = self.design
        given = {name: value for name, value in sorted(design.options.identity.items()) if value is not None}
        members = [asdict(member) for member in design.members]
        about = {"seed": design.options.seed, "metric": self.truth.metric, "source": self.source}
        return {"params": given, "members": members, **about}

    def jobs(self) -> list[Job]:
        """Networks that have no held-out rows of their own draw their curves on the user's."""
        jobs, X_val, y_val = self.design.jobs(), self.X_val, self.truth.y_val
        if X_val is None or y_val is None or len(self.design.plan.splits[0].held):
            return list(jobs)
        if self.design.task.n_classes:
            watched = X_val[y_val >= 0], y_val[y_val >= 0]
        else:
            watched = X_val, self.blank.target_scale_.encode(y_val.reshape(len(y_val), -1))
        return [replace(job, watched=watched) for job in jobs]

    def model(self, results: list[State]) -> Any:
        model, trained = copy(self.blank), self.design.trained(results)
        model._adopt(trained, self.layout)
        model._calibrate(trained.held_out, self.design.task, self.truth.y)
        return model

    def measure(self, results: list[State]) -> tuple[Any, float, float, float]:
        model, truth = self.model(results), self.truth
        learned = np.unique(np.concatenate([split.train for split in self.design.plan.splits if split.kept]))
        train_score = truth.score(model, truth.y[learned], _predict(model, self.design.encoded.rows[learned]))
        if self.X_val is not None and truth.y_val is not None:
            val_score = truth.score(model, truth.y_val, _predict(model, self.X_val))
        else:
            held = model.validation_
            val_score = truth.score(model, truth.y[held.rows], _as_numbers(model, held.predictions))
        return model, float(np.mean([network.loss_ for network in model.networks_])), train_score, val_score


def _predict(model: Any, rows: Rows) -> NDArray[Any]:
    size = max(16, 2**22 // model.networks_[0].n_outputs_)
    blocks = []
    for start in range(0, len(rows), size):
        outputs = mean_outputs(model.networks_, model.network_columns_, rows[start : start + size])
        if hasattr(model, "classes_"):
            blocks.append(model.decision_rule_.decide(decision.probabilities(outputs, model.temperature_)))
        else:
            blocks.append(model.target_scale_.decode(outputs))
    return np.concatenate(blocks)


def _as_numbers(model: Any, y: Any) -> NDArray[Any]:
    """Amounts as they are, and labels as their places in `classes_`, with -1 for one that is not there."""
    if not hasattr(model, "classes_"):
        return targets.as_amounts(y)
    if np.ndim(y) == 2 and np.shape(y)[1] > 1:
        y = targets.one_hot_classes(y)[targets.one_hot_codes(np.asarray(y))]
    places = {label: place for place, label in enumerate(model.classes_.tolist())}
    return np.array([places.get(label, -1) for label in match_labels(np.ravel(y), model.classes_).tolist()])


def _validation_targets(model: Any, given: Any, n_rows: int, y: NDArray[Any]) -> NDArray[Any]:
    y_val = _as_numbers(model, given)
    if len(y_val) != n_rows or y_val[0].size != y[0].size:
        raise InputError(
            f"X_val has {counted(n_rows, 'row')}, but y_val has the shape {np.shape(given)}. "
            "Give a target like those of y for each row."
        )
    if hasattr(model, "classes_") and (y_val < 0).all():
        raise InputError(f"None of the labels in y_val is among those of y: {listed(model.classes_.tolist())}.")
    return y_val


@dataclass(frozen=True)
class _Begun:
    blank: Any
    data: Data
    options: Options
    encoded: Encoded
    X_val: Rows | None
    split: str


class AutoPlanner:
    """Makes each distinct encoding, target and split once, for all the settings that need it."""

    def __init__(self, model: Any, seed: int, X: Any, y: Any, X_val: Any, y_val: Any, groups: Any, time: Any) -> None:
        self._model, self._seed = model, seed
        self._given = (inputs.as_sequence(X), y, groups, time)
        self._X_val, self._y_val = None if X_val is None else inputs.as_sequence(X_val), y_val
        self._data: dict[str, Data] = {}
        self._encodings: dict[str, tuple[Encoded, Rows | None]] = {}
        self._sources: dict[tuple[int, str], str] = {}

    def runs(self, settings: list[Setting], repeats: int) -> Runs:
        begun = [self._try_to_begin(setting) for setting in settings]
        valid = [item for item in begun if isinstance(item, _Begun)]
        if not valid:
            return Runs([item for item in begun if isinstance(item, InputError)], "", "", ())
        plans, truth, data = self._plans(valid), self._truth(valid, settings), valid[0].data
        by_setting = [
            self._repeated(item, plans[item.split], truth, repeats) if isinstance(item, _Begun) else item
            for item in begun
        ]
        method = " or ".join(dict.fromkeys(plan.method for plan in plans.values()))
        if self._X_val is not None:
            method = f"{counted(len(self._X_val), 'row')} that were given"
        task = "classification" if data.task.n_classes else "regression"
        given = (task, data.X, truth.y, self._X_val, truth.y_val, data.groups, data.times)
        return Runs(by_setting, truth.metric, method, given)

    def _try_to_begin(self, setting: Setting) -> _Begun | InputError:
        try:
            check_readable(setting)
            return self._begin(self._model.get_params(deep=False) | {"random_state": self._seed} | setting)
        except InputError as error:
            return error

    def _begin(self, params: dict[str, Any]) -> _Begun:
        blank, data, options = type(self._model)(**params)._begin(*self._given)
        if not options.has_split_seed:
            options = replace(options, split_seed=self._seed)
        if options.validation_fraction == 0 and self._X_val is None:
            raise InputError("validation_fraction is 0, which leaves no rows to compare the settings on. Raise it.")
        data = self._data.setdefault(repr([params.get(name) for name in ("plain", "loss", "class_weight")]), data)
        split = repr([options.n_folds, options.validation_fraction, options.split_seed, options.has_split_seed])
        # A plain run's encoder learns from its training part alone.
        about = {"options": fitting.encoding_for(data, options), "dtype": options.dtype.name}
        key = container.digest(about | {"split": options.plain and split})
        if key not in self._encodings:
            encoded = fitting.encode(data, options)
            held = None if self._X_val is None else as_rows(encoded.encoder.transform(self._X_val), options.dtype)
            self._encodings[key] = encoded, held
        return _Begun(blank, data, options, *self._encodings[key], split)

    def _plans(self, valid: list[_Begun]) -> dict[str, Plan]:
        """The recipe gives up folds for a costly setting. Then all do, since all must be judged on the same rows."""
        plans: dict[str, Plan] = {}
        recipes = [(item, fitting.recipe_for(item.encoded.problem, item.options)) for item in valid]
        for item, recipe in sorted(recipes, key=lambda pair: (not pair[0].options.plain, pair[1].n_folds)):
            if item.split not in plans:
                data, related = item.data, item.encoded.related
                plan = plan_splits(recipe, item.options, related, data.task.strata, data.groups, data.times)
                if self._X_val is None and not plan.splits[0].scored:
                    raise InputError("All the rows are copies of one row or in one group, so none can be held out.")
                plans[item.split] = plan
        return plans

    def _truth(self, valid: list[_Begun], settings: list[Setting]) -> Truth:
        blank, task = valid[0].blank, valid[0].data.task
        y = task.y if task.n_classes else targets.as_amounts(self._given[1])
        y_val = None if self._X_val is None else _validation_targets(blank, self._y_val, len(self._X_val), y)
        if not task.n_classes:
            return Truth("r2", y, y_val)
        is_varied = any({"metric", "positive"} & setting.keys() for setting in settings)
        return Truth("accuracy" if is_varied else blank.metric or "accuracy", y, y_val)

    def _repeated(self, item: _Begun, plan: Plan, truth: Truth, repeats: int) -> list[Run] | InputError:
        try:
            design = fitting.design_fit(item.blank._network_type, item.encoded, item.data, item.options, plan)
        except InputError as error:
            return error
        if (key := (id(item.encoded), item.split)) not in self._sources:
            self._sources[key] = source_of(design)
        layout = inputs.take(item.data.X, np.arange(0))
        seeds = [(item.options.seed + repeat) % 2**32 for repeat in range(repeats)]
        designs = [replace(design, options=replace(item.options, seed=seed)) for seed in seeds]
        return [AutoRun(item.blank, layout, own, truth, item.X_val, self._sources[key]) for own in designs]


def source_of(design: Design, *others: Any) -> str:
    """A checksum of the encoded rows and their splits. A saved network fits only where this is the same."""
    held = [split.held for split in design.plan.splits]
    return container.digest({"keys": design.encoded.keys, "held": held, "others": others})
