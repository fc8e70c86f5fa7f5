"""The regressor: amounts in, amounts out."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if

from densa._util.types import Array
from densa.errors import InputError
from densa.models.mlp import inputs, parameters
from densa.models.mlp.base import BaseMLP, has_partial_fit


class MLPRegressor(RegressorMixin, BaseMLP):  # type: ignore[misc]
    """A dense network that predicts one or several amounts.

    It has the parameters, defaults, attributes and methods of scikit-learn's `MLPRegressor`, and for the same
    `random_state` its loss curve. `MLPClassifier` describes the parameters that the two share.

    Parameters
    ----------
    loss : "squared_error", or "poisson" for counts; the network then predicts the logarithm of the mean
    """

    _parameter_constraints = parameters.REGRESSOR_CONSTRAINTS

    def __init__(
        self,
        loss: str = "squared_error",
        hidden_layer_sizes: Any = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: int | np.random.RandomState | None = None,
        tol: float = 0.0001,
        verbose: bool | int = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: float | None = 10,
        max_fun: int = 15000,
        output_activation: str = "identity",
        init: Any = "glorot",
        dropout: float = 0.0,
        weight_decay: float = 0.0,
        fade: bool = False,
        monitor: str = "score",
        max_time: float | None = None,
        n_jobs: int | None = None,
        device: str = "cpu",
        callbacks: Sequence[Callable[[Any], Any]] | None = None,
        progress: bool = False,
    ) -> None:
        self._keep(locals())

    def _targets(self, y: Any, dtype: np.dtype[Any], mode: str) -> Array:
        y = inputs.as_targets(self, y, numeric=True)
        if np.abs(y).max() > np.finfo(dtype).max:
            raise InputError(f"Input y contains a value too large for {dtype!r}. Scale y, or give X as float64.")
        targets: Array = y.astype(dtype).reshape(len(y), -1)
        if mode == "new" or (not self.__sklearn_is_fitted__() and mode == "partial"):
            self.n_outputs_ = targets.shape[1]
        self.out_activation_ = "exp" if self.loss == "poisson" else "identity"
        if targets.shape[1] != self.n_outputs_:
            raise InputError(f"y has {targets.shape[1]} columns, but this model was set up for {self.n_outputs_}.")
        if self.loss == "poisson" and targets.min() < 0:
            raise InputError(f"y holds {targets.min():g}, but loss='poisson' needs y >= 0. Use loss='squared_error'.")
        return targets

    @staticmethod
    def _outputs_fit(attributes: dict[str, Any]) -> bool:
        return attributes["out_activation_"] in ("identity", "exp") and "classes_" not in attributes

    @available_if(has_partial_fit)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one epoch on these rows."""
        return self._partial_fit(X, y, sample_weight)

    def predict(self, X: Any) -> Array:
        """Shape (n_samples,) for one output, else (n_samples, n_outputs_)."""
        outputs = self._outputs(X)
        return outputs[:, 0] if self.n_outputs_ == 1 else outputs
