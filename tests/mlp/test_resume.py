"""An interrupted fit goes on to the bits of one that was never interrupted."""

import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

from densa import InputError, MLPClassifier
from densa.engine.cpu.autotuner import Autotuner

BASE = {"hidden_layer_sizes": (9, 5), "max_iter": 6, "n_iter_no_change": None, "batch_size": 16, "random_state": 0}
CASES = {
    "adam": {},
    "dropout": {"dropout": 0.3, "weight_decay": 0.1, "fade": True},
    "early stopping": {"early_stopping": True, "n_iter_no_change": 2, "max_iter": 99, "tol": 0.1},
    "cosine": {"solver": "sgd", "learning_rate": "cosine"},
    "adaptive": {"solver": "sgd", "learning_rate": "adaptive", "n_iter_no_change": 1, "tol": 9, "max_iter": 99},
    "no seed": {"random_state": None, "early_stopping": True, "dropout": 0.1},
    "no shuffle": {"shuffle": False, "learning_rate": "one_cycle"},
    "full batch": {"batch_size": "full"},
    "sparse": {},
    "sparse, lazy": {"solver": "lazy_adam", "weight_decay": 0.1},
    "wide": {"solver": "sgd", "max_iter": 60, "batch_size": 8},
    "wide, early stopping": {"solver": "sgd", "max_iter": 60, "batch_size": 8, "early_stopping": True},
    "warm": {"warm_start": True, "early_stopping": True},
    "lbfgs": {"solver": "lbfgs"},
}


class StopError(Exception):
    pass


@pytest.fixture(autouse=True)
def pause_after_every_step(monkeypatch):
    monkeypatch.setattr(Autotuner, "next", lambda self, seconds: (False, 1))


def stop_at(count):
    calls = iter(range(count - 1))

    def on_pause(model):
        if next(calls, None) is None:
            raise StopError

    return on_pause


def copied(thing):
    return pickle.loads(pickle.dumps(thing))


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_checkpoint_leads_to_the_same_bits(problem, assert_same_bits, case, dtype):
    X, y, *_ = problem("strings", *((24, 3000) if "wide" in case else (70, 30)))
    X = (sparse.csr_array(X * (X > 1.5)) if "sparse" in case else X).astype(dtype)
    model, states = MLPClassifier(**BASE | CASES[case]), []
    if case == "warm":
        model.fit(X, y)
    model.fit(X, y, on_pause=lambda model: states.append(pickle.dumps(model.get_state(resumable=True))))
    assert ("span_start" in pickle.loads(states[0])["run"]) == ("wide" in case)
    assert len(states) > model.n_iter_ or case in ("full batch", "lbfgs")
    for state in [*states[:7], *states[7 :: len(states) // 4], states[-1]]:
        assert_same_bits(clone(model).fit(X, y, resume=pickle.loads(state)), model)


def test_interrupted_again_and_again(problem, assert_same_bits):
    X, y, *_ = problem("binary")
    model, state = MLPClassifier(dropout=0.2, early_stopping=True, **BASE), None
    for count in (3, 8, 1, 9):
        with pytest.raises(StopError):
            model.fit(X, y, on_pause=stop_at(count), resume=state)
        assert np.isfinite(model.predict_proba(X)).all()
        state = copied(model).get_state(resumable=True)
    assert_same_bits(model.fit(X, y, resume=state), clone(model).fit(X, y))
    with pytest.raises(InputError, match="nothing to resume"):
        model.get_state(resumable=True)


def test_an_error_in_a_callback_propagates_and_can_be_resumed_from(problem, assert_same_bits):
    X, y, *_ = problem("binary")
    model, epochs = MLPClassifier(callbacks=[stop_at(3)], **BASE), []
    with pytest.raises(StopError):
        model.fit(X, y)
    state = model.get_state(resumable=True)
    model.set_params(callbacks=[lambda model: epochs.append(model.n_iter_)]).fit(X, y, resume=state)
    assert epochs == [4, 5, 6]
    assert_same_bits(model, MLPClassifier(**BASE).fit(X, y))


def test_a_model_pickled_during_its_fit_predicts(problem):
    X, y, *_ = problem("binary")
    copies = []
    model = MLPClassifier(**BASE).fit(X, y, on_pause=lambda model: copies.append(copied(model)))
    np.testing.assert_array_equal(copies[-1].predict_proba(X), model.predict_proba(X))
    assert copies[3].partial_fit(X, y).n_iter_ == 1


@pytest.mark.parametrize(
    ("n_rows", "settings"),
    [(80, {}), (90, {"hidden_layer_sizes": 4}), (90, {"early_stopping": True}), (90, {"solver": "lbfgs"})],
    ids=str,
)
def test_the_state_of_another_run_is_refused(problem, n_rows, settings):
    X, y, *_ = problem("binary")
    model = MLPClassifier(**BASE)
    with pytest.raises(StopError):
        model.fit(X, y, on_pause=stop_at(9))
    other = MLPClassifier(**BASE | settings)
    with pytest.raises(InputError):
        other.fit(X[:n_rows], y[:n_rows], resume=model.get_state(resumable=True))
    assert not hasattr(other, "coefs_")
    with pytest.raises(InputError, match="resumable=True"):
        model.fit(X, y, resume=model.get_state())
