"""The data sets on which faults are planted: each is scaled, and split into training, validation and test rows."""

import json
import os
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from sklearn import datasets

import densa
from densa.encoding.table.encoder import TableEncoder

MOST_ROWS = 2000


@dataclass(frozen=True)
class Data:
    name: str
    is_classification: bool
    X: np.ndarray
    y: np.ndarray
    X_val: np.ndarray
    y_val: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray

    def with_few_noisy_rows(self, n_rows, noise, rng):
        """Keeps `n_rows` training rows, with every class among them, and gives a share of them another row's target."""
        firsts = np.unique(self.y, return_index=True)[1] if self.is_classification else []
        kept = np.union1d(firsts, np.arange(min(n_rows, len(self.y)))).astype(int)
        y = self.y[kept]
        swapped = rng.random(len(y)) < noise
        swapped[np.isin(kept, firsts)] = False
        return replace(self, X=self.X[kept], y=np.where(swapped, rng.permutation(y), y))


def _noisy_linear(seed, *, classes):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((MOST_ROWS, 8))
    y = X @ rng.standard_normal(8)
    y += y.std() * rng.standard_normal(MOST_ROWS)
    return X, (y > 0).astype(int) if classes else y


def _waves(seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-2, 2, (MOST_ROWS, 3))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] / 2 + 0.2 * rng.standard_normal(MOST_ROWS)


def _rings(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((MOST_ROWS, 4))
    return X, np.digitize(np.hypot(X[:, 0], X[:, 1]) + 0.15 * rng.standard_normal(MOST_ROWS), [0.9, 1.5])


def _bundled(load):
    return lambda seed: load(return_X_y=True)


MADE = {
    "iris": _bundled(datasets.load_iris),
    "wine": _bundled(datasets.load_wine),
    "digits": _bundled(datasets.load_digits),
    "breast cancer": _bundled(datasets.load_breast_cancer),
    "diabetes": lambda seed: (lambda X, y: (X, y.astype(float)))(*datasets.load_diabetes(return_X_y=True)),
    "moons": lambda seed: datasets.make_moons(MOST_ROWS, noise=0.2, random_state=seed),
    "circles": lambda seed: datasets.make_circles(MOST_ROWS, noise=0.15, factor=0.5, random_state=seed),
    "clusters": lambda seed: datasets.make_classification(
        MOST_ROWS, 12, n_informative=6, n_classes=4, flip_y=0.1, class_sep=1.5, random_state=seed
    ),
    "rings": _rings,
    "noisy classes": lambda seed: _noisy_linear(seed, classes=True),
    "noisy plane": lambda seed: _noisy_linear(seed, classes=False),
    "friedman 1": lambda seed: datasets.make_friedman1(MOST_ROWS, noise=1.0, random_state=seed),
    "friedman 2": lambda seed: datasets.make_friedman2(MOST_ROWS, noise=100.0, random_state=seed),
    "friedman 3": lambda seed: datasets.make_friedman3(MOST_ROWS, noise=0.1, random_state=seed),
    "waves": _waves,
}
# The rules were written against the first group. Figures are reported on the second.
DEVELOPMENT = (
    *("iris", "digits", "moons", "clusters", "noisy classes", "noisy plane", "friedman 1", "friedman 3"),
    *("credit", "phoneme", "letter", "concrete", "wine_white"),
)
FRESH = (
    *("wine", "breast cancer", "diabetes", "circles", "rings", "friedman 2", "waves"),
    *("churn", "hpc_jobs", "cells", "magic", "spambase", "ames", "diamonds", "mnist"),
)


@cache
def _real(name):
    folder = Path(os.environ["DENSA_DATA"])
    if name == "mnist":
        digits = densa.read(folder / "mnist")
        return digits.X[: 3 * MOST_ROWS].reshape(-1, 784) / 255, np.asarray(digits.y[: 3 * MOST_ROWS], int)
    about = json.loads((folder / "tables" / "peers.json").read_text())[name]
    table = densa.read(folder / "tables" / f"{name}_train.csv", about["target"])
    is_classification = about["task"] == "classification"
    y = np.unique(np.asarray(table.y), return_inverse=True)[1] if is_classification else np.asarray(table.y, float)
    X = TableEncoder(scale="robust").fit_transform(table.X, y)
    return np.asarray(X), y


def load(name, seed):
    X, y = MADE[name](seed) if name in MADE else _real(name)
    order = np.random.default_rng(seed).permutation(len(y))[:MOST_ROWS]
    is_classification = y.dtype.kind != "f"
    if name in MADE:
        X = (X - X.mean(axis=0)) / np.maximum(X.std(axis=0), 0.2 * np.median(X.std(axis=0)))
    X, y = X[order].astype(np.float32), y[order] if is_classification else (y[order] - y.mean()) / y.std()
    parts = np.split(np.arange(len(y)), [int(0.55 * len(y)), int(0.75 * len(y))])
    return Data(name, is_classification, *(part for rows in parts for part in (X[rows], y[rows])))
