import numpy as np
import pandas as pd
import pytest
from scipy import stats

import densa
from densa import analysis


def noise(rng, n_rows):
    columns = {f"number {at}": rng.lognormal(size=n_rows) for at in range(12)}
    columns |= {f"category {at}": rng.integers(3 * at + 2, size=n_rows).astype(str) for at in range(8)}
    return pd.DataFrame(columns).mask(rng.random((n_rows, 20)) < 0.05)


@pytest.mark.parametrize(
    "draw", [lambda u: u < 0.02, lambda u: u < 0.5, lambda u: 1 / u], ids=["rare", "even", "heavy"]
)
def test_pure_noise_has_no_slices(draw):
    for rng in map(np.random.default_rng, range(15)):
        assert analysis.find_slices(noise(rng, 600), draw(rng.random(600))).empty


def test_a_model_of_pure_noise_has_no_slices(quick):
    rng = np.random.default_rng(0)
    X, y = noise(rng, 1_200), rng.integers(2, size=1_200)
    model = densa.AutoClassifier(**quick).fit(X[:600], y[:600])
    assert analysis.failing_slices(analysis.evaluate(model, X[600:], y[600:])).empty


def test_the_p_value_is_fishers_times_the_number_tried():
    kinds, wrong = np.repeat(["a", "b", "c"], 100), np.arange(300) % 100 < np.repeat([40, 10, 10], 100)
    (line,) = analysis.find_slices(pd.DataFrame({"kind": kinds}), wrong).itertuples()
    assert (line.slice, line.rows, line.error, line.error_elsewhere) == ("kind = a", 100, 0.4, 0.1)
    assert line.p_value == pytest.approx(3 * stats.fisher_exact([[40, 60], [20, 180]], alternative="greater").pvalue)


@pytest.mark.parametrize(
    ("values", "is_wrong", "expected"),
    [
        (np.arange(1, 501), lambda x: x <= 50, "x ≤ 50"),
        (np.arange(1, 501), lambda x: x > 400, "x ≥ 401"),
        (np.arange(1, 501), lambda x: (x > 200) & (x <= 300), "x from 201 to 300"),
        (np.arange(500) % 50 > 0, lambda x: ~x, "x = False"),
        (np.where(np.arange(500) % 9, 1.0, np.nan), np.isnan, "x is missing"),
        (np.datetime64("2020-01-01") + np.arange(500), lambda x: x < np.datetime64("2020-02-20"), "x ≤ 2020-02-19"),
    ],
)
def test_a_slice_is_put_in_words(values, is_wrong, expected):
    assert analysis.find_slices(pd.DataFrame({"x": values}), is_wrong(values))["slice"].tolist() == [expected]


def test_related_rows_count_once():
    rng = np.random.default_rng(0)
    groups = np.arange(1_200) // 40
    measures, wrong = pd.DataFrame({"x": rng.normal(size=30)[groups]}), (rng.random(30) < 0.3)[groups]
    assert not analysis.find_slices(measures, wrong).empty
    assert analysis.find_slices(measures, wrong, groups=groups).empty


def test_a_planted_category_and_range_are_found(table, regression):
    assert table.report.slices["slice"][0] == "region = north"
    name, sign, age = regression.report.slices["slice"][0].split()
    assert (name, sign) == ("age", "≥")
    assert 60 <= int(age) <= 70


def test_dark_images_are_found(images):
    X = images.X.copy()
    X[::5] //= 30
    found = analysis.failing_slices(analysis.evaluate(images.model, X, images.y))["slice"]
    assert found[0].startswith(("dark images", "low-contrast images"))


@pytest.mark.parametrize(
    ("spoil", "expected"),
    [
        (lambda text: "thinga", "short texts"),
        (lambda text: " ".join(["zzz"] * 12), "texts with many unknown words"),
        (lambda text: " ".join(["thinga"] * 50), "long texts"),
    ],
)
@pytest.mark.filterwarnings("ignore::densa.errors.DataWarning")
def test_failing_texts_are_found(texts, spoil, expected):
    X = [spoil(text) if row % 4 == 0 else text for row, text in enumerate(texts.X * 2)]
    found = analysis.failing_slices(analysis.evaluate(texts.model, X, np.tile(texts.y, 2)))["slice"]
    assert found[0].startswith(expected)
