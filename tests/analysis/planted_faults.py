"""Seeded training runs with a planted fault, or none.

A run's label is the fault that was planted. The run counts only if a separate experiment shows that the fault took: a
longer run gains, say, or a shorter one does better on test rows. Those experiments use only predictions, and never the
history or the diagnosis.
"""

import warnings
import zlib
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from planted_data import Data, load

import densa

BARE = {"n_iter_no_change": None, "n_jobs": 1}


@dataclass(frozen=True)
class Trial:
    """`way` is "fit", "unvalidated", "stream" (`partial_fit` on parts of the rows) or "auto"."""

    data: Data
    settings: dict
    way: str = "fit"

    def changed(self, **settings):
        return replace(self, settings=self.settings | settings)

    def longer(self, factor):
        return self.changed(max_iter=max(1, round(self.settings["max_iter"] * factor)))

    def train(self):
        data, settings = self.data, self.settings
        with warnings.catch_warnings(action="ignore"):
            if self.way == "auto":
                auto = densa.AutoClassifier if data.is_classification else densa.AutoRegressor
                return auto(n_jobs=1, **settings).fit(np.vstack([data.X, data.X_val]), np.append(data.y, data.y_val))
            model = (densa.MLPClassifier if data.is_classification else densa.MLPRegressor)(**BARE | settings)
            try:
                if self.way == "stream":
                    _stream(model, data)
                else:
                    model.fit(
                        data.X, data.y, **({"X_val": data.X_val, "y_val": data.y_val} if self.way == "fit" else {})
                    )
            except densa.DivergenceError:
                vars(model)["overflowed"] = True
        return model

    def skill(self, model, rows="test"):
        """1 - loss / a constant's loss, in squared error or log-loss: 0 has learned nothing and 1 is perfect."""
        data = self.data
        X, y = (data.X_test, data.y_test) if rows == "test" else (data.X, data.y)
        if "overflowed" in vars(model):
            return -np.inf
        try:
            if not data.is_classification:
                return 1 - np.mean((model.predict(X).astype(float) - y) ** 2) / np.mean((data.y.mean() - y) ** 2)
            chances = model.predict_proba(X)[np.arange(len(y)), y].clip(1e-7)
        except densa.InputError:
            return -np.inf
        return 1 - np.log(chances).mean() / np.log(np.bincount(data.y)[y] / len(data.y)).mean()

    def result(self, rows="test"):
        return self.skill(self.train(), rows)


def _stream(model, data):
    classes = {"classes": np.unique(data.y)} if data.is_classification else {}
    parts = np.array_split(np.arange(len(data.y)), max(1, len(data.y) // 350))
    for _ in range(model.max_iter):
        for rows in parts:
            model.partial_fit(data.X[rows], data.y[rows], **classes)


@dataclass(frozen=True)
class Case:
    label: str
    plant: str
    trial: Trial
    model: object

    def __str__(self):
        return f"{self.label} ({self.plant}) on {self.trial.data.name} by {self.trial.way}"


def _pick(rng, *options):
    return options[rng.integers(len(options))]


def _between(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _epochs(data, steps, batch_size=32):
    return max(1, round(steps / -(-len(data.y) // batch_size)))


def _sound(data, rng, steps=2000):
    """Settings that a practised user might choose."""
    solver = _pick(
        rng,
        {"solver": "adam", "learning_rate_init": _between(rng, 0.001, 0.004)},
        {"solver": "adam", "learning_rate_init": _between(rng, 0.003, 0.01), "learning_rate": "cosine"},
        {"solver": "sgd", "learning_rate_init": _between(rng, 0.005, 0.02)},
        {"solver": "sgd", "learning_rate_init": _between(rng, 0.03, 0.1), "momentum": 0.0},
    )
    return solver | {
        "hidden_layer_sizes": _pick(rng, (32,), (64,), (100,), (32, 32), (48, 24)),
        "activation": _pick(rng, "relu", "relu", "tanh", "silu"),
        "batch_size": 32,
        "max_iter": _epochs(data, steps),
        "random_state": int(rng.integers(2**31)),
    }


def _way(rng, settings):
    can_stream = settings.get("learning_rate") != "cosine" and settings["solver"] != "lbfgs"
    return _pick(rng, "fit", "fit", "fit", "unvalidated", "stream" if can_stream else "fit")


@cache
def _attainable(name, seed):
    """The test skill of a well-tuned network: the best of a few, each stopped at its best epoch."""
    data = load(name, seed)
    settings = {"batch_size": 32, "max_iter": _epochs(data, 2500), "learning_rate": "cosine", "random_state": seed}
    settings |= {"early_stopping": True, "monitor": "loss", "learning_rate_init": 0.006}
    options = ({"hidden_layer_sizes": (48, 48), "dropout": 0.1}, {"hidden_layer_sizes": (48,), "alpha": 0.05})
    return max(Trial(data, settings | option).result() for option in options)


def healthy(data, rng, best):
    settings = _sound(data, rng, _between(rng, 1500, 4000))
    plant, extra = _pick(
        rng,
        ("no extras", {}),
        ("penalty", {"alpha": _between(rng, 0.003, 0.1)}),
        ("dropout", {"dropout": _pick(rng, 0.1, 0.2, 0.4)}),
        ("early stopping", {"early_stopping": True, "monitor": _pick(rng, "score", "loss"), "n_iter_no_change": 20}),
        ("L-BFGS", {"solver": "lbfgs", "alpha": _between(rng, 0.5, 3), "max_iter": 100}),
        ("linear", {"hidden_layer_sizes": (), "solver": "adam", "learning_rate_init": 0.005, "alpha": 0.01}),
        ("small", {"hidden_layer_sizes": (_pick(rng, 8, 16),)}),
    )
    settings |= extra
    trial = Trial(data, settings, "fit" if plant == "early stopping" else _way(rng, settings))
    model = trial.train()
    skill = trial.skill(model)
    return plant, trial, model, skill > best - 0.04 and trial.longer(2).result() < skill + 0.02


def default_recipe(data, rng, best):
    trial = Trial(data, {"random_state": int(rng.integers(2**31))}, "auto")
    model = trial.train()
    return "default recipe", trial, model, trial.skill(model) > best - 0.04


def undertrained(data, rng, best):
    settings, plant = _sound(data, rng), _pick(rng, "few epochs", "few epochs", "low rate", "L-BFGS", "auto")
    if plant == "low rate":
        settings["learning_rate_init"] /= _between(rng, 10, 40)
        settings["max_iter"] = _epochs(data, _between(rng, 300, 1200))
    elif plant == "L-BFGS":
        settings |= {"solver": "lbfgs", "max_iter": int(rng.integers(2, 7)), "alpha": 0.5}
    else:
        settings |= {"batch_size": 128, "max_iter": _epochs(data, _between(rng, 12, 80), 128)}
    trial = Trial(data, settings, _way(rng, settings))
    if plant == "auto":
        trial = Trial(
            data, {"max_iter": int(rng.integers(1, 4)), "validation_fraction": 0.25, "random_state": 1}, "auto"
        )
    model = trial.train()
    skill = trial.skill(model)
    return plant, trial, model, skill > 0.1 and trial.longer(5).result() > skill + 0.1


def underfit(data, rng, best):
    settings = _sound(data, rng, 3000) | {"solver": _pick(rng, "adam", "adam", "lbfgs"), "learning_rate_init": 0.005}
    plant, extra = _pick(
        rng,
        (
            "narrow",
            {"hidden_layer_sizes": _pick(rng, (1,), (2,), (2,), (3,)), "activation": _pick(rng, "tanh", "silu")},
        ),
        ("narrow", {"hidden_layer_sizes": _pick(rng, (1,), (16, 1)), "activation": "tanh"}),
        ("linear", _pick(rng, {"hidden_layer_sizes": ()}, {"activation": "identity", "hidden_layer_sizes": (40,)})),
        ("penalty", {"alpha": _between(rng, 2, 30) * (len(data.y) / 32 if settings["solver"] == "lbfgs" else 1)}),
        ("decay", {"weight_decay": _between(rng, 2, 20), "solver": "adam"}),
    )
    settings |= extra
    trial = Trial(data, settings, _way(rng, settings))
    model = trial.train()
    skill = trial.skill(model)
    is_poor = max(skill, trial.skill(model, "train")) < best - 0.1
    return plant, trial, model, is_poor and trial.longer(3).result() < skill + 0.03


def overfit(data, rng, best):
    plant, noise = _pick(rng, ("few rows", 0.0), ("noisy labels", rng.uniform(0.2, 0.5)))
    data = data.with_few_noisy_rows(int(_between(rng, 40, 250)), noise, rng)
    settings = _sound(data, rng, _between(rng, 800, 2500)) | {"alpha": 0.0, "activation": "relu"}
    settings |= {"hidden_layer_sizes": _pick(rng, (128,), (64, 64))} | _pick(rng, {}, {}, {}, {"solver": "lbfgs"})
    trial = Trial(data, settings | ({"max_iter": 150} if settings["solver"] == "lbfgs" else {}))
    model = trial.train()
    skill = trial.skill(model)
    is_apart = trial.skill(model, "train") > skill + 0.3
    return plant, trial, model, is_apart and max(trial.longer(share).result() for share in (0.05, 0.2)) > skill + 0.1


def oscillating(data, rng, best):
    settings = _sound(data, rng) | {"learning_rate": "constant", "batch_size": _pick(rng, 16, 32, 64, 128)}
    plant, extra = _pick(
        rng,
        ("Adam's rate", {"solver": "adam", "learning_rate_init": _between(rng, 0.06, 0.4)}),
        ("SGD's rate", {"solver": "sgd", "momentum": 0.0, "learning_rate_init": _between(rng, 0.3, 3)}),
        (
            "SGD's rate",
            {"solver": "sgd", "momentum": 0.0, "learning_rate_init": _between(rng, 0.5, 4), "batch_size": "full"},
        ),
        ("momentum", {"solver": "sgd", "momentum": 0.99, "nesterovs_momentum": False, "learning_rate_init": 0.05}),
    )
    trial = Trial(
        data, settings | extra | {"max_iter": int(rng.integers(25, 60))}, _pick(rng, "fit", "fit", "unvalidated")
    )
    model = trial.train()
    if trial.skill(model, "train") < 0:
        return plant, trial, model, False
    skills = _late_skills(trial)
    is_jumpy = skills.mean() > 0.2 and np.median(np.abs(np.diff(skills))) > 0.04
    calm = trial.changed(learning_rate_init=trial.settings["learning_rate_init"] / 10)
    return (
        plant,
        trial,
        model,
        is_jumpy and np.abs(np.diff(_late_skills(calm))).mean() < np.abs(np.diff(skills)).mean() / 2,
    )


def _late_skills(trial):
    """The skill on the training rows after each of the last twelve epochs."""
    skills = []

    def record(model):
        if model.n_iter_ > model.max_iter - 12:
            skills.append(trial.skill(model, "train"))

    trial.changed(callbacks=[record]).train()
    return np.array(skills)


def stalled(data, rng, best):
    settings = _sound(data, rng, _between(rng, 400, 1500))
    slow = {"solver": "sgd", "momentum": 0.0, "learning_rate_init": 0.03}
    plant, extra = _pick(
        rng,
        ("tiny rate", {"learning_rate_init": settings["learning_rate_init"] / _between(rng, 1e4, 1e6)}),
        ("zero start", {"init": "zeros"}),
        ("tiny start", slow | {"init": 0.003, "hidden_layer_sizes": (24,) * 4}),
        ("deep sigmoid", slow | {"activation": "logistic", "hidden_layer_sizes": (24,) * int(rng.integers(4, 8))}),
        ("dead start", {"activation": "relu", "hidden_layer_sizes": (32,), "init": _dead_start(data, rng)}),
    )
    settings |= extra
    trial = Trial(data, settings, _way(rng, settings))
    model = trial.train()
    skill = trial.skill(model, "train")
    return plant, trial, model, best > 0.15 and skill < 0.03 and trial.longer(2).result("train") < skill + 0.02


def _dead_start(data, rng):
    n_outputs = int(data.y.max()) + 1 if data.is_classification and data.y.max() > 1 else 1
    coefs = [0.05 * rng.standard_normal(shape) for shape in ((data.X.shape[1], 32), (32, n_outputs))]
    return coefs, [np.full(32, -10.0), np.zeros(n_outputs)]


def diverged(data, rng, best):
    settings = _sound(data, rng, 600)
    plant = _pick(rng, "rate", "rate", "rate", "auto")
    usual = settings["learning_rate_init"]
    trial = Trial(data, settings | {"learning_rate_init": usual * _between(rng, 100, 1e5)}, _way(rng, settings))
    if plant == "auto":
        settings = {"learning_rate_init": _between(rng, 1, 30), "max_iter": 12, "validation_fraction": 0.25}
        trial, usual = Trial(data, settings, "auto"), 0.004
    try:
        model = trial.train()
    except densa.DivergenceError:  # an Auto estimator is then left unfitted
        return plant, trial, None, False
    is_useless = trial.skill(model, "train") < 0.03
    return plant, trial, model, is_useless and trial.changed(learning_rate_init=usual).result("train") > 0.15


# Each planter, its label, and how often it is tried: a fault that seldom takes gets more tries.
PLANTERS = (
    (healthy, "healthy", 10),
    (undertrained, "undertrained", 4),
    (underfit, "underfit", 4),
    (overfit, "overfit", 3),
    (oscillating, "oscillating", 14),
    (stalled, "stalled", 2),
    (diverged, "diverged", 2),
    (default_recipe, "healthy", 1),
)


def cases(name, seed, planters=PLANTERS):
    """The runs on one data set whose fault took."""
    data, best = load(name, seed), _attainable(name, seed)
    for planter, label, tries in planters:
        for attempt in range(tries):
            rng = np.random.default_rng([seed, attempt, zlib.crc32(f"{name} {planter.__name__}".encode())])
            with np.errstate(all="ignore"):
                plant, trial, model, took = planter(data, rng, best)
            if took:
                yield Case(label, plant, trial, model)


def gain_from(case, change):
    """How much test skill rises when `change` is applied. Skill below -1 counts as -1."""
    before = case.trial.skill(case.model)
    with np.errstate(all="ignore"):
        after = case.trial.changed(**change).result()
    return max(after, -1) - max(before, -1)
