"""State across calls, copies, threads and processes."""

import copy
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from sklearn.base import clone

import densa
from densa import InputError, MLPClassifier, MLPRegressor

QUICK = {"hidden_layer_sizes": (12,), "max_iter": 8, "n_iter_no_change": None, "random_state": 0, "batch_size": 16}
LABELS = ["strings", "booleans", "one-hot"]


def laid_out(X, layout, folder):
    if layout == "memory-mapped":
        np.save(folder / "X.npy", np.asfortranarray(X))
        return np.load(folder / "X.npy", mmap_mode="r")
    views = {
        "read-only": X.view(),
        "Fortran": np.asfortranarray(X),
        "strided": np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
    }
    views[layout].setflags(write=False)
    return views[layout]


def classes_of(y):
    return np.unique(y) if y.ndim == 1 else np.arange(y.shape[1])


@pytest.mark.parametrize("kind", LABELS)
@pytest.mark.parametrize("layout", ["read-only", "Fortran", "strided", "memory-mapped"])
@pytest.mark.parametrize("early_stopping", [False, True])
def test_a_long_life_on_sorted_rows_with_a_constant_column(
    problem, assert_same_bits, tmp_path, kind, layout, early_stopping
):
    X, y, *_ = problem(kind, 200)
    order = np.argsort(y if y.ndim == 1 else y.argmax(axis=1))
    X, y = np.column_stack([X, np.full(200, 3.0)])[order], y[order]
    y.setflags(write=False)

    def live(X, between):
        model = MLPClassifier(early_stopping=early_stopping, warm_start=True, learning_rate_init=0.02, **QUICK)
        model = between(between(model.fit(X, y)).fit(X, y)).set_params(early_stopping=False, warm_start=False)
        return between(model.partial_fit(X[:20], y[:20])).partial_fit(X, y)

    model = live(laid_out(X, layout, tmp_path), lambda model: pickle.loads(pickle.dumps(model)))
    assert_same_bits(model, live(X, lambda model: model))
    assert len(model.loss_curve_) == len(model.history_["loss"]) == 18
    assert model.predict(X).dtype == y.dtype
    assert model.score(X, y) > 0.85


@pytest.mark.parametrize("kind", LABELS)
@pytest.mark.parametrize("solver", ["sgd", "adam"])
def test_a_declared_class_arrives_late(problem, kind, solver):
    X, y, *classes = problem(kind)
    is_late = (y == classes_of(y)[0]) if y.ndim == 1 else y[:, 0] == 1
    ours, theirs = (cls(solver=solver, learning_rate_init=0.05, random_state=0) for cls in classes)
    for model in (ours, theirs):
        model.partial_fit(X[~is_late], y[~is_late], classes=classes_of(y)[::-1])
    ours = pickle.loads(pickle.dumps(ours))
    for model in [ours, theirs] * 30:
        model.partial_fit(X, y)
    np.testing.assert_allclose(ours.loss_curve_, theirs.loss_curve_, rtol=1e-7)
    assert ours.score(X[is_late], y[is_late]) > 0.7


def test_a_new_fit_forgets_the_last(problem, assert_same_bits):
    X, y, *_ = problem("strings")
    model = MLPClassifier(early_stopping=True, **QUICK).fit(*problem("one-hot", 50, 3)[:2])
    assert_same_bits(model.set_params(early_stopping=False).fit(X, y), clone(model).fit(X, y))
    assert not hasattr(model.set_params(solver="lbfgs").fit(X, y), "loss_curve_")


def test_solvers_and_early_stopping_can_change_between_warm_starts(problem):
    X, y, *_ = problem("amount")
    model = MLPRegressor(solver="lbfgs", warm_start=True, **QUICK).fit(X, y)
    score = model.score(X, y)
    model.set_params(solver="sgd").partial_fit(X, y).set_params(solver="adam").partial_fit(X.astype(np.float32), y)
    model.set_params(early_stopping=True).fit(X, y)
    assert (len(model.loss_curve_), len(model.validation_scores_), len(model.history_["val_score"])) == (10, 8, 18)
    assert model.best_validation_score_ == max(model.validation_scores_)
    assert model.score(X, y) > score - 0.01


def test_weights_set_by_hand_can_be_trained_and_saved(problem, tmp_path):
    X, y, *_ = problem("multiclass")
    source, model = MLPClassifier(**QUICK).fit(X, y), MLPClassifier(**QUICK)
    for name in ("coefs_", "intercepts_", "classes_", "n_outputs_", "n_layers_", "out_activation_"):
        setattr(model, name, getattr(source, name))
    model.save(tmp_path / "model.densa")
    np.testing.assert_array_equal(densa.load(tmp_path / "model.densa").predict(X), source.predict(X))
    assert model.partial_fit(X, y).loss_ < source.loss_


def test_predictions_follow_edits_and_copies_stand_alone(problem):
    X, y, *_ = problem("amount")
    model = MLPRegressor(**QUICK).fit(X, y)
    before, twin = model.predict(X[:1]), copy.deepcopy(model)
    model.intercepts_[-1] += 1
    assert model.predict(X[:1]) == pytest.approx(before + 1)
    assert model.partial_fit(X, y).predict(X[:1]) == model.predict(X)[0]
    assert (twin.predict(X[:1]), len(twin.history_["loss"])) == (before, 8)


def fit_with_seed(X, y, seed):
    settings = QUICK | {"random_state": seed, "hidden_layer_sizes": 200, "batch_size": 256, "n_jobs": 2}
    return MLPClassifier(early_stopping=True, dropout=0.1, **settings).fit(X, y)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("workers", ["threads", "forks"])
def test_fits_at_the_same_time_give_the_bits_of_fits_in_turn(problem, assert_same_bits, workers):
    X, y, *_ = problem("strings", 600, 100)
    in_turn = [fit_with_seed(X, y, seed) for seed in range(4)]
    if workers == "threads":
        with ThreadPoolExecutor(4) as pool:
            together = list(pool.map(partial(fit_with_seed, X, y), range(4)))
    else:
        if "fork" not in multiprocessing.get_all_start_methods():
            pytest.skip("this system can't fork")
        with multiprocessing.get_context("fork").Pool(2) as pool:
            together = pool.starmap_async(MLPClassifier.fit, [(clone(model), X, y) for model in in_turn]).get(60)
    for pair in zip(together, in_turn, strict=True):
        assert_same_bits(*pair)


def test_threads_share_one_model_to_predict(problem):
    X, y, *_ = problem("multiclass", 2000)
    model = MLPClassifier(**QUICK).fit(X, y)
    with ThreadPoolExecutor(4) as pool:
        rows = list(pool.map(model.predict_proba, X[:, None]))
    np.testing.assert_array_equal(np.vstack(rows), model.predict_proba(X))


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("strings", {"class_weight": {"oak": 2}, "early_stopping": True}),
        ("multiclass", {"class_weight": {0: 2.0, np.int64(1): 3}, "hidden_layer_sizes": np.array([3, 4])}),
        ("booleans", {"solver": "lbfgs", "random_state": np.random.RandomState(0)}),
        ("one-hot", {"callbacks": [lambda _: None], "alpha": np.float32(0.5), "max_iter": np.int64(2)}),
        ("count", {"loss": "poisson", "n_iter_no_change": np.inf, "max_time": 1e-9, "max_iter": 10**6}),
        ("amount", {"hidden_layer_sizes": (), "init": ([np.ones((7, 1))], [np.ones(1)])}),
    ],
)
def test_state_comes_back_directly_and_from_a_file(problem, assert_same_bits, tmp_path, kind, settings):
    X, y, cls, _ = problem(kind)
    model = cls(**QUICK | settings).fit(X, y)
    model.save(tmp_path / "model.densa")
    for rebuilt in (cls.from_state(model.get_state()), densa.load(tmp_path / "model.densa")):
        assert_same_bits(rebuilt, model)
        np.testing.assert_array_equal(rebuilt.predict(X), model.predict(X), strict=True)
        assert rebuilt.set_params(warm_start=True).fit(X, y).n_iter_ > 0


DAMAGE = {
    "no weights": lambda state: state.pop("coefs"),
    "unknown parameter": lambda state: state["params"].update(colour="red"),
    "bad parameter": lambda state: state["params"].update(activation="step"),
    "other layers": lambda state: state["params"].update(hidden_layer_sizes=(5,)),
    "NaN": lambda state: state["coefs"][0].fill(np.nan),
    "integers": lambda state: state.update(coefs=[part.astype(int) for part in state["coefs"]]),
    "fewer classes": lambda state: state["attributes"].update(classes_=np.arange(2)),
    "fewer names": lambda state: state["attributes"].update(feature_names_in_=np.array(["a"])),
    "empty history": lambda state: state.update(history={}),
    "other counters": lambda state: state.update(watched=("score", {"step": 5})),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_inconsistent_state_is_refused(problem, damage):
    state = MLPClassifier(**QUICK).fit(*problem("multiclass")[:2]).get_state()
    DAMAGE[damage](state)
    with pytest.raises(InputError):
        MLPClassifier.from_state(state)
