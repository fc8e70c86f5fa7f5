import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import densa
from densa import analysis


def log_odds(model, X, towards, against):
    logs, rows = np.log(model.predict_proba(X)), np.arange(len(towards))
    return logs[rows, np.searchsorted(model.classes_, towards)] - logs[rows, np.searchsorted(model.classes_, against)]


def without_columns(case, X, chosen):
    """The column's cell comes from a row that the attributions never used."""
    X = X.reset_index(drop=True)
    for row, name in enumerate(chosen["input"]):
        X.loc[row, name] = case.train[0][name].iloc[row]
    return X


def without_words(case, X, chosen):
    return [
        " ".join(word for word in text.split() if word.lower() != gone)
        for text, gone in zip(X, chosen["input"], strict=True)
    ]


def without_regions(case, X, chosen):
    X = X.copy()
    for image, box in zip(X, chosen.itertuples(), strict=True):
        image[box.top : box.bottom, box.left : box.right] = 0
    return X


@pytest.mark.parametrize(
    ("name", "remove"), [("table", without_columns), ("texts", without_words), ("images", without_regions)]
)
def test_removing_the_top_input_moves_the_prediction_more_than_removing_a_random_one(request, name, remove):
    case = request.getfixturevalue(name)
    model, X = case.model, case.X[:60]
    against, towards = model.classes_[np.argsort(model.predict_proba(X))[:, -2:]].T
    by_row = analysis.attribute(model, X, background=case.X if name == "table" else None).groupby("row")
    before = log_odds(model, X, towards, against)
    top, random = (
        before - log_odds(model, remove(case, X, chosen), towards, against)
        for chosen in (by_row.head(1), by_row.sample(1, random_state=0))
    )
    assert top.mean() > 2 * abs(random.mean())
    assert (top >= random).mean() > 0.75


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_a_linear_models_effects_are_its_weights_times_its_inputs(form):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 5)) * (rng.random((90, 5)) < 0.7)
    model = densa.MLPClassifier((), max_iter=20, n_iter_no_change=None, random_state=0).fit(form(X), np.arange(90) % 3)
    effects = analysis.attribute(model, form(X[:7]), towards=2, against=0)
    found = np.zeros((7, 5))
    found[effects["row"], effects["input"].str[1:].astype(int)] = effects["effect"]
    np.testing.assert_allclose(found, X[:7] * (model.coefs_[0][:, 2] - model.coefs_[0][:, 0]), atol=1e-12)


def test_a_regressions_effects_are_in_the_targets_units(regression):
    rows = regression.X.head(2).assign(calls=[8.0, 2.0], plan="basic")
    effects = analysis.attribute(regression.model, rows).set_index(["input", "row"])["effect"]
    np.testing.assert_allclose(effects["calls"], [30, -30], atol=5)


def test_written_numbers_dates_and_answers_are_explained_as_the_model_reads_them(quick):
    rng = np.random.default_rng(0)
    price, days, paid = rng.uniform(1e3, 9e3, 300).round(2), rng.permutation(300), rng.random(300) < 0.5
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    clean = pd.DataFrame({"price": price, "day": dates, "paid": paid})
    written = pd.DataFrame(
        {
            "price": [f"{value:,.2f}".translate(str.maketrans(",.", ".,")) for value in price],
            "day": dates.strftime("%d/%m/%Y"),
            "paid": np.where(paid, "Yes", "No"),
        }
    )
    model = densa.AutoRegressor(**quick).fit(written, price / 30 + days + 50 * paid)
    found, expected = (analysis.attribute(model, X.head(3)) for X in (written, clean))
    np.testing.assert_allclose(found["effect"], expected["effect"], rtol=1e-5)
    assert set(found["value"][:3]) == set(written.iloc[0])


def test_the_first_mistakes_are_explained_against_their_true_labels(texts):
    report = texts.report
    assert set(report.attributions["row"]) == set(report.mistakes["row"][:12])
    row = report.mistakes["row"][0]
    first = report.attributions[report.attributions["row"] == row].iloc[0]
    assert first["input"] in {"awful", "boring", "hated", "great", "superb", "loved"}
    assert {texts.X[row][start:end].lower() for start, end in first["spans"]} == {first["input"]}


def test_a_text_with_no_words_has_no_reasons(texts):
    assert analysis.attribute(texts.model, ["", "  "]).empty


def test_an_unknown_class_is_refused(table):
    with pytest.raises(densa.InputError, match="'no', 'yes'"):
        analysis.attribute(table.model, table.X.head(2), towards="maybe")
