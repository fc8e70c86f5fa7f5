"""Raw data in, a good model out."""

import math
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import check_consistent_length

from densa._util.types import State
from densa.errors import InputError
from densa.io.values.labels import match_labels
from densa.models import decision, targets
from densa.models.auto.base import AutoEstimator
from densa.models.decision import DecisionRule
from densa.models.mlp import MLPClassifier, MLPRegressor
from densa.models.targets import TargetScale, Task
from densa.models.validation import HeldOut, Validation


@dataclass(kw_only=True, eq=False, repr=False)
class AutoClassifier(ClassifierMixin, AutoEstimator):  # type: ignore[misc]
    """Classifies tables, images or texts, choosing the encoding and the training recipe from the data.

    Parameters
    ----------
    plain : train one textbook network on plain inputs, with no momentum, penalty, schedule or early stop unless asked
    random_state : the same seed gives the same bits on one machine, for any `n_jobs`
    time_limit : seconds for the whole fit, encoding included
    device, n_jobs, dtype : where to train; on how many cores (all by default); "float32" (default) or "float64"
    n_folds : train a network on each of this many folds, and average them
    validation_fraction : instead hold out this share of the rows, once; 0 trains on every row
    split_seed : seeds the split alone. With `plain`, the split is then `train_test_split`'s for that `random_state`.
    scale, drop, categorical, numeric, text, date_format, bins : options of `TableEncoder`
    features, size, max_features, ngrams, binary, stop_words : options of `ImageEncoder` and `TextEncoder`
    hidden_layer_sizes, activation, solver, max_iter, learning_rate_init, ... : as in `MLPClassifier`. None leaves a
        setting to the recipe.
    positive : the class that `metric` and `threshold` are about; of two, the rarer by default
    metric : choose, out of fold, the decision rule that is best by "accuracy", "balanced_accuracy", "f1", "f2", "f0.5"
        or "mcc"
    threshold : predict `positive` when its probability reaches this

    Attributes
    ----------
    classes_ : the labels as they were written, sorted
    encoder_, settings_, notes_ : what was chosen, and what the user should know about it
    networks_, network_columns_ : the networks, and the encoder's columns that each reads (None for all)
    history_ : the first network's curves
    temperature_ : divides the mean of the networks' logits, so that probabilities are calibrated
    decision_rule_, positive_, threshold_ : how probabilities become a class; the last two are None unless asked for
    validation_ : a `Validation`; None if no row was held out, and after loading
    fingerprint_, row_keys_ : a checksum of all the training rows, and (until saved) a hash of each, by which a report
        recognises them
    metadata_ : a dict for the caller's own plain data, which is saved with the model
    """

    label_smoothing: float | None = None
    class_weight: Any = None
    positive: Any = None
    metric: str | None = None
    threshold: float | None = None

    _network_type: ClassVar[Any] = MLPClassifier

    def predict(self, X: Any) -> NDArray[Any]:
        """A label for each row."""
        X = self._check_input(X)
        codes = np.empty(len(X), np.int64)
        for rows, outputs in self._outputs(X):
            codes[rows] = self.decision_rule_.decide(decision.probabilities(outputs, self.temperature_))
        return self.classes_[codes]

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """The probability of each of `classes_`, as (n, n_classes)."""
        X = self._check_input(X)
        probabilities = np.empty((len(X), len(self.classes_)))
        for rows, outputs in self._outputs(X):
            probabilities[rows] = decision.probabilities(outputs, self.temperature_)
        return probabilities

    def decide(self, probabilities: NDArray[np.float64]) -> NDArray[Any]:
        """The labels that `predict` gives for these rows of `predict_proba`, without encoding the data again."""
        return self.classes_[self.decision_rule_.decide(probabilities)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. `y` holds one-hot rows, or labels, which are matched to the classes as in a report."""
        if np.ndim(y) == 2 and np.shape(y)[1] > 1:
            y = targets.one_hot_classes(y)[targets.one_hot_codes(np.asarray(y))]
        predicted = self.predict(X)
        check_consistent_length(predicted, y, sample_weight)
        return float(np.average(match_labels(y, self.classes_) == predicted, weights=sample_weight))

    @property
    def positive_(self) -> Any:
        positive = self.decision_rule_.positive
        return None if positive is None else self.classes_.tolist()[positive]

    @property
    def threshold_(self) -> float | None:
        return self.decision_rule_.threshold

    def _learn_targets(self, y: Any) -> Task:
        self.classes_, codes = targets.encode_labels(y)
        counts = np.bincount(codes, minlength=len(self.classes_))
        self.decision_rule_ = decision.stated_rule(
            self.classes_, counts, positive=self.positive, metric=self.metric, threshold=self.threshold
        )
        if self.metric and not self.threshold and self.validation_fraction == 0:
            raise InputError("metric is tuned on held-out rows, but validation_fraction is 0. Change one of them.")
        return Task(
            codes, len(self.classes_), None if self.class_weight is None else self._class_weights(counts)[codes]
        )

    def _class_weights(self, counts: NDArray[Any]) -> NDArray[np.float64]:
        if self.class_weight == "balanced":
            return np.asarray(counts.mean() / counts.clip(min=1))
        weights = np.ones(len(counts))
        for label, weight in self.class_weight.items():
            if not isinstance(weight, Real) or not 0 <= float(weight) < math.inf:
                raise InputError(f"class_weight gives {label!r} the weight {weight!r}. Give a number, 0 or more.")
            weights[decision.find_class(label, self.classes_, "class_weight")] = weight
        return weights

    def _calibrate(self, held_out: HeldOut | None, task: Task, y: Any) -> None:
        self.temperature_, self.validation_ = 1.0, None
        if held_out is None:
            return
        outputs, codes, stated = held_out.outputs, task.y[held_out.rows], self.decision_rule_

        def learn(rows: NDArray[np.bool_] | slice) -> tuple[float, DecisionRule]:
            temperature = 1.0 if self.plain else decision.fit_temperature(outputs[rows], codes[rows])
            if self.metric is None:
                return temperature, stated
            probabilities = decision.probabilities(outputs[rows], temperature)
            return temperature, decision.tuned_rule(stated, self.metric, probabilities, codes[rows])

        probabilities, chosen = np.empty((len(codes), len(self.classes_))), np.empty_like(codes)
        for half in (held_out.half, ~held_out.half):
            temperature, rule = learn(~half)
            probabilities[half] = decision.probabilities(outputs[half], temperature)
            chosen[half] = rule.decide(probabilities[half])
        self.temperature_, self.decision_rule_ = learn(slice(None))
        self.history_ = self.history_ | {"commonest_decision": np.array([np.bincount(chosen).max() / len(chosen)])}
        labels = self.classes_
        self.validation_ = Validation(held_out.rows, labels[codes], labels[chosen], probabilities, held_out.method)

    def _target_state(self) -> State:
        return {"classes": self.classes_, "temperature": self.temperature_, "rule": vars(self.decision_rule_)}

    def _set_target_state(self, state: State) -> int:
        self.classes_, self.temperature_ = state["classes"], float(state["temperature"])
        self.decision_rule_, n_classes = DecisionRule(**state["rule"]), len(self.classes_)
        if self.classes_.ndim != 1 or len(set(self.classes_.tolist())) != n_classes or n_classes < 2:
            raise InputError("its classes are not a list of two or more different labels.")
        if not 1e-12 < self.temperature_ < math.inf:
            raise InputError(f"its temperature is {self.temperature_}.")
        self.decision_rule_.check(n_classes)
        return 1 if n_classes == 2 else n_classes


@dataclass(kw_only=True, eq=False, repr=False)
class AutoRegressor(RegressorMixin, AutoEstimator):  # type: ignore[misc]
    """Predicts one or several amounts from tables, images or texts, choosing the encoding and the recipe from the data.

    It has the parameters and attributes of `AutoClassifier` that are not about classes, and these:

    Parameters
    ----------
    loss : "squared_error" (default), or "poisson" for counts

    Attributes
    ----------
    target_scale_ : maps targets to what the networks learn, and back
    """

    loss: str | None = None

    _network_type: ClassVar[Any] = MLPRegressor

    def predict(self, X: Any) -> NDArray[np.float64]:
        """The expected value for each row: (n,), or (n, n_targets) if `y` was 2-D."""
        X = self._check_input(X)
        values = np.empty((len(X), len(self.target_scale_.centre)))
        for rows, outputs in self._outputs(X):
            values[rows] = self.target_scale_.decode(outputs)
        return self._shaped(values)

    def _shaped(self, values: NDArray[np.float64]) -> NDArray[np.float64]:
        return values[:, 0] if self.flat_target_ else values

    def _learn_targets(self, y: Any) -> Task:
        amounts = targets.as_amounts(y)
        self.flat_target_, amounts = amounts.ndim == 1, amounts.reshape(len(amounts), -1)
        counts = self.loss == "poisson"
        if counts and amounts.min() < 0:
            raise InputError(f"The Poisson loss is for counts, but y goes down to {amounts.min():g}. Leave loss out.")
        self.target_scale_ = TargetScale.learn(amounts, tame_tails=not self.plain, counts=counts)
        return Task(self.target_scale_.encode(amounts))

    def _calibrate(self, held_out: HeldOut | None, task: Task, y: Any) -> None:
        self.validation_ = None
        if held_out is None:
            return
        scale, outputs, encoded = self.target_scale_, held_out.outputs, task.y[held_out.rows]
        values = np.empty(outputs.shape)
        for half in (held_out.half, ~held_out.half):
            values[half] = scale.calibrated(outputs[~half], encoded[~half]).decode(outputs[half])
        self.target_scale_ = scale.calibrated(outputs, encoded)
        truth = targets.as_amounts(y)[held_out.rows]
        self.validation_ = Validation(held_out.rows, truth, self._shaped(values), None, held_out.method)

    def _target_state(self) -> State:
        return {"flat": self.flat_target_, "scale": vars(self.target_scale_)}

    def _set_target_state(self, state: State) -> int:
        self.flat_target_, self.target_scale_ = state["flat"], TargetScale(**state["scale"])
        if not isinstance(self.flat_target_, bool):
            raise InputError("it doesn't say whether its target is one column.")
        n_targets = 1 if self.flat_target_ else len(self.target_scale_.centre)
        for field in fields(TargetScale):
            values = state["scale"][field.name]
            bound = 700 if field.name in ("low", "high") else math.inf
            if values.shape != (n_targets,) or not (np.abs(values) < bound).all():
                raise InputError(f"its target's {field.name} is not {n_targets} usable numbers.")
        return n_targets

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
