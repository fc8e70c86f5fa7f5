"""The estimators keep scikit-learn's conventions, and react to odd input as its own networks do."""

import inspect
import itertools
import pickle
import re
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from scipy import sparse
from sklearn import neural_network
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

import densa
from densa import MLPClassifier, MLPRegressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([MLPClassifier(), MLPRegressor()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("cls", [MLPClassifier, MLPRegressor])
def test_column_names_are_checked_as_in_scikit_learn(cls):
    check_dataframe_column_names_consistency(cls.__name__, cls(max_iter=3))


@pytest.mark.parametrize("name", ["MLPClassifier", "MLPRegressor"])
def test_each_parameter_refuses_what_scikit_learn_refuses(name):
    X, y, ours, theirs = np.eye(4), [0, 1, 0, 1], getattr(densa, name), getattr(neural_network, name)
    for parameter in ours().get_params():
        with pytest.raises(TypeError, match=f"The '{parameter}' parameter of {name} must be .* Got .* instead"):
            ours(**{parameter: object()}).fit(X, y)
    for parameter, value in itertools.product(theirs().get_params(), (-1, 0, 1, 0.5, 1.0, 2.5, np.inf, np.nan, "x")):
        refusals = [is_refused(cls(**{"max_iter": 1, parameter: value}), X, y) for cls in (ours, theirs)]
        assert refusals[0] == refusals[1], (parameter, value)


def is_refused(model, X, y):
    try:
        model.fit(X, y)
    except TypeError as error:
        return isinstance(error, ValueError)
    return False


@pytest.mark.parametrize("name", ["MLPClassifier", "MLPRegressor"])
def test_parameters_and_methods_begin_as_scikit_learns_do(name):
    ours, theirs = getattr(densa, name), getattr(neural_network, name)
    assert {method for method in dir(theirs()) if not method.startswith("_")} <= set(dir(ours()))
    for method in ("__init__", "fit", "partial_fit", "predict", "score"):
        found, wanted = (inspect.signature(getattr(cls, method)).parameters.values() for cls in (ours, theirs))
        for mine, reference in zip(list(found)[: len(wanted)], wanted, strict=True):
            assert (mine.name, mine.kind, mine.default) == (reference.name, reference.kind, reference.default)
    assert not hasattr(ours(solver="lbfgs"), "partial_fit")


def test_grid_search_in_worker_processes_scores_as_scikit_learn_does(problem):
    X, y, *classes = problem("strings")
    grid = {"mlpclassifier__alpha": [0.001, 30], "mlpclassifier__solver": ["sgd", "adam"]}
    ours, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), cls(8, tol=0.1, random_state=0)), grid, cv=2, n_jobs=n).fit(X, y)
        for cls, n in zip(classes, (2, 1), strict=True)
    )
    np.testing.assert_array_equal(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])


def test_weights_and_validation_rows_are_routed_through_a_pipeline(problem, assert_same_bits):
    X, y, *_ = problem("binary")
    weights, scaler = np.linspace(1, 3, 60), StandardScaler().fit(X[:60])
    model = MLPClassifier(max_iter=5, random_state=0, early_stopping=True)
    direct = clone(model).fit(scaler.transform(X[:60]), y[:60], weights, X_val=scaler.transform(X[60:]), y_val=y[60:])
    with sklearn.config_context(enable_metadata_routing=True):
        model.set_fit_request(sample_weight=True, X_val=True, y_val=True)
        steps = [("scale", StandardScaler().set_fit_request(sample_weight=False)), ("network", model)]
        Pipeline(steps, transform_input=["X_val"]).fit(
            X[:60], y[:60], sample_weight=weights, X_val=X[60:], y_val=y[60:]
        )
    assert_same_bits(model, direct)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_train_as_arrays_do_and_their_names_are_checked(problem, assert_same_bits, frame):
    X, y, *_ = problem("strings")
    columns = dict(zip("abcdefg", X.T, strict=True))
    model = MLPClassifier(max_iter=3, random_state=0, early_stopping=True)
    assert_same_bits(model.fit(frame(columns), pd.Series(y)), clone(model).fit(X, y))
    assert model.feature_names_in_.tolist() == list("abcdefg")
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame(dict(reversed(columns.items()))))
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.predict(X)
    assert "MLPClassifier" in model._repr_html_()
    assert not hasattr(model.fit(X, y), "feature_names_in_")


def test_a_clone_has_the_settings_and_nothing_fitted(problem):
    X, y, *_ = problem("binary")
    model = MLPClassifier(max_iter=2, dropout=0.1, class_weight={0: 2}, callbacks=[id]).fit(X, y)
    assert clone(model).get_params() == model.get_params()
    assert not hasattr(clone(model), "history_")


def test_removed_callbacks_do_not_stand_in_the_way_of_pickle(problem):
    X, y, *_ = problem("amount")
    model = MLPRegressor(max_iter=2, callbacks=[lambda model: None]).fit(X, y).set_params(callbacks=None)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


def test_a_subclass_can_add_a_checked_parameter(problem):
    class Scaled(MLPRegressor):
        _parameter_constraints = MLPRegressor._parameter_constraints | {"factor": [float]}

        def __init__(self, factor=1.0):
            super().__init__(max_iter=2)
            self.factor = factor

    X, y, *_ = problem("amount")
    assert Scaled().fit(X, y).n_iter_ == 2
    with pytest.raises(ValueError, match="'factor' parameter of Scaled"):
        Scaled("two").fit(X, y)


def test_the_convergence_warning_points_at_the_caller(problem):
    X, y, *_ = problem("amount")
    with pytest.warns(ConvergenceWarning, match=r"Maximum iterations \(2\) reached") as caught:
        MLPRegressor(max_iter=2).fit(X, y)
    assert caught[0].filename == __file__


def with_value(array, value):
    array = array.astype(type(value) if isinstance(value, float) else object)
    array[3] = value
    return array


def fitted(model, X, y, **settings):
    return model.set_params(**settings).fit(X, y)


CALLS = {
    "lists": lambda m, X, y: m.fit(X.tolist(), y.tolist()),
    "integer X": lambda m, X, y: m.fit((3 * X).astype(np.int16), y),
    "boolean X": lambda m, X, y: m.fit(X > 0, y),
    "float16 X": lambda m, X, y: m.fit(X.astype(np.float16), y),
    "big-endian X": lambda m, X, y: m.fit(X.astype(">f8"), y.astype(">i4")),
    "object X": lambda m, X, y: m.fit(X.astype(object), y),
    "text X": lambda m, X, y: m.fit(with_value(X, "tall"), y),
    "complex X": lambda m, X, y: m.fit(X + 1j, y),
    "matrix X": lambda m, X, y: m.fit(np.asmatrix(X), y),
    "1-D X": lambda m, X, y: m.fit(X[:, 0], y),
    "3-D X": lambda m, X, y: m.fit(X[:, :, None], y),
    "no rows": lambda m, X, y: m.fit(X[:0], y[:0]),
    "no columns": lambda m, X, y: m.fit(X[:, :0], y),
    "one row": lambda m, X, y: m.fit(X[:1], y[:1]),
    "CSC": lambda m, X, y: m.fit(sparse.csc_matrix(X), y),
    "COO of integers": lambda m, X, y: m.fit(sparse.coo_array(X.astype(int)), y),
    "empty CSR": lambda m, X, y: m.fit(sparse.csr_array(X.shape), y),
    "NaN in X": lambda m, X, y: m.fit(with_value(X, np.nan), y),
    "infinity in X": lambda m, X, y: m.fit(with_value(X, np.inf), y),
    "NaN in y": lambda m, X, y: m.fit(X, with_value(y, np.nan)),
    "infinity in y": lambda m, X, y: m.fit(X, with_value(y, np.inf)),
    "no y": lambda m, X, y: m.fit(X, None),
    "short y": lambda m, X, y: m.fit(X, y[1:]),
    "column y": lambda m, X, y: m.fit(X, y[:, None]),
    "3-D y": lambda m, X, y: m.fit(X, y[:, None, None]),
    "float y": lambda m, X, y: m.fit(X, y - 1.0),
    "fractional y": lambda m, X, y: m.fit(X, y + 0.5),
    "object y": lambda m, X, y: m.fit(X, y.astype(object)),
    "categorical y": lambda m, X, y: m.fit(X, pd.Series(y, dtype="category")),
    "nullable y": lambda m, X, y: m.fit(X, pd.Series(y, dtype="Int64")),
    "constant y": lambda m, X, y: m.fit(X, 0 * y + 7),
    "all y different": lambda m, X, y: m.fit(X, np.arange(len(y))),
    "two columns of classes": lambda m, X, y: m.fit(X, np.column_stack([y, y])),
    "two columns of flags": lambda m, X, y: m.fit(X, np.column_stack([y > 0, y > 1])),
    "one weight for all": lambda m, X, y: m.fit(X, y, 2.0),
    "short weights": lambda m, X, y: m.fit(X, y, [1, 2]),
    "zero weights": lambda m, X, y: m.fit(X, y, 0 * y),
    "NaN weight": lambda m, X, y: m.fit(X, y, with_value(y, np.nan)),
    "large batch": lambda m, X, y: fitted(m, X, y, batch_size=1000),
    "empty layer": lambda m, X, y: fitted(m, X, y, hidden_layer_sizes=(3, 0)),
    "negative rate": lambda m, X, y: fitted(m, X, y, learning_rate_init=-1),
    "NumPy settings": lambda m, X, y: fitted(m, X, y, max_iter=np.int8(3), alpha=np.float32(1), shuffle=np.False_),
    "one validation row": lambda m, X, y: fitted(m, X, y, early_stopping=True, validation_fraction=0.01),
    "lbfgs out of iterations": lambda m, X, y: fitted(m, X, y, solver="lbfgs", early_stopping=True),
    "lbfgs out of evaluations": lambda m, X, y: fitted(m, X, y, solver="lbfgs", max_iter=99, max_fun=2),
    "unfitted": lambda m, X, y: m,
    "other width": lambda m, X, y: m.fit(X[:, :2], y),
    "float32 model, float64 rows": lambda m, X, y: m.fit(X.astype(np.float32), y),
    "warm start, other width": lambda m, X, y: fitted(m, X, y, warm_start=True).fit(X[:, :2], y),
    "warm start, fewer classes": lambda m, X, y: fitted(m, X, y, warm_start=True).fit(X, y % 2),
    "partial_fit, new class": lambda m, X, y: m.fit(X, y).partial_fit(X, y + 1),
    "partial_fit, no classes": lambda m, X, y: m.partial_fit(X, y),
    "partial_fit, early stopping": lambda m, X, y: fitted(m, X, y, early_stopping=True).partial_fit(X, y),
    "partial_fit, new rate": lambda m, X, y: m.fit(X, y).set_params(learning_rate_init=1).partial_fit(X, y),
}


def outcome(call, cls, X, y):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = call(cls(hidden_layer_sizes=5, max_iter=3, random_state=0), X, y).predict(X)
        except (ValueError, TypeError) as error:
            return error, set()
    return result, {(warning.category, str(warning.message).split("\n\n")[0]) for warning in caught}


@pytest.mark.parametrize("name", ["MLPClassifier", "MLPRegressor"])
@pytest.mark.parametrize("case", CALLS)
def test_odd_calls_end_as_scikit_learns_do(problem, name, case):
    X, y, *_ = problem("multiclass")
    ours, our_warnings = outcome(CALLS[case], getattr(densa, name), X, y)
    theirs, their_warnings = outcome(CALLS[case], getattr(neural_network, name), X, y)
    assert our_warnings == their_warnings
    if isinstance(theirs, Exception):
        assert all(isinstance(ours, kind) for kind in type(theirs).__mro__ if "._" not in kind.__module__)
        assert re.split(r"\.\s|\.$|\n", str(theirs))[0] in str(ours)
    else:
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-6, strict=True)
