import subprocess
import sys
import threading
import time

import numpy as np
import pandas as pd
import pytest

import densa
from densa._util import threads
from densa._util.messages import argument, arguments_spelt
from densa._util.threads import WorkerPool, count_cores, limited_to, thread_map
from densa.encoding.table import TableEncoder


def test_results_keep_their_order_and_the_earliest_error_is_raised():
    assert thread_map(lambda n: time.sleep(n % 3 / 1000) or n * n, range(40), 4) == [n * n for n in range(40)]

    def fail(n):
        started.append(n)
        time.sleep(0.05 * (n == 0))
        raise ValueError(n)

    started = []
    with pytest.raises(ValueError, match=r"^0$"):
        thread_map(fail, range(100), 2)
    assert len(started) <= 2


def test_idle_workers_wait_for_the_work_that_other_work_leads_to():
    together, queue = threading.Barrier(3), []
    queue.append(lambda: time.sleep(0.02) or queue.extend([lambda: together.wait(20)] * 3))
    WorkerPool(3).run(lambda: queue.pop() if queue else None)
    assert not queue
    assert not together.broken


def test_an_interrupt_ends_the_work_under_way_before_it_is_raised():
    pool, ended, began = WorkerPool(2), [], threading.Barrier(3)

    def work():
        try:
            began.wait(20)
            while True:
                pool.check()
                time.sleep(0.001)
        finally:
            ended.append(1)

    def interrupt():
        began.wait(20)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        pool.run(lambda: work, interrupt)
    assert ended == [1, 1]


def test_cores_follow_joblib_and_the_enclosing_limit(monkeypatch):
    monkeypatch.setattr(threads, "_usable_cores", lambda _: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert [count_cores(n) for n in (None, -1, -3, -20, 3)] == [8, 8, 6, 1, 3]
    with limited_to(2), limited_to(None):
        assert (count_cores(), count_cores(5), threads.has_all_cores()) == (2, 5, False)
    with limited_to(8):
        assert threads.has_all_cores()
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert count_cores() == 3


def test_workers_spell_arguments_as_their_caller_does():
    assert [argument("sheet"), argument("task", "regression")] == ["sheet", "task='regression'"]
    with arguments_spelt(lambda name, value: {"sheet": "--sheet"}.get(name)):
        assert thread_map(argument, ["sheet", "X_val"], 2) == ["--sheet", "X_val"]


LATE = """
import threading, densa
def late():
    threading.main_thread().join()
    data = densa.read("long.csv", target="y")
    model = densa.AutoClassifier(hidden_layer_sizes=(8,), max_iter=1, n_folds=2).fit(data.X[:500], data.y[:500])
    print(len(model.predict(data.X)))
threading.Thread(target=late).start()
"""


def test_a_thread_that_outlives_the_main_one_can_read_fit_and_predict(tmp_path):
    X = np.random.default_rng(0).normal(size=(50_000, 4))
    pd.DataFrame(X).add_prefix("x").assign(y=X[:, 0] > 0).to_csv(tmp_path / "long.csv", index=False)
    assert subprocess.check_output([sys.executable, "-c", LATE], text=True, cwd=tmp_path).strip() == "50000"


def test_n_jobs_limits_the_encoding_in_a_fit_a_prediction_and_a_sweep(monkeypatch):
    def noting(method):
        return lambda *arguments, **options: counts.append(count_cores()) or method(*arguments, **options)

    counts, X = [], pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2))).add_prefix("x")
    monkeypatch.setattr(threads, "_usable_cores", lambda _: 8)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    for name in ("fit_transform", "transform"):
        monkeypatch.setattr(TableEncoder, name, noting(getattr(TableEncoder, name)))
    model = densa.AutoClassifier(hidden_layer_sizes=(4,), max_iter=1, n_folds=2)
    densa.sweep(model, {"dropout": [0]}, X, X["x0"] > 0, n_jobs=1)
    model.set_params(n_jobs=1).fit(X, X["x0"] > 0).predict(X)
    assert len(counts) >= 3
    assert set(counts) == {1}
