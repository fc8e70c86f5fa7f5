"""What the estimators have beyond scikit-learn's."""

import time
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit, log_softmax, softmax
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.utils.class_weight import compute_sample_weight

from densa import MLPClassifier, MLPRegressor
from densa.engine.rows import Rows

QUICK = {"hidden_layer_sizes": (8,), "max_iter": 5, "n_iter_no_change": None, "random_state": 0, "batch_size": 32}
DESCENT = QUICK | {"solver": "sgd", "momentum": 0, "alpha": 0, "batch_size": "full", "learning_rate_init": 0.1}
FROZEN = DESCENT | {"learning_rate_init": 1e-300}


def test_sigmoid_is_logistic(problem, assert_same_bits):
    X, y, *_ = problem("binary")
    assert_same_bits(*(MLPClassifier(activation=name, **QUICK).fit(X, y) for name in ("sigmoid", "logistic")))


def test_full_batches_hold_every_row(problem, assert_same_bits):
    X, y, *_ = problem("binary", 300)
    assert_same_bits(*(MLPClassifier(**QUICK | {"batch_size": size}).fit(X, y) for size in ("full", 300)))


@pytest.mark.parametrize(("init", "deviation"), [("he", 0.1), (0.5, 0.5), ("zeros", 0)])
def test_starts(problem, init, deviation):
    X, y, *_ = problem("amount", 10, 200)
    model = MLPRegressor(init=init, **FROZEN | {"hidden_layer_sizes": 100, "max_iter": 1}).fit(X, y)
    assert model.coefs_[0].std() == pytest.approx(deviation, rel=0.03)
    assert_allclose(np.hstack(model.intercepts_), 0, atol=1e-200)


def test_given_weights_are_used_and_left_alone(problem, assert_same_bits):
    X, y, *_ = problem("multiclass")
    first = MLPClassifier(**DESCENT).fit(X, y)
    kept = first.coefs_[0].copy()
    second = MLPClassifier(init=(first.coefs_, first.intercepts_), **DESCENT).fit(X, y)
    assert second.loss_curve_[0] == pytest.approx(log_loss(y, first.predict_proba(X)), rel=1e-12)
    np.testing.assert_array_equal(first.coefs_[0], kept)


@pytest.mark.parametrize("kind", ["binary", "multiclass", "one-hot"])
def test_the_output_activation_gives_the_logits(problem, kind):
    X, y, *_ = problem(kind)
    model = MLPClassifier(output_activation="tanh", **QUICK | {"hidden_layer_sizes": ()}).fit(X, y)
    logits = np.tanh(X @ model.coefs_[0] + model.intercepts_[0])
    assert_allclose(model.decision_function(X), logits.squeeze(), strict=True)
    wanted = softmax(logits, axis=1) if kind == "multiclass" else expit(logits)
    assert_allclose(model.predict_proba(X)[:, -logits.shape[1] :], wanted)
    assert_allclose(np.exp(model.predict_log_proba(X)), model.predict_proba(X))


def test_no_patience_runs_every_epoch_without_a_warning(problem):
    X, y, *_ = problem("amount")
    assert MLPRegressor(**QUICK | {"max_iter": 40, "tol": 100}).fit(X, y).n_iter_ == 40


def test_weight_decay_shrinks_weights_apart_from_the_gradient(problem):
    X, y, *_ = problem("amount")
    start = MLPRegressor(**FROZEN).fit(X, y)
    plain, decayed = (
        MLPRegressor(weight_decay=d, **QUICK | {"max_iter": 1, "batch_size": "full"}).fit(X, y) for d in (0, 2)
    )
    assert_allclose(plain.coefs_[0] - decayed.coefs_[0], 0.001 * 2 * start.coefs_[0], atol=1e-15)
    assert_allclose(plain.intercepts_[0], decayed.intercepts_[0])


def test_dropout_acts_in_training_only_and_fades(problem):
    X, y, *_ = problem("amount")
    plain, dropped, faded = (
        MLPRegressor(**FROZEN | {"max_iter": 100} | extra).fit(X, y)
        for extra in ({}, {"dropout": 0.5}, {"dropout": 0.5, "fade": True})
    )
    assert np.mean(dropped.loss_curve_) > 1.05 * plain.loss_
    assert_allclose(dropped.predict(X), plain.predict(X))
    assert faded.loss_curve_[:50] == dropped.loss_curve_[:50]
    assert faded.loss_ == pytest.approx(plain.loss_, rel=0.01)


def test_lazy_adam_leaves_the_weights_of_absent_columns_alone(problem):
    X, y, *_ = problem("amount")
    X = sparse.csr_array(X * (np.arange(7) > 0))
    start, lazy, eager = (
        MLPRegressor(**settings).fit(X, y).coefs_[0] for settings in (FROZEN, QUICK | {"solver": "lazy_adam"}, QUICK)
    )
    np.testing.assert_array_equal(lazy[0], start[0])
    assert (eager[0] != start[0]).all()
    assert_allclose(lazy[1:], eager[1:])


def test_label_smoothing(problem):
    X, y, *_ = problem("multiclass")
    model = MLPClassifier(label_smoothing=0.3, **FROZEN).fit(X, y)
    targets = 0.7 * np.eye(3)[y] + 0.1
    assert model.loss_ == pytest.approx(-np.sum(targets * log_softmax(model.decision_function(X), axis=1)) / len(y))


@pytest.mark.parametrize("class_weight", ["balanced", {"oak": 5}, {"oak": 5, "ash": 0, "yew": 1, "elm": 9}], ids=str)
def test_class_weights_are_row_weights(problem, class_weight):
    X, y, *_ = problem("strings")
    weighted = MLPClassifier(class_weight=class_weight, **QUICK).fit(X, y)
    reference = MLPClassifier(**QUICK).fit(X, y, compute_sample_weight(class_weight, y))
    assert_allclose(weighted.loss_curve_, reference.loss_curve_, rtol=1e-12)


def test_balancing_counts_row_weights_and_allows_a_class_with_none(problem):
    X, y, *_ = problem("multiclass")
    weights = np.linspace(1, 2, len(y)) * (y != 2)
    balanced = MLPClassifier(class_weight="balanced", **FROZEN).fit(X, y, weights)
    weights /= np.array([weights[y == 0].sum(), weights[y == 1].sum(), 1])[y]
    assert balanced.loss_ == pytest.approx(log_loss(y, balanced.predict_proba(X), sample_weight=weights))


@pytest.mark.parametrize("solver", ["sgd", "adam"])
def test_schedules(problem, solver):
    X, y, *_ = problem("amount")
    cosine, cycle = (
        MLPRegressor(**DESCENT | {"solver": solver, "learning_rate": name, "max_iter": 20}).fit(X, y)
        for name in ("cosine", "one_cycle")
    )
    assert_allclose(cosine.history_["learning_rate"], 0.05 + 0.05 * np.cos(np.pi * np.arange(20) / 20))
    rates = cycle.history_["learning_rate"]
    assert (rates.argmax(), rates.max()) == (5, pytest.approx(0.1))
    assert max(rates[0], rates[-1]) < 0.005


def test_a_finished_schedule_does_not_reach_into_partial_fit(problem):
    X, y, *_ = problem("amount")
    model = MLPRegressor(learning_rate="cosine", **QUICK).fit(X, y)
    assert model.set_params(learning_rate="constant").partial_fit(X, y).history_["learning_rate"][-1] == 0.001


@pytest.mark.parametrize("kind", ["binary", "strings", "one-hot", "amount", "amounts"])
@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_validation_rows_are_scored_and_change_nothing(problem, kind, solver, form):
    X, y, cls, _ = problem(kind)
    model = cls(solver=solver, **QUICK).fit(X[:60], y[:60], X_val=form(X[60:]), y_val=y[60:])
    np.testing.assert_array_equal(model.coefs_[0], clone(model).fit(X[:60], y[:60]).coefs_[0])
    assert model.history_["val_score"][-1] == pytest.approx(model.score(X[60:], y[60:]))
    if kind in ("binary", "strings"):
        assert model.history_["val_loss"][-1] == pytest.approx(log_loss(y[60:], model.predict_proba(X[60:])))


@pytest.mark.parametrize("monitor", ["score", "loss"])
def test_early_stopping_on_given_rows_restores_the_best_epoch(problem, monitor):
    X, y, *_ = problem("binary")
    y, seen = np.where(np.arange(90) % 4 == 0, 1 - y, y), []
    settings = QUICK | {"max_iter": 60, "learning_rate_init": 0.05, "early_stopping": True, "monitor": monitor}
    model = MLPClassifier(callbacks=[lambda model: seen.append(model.coefs_)], **settings)
    history = model.fit(X[:60], y[:60], X_val=X[60:], y_val=y[60:]).history_
    best = history["val_score"].argmax() if monitor == "score" else history["val_loss"].argmin()
    assert best < 50
    assert model.t_ == 60 * 60
    np.testing.assert_array_equal(model.coefs_[0], seen[best][0])


@pytest.mark.parametrize("kind", ["multiclass", "one-hot", "amounts"])
def test_history(problem, kind):
    X, y, cls, _ = problem(kind)
    model = cls(**FROZEN | {"batch_size": 30, "hidden_layer_sizes": (8, 4)}).fit(X, y, X_val=X, y_val=y)
    history = model.history_
    assert {name: values.shape for name, values in history.items()} == {
        **dict.fromkeys(["loss", "score", "val_loss", "val_score", "learning_rate", "stalled"], (5,)),
        **dict.fromkeys(["weight_norm", "gradient_norm"], (5, 3)),
        **dict.fromkeys(["batch_loss", "batch_step"], (15,)),
        **dict.fromkeys(["dead_units", "saturation", "input_scale"], (2,)),
        **dict.fromkeys(["baseline", "val_baseline"], (4,)),
        **({"commonest_prediction": (1,)} if hasattr(model, "classes_") else {}),
    }
    longer = cls(**FROZEN | {"hidden_layer_sizes": (8, 4), "max_iter": 10}).fit(X, y)
    assert longer.history_["missed_pattern"].shape == (2,)
    assert history["loss"].tolist() == model.loss_curve_
    assert_allclose(history["batch_loss"].reshape(5, 3).mean(axis=1), history["loss"])
    assert_allclose(history["score"], model.score(X, y))
    assert_allclose(history["weight_norm"][-1], [np.linalg.norm(coefs) for coefs in model.coefs_])
    assert history["saturation"][0] == np.mean(X @ model.coefs_[0] + model.intercepts_[0] <= 0)


def test_step_losses_are_thinned_on_long_runs(problem):
    X, y, *_ = problem("amount", 1000, 2)
    history = MLPRegressor(**QUICK | {"batch_size": 1, "max_iter": 300, "hidden_layer_sizes": ()}).fit(X, y).history_
    assert len(history["batch_loss"]) < 150_000
    assert history["batch_step"][-1] == 300_000
    assert history["batch_loss"].mean() == pytest.approx(history["loss"].mean())


def test_history_goes_on_over_a_long_stream_of_calls(problem):
    X, y, *_ = problem("amount", 40)
    model = MLPRegressor(**QUICK)
    for _ in range(600):
        model.partial_fit(X, y)
    assert model.history_["loss"].tolist() == model.loss_curve_
    assert model.history_["batch_step"].tolist() == list(range(1, 1201))


def test_uint8_computes_in_float32_and_is_not_copied():
    X = np.random.RandomState(0).randint(256, size=(60_000, 500), dtype=np.uint8)
    y, model = np.arange(len(X)) % 2, MLPClassifier(early_stopping=True, **QUICK | {"max_iter": 1})
    reference = clone(model).fit(X.astype(np.float32), y)
    tracemalloc.start()
    probabilities = model.fit(X, y).predict_proba(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 3
    np.testing.assert_array_equal(model.coefs_[0], reference.coefs_[0], strict=True)
    assert probabilities.dtype == np.float32


def test_lazy_rows_train_as_the_matrix_that_they_describe(problem):
    X, y, *_ = problem("multiclass")
    rows = Rows(X, np.arange(0, 90, 2), scale=np.arange(1.0, 8), shift=-1.0)
    lazy, plain = (MLPClassifier(**QUICK).fit(data, y[::2]) for data in (rows, rows.toarray()))
    assert_allclose(lazy.predict_proba(rows), plain.predict_proba(rows.toarray()), rtol=1e-10)


def test_any_generator_can_seed_a_fit(problem, assert_same_bits):
    X, y, *_ = problem("binary")
    settings = [QUICK | {"random_state": np.random.RandomState(np.random.PCG64(1))} for _ in range(2)]
    assert_same_bits(*(MLPClassifier(**each).fit(X, y) for each in settings))


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_callbacks_see_each_epoch_and_can_stop(problem, solver):
    X, y, *_ = problem("multiclass")
    seen, pauses = [], []
    callbacks = [lambda m: m.n_iter_ == 3, lambda m: seen.append((len(m.history_["loss"]), m.predict_proba(X)))]
    model = MLPClassifier(solver=solver, callbacks=callbacks, random_state=0)
    model.fit(X, y, on_pause=lambda m: pauses.append(m.n_iter_))
    assert [epoch for epoch, _ in seen] == [1, 2, 3]
    assert set(pauses) - {0} == {1, 2}
    shorter = clone(model).set_params(callbacks=None, max_iter=2, n_iter_no_change=None).fit(X, y)
    np.testing.assert_array_equal(seen[1][1], shorter.predict_proba(X))
    np.testing.assert_array_equal(seen[2][1], model.predict_proba(X))


def test_a_callback_may_fit_another_model(problem, assert_same_bits):
    X, y, *_ = problem("binary")
    other = MLPClassifier(**QUICK | {"random_state": 9})
    model = MLPClassifier(callbacks=[lambda _: other.fit(X, y) and None], **QUICK)
    assert_same_bits(model.fit(X, y), MLPClassifier(**QUICK).fit(X, y))


def test_max_time_ends_the_run_and_completes_its_schedule(problem):
    X, y, *_ = problem("amount", 2000)
    model = MLPRegressor(max_iter=10**9, n_iter_no_change=np.inf, learning_rate="cosine", max_time=0.3).fit(X, y)
    assert model.history_["learning_rate"][-1] < 1e-5
    assert model.score(X, y) > 0


def test_max_time_ends_lbfgs(problem):
    X, y, *_ = problem("amount")
    assert MLPRegressor(solver="lbfgs", max_time=0.01, callbacks=[lambda _: time.sleep(0.02)]).fit(X, y).n_iter_ == 1


def test_progress_goes_to_standard_error_and_leaves_prints_alone(problem, capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    X, y, *_ = problem("amount")
    MLPRegressor(progress=True, verbose=True, **QUICK).fit(X, y)
    shown = capsys.readouterr()
    assert "100%" in shown.err
    assert len(shown.out.splitlines()) == 5
