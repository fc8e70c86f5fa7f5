import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def made_up():
    """Returns `X` of a kind, and labels 0 and 1 that can be learned from it."""

    def make(kind, n_rows, seed=0):
        rng = np.random.default_rng(seed)
        y = np.arange(n_rows) % 2
        if kind == "table":
            size = np.where(rng.random(n_rows) < 0.05, np.nan, rng.normal(500 + 400 * y, 60))
            colour = rng.choice(["red", "green", "blue"], n_rows)
            return pd.DataFrame({"size": size, "colour": colour, "noise": rng.normal(size=n_rows)}), y
        if kind == "image":
            pictures = rng.integers(0, 100, (n_rows, 12, 12), dtype=np.uint8)
            pictures[y == 0, 4:7] += 150
            pictures[y == 1, :, 4:7] += 150
            return pictures, y
        filler = [f"word{letter}" for letter in "abcdefghijklmnopqrst"]
        verdicts = [["awful", "stale", "bitter"], ["lovely", "fresh", "sweet"]]
        return [f"the tea was {rng.choice(verdicts[label])} {' '.join(rng.choice(filler, 4))}" for label in y], y

    return make
