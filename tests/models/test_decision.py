import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics

from densa.errors import InputError
from densa.models.decision import DecisionRule, fit_temperature, stated_rule, tuned_rule

ORACLES = {
    "accuracy": metrics.accuracy_score,
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "f1": metrics.f1_score,
    "f2": lambda *labels: metrics.fbeta_score(*labels, beta=2),
    "f0.5": lambda *labels: metrics.fbeta_score(*labels, beta=0.5),
    "mcc": metrics.matthews_corrcoef,
}


def draw(logits, seed=0):
    return (logits + np.random.default_rng(seed).gumbel(size=logits.shape)).argmax(axis=1)


@pytest.mark.parametrize("temperature", [0.3, 1, 4])
@pytest.mark.parametrize("n_classes", [2, 5])
def test_the_temperature_is_recovered(temperature, n_classes):
    logits = np.random.default_rng(1).normal(0, 2, (20_000, n_classes))
    outputs = logits[:, 1:] - logits[:, :1] if n_classes == 2 else logits
    assert fit_temperature(outputs * temperature, draw(logits)) == pytest.approx(temperature, rel=0.05)


@pytest.mark.parametrize("codes", [[1, 0, 1, 0], [0, 1, 0, 1]])
def test_a_few_rows_give_a_moderate_temperature(codes):
    assert 0.3 < fit_temperature(np.array([[2.0], [-2], [1], [-3]]), np.array(codes)) < 5


@pytest.mark.parametrize("metric", ORACLES)
def test_the_threshold_is_the_best_of_all(metric):
    logits = np.random.default_rng(2).normal([1, 0], 1, (40, 2))
    probability, codes = softmax(logits, axis=1), draw(logits)
    rule = tuned_rule(DecisionRule(1), metric, probability, codes)
    best = max(ORACLES[metric](codes, probability[:, 1] >= cut) for cut in np.sort(probability[:, 1])[1:])
    assert ORACLES[metric](codes, rule.decide(probability)) == pytest.approx(best)


def test_many_classes_are_weighted_for_balanced_accuracy():
    logits = np.random.default_rng(3).normal([3, 0, 0], 1, (4000, 3))
    probability, codes = softmax(logits, axis=1), draw(logits)
    tuned = tuned_rule(DecisionRule(), "balanced_accuracy", probability, codes).decide(probability)
    score = metrics.balanced_accuracy_score
    assert score(codes, tuned) > score(codes, probability.argmax(axis=1)) + 0.1


def test_below_the_threshold_the_best_other_class_wins():
    probability = np.array([[0.5, 0.2, 0.3], [0.7, 0.2, 0.1]])
    assert DecisionRule(0, 0.6).decide(probability).tolist() == [2, 0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"metric": "recall"}, "f2 favours recall"),
        ({"threshold": 50}, "between 0 and 1"),
        ({"threshold": 0.5}, "Name it with positive"),
        ({"positive": "d"}, "Choose from: 'a', 'b', 'c'"),
    ],
)
def test_unusable_rules_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        stated_rule(np.array(list("abc")), np.ones(3), **dict.fromkeys(["positive", "metric", "threshold"]) | options)
