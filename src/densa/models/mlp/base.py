"""What the classifier and the regressor share: fitting, predicting and state."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.model_selection import train_test_split
from sklearn.utils.validation import _check_sample_weight, check_is_fitted

from densa._util.types import Array, State
from densa.engine import history
from densa.engine.cpu.predictor import NotFiniteError, Predictor
from densa.engine.maths.losses import LOSSES
from densa.engine.network import Examples, Network, Weights
from densa.engine.rows import Rows
from densa.errors import InputError
from densa.models.duplicates import sample_fingerprint
from densa.models.mlp import inputs, parameters, state
from densa.models.mlp.fitting import Fit, LbfgsFit, StochasticFit
from densa.models.storage import file

LOSS_OF_OUTPUT = {loss.link: loss for loss in LOSSES.values()}


def has_partial_fit(model: Any) -> bool:
    if model.solver == "lbfgs":
        raise AttributeError("partial_fit is only available for stochastic optimizers. lbfgs is not stochastic.")
    return True


class BaseMLP(BaseEstimator):  # type: ignore[misc]
    _parameter_constraints: ClassVar[dict[str, list[Any]]]
    _fit: Fit | None = None  # while one is under way
    _interrupted: State | None = None
    # What is carried between calls, each with the monitor or solver that it belongs to.
    _watched: tuple[str | None, State] = (None, {})
    _optimiser: tuple[str | None, State] = (None, {})

    def _keep(self, arguments: dict[str, Any]) -> None:
        self.__dict__.update(arguments)
        del self.self

    def _targets(self, y: Any, dtype: np.dtype[Any], mode: str) -> Array:
        """Encode y. `mode` is "new", "warm", "partial" or "validation". A first call sets the outputs up."""
        raise NotImplementedError

    def _declare_classes(self, classes: Any) -> None:
        pass

    def _class_weights(self, targets: Array, sample_weight: Array | None, *, incremental: bool) -> Array | None:
        return None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        on_pause: Callable[[Self], Any] | None = None,
        resume: State | None = None,
    ) -> Self:
        """Train the network.

        Parameters
        ----------
        X : array, frame or sparse matrix of shape (n_samples, n_features)
        y : shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : shape (n_samples,)
        X_val, y_val : rows to score after every epoch. Early stopping uses them instead of splitting X.
        on_pause : called with the model about every 50 ms, which costs nothing however short the epochs are
        resume : `get_state(resumable=True)` of an unfinished fit with the same arguments, to finish it to the same bits
        """
        if (X_val is None) != (y_val is None):
            raise InputError("Only one of X_val and y_val was given. Give both.")
        if not (on_pause is None or callable(on_pause)):
            raise InputError(f"on_pause is {on_pause!r}, which can't be called. Give a function of the model.")
        with _UndoneIfRefused(self):
            fit = self._prepare(X, y, sample_weight, X_val, y_val, resume)
        fit.run(on_pause)
        return self

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, classes: Any = None) -> Self:
        with _UndoneIfRefused(self):
            fit = self._prepare(X, y, sample_weight, classes=classes, incremental=True)
        fit.run(None)
        return self

    def _prepare(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        X_val: Any = None,
        y_val: Any = None,
        resume: State | None = None,
        *,
        classes: Any = None,
        incremental: bool = False,
    ) -> Fit:
        """Check everything, and set a run up."""
        parameters.check_values(self)
        parameters.check_combination(self, incremental=incremental)
        if incremental:
            self._declare_classes(classes)
        rng = parameters.generator(self.random_state) if resume is None else state.rewind(self, resume)
        is_new = resume is None and not (self.__sklearn_is_fitted__() and (self.warm_start or incremental))
        mode = "partial" if incremental else "new" if is_new else "warm"
        training, validation = self._examples(X, y, sample_weight, X_val, y_val, mode, is_new=is_new)
        widths = (training.X.shape[1], *parameters.hidden_widths(self.hidden_layer_sizes), self.n_outputs_)
        if is_new:
            weights = parameters.starting_weights(self, widths, training.X.dtype, rng)
            state.begin(self, len(widths))
        else:
            pair = (self.coefs_, self.intercepts_)
            weights = parameters.checked_weights(pair, widths, training.X.dtype, "The fitted network")
        rng_state = None if incremental else rng.get_state(legacy=False)
        if validation is None and parameters.stops_early(self):
            training, validation = self._split(training, rng)
        settings = parameters.settings_of(self, len(training), incremental=incremental)
        kind = LbfgsFit if self.solver == "lbfgs" else StochasticFit
        fit = kind(self, self._network(widths), settings, weights, training, validation, rng_state, is_new, incremental)
        fit.prepare(rng, resume and resume["run"])
        return fit

    def _examples(
        self, X: Any, y: Any, sample_weight: Any, X_val: Any, y_val: Any, mode: str, *, is_new: bool
    ) -> tuple[Examples, Examples | None]:
        if y is None:
            raise InputError(f"This {type(self).__name__} estimator requires y to be passed, but the target y is None.")
        rows = inputs.as_rows(self, X, reset=is_new)
        if mode != "partial":
            # Lets a report say when it is given these same rows. `Rows` come from an estimator that keeps its own.
            self.fingerprint_ = None if isinstance(X, Rows) else sample_fingerprint(rows.data)
        dtype = rows.dtype if is_new or self.coefs_[0].dtype not in (np.float32, np.float64) else self.coefs_[0].dtype
        sets = [Examples(inputs.for_training(rows, dtype, "X", self.n_jobs), self._targets(y, dtype, mode))]
        if X_val is not None:
            rows = inputs.for_training(inputs.as_rows(self, X_val, reset=False), dtype, "X_val", self.n_jobs)
            if rows.is_sparse != sets[0].X.is_sparse:
                rows = inputs.in_other_format(rows)
            sets.append(Examples(rows, self._targets(y_val, dtype, "validation")))
        for examples, name in zip(sets, ("X", "X_val"), strict=False):
            if len(examples.X) != len(examples):
                raise InputError(
                    f"Found input variables with inconsistent numbers of samples: {[len(examples.X), len(examples)]}. "
                    f"Give one target for each row of {name}."
                )
        if sample_weight is not None:
            sets[0] = replace(sets[0], weights=_check_sample_weight(sample_weight, sets[0].targets, dtype=dtype))
        by_class = self._class_weights(sets[0].targets, sets[0].weights, incremental=mode == "partial")
        if by_class is not None:
            for number, examples in enumerate(sets):
                weights = by_class[examples.targets[:, 0].astype(np.intp)].astype(dtype)
                sets[number] = replace(
                    examples, weights=weights if examples.weights is None else weights * examples.weights
                )
        return _weighted(sets[0]), _weighted(sets[1]) if len(sets) > 1 else None

    def _split(self, examples: Examples, rng: np.random.RandomState) -> tuple[Examples, Examples]:
        is_binary = self.out_activation_ == "logistic" and self.n_outputs_ == 1
        if self.validation_fraction * len(examples) <= 1:
            raise InputError(
                "The validation set is too small. Increase 'validation_fraction' or the size of your dataset."
            )
        strata = examples.targets[:, 0].astype(bool) if is_binary else None
        kept, held = train_test_split(
            np.arange(len(examples)), test_size=self.validation_fraction, random_state=rng, stratify=strata
        )
        return _weighted(examples[kept]), _weighted(examples[held])

    def _network(
        self,
        widths: tuple[int, ...],
    ) -> Network:
        output, last = self.output_activation, self.out_activation_
        if last not in LOSS_OF_OUTPUT:
            # Set by hand, as scikit-learn programs do to bound a regressor's predictions.
            output, last = last, "identity"
        hidden, output = parameters.activation_name(self.activation), parameters.activation_name(output)
        return Network(widths, hidden, output, LOSS_OF_OUTPUT[last])

    def _outputs(self, X: Any, *, logits: bool = False) -> Array:
        """The (n_samples, n_outputs_) predictions, or the values that the loss reads as logits."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        rows, weights = inputs.as_rows(self, X, reset=False), Weights(self.coefs_, self.intercepts_)
        if rows.dtype != weights.coefs[0].dtype == np.float64:
            rows = replace(rows, dtype=np.float64)
        # The engine checks dense values as it reads them, but not sparse ones.
        if rows.is_sparse and not np.isfinite(rows.data.data).all():
            inputs.refuse_non_finite(rows, "X")
        network = self._network(weights.widths)
        try:
            outputs = (vars(self).get("_predictor") or Predictor()).predict(
                network, weights, rows, self.n_jobs, raw=logits
            )
        except NotFiniteError:
            inputs.refuse_non_finite(rows, "X")
            if not weights.is_finite():
                raise InputError("coefs_ or intercepts_ holds NaN or infinity. Fit the model again.") from None
            raise InputError(
                "X holds values so large that the network's outputs overflow. Scale X as the training rows were scaled."
            ) from None
        return outputs

    @property
    def history_(self) -> history.History:
        """Curves and statistics, as a dict of arrays. It goes on across `warm_start` and `partial_fit`."""
        if self._fit:
            return history.join([*self._histories, self._fit.history()])
        if not vars(self).get("_histories"):
            raise AttributeError("history_ exists once training has begun.")
        if len(self._histories) > 1:
            self._histories[:] = [history.join(self._histories)]
        latest: history.History = self._histories[0]
        return latest

    def __getattr__(self, name: str) -> Any:
        # During a fit the weights live in the engine, and are copied out only if a callback asks for them.
        if name in ("coefs_", "intercepts_") and self._fit:
            self.coefs_, self.intercepts_ = self._fit.weights()
            return vars(self)[name]
        return object.__getattribute__(self, name)

    def __getstate__(self) -> dict[str, Any]:
        attributes = dict(super().__getstate__())
        if attributes.pop("_fit", None):
            attributes |= {"coefs_": self.coefs_, "intercepts_": self.intercepts_, "_histories": [self.history_]}
        return attributes

    def __sklearn_is_fitted__(self) -> bool:
        return "coefs_" in vars(self) or self._fit is not None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def get_state(self, *, resumable: bool = False) -> State:
        """The model as plain data. During a fit or after its interruption, `resumable` adds what `resume` needs."""
        check_is_fitted(self)
        return state.export(self, resumable=resumable)

    @classmethod
    def from_state(cls, saved: State) -> Self:
        """The model that `get_state` described. Raises `InputError` if the description is inconsistent."""
        with state.reading():
            model = cls(**saved["params"])
            state.load(model, saved)
        return model

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a .densa file, for `densa.load`."""
        file.save(self, path)


class _UndoneIfRefused:
    """Puts the model's attributes back if the block raises, so that a refused call leaves the model as it was."""

    def __init__(self, model: BaseMLP) -> None:
        self._model = model

    def __enter__(self) -> None:
        if self._model._fit:
            raise InputError("This model is already being fitted. Fit a clone, or wait for that call to return.")
        self._before = dict(vars(self._model))

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind:
            self._model.__dict__ = self._before


def _weighted(examples: Examples) -> Examples:
    if examples.weights is not None and not examples.weights.sum() > 0:
        raise InputError(
            "The rows' weights sum to zero or less. Give some training and validation rows a weight above 0."
        )
    return examples
