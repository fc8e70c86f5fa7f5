"""Data sets that need no file: `sample:NAME` and `openml:NAME`."""

from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from densa._util.messages import quoted
from densa.errors import InputError
from densa.io.dataset import Dataset
from densa.io.options import ReadOptions
from densa.io.table.datasets import table_dataset
from densa.io.table.frames import to_pandas


def read_sample(name: str, options: ReadOptions) -> Dataset:
    """Load one of the small data sets that need no network."""
    if name == "digits":
        from sklearn.datasets import load_digits

        digits = load_digits()
        images = np.round(digits.images * (255 / 16)).astype(np.uint8)
        return Dataset(images, digits.target if options.labelled else None, "image", target="digit")
    if name not in ("iris", "survey"):
        raise InputError(f"No sample named {quoted(name)}. Choose sample:iris, sample:digits or sample:survey.")
    frame = _iris() if name == "iris" else _survey()
    return _dataset(frame, frame.columns[-1], options, f"sample:{name}")


def read_openml(name: str, options: ReadOptions) -> Dataset:
    """Fetch by name or by number. scikit-learn keeps what it fetches, so that later reads need no network."""
    from sklearn.datasets import fetch_openml

    try:
        fetched = fetch_openml(**{"data_id": int(name)} if name.isdecimal() else {"name": name}, as_frame=True)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Could not fetch {quoted(name)} from OpenML: {error}. Check the name and the network."
        ) from None
    target = fetched.target_names[0] if len(fetched.target_names) == 1 else None
    return _dataset(to_pandas(fetched.frame), target, options, f"openml:{name}")


def _dataset(frame: pd.DataFrame, target: str | None, options: ReadOptions, name: str) -> Dataset:
    options = replace(options, target=target) if options.target is None else options
    return table_dataset(frame, options, Path(name), [])


def _iris() -> pd.DataFrame:
    from sklearn.datasets import load_iris

    iris = load_iris()
    frame = pd.DataFrame(iris.data, columns=["sepal_length", "sepal_width", "petal_length", "petal_width"])
    return frame.assign(species=iris.target_names[iris.target].tolist())


def _survey() -> pd.DataFrame:
    answers = [row[::-1] for row in product((1, 0), repeat=3)]
    frame = pd.DataFrame(answers, columns=["question_1", "question_2", "question_3"])
    return frame.assign(label=[1, 1, 1, 1, 1, 0, 0, 0])
