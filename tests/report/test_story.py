"""The parts of a report agree with each other, and with known truth."""

from dataclasses import replace

import numpy as np
import pytest

import densa
from densa import analysis
from densa.analysis.kinds import view_of


def test_the_curves_mark_the_epoch_that_the_diagnosis_names(table):
    history = analysis.diagnosis.typical_history(table.model.ensemble_)
    assert history["best_epoch"] == [table.report.diagnosis.evidence["kept_epoch"]]
    curves = [network.history_["val_loss"] for network in table.model.networks_]
    np.testing.assert_allclose(table.report.history["val_loss"], np.median(curves, axis=0))


def test_a_held_out_mistake_is_explained_by_the_networks_that_made_it(texts):
    (X, y), ensemble = texts.train, texts.model.ensemble_
    report = densa.report(texts.model, X, y, scored_on="validation")
    assert report.attributions["row"].unique().tolist() == report.mistakes["row"][:12].tolist()
    for line in report.mistakes[:4].itertuples():
        behind = ensemble.of_fold(ensemble.record.validation.folds[line.row])
        assert behind.predict([X[line.row]]).values == [line.predicted]
        expected = analysis.attribute(behind, [X[line.row]], towards=line.predicted, against=line.true)
        np.testing.assert_allclose(report.attributions.query(f"row == {line.row}")["effect"], expected["effect"])


def test_bands_show_a_bias_where_it_is(regression):
    bands = regression.report.bands.set_index("band")
    assert bands.loc["all", "predicted"] == pytest.approx(regression.model.predict(regression.X).mean())
    assert bands["rows"].tolist() == [250, 100, 100, 50, 500]
    predicted = np.arange(1.0, 1001)
    doubled = np.where(predicted > 980, 2 * predicted, predicted)
    made_up = replace(regression.report.evaluation, rows=np.arange(1000), predicted=predicted, truth=doubled)
    assert analysis.bands(made_up)["ratio"].tolist() == pytest.approx(
        [1, 1, 1, 1, 0.5, predicted.sum() / doubled.sum()]
    )
    assert analysis.bands(replace(made_up, truth=doubled - 5))["ratio"].isna().all()


def test_the_page_gives_the_ratio_of_expected_to_actual_events(table, parse):
    ratio = table.model.predict_proba(table.X)[:, 1].sum() / (table.y == "yes").sum()
    assert table.report.bands["ratio"].iloc[-1] == pytest.approx(ratio)
    assert f"The predicted total is {ratio:.2f} times the actual one" in parse(table.report.html).text


def test_a_column_that_only_a_trend_reads_is_among_those_tried(quick):
    X = np.random.default_rng(0).normal(size=(400, 30))
    model = densa.AutoRegressor(**quick).fit(X, 5 * X[:, 17] + np.sin(3 * X[:, 0]))
    assert 17 in np.argsort(-view_of(model).strengths)[:2]
