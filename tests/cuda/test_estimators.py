"""`device="cuda"` as users meet it: estimators, recipes, sweeps, tuning, files, interruptions and refusals."""

import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from comparing import PATHS, planning
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_digits, load_iris

import densa
from densa.engine import training
from densa.engine.cuda import launcher
from densa.engine.cuda.device import Stream
from densa.errors import DeviceError, DeviceMemoryError, InputError

IRIS = load_iris(return_X_y=True)
X, y = (IRIS[0][::3] - 3).astype(np.float32), IRIS[1][::3]


def network(**settings):
    defaults = {"hidden_layer_sizes": (6,), "batch_size": 16, "max_iter": 3, "learning_rate_init": 0.01}
    return densa.MLPClassifier(**defaults | {"n_iter_no_change": None, "random_state": 0, "device": "cuda"} | settings)


def assert_same_weights(found, expected):
    for a, b in zip(found.coefs_ + found.intercepts_, expected.coefs_ + expected.intercepts_, strict=True):
        np.testing.assert_array_equal(a, b)


def run_python(code, *arguments, **environment):

    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, check=False)


def test_the_loss_curve_is_the_cpus_and_the_model_moves_between_devices(gpu, tmp_path):
    pixels, digits = load_digits(return_X_y=True)
    pixels, digits = pixels[:200].astype(np.float32) / 16, digits[:200]
    model = network(hidden_layer_sizes=(20, 20), batch_size=32, dropout=0.1).fit(pixels, digits)
    twin = clone(model).set_params(device="cpu").fit(pixels, digits)
    np.testing.assert_allclose(model.loss_curve_, twin.loss_curve_, rtol=1e-3)
    for trained, other in ((model, "cpu"), (twin, "cuda")):
        trained.save(tmp_path / "model.densa")
        loaded = densa.load(tmp_path / "model.densa").set_params(device=other)
        np.testing.assert_array_equal(loaded.predict_proba(pixels), trained.predict_proba(pixels))
        assert loaded.set_params(warm_start=True, max_iter=1).fit(pixels, digits).loss_ < trained.loss_


def test_partial_fit_carries_the_optimiser(gpu):
    models = [network(device=device) for device in ("cpu", "cuda")]
    for model in models:
        for _ in range(3):
            model.partial_fit(X, y, classes=[0, 1, 2])
    np.testing.assert_allclose(models[1].loss_curve_, models[0].loss_curve_, rtol=1e-4)


def test_callbacks_see_every_epochs_weights(gpu):
    def weights_by_epoch(device):
        seen = []
        network(device=device, max_iter=9, callbacks=[lambda m: seen.append(m.coefs_[0]) or len(seen) == 3]).fit(X, y)
        return seen

    np.testing.assert_allclose(weights_by_epoch("cuda"), weights_by_epoch("cpu"), atol=1e-5)


def test_a_thinned_log_is_the_cpus(gpu, monkeypatch):
    monkeypatch.setattr("densa.engine.history.MOST_STEPS", 4)
    found, expected = (network(device=device, max_iter=5).fit(X, y).history_ for device in ("cuda", "cpu"))
    assert len(found["batch_loss"]) < 20
    np.testing.assert_allclose(found["batch_loss"], expected["batch_loss"], rtol=1e-4)


@pytest.mark.parametrize("path", PATHS)
def test_a_run_stopped_within_an_epoch_resumes_to_the_same_bits(gpu, path, monkeypatch):
    def interrupt(model):
        pauses.append(model.n_iter_)
        if len(pauses) == 6:
            raise KeyboardInterrupt

    with planning(**PATHS[path]):
        model, pauses = network(dropout=0.2, early_stopping=True, batch_size=12), []
        whole = clone(model).fit(X, y)
        monkeypatch.setattr(training, "CHUNK_SECONDS", 0)
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, y, on_pause=interrupt)
        assert pauses == [0, 0, 0, 1, 1, 1]
        resumed = clone(model).fit(X, y, resume=model.get_state(resumable=True))
    assert_same_weights(resumed, whole)
    for name in ("loss", "val_loss", "gradient_norm", "batch_loss"):
        np.testing.assert_allclose(resumed.history_[name], whole.history_[name], rtol=1e-12)


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_during_a_launch_leaves_a_model_that_resumes(gpu, monkeypatch, ctrl_c):
    main, model = threading.get_ident(), network(max_iter=8)
    launch, whole = Stream.launch, clone(model).fit(X, y)

    def launch_and_interrupt(*arguments):
        signal.pthread_kill(main, signal.SIGINT)
        launch(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Stream, "launch", launch_and_interrupt)
        patch.setattr(training, "CHUNK_SECONDS", 0)
        model.fit(X, y)
    assert len(model.history_["batch_loss"]) == 1
    assert_same_weights(clone(model).fit(X, y, resume=model.get_state(resumable=True)), whole)


def test_max_time_ends_the_run(gpu):
    assert 0 < network(max_iter=10**7, max_time=0.2).fit(X, y).n_iter_ < 10**7


# Many networks.


@pytest.fixture
def patient(monkeypatch):
    """Hold every fit's first time chunk until `n` fits are on the device, however slowly their threads start."""

    def wait_for(n):
        everyone, counting = threading.Barrier(n), launcher.Launcher.counting

        @contextmanager
        def counting_everyone(*arguments):
            with counting(*arguments):
                everyone.wait(30)
                yield

        monkeypatch.setattr(launcher.Launcher, "counting", counting_everyone)
        monkeypatch.setattr(launcher, "PATIENCE", 30)

    return wait_for


def test_different_networks_share_a_launch_and_the_data_and_train_as_they_would_alone(emulator, patient):
    models = [
        network(hidden_layer_sizes=(9, 5), activation="tanh", learning_rate="cosine"),
        network(hidden_layer_sizes=(), solver="sgd", batch_size=50, max_iter=2),
        network(dropout=0.5, max_iter=9, n_iter_no_change=1, tol=9.0),
    ]

    def on_pause(_):
        n_copies.append([data.n_users for data in launcher.the_launcher().memory.data.values()])

    with planning(SOLO_WORK=4000, BLOCK_WORK=1024):
        alone, n_copies = [clone(model).fit(X, y) for model in models], []
        emulator.launches.clear()
        patient(3)
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(lambda model: model.fit(X, y, on_pause=on_pause), models))
    assert emulator.launches[0][1] > 3
    assert n_copies[0] == [3]
    for model, expected in zip(models, alone, strict=True):
        assert_same_weights(model, expected)
    assert [model.n_iter_ for model in models] == [3, 2, 3]


def test_a_sweep_runs_side_by_side_and_gives_the_cpus_table(gpu, patient, request):
    grid = {
        "learning_rate_init": [0.003, 0.01, 0.03],
        "activation": ["relu", "tanh"],
        "hidden_layer_sizes": [4, (5, 3)],
    }
    expected = densa.sweep(network(device="cpu", max_iter=2), grid, X, y).table
    patient(12)
    found = densa.sweep(network(max_iter=2), grid, X, y, n_jobs=1).table
    np.testing.assert_allclose(found["train_loss"], expected["train_loss"], rtol=1e-3)
    if "emulator" in request.fixturenames:
        assert max(n_blocks for _, n_blocks in request.getfixturevalue("emulator").launches) >= 6


@pytest.mark.parametrize(
    ("wishes", "teams"),
    [
        ([(1, 1), (1, 3)], [1, 3]),
        ([(1, 3), (1, 3), (2, 3)], [1, 1, 2]),
        ([(2, 3)] * 4, [2] * 4),
        ([(1, 5)] * 2, [3, 3]),
    ],
)
def test_spare_processors_go_to_the_networks_that_have_work_for_them(emulator, wishes, teams):
    served, plans = launcher.the_launcher(), [SimpleNamespace(least_blocks=a, most_blocks=b) for a, b in wishes]
    with ExitStack() as fits:
        for plan in plans:
            fits.enter_context(served.counting(plan))
        assert [served.team_size(plan) for plan in plans] == teams


def test_a_fit_that_waits_for_its_turn_still_pauses(emulator, monkeypatch):
    def leave(model):
        steps.append(len(model.history_["batch_loss"]))
        absent.close()

    served, steps, expected = launcher.the_launcher(), [], network().fit(X, y)
    monkeypatch.setattr(launcher, "PATIENCE", 30)
    monkeypatch.setattr(launcher, "MOST_WAIT", 0.01)
    with ExitStack() as absent:
        absent.enter_context(served.counting(SimpleNamespace(least_blocks=1, most_blocks=1)))
        assert_same_weights(network().fit(X, y, on_pause=leave), expected)
    assert steps[0] == 0


def _recipe_data(kind):
    if kind == "table":
        return pd.DataFrame(X).add_prefix("x").assign(colour=np.array(["red", "blue"])[np.arange(len(y)) % 2]), y
    if kind == "image":
        digits = load_digits(n_class=3)
        return (digits.images[:45] * 15).astype(np.uint8), digits.target[:45]
    rng, words = np.random.default_rng(0), np.array([f"{a}{b}word" for a in "abcdef" for b in "abcdefghij"])
    return [" ".join(rng.choice(words[10 * label : 10 * label + 40], 12)) for label in y], y


@pytest.mark.parametrize("kind", ["table", "image", "text"])
def test_the_recipes_give_the_cpus_model(gpu, kind):
    data, labels = _recipe_data(kind)
    settings = {"max_iter": 2, "n_folds": 2, "hidden_layer_sizes": (16,)}
    found, expected = (densa.AutoClassifier(**settings, device=device).fit(data, labels) for device in ("cuda", "cpu"))
    assert {member.device for member in found.networks_} == {"cuda"}
    assert found.settings_["sparse_input"] == (kind == "text")
    np.testing.assert_allclose(found.history_["loss"], expected.history_["loss"], rtol=1e-3)
    np.testing.assert_allclose(found.predict_proba(data), expected.predict_proba(data), atol=5e-3)


def test_tune(gpu):
    settings = {"max_iter": 1, "n_folds": 2, "hidden_layer_sizes": (4,), "batch_size": 32}
    model = densa.tune(X, y, time_limit=600, max_trials=3, device="cuda", **settings)
    assert len(model.trials_) == 3
    assert {member.device for member in model.networks_} == {"cuda"}


def test_the_command(emulator, tmp_path, capsys):
    from densa.cli import main

    options = ["--plain", "--hidden", "4", "--epochs", "2", "--device", "cuda", "--out", str(tmp_path / "model.densa")]
    assert main(["train", "sample:iris", *options, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["task"] == "classification"
    assert emulator.launches


# Refusals.


def test_lbfgs_is_refused_by_name():
    with pytest.raises(InputError, match="solver='lbfgs' can't run on device='cuda'"):
        network(solver="lbfgs").fit(X, y)


def test_sparse_input_to_huge_layers_is_refused_by_name(gpu):
    with pytest.raises(InputError, match="layers of 9000, 3 units on sparse input"):
        network(hidden_layer_sizes=9000).fit(sparse.csr_array(X), y)


def test_no_gpu_is_an_error_and_not_a_switch_to_the_cpu(tmp_path):
    code = "from densa.cli import main; raise SystemExit(main())"
    arguments = ["train", "sample:iris", "--device", "cuda", "--out", str(tmp_path / "model.densa")]
    result = run_python(code, *arguments, CUDA_VISIBLE_DEVICES="")
    assert result.returncode == 2
    assert "found no GPU" in result.stderr
    assert "Traceback" not in result.stderr
    assert not list(tmp_path.glob("*.densa"))


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr("densa.engine.devices.find_spec", lambda name: None)
    with pytest.raises(DeviceError, match=r"pip install 'densa\[cuda\]'"):
        densa.sweep(network(), {"alpha": [0.0, 0.1]}, X, y)


def test_training_on_the_cpu_imports_nothing_of_cuda():
    code = """if True:
        import sys, numpy as np, densa
        densa.MLPRegressor(max_iter=1, n_iter_no_change=None).fit(np.eye(2, dtype="f4"), [0, 1])
        print([name for name in sys.modules if "cuda." in name or ".cuda" in name])"""
    assert run_python(code).stdout.strip() == "[]"


@pytest.fixture
def free_bytes(emulator, monkeypatch):
    network(max_iter=1).fit(X, y)
    in_use = sum(emulator.machine.allocations.values())
    return lambda n_bytes: monkeypatch.setattr(emulator, "most_bytes", in_use + n_bytes)


def test_too_little_memory_is_an_error_that_gives_the_sizes(free_bytes):
    free_bytes(2**20)
    model = network()
    with pytest.raises(DeviceMemoryError, match=r"need 6\.\d MiB on the GPU, but the emulated GPU has 1\.0 MiB free"):
        model.fit(np.zeros((1500, 1000), np.float32), np.arange(1500) % 3)
    assert not hasattr(model, "coefs_")


def test_fits_that_do_not_fit_together_take_turns(emulator, free_bytes, monkeypatch):
    # Each has 0.2 MB of data of its own, of which it trains on a few rows.
    copies = [densa.engine.rows.Rows(np.tile(X, (250, 1)), np.arange(len(X))) for _ in range(3)]
    before = dict(emulator.machine.allocations)
    free_bytes(800_000)
    with ThreadPoolExecutor(3) as pool:
        models = list(pool.map(lambda rows: network().fit(rows, y), copies))
    assert {n_blocks for _, n_blocks in emulator.launches} == {1}
    assert_same_weights(models[0], models[2])
    assert emulator.machine.allocations == before


def test_a_failed_launch_is_reported_and_stops_a_sweep(emulator, monkeypatch):
    monkeypatch.setattr(type(emulator), "_cuLaunchKernel", lambda *_: emulator.CUresult.CUDA_ERROR_LAUNCH_FAILED)
    with pytest.raises(DeviceError, match="cuLaunchKernel returned CUDA_ERROR_LAUNCH_FAILED"):
        densa.sweep(network(), {"alpha": [0.0, 0.1]}, X, y)
