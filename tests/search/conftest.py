import numpy as np
import pandas as pd
import pytest

from densa import MLPClassifier
from densa.engine.training import Training


@pytest.fixture(scope="session")
def rings():
    """Three classes that no line parts, in columns of very different scales."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((300, 4))
    y = np.digitize(np.hypot(X[:, 0], X[:, 1]), [0.9, 1.5])
    return X * [1, 30, 1, 0.1] + [0, 100, 0, 0], y


@pytest.fixture(scope="session")
def houses():
    """A frame with a category in it, and a price."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"area": rng.normal(90, 20, 240), "age": rng.normal(40, 9, 240), "town": rng.choice([*"abc"], 240)}
    )
    return X, (X["area"] * (2 + (X["town"] == "a")) - X["age"] + rng.normal(0, 8, 240)).to_numpy()


@pytest.fixture
def small():
    return MLPClassifier(
        (16,), max_iter=15, batch_size=32, learning_rate_init=0.01, n_iter_no_change=None, random_state=0
    )


@pytest.fixture
def trainings(monkeypatch):
    """The settings of each network that trains in this process, apart from the one that loads the engine."""
    seen, run = [], Training.run

    def counted(self, *arguments, **options):
        if self.settings.epochs > 1:
            seen.append(self.settings)
        run(self, *arguments, **options)

    monkeypatch.setattr(Training, "run", counted)
    return seen
