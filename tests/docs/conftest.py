"""Small made-up files, under the names that the manual's examples use."""

import gzip
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image


def customers(rng, first, n_rows):
    frame = pd.DataFrame(
        {
            "customer_id": [f"C{number:04}" for number in range(first, first + n_rows)],
            "region": rng.choice(["north", "south", "west"], n_rows),
            "joined": pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(0, 700, n_rows), "D"),
            "postcode": rng.choice([1010, 2020, 3030, 4040], n_rows),
            "spend": rng.uniform(10, 90, n_rows).round(2),
            "calls": rng.integers(0, 6, n_rows),
        }
    )
    return frame.assign(left=np.where(frame["calls"] + rng.normal(0, 1, n_rows) > 3, "yes", "no"))


def write_photos(rng, folder, tint, n_photos):
    folder.mkdir(parents=True)
    for number in range(n_photos):
        Image.fromarray((rng.integers(0, 150, (24, 32, 3)) + tint).astype(np.uint8)).save(folder / f"{number}.jpg")


def write_idx(path, array):
    header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
    path.write_bytes(header + array.astype(np.uint8).tobytes())


def reviews(rng, n_each):
    neutral = ["the", "film", "plot", "cast", "was", "not", "a", "moment", "and", "music", "story", "ending"]
    moods = ["great", "moving", "funny"], ["dull", "slow", "silly"]
    return "".join(" ".join(rng.choice(neutral + mood * 2, 14)) + ".\n" for mood in moods for _ in range(n_each))


@pytest.fixture(scope="session")
def example_files(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("examples"), np.random.default_rng(0)
    customers(rng, 0, 150).to_csv(folder / "customers.csv", index=False)
    customers(rng, 150, 50).to_csv(folder / "next_month.csv", index=False)
    customers(rng, 200, 10).drop(columns="left").to_csv(folder / "new.csv", index=False)

    write_photos(rng, folder / "photos" / "cat", (100, 0, 0), 15)
    write_photos(rng, folder / "photos" / "dog", (0, 0, 100), 15)
    write_photos(rng, folder / "more_photos", (50, 0, 50), 3)
    shutil.copy(folder / "more_photos" / "0.jpg", folder / "my_photo.jpg")

    (folder / "mnist").mkdir()
    write_idx(folder / "mnist" / "train-images-idx3-ubyte", rng.integers(0, 256, (100, 28, 28)))
    write_idx(folder / "mnist" / "train-labels-idx1-ubyte", np.arange(100) % 10)

    (folder / "reviews.txt.gz").write_bytes(gzip.compress(reviews(rng, 40).encode()))
    (folder / "new_reviews.txt").write_text(reviews(rng, 2))
    return folder


@pytest.fixture
def among_example_files(example_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(example_files, tmp_path / "files"))
