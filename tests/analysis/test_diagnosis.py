import contextlib
import json
import warnings

import numpy as np
import pytest
from sklearn.datasets import load_digits, load_iris, load_wine, make_circles
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, minmax_scale, scale

import densa
from densa import AutoClassifier, AutoRegressor, MLPClassifier, MLPRegressor, diagnose
from densa.cli import main

EXACT = {"n_iter_no_change": None, "random_state": 0, "n_jobs": 1}
SGD = EXACT | {"solver": "sgd", "momentum": 0.0, "alpha": 0.0, "batch_size": 32}
NO_VALIDATION = "can't judge overfitting"
rng = np.random.default_rng(0)
X, NOISE = rng.standard_normal((600, 5)), rng.standard_normal(600)
AMOUNT = X[:, 0] + np.sin(2 * X[:, 1]) + 0.3 * NOISE
CLASS = (AMOUNT > 0).astype(int)


def kinds(diagnosis):
    return {finding.kind for finding in diagnosis.findings}


def iris(*, scaled=True, **settings):
    """The textbook exercise: 4-100-3, SGD at 0.1, batches of 32, 50 epochs."""
    flowers, species = load_iris(return_X_y=True)
    X, X_val, y, y_val = train_test_split(
        minmax_scale(flowers) if scaled else flowers, species, test_size=0.2, random_state=1
    )
    model = MLPClassifier(**SGD | {"learning_rate_init": 0.1, "max_iter": 50, "nesterovs_momentum": False} | settings)
    with contextlib.suppress(densa.DivergenceError):
        model.fit(X, y, X_val=X_val, y_val=y_val)
    return model


@pytest.mark.parametrize(
    ("settings", "verdicts"),
    [
        ({"learning_rate_init": 0.01}, {"undertrained"}),
        ({}, {"undertrained"}),
        ({"max_iter": 500}, {"healthy"}),
        ({"learning_rate_init": 1}, {"oscillating"}),
        *(({"learning_rate_init": rate}, {"diverged"}) for rate in (10, 100, 1e3, 1e4, 1e5)),
        ({"momentum": 0.1}, {"undertrained"}),
        ({"momentum": 1.0}, {"oscillating", "diverged"}),
        ({"scaled": False}, {"oscillating"}),
    ],
)
def test_rates_momentum_and_scaling_on_iris(settings, verdicts):
    assert {diagnose(iris(random_state=seed, **settings)).verdict for seed in range(3)} <= verdicts


def test_the_advice_names_the_cause():
    assert diagnose(iris(momentum=1.0)).change == {"momentum": 0.9}
    assert diagnose(iris(learning_rate_init=1e3, scaled=False)).change == {"learning_rate_init": 0.1}
    assert diagnose(iris(scaled=False)).advice.startswith("Scale the inputs")
    assert diagnose(iris(learning_rate="invscaling")).change == {"learning_rate": "constant"}
    assert diagnose(iris(init="zeros")).change == {"init": "glorot"}


def test_a_blow_up_that_settles_at_a_finite_loss_has_diverged():
    model = MLPRegressor(
        hidden_layer_sizes=(32, 32), **EXACT, learning_rate_init=10, learning_rate="cosine", max_iter=300
    ).fit(X, AMOUNT)
    losses = model.history_["loss"]
    assert np.isfinite(losses).all()
    assert losses.max() > 100 * losses[-1]
    assert model.score(X, AMOUNT) < 0.05
    assert diagnose(model).verdict == "diverged"


@pytest.mark.parametrize("settings", [{}, {"batch_size": 1}, {"solver": "lbfgs"}])
def test_after_a_divergence_error(settings):
    model = MLPRegressor(**SGD | settings)
    with pytest.raises(densa.DivergenceError):
        model.fit(X * 1e200 if settings else X * 1e4, AMOUNT)
    diagnosis = diagnose(model)
    assert diagnosis.verdict == "diverged"
    assert diagnosis.advice.startswith("Scale the inputs")
    json.dumps(diagnosis.to_dict(), allow_nan=False)


def test_an_overflow_that_early_stopping_survived_has_diverged():
    model = MLPRegressor(**SGD | {"batch_size": "full"}, early_stopping=True, learning_rate_init=5)
    with pytest.warns(ConvergenceWarning, match="diverged"):
        model.fit(X, AMOUNT)
    assert diagnose(model).verdict == "diverged"


@pytest.mark.parametrize(
    "model",
    [
        MLPClassifier((), **EXACT, learning_rate_init=0.02, max_iter=300),
        MLPClassifier((), solver="lbfgs", random_state=0),
        AutoClassifier(hidden_layer_sizes=(), n_jobs=1),
    ],
)
def test_only_ever_predicting_the_commonest_class_is_not_healthy(model):
    """The loss is well below a constant's, but the rare class is never the likelier."""
    draws = np.random.default_rng(1)
    rows = draws.integers(2, size=(2000, 1)).astype(float)
    y = (draws.random(2000) < 0.3 * rows[:, 0] + 0.005).astype(int)
    assert not model.fit(rows, y).predict(rows).any()
    diagnosis = diagnose(model)
    assert diagnosis.verdict == "imbalanced"
    assert "same class for every row" in str(diagnosis)
    assert "threshold" in diagnosis.advice


def test_without_validation_rows_it_says_that_it_cannot_judge_overfitting():
    model = MLPRegressor(**EXACT, learning_rate_init=0.01, max_iter=1000)
    blind = diagnose(model.fit(X[:60], X[:60, 0] + NOISE[:60]))
    assert (blind.verdict, blind.evidence["validation_rows"]) == ("healthy", 0)
    assert NO_VALIDATION in blind.advice
    seeing = diagnose(model.fit(X[:60], X[:60, 0] + NOISE[:60], X_val=X[60:], y_val=X[60:, 0] + NOISE[60:]))
    assert seeing.verdict == "overfit"
    assert NO_VALIDATION not in str(seeing)
    assert NO_VALIDATION in str(diagnose(model.set_params(max_iter=2).fit(X, AMOUNT)))


def test_a_linear_model_is_underfit_on_a_bend_but_not_on_noise():
    model = MLPRegressor(hidden_layer_sizes=(), solver="lbfgs", random_state=0)
    assert diagnose(model.fit(X, X[:, 0] + NOISE)).verdict == "healthy"
    assert diagnose(model.fit(X, X[:, 0] + 1.7 * np.abs(X[:, 1]))).verdict == "underfit"
    model = MLPClassifier((), **EXACT, learning_rate_init=0.05, max_iter=300)
    assert diagnose(model.fit([[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0])).verdict == "underfit"
    assert diagnose(model.fit(*make_circles(300, noise=0.05, random_state=0))).verdict == "underfit"


def test_early_stopping_on_an_accuracy_that_stands_still_is_undertrained():
    flowers, species = load_iris(return_X_y=True)
    model = MLPClassifier(early_stopping=True, random_state=0).fit(scale(flowers), species)
    diagnosis, before = diagnose(model), model.score(scale(flowers), species)
    assert diagnosis.verdict == "undertrained"
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.set_params(**diagnosis.change).fit(scale(flowers), species)
    assert model.score(scale(flowers), species) > before + 0.1


@pytest.mark.parametrize(
    ("kind", "settings", "factor"),
    [
        ("dead_units", {"hidden_layer_sizes": (32, 32), "learning_rate_init": 1}, 1),
        ("saturated_units", {"activation": "tanh"}, 100),
        ("saturated_units", {"activation": "sigmoid", "init": 10.0}, 1),
        ("vanishing_gradients", SGD | {"activation": "sigmoid", "hidden_layer_sizes": (16,) * 6}, 1),
        ("vanishing_gradients", SGD | {"init": 0.003, "hidden_layer_sizes": (16,) * 4}, 1),
        ("identical_units", {"activation": "sigmoid", "init": "zeros"}, 1),
        ("unscaled_inputs", {}, [1, 1, 1, 1, 500]),
        ("unscaled_inputs", {}, 1e-4),
    ],
)
def test_findings(kind, settings, factor):
    diagnosis = diagnose(MLPClassifier(**EXACT | {"max_iter": 30} | settings).fit(X * factor, CLASS))
    (finding,) = (finding for finding in diagnosis.findings if finding.kind == kind)
    assert finding.message in str(diagnosis)


@pytest.mark.parametrize("activation", ["relu", "tanh", "sigmoid", "selu", "silu", "mish"])
def test_a_sound_network_has_no_findings(activation):
    model = MLPClassifier((32, 32), activation, **EXACT, learning_rate_init=0.003, max_iter=100)
    assert diagnose(model.fit(X, CLASS)).findings == ()


def test_unscaled_targets():
    diagnosis = diagnose(MLPRegressor(**EXACT, max_iter=30).fit(X, 1e4 * AMOUNT))
    assert (diagnosis.verdict, kinds(diagnosis)) == ("stalled", {"unscaled_targets"})
    assert diagnosis.advice.startswith("Scale the targets")


def test_scaling_as_advised_mends_an_auto_model():
    wines, kinds_of_wine = load_wine(return_X_y=True)
    model = AutoClassifier(plain=True, scale="none", n_jobs=1).fit(wines, kinds_of_wine)
    diagnosis, before = diagnose(model), model.score(wines, kinds_of_wine)
    assert diagnosis.verdict != "healthy"
    assert model.set_params(**diagnosis.change).fit(wines, kinds_of_wine).score(wines, kinds_of_wine) > before + 0.3


@pytest.mark.parametrize("rows_per_call", [1, 8, 600])
@pytest.mark.parametrize(("rate", "verdict"), [(1e-8, "stalled"), (0.01, "healthy"), (30, "diverged")])
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_streams(task, rate, verdict, rows_per_call):
    settings = SGD | {"hidden_layer_sizes": (48,), "batch_size": min(rows_per_call, 32)}
    model, y, classes = MLPRegressor(**settings, learning_rate_init=rate), X[:, 0] + 0.5 * NOISE, {}
    if task == "classification":
        model, y, classes = MLPClassifier(**settings, learning_rate_init=5 * rate), y > 0, {"classes": [False, True]}
    with contextlib.suppress(densa.DivergenceError):
        for call in range(100 if rows_per_call == 600 else 600):
            rows = np.arange(call * rows_per_call, (call + 1) * rows_per_call) % 600
            model.partial_fit(X[rows], y[rows], **classes)
    assert diagnose(model).verdict == verdict


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (AutoClassifier(), load_iris(return_X_y=True)),
        (AutoClassifier(), tuple(part[:500] for part in load_digits(return_X_y=True))),
        (AutoClassifier(), (X, X[:, 0] + NOISE > 0)),
        (AutoRegressor(), (X, X[:, 0] + 1.5 * NOISE)),
        (AutoRegressor(), (X, 1e5 * X[:, :2])),
        (AutoRegressor(loss="poisson"), (X, np.random.default_rng(1).poisson(np.exp(X[:, 0])))),
        (AutoClassifier(label_smoothing=0.3), load_wine(return_X_y=True)),
    ],
)
def test_the_default_recipe_is_healthy_on_easy_and_noisy_data(model, data):
    diagnosis = diagnose(model.set_params(n_jobs=1).fit(*data))
    assert (diagnosis.verdict, diagnosis.findings, diagnosis.change) == ("healthy", (), {})


@pytest.mark.parametrize("model", [AutoClassifier(n_jobs=1), AutoRegressor(n_jobs=1)])
def test_targets_that_are_pure_noise_are_not_healthy(model):
    diagnosis = diagnose(model.fit(X, (NOISE > 0).astype(int)))
    assert diagnosis.verdict != "healthy"
    assert "inputs say something about the target" in diagnosis.advice


@pytest.mark.parametrize(
    "model",
    [
        MLPClassifier(**EXACT, max_iter=20, early_stopping=True),
        MLPRegressor(hidden_layer_sizes=(4,), **EXACT, solver="lbfgs", max_iter=20),
        AutoClassifier(hidden_layer_sizes=(8,), n_jobs=1),
    ],
)
def test_a_loaded_model_has_the_same_diagnosis(model, tmp_path):
    model.fit(X, CLASS).save(tmp_path / "m.densa")
    assert diagnose(densa.load(tmp_path / "m.densa")) == diagnose(model)


def test_a_run_can_be_diagnosed_while_it_trains():
    verdicts = []
    model = MLPRegressor(**EXACT, learning_rate_init=0.003, callbacks=[lambda m: verdicts.append(diagnose(m).verdict)])
    model.fit(X, AMOUNT)
    assert (verdicts[0], verdicts[5], verdicts[-1]) == ("undertrained", "undertrained", "healthy")


@pytest.mark.parametrize("solver", ["adam", "sgd", "lbfgs"])
@pytest.mark.parametrize("max_iter", [1, 2, 7])
@pytest.mark.parametrize(
    ("kind", "y"),
    [
        (MLPRegressor, np.zeros(600)),
        (MLPRegressor, AMOUNT[:1]),
        (MLPClassifier, np.ones(600, int)),
        (MLPClassifier, (X > 0).astype(int)),
    ],
)
def test_odd_runs_get_an_answer(kind, y, max_iter, solver):
    for init in ("glorot", "zeros"):
        model = kind(hidden_layer_sizes=(4,), **EXACT, solver=solver, max_iter=max_iter, init=init).fit(X[: len(y)], y)
        diagnosis = diagnose(model)
        assert "nan" not in str(diagnosis).split()
        assert json.loads(json.dumps(diagnosis.to_dict(), allow_nan=False)) == diagnosis.to_dict()
        model.set_params(**diagnosis.change).fit(X[: len(y)], y)


def test_the_evidence_is_the_history():
    model = iris()
    evidence, history = diagnose(model).evidence, model.history_
    assert (evidence["epochs"], evidence["steps"], evidence["validation_rows"]) == (50, 200, 30)
    assert (evidence["train_loss"], evidence["val_score"]) == (history["loss"][-1], history["val_score"][-1])
    assert evidence["baseline_loss"] == pytest.approx(np.log(3), abs=0.01)
    assert evidence["final_loss_ratio"] == pytest.approx(history["loss"][-5:].mean() / evidence["baseline_loss"])


def test_what_can_be_diagnosed():
    pipeline = make_pipeline(StandardScaler(), MLPClassifier(**EXACT, max_iter=3)).fit(X, CLASS)
    assert diagnose(pipeline) == diagnose(pipeline[-1])
    for unfitted in (MLPClassifier(), AutoRegressor()):
        with pytest.raises(NotFittedError, match="Call fit first"):
            diagnose(unfitted)
    with pytest.raises(densa.InputError, match="got a Ridge"):
        diagnose(Ridge())


def test_the_command_prints_it_with_flags_that_help(capsys, tmp_path):
    command = ["train", "sample:iris", "--plain", "--lr", "1e-6", "--out", str(tmp_path / "m.densa")]
    assert main(command) == 0
    assert "Diagnosis: stalled" in capsys.readouterr().out
    assert main([*command, "--json"]) == 0
    before = json.loads(capsys.readouterr().out)
    assert before["diagnosis"]["advice"] == "Raise the learning rate: --lr 0.1."
    assert main([*command, "--lr", "0.1", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["validation"]["accuracy"] > before["validation"]["accuracy"] + 0.2
