"""An Auto estimator's parameters, checked and sorted by who uses them."""

import inspect
import math
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.utils import check_random_state

from densa.errors import InputError
from densa.io.dataset import Kind
from densa.models.inputs import encoder_type

ENCODING = (
    *("scale", "drop", "categorical", "numeric", "text", "date_format", "bins"),
    *("features", "size"),
    *("max_features", "ngrams", "binary", "stop_words"),
)


def _is_seed(value: Any) -> bool:
    return isinstance(value, Integral) and 0 <= int(value) < 2**32


_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "plain": (lambda v: isinstance(v, bool | np.bool_), "True or False"),
    "random_state": (
        lambda v: _is_seed(v) or isinstance(v, np.random.RandomState),
        "a whole number from 0 to 2**32 - 1",
    ),
    "split_seed": (_is_seed, "a whole number from 0 to 2**32 - 1"),
    "time_limit": (lambda v: isinstance(v, Real) and 0 < float(v) < math.inf, "a number of seconds above 0"),
    "validation_fraction": (lambda v: isinstance(v, Real) and 0 <= float(v) < 1, "a share from 0 up to, but not, 1"),
    "n_folds": (lambda v: isinstance(v, Integral) and int(v) >= 2, "a whole number, 2 or more"),
    "n_jobs": (lambda v: isinstance(v, Integral) and v != 0, "a number of threads, or -1 for all cores"),
    "dtype": (lambda v: v in ("float32", "float64", np.float32, np.float64), "'float32' or 'float64'"),
}
_NOT_FOR_NETWORKS = (*_RULES, *ENCODING, "device", "positive", "metric", "threshold")


@dataclass(frozen=True)
class Options:
    """`network` and `encoding` hold only what the user set. `identity` is all that a resumed run must share."""

    plain: bool
    seed: int
    split_seed: int
    has_split_seed: bool
    time_limit: float | None
    validation_fraction: float | None
    n_folds: int | None
    n_jobs: int | None
    dtype: np.dtype[Any]
    device: str
    network: dict[str, Any]
    encoding: dict[str, Any]
    identity: dict[str, Any]

    def dropping(self, column: str) -> Self:
        dropped = self.encoding.get("drop", [])
        return replace(
            self, encoding=self.encoding | {"drop": [*([dropped] if isinstance(dropped, str) else dropped), column]}
        )


def check_options(params: dict[str, Any], kind: Kind, network_type: Any) -> Options:
    given = {name: _plain(value) for name, value in params.items() if value is not None}
    for name, (is_valid, wanted) in _RULES.items():
        if name in given and not is_valid(given[name]):
            raise InputError(f"{name} is {given[name]!r}. Give {wanted}.")
    if "n_folds" in given and "validation_fraction" in given:
        raise InputError("n_folds asks for folds and validation_fraction for a single hold-out. Give only one of them.")
    if given.get("early_stopping") and given.get("validation_fraction") == 0:
        raise InputError("early_stopping needs held-out rows, but validation_fraction is 0. Change one of them.")
    encoding = {name: given[name] for name in ENCODING if name in given}
    accepted = inspect.signature(encoder_type(kind)).parameters
    if unused := [name for name in encoding if name not in accepted]:
        raise InputError(f"{' and '.join(unused)} can't be set for {kind} data. Leave it out.")

    network = {name: value for name, value in given.items() if name not in _NOT_FOR_NETWORKS}
    schedule = network.get("learning_rate")
    if schedule in ("adaptive", "invscaling") and (solver := network.setdefault("solver", "sgd")) != "sgd":
        raise InputError(
            f"The schedule {schedule!r} is for the solver 'sgd', and {solver!r} would ignore it. Drop one."
        )
    try:
        network_type(**network, device=params["device"])._validate_params()
    except ValueError as error:
        raise InputError(str(error).replace(f" of {network_type.__name__}", "")) from None

    state = params["random_state"]
    seed = int(state if _is_seed(state) else check_random_state(state).randint(2**31))
    return Options(
        plain=bool(params["plain"]),
        seed=seed,
        split_seed=int(given.get("split_seed", seed)),
        has_split_seed="split_seed" in given,
        time_limit=params["time_limit"],
        validation_fraction=params["validation_fraction"],
        n_folds=params["n_folds"],
        n_jobs=params["n_jobs"],
        dtype=np.dtype(given.get("dtype", "float32")),
        device=params["device"],
        network=network,
        encoding=encoding,
        identity=plain_params(params) | {"random_state": seed, "n_jobs": None},
    )


def plain_params(params: dict[str, Any]) -> dict[str, Any]:
    """The parameters as plain data, for a file."""
    plain = dict(params, dtype=params["dtype"] and np.dtype(params["dtype"]).name)
    if not _is_seed(plain["random_state"]):
        plain["random_state"] = None
    return {name: _plain(value) for name, value in plain.items()}


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    is_collection = isinstance(value, Iterable) and not isinstance(value, str | tuple | dict | np.ndarray)
    return list(value) if is_collection else value
