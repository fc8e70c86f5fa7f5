"""Accuracy on planted faults. benchmarks/diagnosis.py runs the same on more data."""

import numpy as np
import pytest
from planted_faults import cases, gain_from

import densa
from densa.analysis.diagnosis import VERDICTS

SEED = 200
OF_TRAINING = [verdict for verdict in VERDICTS if verdict != "imbalanced"]


@pytest.fixture(scope="module")
def diagnosed():
    names = ("wine", "breast cancer", "diabetes", "circles", "rings", "friedman 2", "waves")
    return [(case, densa.diagnose(case.model)) for name in names for case in cases(name, SEED)]


def test_every_fault_is_planted_in_both_tasks(diagnosed):
    planted = {(case.label, case.trial.data.is_classification) for case, _ in diagnosed}
    assert planted == {(verdict, task) for verdict in OF_TRAINING for task in (True, False)}


def test_nine_in_ten_verdicts_are_right(diagnosed):
    wrong = [f"{case}: {diagnosis.verdict}" for case, diagnosis in diagnosed if diagnosis.verdict != case.label]
    assert len(wrong) <= 0.1 * len(diagnosed), wrong


def test_healthy_runs_are_seldom_flagged(diagnosed):
    verdicts = [diagnosis.verdict for case, diagnosis in diagnosed if case.label == "healthy"]
    assert len(verdicts) >= 30
    assert verdicts.count("healthy") >= 0.95 * len(verdicts)


@pytest.mark.parametrize("fault", OF_TRAINING[1:])
def test_following_the_advice_improves_the_run(diagnosed, fault):
    followed = [(case, diagnosis.change) for case, diagnosis in diagnosed if case.label == fault and diagnosis.change]
    gains = np.array([gain_from(*pair) for pair in followed])
    assert len(gains) >= 5
    assert np.mean(gains > 0) >= 0.75
    assert np.median(gains) > 0.02
