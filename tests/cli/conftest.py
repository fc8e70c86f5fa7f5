import csv
import io
import json
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from densa.cli import main

QUICK = ("--hidden", "16", "--epochs", "30", "--lr", "0.03", "--folds", "2")


@dataclass
class Ended:
    status: int
    out: str
    err: str


class Command:
    """Runs `densa` in this process."""

    def __init__(self, capsys):
        self._capsys = capsys

    def __call__(self, *arguments, status=0):
        ended = Ended(main([str(argument) for argument in arguments]), *self._capsys.readouterr())
        assert ended.status == status, ended.err
        return ended

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json").out, parse_constant=pytest.fail)

    def train(self, *arguments):
        """A small network, for the tests that are not about the recipe."""
        return self.json("train", *QUICK, *arguments)

    def predict(self, *arguments):
        return list(csv.DictReader(io.StringIO(self("predict", *arguments).out, newline="")))

    def refuses(self, *arguments):
        """The message, which must be the only one, with status 2 and nothing on standard output."""
        ended = self(*arguments, status=2)
        *before, message = ended.err.splitlines()
        assert message.startswith("Error: ")
        assert not any(line.startswith("Error") for line in before)
        assert ended.out == ""
        return message


@pytest.fixture
def densa(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    return Command(capsys)


def make_customers(n_rows=200, seed=0):
    """Whether a customer left follows from `calls` and `plan`, with a little noise."""
    rng = np.random.default_rng(seed)
    calls, plan = rng.normal(5, 2, n_rows).round(3), rng.choice(["basic", "plus", "pro"], n_rows)
    risk = calls + 2 * (plan == "basic") + rng.normal(0, 0.7, n_rows)
    return pd.DataFrame(
        {
            "customer_id": [f"{seed}{number:05}" for number in range(n_rows)],
            "calls": calls,
            "plan": plan,
            "age": rng.integers(18, 80, n_rows),
            "left": np.where(risk > 7, "yes", "no"),
        }
    )


@pytest.fixture
def customers(densa):
    """Writes train.csv and test.csv, and returns the function that makes such tables."""
    make_customers().to_csv("train.csv", index=False)
    make_customers(80, seed=1).to_csv("test.csv", index=False)
    return make_customers


@pytest.fixture(scope="session")
def trained_once(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    make_customers().to_csv(folder / "train.csv", index=False)
    assert main(["train", str(folder / "train.csv"), "--target", "left", "--out", str(folder / "m"), *QUICK]) == 0
    return (folder / "m").read_bytes()


@pytest.fixture
def model(trained_once, customers, tmp_path, capsys):
    """A model of train.csv."""
    capsys.readouterr()
    (tmp_path / "model.densa").write_bytes(trained_once)
    return "model.densa"


@pytest.fixture
def photos(densa, tmp_path):
    """photos/train and photos/test, each with a folder of reddish and of bluish pictures of several sizes."""
    rng = np.random.default_rng(0)
    for part, n_photos in (("train", 12), ("test", 4)):
        for name, channel in (("red", 0), ("blue", 2)):
            (folder := tmp_path / "photos" / part / name).mkdir(parents=True)
            for number in range(n_photos):
                pixels = rng.integers(0, 120, (20 + number, 24, 3), dtype=np.uint8)
                pixels[..., channel] += 120
                Image.fromarray(pixels).save(folder / f"{number}.png")
    return "photos"


@pytest.fixture
def reviews():
    """Makes texts, the first half praise."""

    def make(n_texts, seed=0):
        rng, filler = np.random.default_rng(seed), ["film", "plot", "actor", "scene", "music", "ending", "camera"]
        halves = (["great", "superb", "loved"], ["awful", "boring", "hated"])
        return [
            " ".join(rng.permutation(list(chain(rng.choice(filler, 6), rng.choice(words, 2)))))
            for words in halves
            for _ in range(n_texts // 2)
        ]

    return make
