import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

from densa import AutoRegressor, InputError, sweep
from densa.cli import main
from densa.search.sweeping import cluster

GRID = {"learning_rate_init": [*np.geomspace(1e-3, 0.1, 10).tolist(), -1], "scale": ["none", "standard"]}


def same(first, second, X):
    pd.testing.assert_frame_equal(first.table, second.table, check_exact=True)
    np.testing.assert_array_equal(first.best_model.predict(X), second.best_model.predict(X))


@pytest.mark.parametrize("kind", ["threads", "processes"])
def test_any_executor_gives_the_local_table(rings, houses, small, kind):
    auto, grid = AutoRegressor(hidden_layer_sizes=(8,), max_iter=5, n_folds=2), {"solver": ["sgd", "adam"]}
    spawn = multiprocessing.get_context("spawn")
    with ThreadPoolExecutor(2) if kind == "threads" else ProcessPoolExecutor(1, spawn) as pool:
        same(sweep(small, GRID, *rings, executor=pool), sweep(small, GRID, *rings), rings[0])
        same(sweep(auto, grid, *houses, executor=pool), sweep(auto, grid, *houses), houses[0])


def test_an_error_cancels_the_runs_that_have_not_begun(rings, small, trainings):
    def fail(_):
        raise ZeroDivisionError

    with ThreadPoolExecutor(1) as pool, pytest.raises(ZeroDivisionError):
        sweep(small.set_params(callbacks=[fail]), {"alpha": range(200)}, *rings, executor=pool)
    assert len(trainings) < 200


def local_cluster(n_workers):
    private = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": private, "silence_logs": 50}
    return LocalCluster(n_workers=n_workers, threads_per_worker=1, **options)


def shipments(scheduler):
    return [name for name in (*scheduler.worker_plugins, *scheduler.plugins) if "densa" in name]


@pytest.fixture(scope="module")
def client():
    with local_cluster(2) as local, Client(local) as connected:
        yield connected


def make_witness(folder, test_process):
    """A callback that travels with the data. It notes each arrival, and kills the first worker to reach one rate."""
    fatal_rate = GRID["learning_rate_init"][5]

    class Witness:
        def __init__(self):
            self.folder = folder

        def __setstate__(self, state):
            self.__dict__ = state
            with (folder / "arrivals").open("a") as file:
                file.write(f"{os.getpid()}\n")

        def __call__(self, model):
            if os.getpid() != test_process and model.learning_rate_init == fatal_rate and model.n_iter_ == 5:
                with suppress(FileExistsError):
                    (folder / "killed").touch(exist_ok=False)
                    os.kill(os.getpid(), signal.SIGKILL)

    return Witness()


def test_the_command_gives_the_local_table_on_a_cluster(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    command = ["sweep", "sample:iris", "--plain", "--grid", "lr=0.01,0.1,1e5", "--repeats", "2", "--table"]
    assert main([*command, "here.csv"]) == main([*command, "there.csv", "--dask", client.scheduler.address]) == 0
    assert (tmp_path / "here.csv").read_text() == (tmp_path / "there.csv").read_text()


def test_a_worker_dies_and_each_gets_the_data_once(client, rings, small, tmp_path):
    workers = set(client.run(os.getpid).values())
    small.set_params(callbacks=[make_witness(tmp_path, os.getpid())])
    found = sweep(small, GRID, *rings, repeats=2, executor=client.get_executor())
    assert (tmp_path / "killed").exists()
    same(found, sweep(small, GRID, *rings, repeats=2), rings[0])
    arrivals = Counter(map(int, (tmp_path / "arrivals").read_text().split()))
    assert [arrivals[worker] for worker in workers] == [1, 1]
    assert not shipments(client.cluster.scheduler)


def test_a_worker_with_another_version_is_named(client, rings, small, monkeypatch):
    monkeypatch.setattr("densa.__version__", "99.0")
    with pytest.raises(InputError, match=r"worker \d has densa \d.*needs 99\.0"):
        sweep(small, {"alpha": [0]}, *rings, executor=client)


def test_a_sweep_says_that_it_waits_for_workers_and_leaves_no_data_if_killed(tmp_path):
    with local_cluster(0) as local:
        command = ["sweep", "sample:iris", "--plain", "--grid", "lr=0.1", "--dask", local.scheduler_address]
        with subprocess.Popen([sys.executable, "-m", "densa", *command], stderr=subprocess.PIPE, cwd=tmp_path) as child:
            assert any(b"has no workers" in line for line in child.stderr)
            held = shipments(local.scheduler)
            child.kill()
        deadline = time.monotonic() + 20
        while shipments(local.scheduler) and time.monotonic() < deadline:
            time.sleep(0.01)
        assert (len(held), shipments(local.scheduler)) == (2, [])


def test_an_address_with_no_scheduler_is_named(rings, small, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match=r"Can't reach a Dask scheduler at tcp://127\.0\.0\.1"):
            sweep(small, GRID, *rings, executor=f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
