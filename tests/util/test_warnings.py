import re
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import densa
from densa._util.messages import filtering, silenced
from densa.errors import DataWarning


def test_silencing_one_thread_leaves_drift_warnings_on_in_another():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2))).add_prefix("x")
    model = densa.AutoClassifier(hidden_layer_sizes=(4,), max_iter=1, n_folds=2).fit(X, X["x0"] > 0)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()  # Some Pythons hand a new thread its starter's context.
        with silenced(DataWarning):
            model.predict(X + 100)
            assert isinstance(pool.submit(model.predict, X + 100).exception(), DataWarning)


def test_no_module_swaps_the_warning_filters():
    swaps, sources = re.compile("catch_warnings|filterwarnings|simplefilter"), Path(densa.__file__).parent.rglob("*.py")
    assert not [path for path in sources if swaps.search(path.read_text("utf-8"))]


def test_filters_that_overlap_take_out_only_themselves():
    before, first, second = (
        list(warnings.filters),
        filtering("ignore", UserWarning, "a"),
        filtering("ignore", Warning, "b"),
    )
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    warnings.warn("b", stacklevel=1)
    with pytest.raises(UserWarning):
        warnings.warn("a", stacklevel=1)
    second.__exit__(None, None, None)
    assert warnings.filters == before
