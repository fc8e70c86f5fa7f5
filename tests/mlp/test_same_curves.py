"""With one seed, densa and scikit-learn train the same network."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

BASE = {"hidden_layer_sizes": (9, 5), "batch_size": 16, "max_iter": 6, "learning_rate_init": 0.02, "alpha": 0.05}
KINDS = ["binary", "multiclass", "multilabel", "strings", "booleans", "one-hot", "amount", "amounts", "count"]
# With this tolerance every epoch but the first is stale, so that the adaptive rate drops.
IMPATIENT = {"tol": 10, "n_iter_no_change": 1}


@pytest.fixture
def pair(problem):
    def make(kind, *shape, **settings):
        X, y, *classes = problem(kind, *shape)
        settings = BASE | {"random_state": 3} | ({"loss": "poisson"} if kind == "count" else {}) | settings
        return X, y, [cls(**settings) for cls in classes]

    return make


def assert_alike(ours, theirs, X, rtol=1e-7):
    for name in (name for name in vars(theirs) if name.endswith("_") and not name.startswith("_")):
        found, wanted = getattr(ours, name), getattr(theirs, name)
        if name in ("coefs_", "intercepts_"):
            for layer, reference in zip(found, wanted, strict=True):
                assert_allclose(layer, reference, rtol=rtol, atol=rtol, strict=True)
        elif np.asarray(wanted).dtype.kind == "f":
            assert isinstance(found, list) == isinstance(wanted, list)
            assert_allclose(found, wanted, rtol=rtol, err_msg=name)
        else:
            np.testing.assert_array_equal(found, wanted, err_msg=name, strict=True)
    if hasattr(theirs, "classes_"):
        np.testing.assert_array_equal(ours.predict(X), theirs.predict(X), strict=True)
        assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=rtol, strict=True)
    else:
        assert_allclose(ours.predict(X), theirs.predict(X), rtol=rtol, atol=rtol, strict=True)


@pytest.mark.parametrize("solver", ["sgd", "adam"])
@pytest.mark.parametrize("schedule", ["constant", "invscaling", "adaptive"])
@pytest.mark.parametrize("activation", ["identity", "logistic", "tanh", "relu"])
def test_every_schedule_and_activation(pair, solver, schedule, activation):
    settings = IMPATIENT if schedule == "adaptive" else {}
    X, y, models = pair("multiclass", solver=solver, learning_rate=schedule, activation=activation, **settings)
    assert_alike(*(model.fit(X, y) for model in models), X)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("solver", ["sgd", "adam"])
@pytest.mark.parametrize("early_stopping", [False, True])
@pytest.mark.parametrize("is_hard", [False, True], ids=["plain", "sparse and weighted"])
def test_every_target(pair, kind, solver, early_stopping, is_hard):
    X, y, models = pair(kind, solver=solver, early_stopping=early_stopping, validation_fraction=0.25)
    weights = np.random.RandomState(1).uniform(0.1, 3, len(y)) if is_hard else None
    X = sparse.csr_array(X * (X > 0)) if is_hard else X
    assert_alike(*(model.fit(X, y, weights) for model in models), X)


@pytest.mark.parametrize(
    "settings",
    [
        {"solver": "sgd", "momentum": 0},
        {"solver": "sgd", "momentum": 0.5, "nesterovs_momentum": False},
        {"solver": "sgd", "learning_rate": "invscaling", "power_t": 0.1},
        {"solver": "sgd", "learning_rate": "adaptive", "max_iter": 50, **IMPATIENT},
        {"beta_1": 0.5, "beta_2": 0.0, "epsilon": 0.01},
        {"shuffle": False},
        {"batch_size": 1, "max_iter": 2},
        {"batch_size": "auto"},
        {"hidden_layer_sizes": ()},
        {"hidden_layer_sizes": 4},
        {"hidden_layer_sizes": np.array([3, 4, 5])},
        {"max_iter": 100, "tol": 0.02, "n_iter_no_change": 3},
        {"max_iter": 100, "early_stopping": True, "n_iter_no_change": 3},
        {"n_iter_no_change": np.inf, "tol": 10},
    ],
    ids=str,
)
def test_other_settings(pair, settings):
    X, y, models = pair("binary", **settings)
    assert_alike(*(model.fit(X, y) for model in models), X)


@pytest.mark.parametrize("kind", ["multiclass", "multilabel", "amounts"])
@pytest.mark.parametrize(
    "settings",
    [{}, {"solver": "sgd", "learning_rate": "invscaling"}, {"solver": "sgd", "learning_rate": "adaptive", **IMPATIENT}],
    ids=str,
)
def test_partial_fit_then_warm_start_then_partial_fit(pair, kind, settings):
    X, y, models = pair(kind, **settings)
    declared = {} if kind == "amounts" else {"classes": [0, 1, 2]}
    for model in models:
        for rows in (slice(0, 40), slice(40, 90), slice(10, 50), slice(None)):
            model.partial_fit(X[rows], y[rows], np.linspace(1, 2, 90)[rows], **declared)
        model.set_params(warm_start=True).fit(X, y).partial_fit(X, y)
    assert_alike(*models, X)


def test_warm_start_under_early_stopping(pair):
    X, y, models = pair("amount", warm_start=True, early_stopping=True, max_iter=2)
    assert_alike(*(model.fit(X, y).fit(X, y) for model in models), X)


def test_warm_starts_go_on_through_epochs_that_beat_no_earlier_score(pair):
    X, y, models = pair("multiclass", warm_start=True, early_stopping=True, max_iter=1)
    for model in models * 12:
        model.fit(X, y)
    assert_alike(*models, X)
    assert len(set(models[0].loss_curve_)) == 12 > len(set(models[0].validation_scores_))


def test_a_shared_generator_is_left_in_the_same_place(pair):
    X, y, models = pair("binary", early_stopping=True)
    generators = [np.random.RandomState(5) for _ in models]
    assert_alike(
        *(m.set_params(random_state=rng).fit(X, y).fit(X, y) for m, rng in zip(models, generators, strict=True)), X
    )
    assert generators[0].rand() == generators[1].rand()


@pytest.mark.parametrize("early_stopping", [False, True])
def test_few_rows_and_many_columns(pair, early_stopping):
    X, y, models = pair("amount", 30, 3000, solver="sgd", learning_rate_init=1e-4, early_stopping=early_stopping)
    assert_alike(*(model.set_params(max_iter=60, n_iter_no_change=99).fit(X, y) for model in models), X)


@pytest.mark.parametrize("kind", ["multiclass", "amount"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_float32_stays_float32(pair, kind, form):
    X, y, models = pair(kind)
    X = form(X.astype(np.float32))
    assert_alike(*(model.fit(X, y) for model in models), X, rtol=1e-4)


def test_the_loss_clips_probabilities_and_the_gradient_does_not(pair):
    X, y, models = pair("multiclass", solver="sgd", hidden_layer_sizes=(), alpha=0, learning_rate_init=1e-9)
    assert_alike(*(model.fit(1e4 * X, y) for model in models), 1e4 * X)
    assert 1 < models[0].loss_curve_[0] <= -np.log(np.finfo(float).eps)


@pytest.mark.parametrize("kind", ["binary", "multiclass", "multilabel", "amounts", "count"])
def test_lbfgs_takes_the_same_steps_to_the_same_loss(pair, kind):
    X, y, models = pair(kind, solver="lbfgs", activation="tanh", hidden_layer_sizes=(4,), alpha=1, max_iter=8)
    weights = np.linspace(0.5, 2, len(y))
    assert_alike(*(model.fit(X, y, weights) for model in models), X)
    ours, theirs = (model.set_params(max_iter=1000).fit(X, y, weights) for model in models)
    assert ours.loss_ == pytest.approx(theirs.loss_, rel=1e-4)
    assert not hasattr(ours, "loss_curve_")


@pytest.mark.parametrize(
    "settings",
    [{}, IMPATIENT, {"early_stopping": True, **IMPATIENT}, {"solver": "sgd", "learning_rate": "adaptive", **IMPATIENT}],
    ids=str,
)
def test_verbose_prints_the_same_lines(pair, settings, capsys):
    X, y, models = pair("multiclass", verbose=True, max_iter=30, **settings)
    ours, theirs = (model.fit(X, y) and capsys.readouterr() for model in models)
    assert ours == theirs
    assert ours.out.startswith("Iteration 1, loss = ")


def test_attributes_set_by_hand_are_trained_from(pair):
    X, y, models = pair("multiclass", max_iter=20, tol=0.05, n_iter_no_change=2, warm_start=True)
    for model in models:
        model.fit(X, y)
        model.coefs_[0][:3] = 0
        model.intercepts_ = [biases / 2 for biases in model.intercepts_]
        model.best_loss_, model.t_ = np.inf, 0
        model.fit(X, y)
    assert_alike(*models, X)


@pytest.mark.parametrize("last", ["identity", "relu", "tanh", "logistic", "softmax"])
def test_a_network_built_by_hand_predicts(pair, last):
    X, _, models = pair("amounts", hidden_layer_sizes=(4,))
    for model in models:
        rng = np.random.RandomState(0)
        model.coefs_, model.intercepts_ = [rng.randn(7, 4), rng.randn(4, 3)], [rng.randn(4), rng.randn(3)]
        model.n_layers_, model.n_outputs_, model.out_activation_ = 3, 3, last
    assert_alike(*models, X)
