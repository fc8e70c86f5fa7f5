"""The loop around the kernels: threads, shuffles, schedules and the log."""

import numpy as np
import pytest
from reference import problem, train, trained_weights

from densa.engine import history
from densa.engine.cpu import autotuner, threads, workspace
from densa.engine.network import TrainingSettings
from densa.engine.training import Training


@pytest.mark.parametrize(
    ("widths", "batch_size", "storage"),
    [
        ((40, 64, 64, 8), 64, {}),
        ((30, 50, 1), 1000, {}),
        ((784, 50, 10), 32, {"density": 0.15}),
        ((500, 70, 3), 100, {"density": 0.05, "csr": True}),
        ((60, 70, 3), 1000, {"density": 0.1, "csr": True}),
        ((60, 70, 3), 2011, {"density": 0.1, "csr": True}),
        ((300, 70, 3), 120, {}),
        ((16, 200, 100, 3), 300, {}),
        ((100, 70, 3), 400, {"density": 0.15}),
    ],
)
@pytest.mark.parametrize("long_step", [workspace.LONG_STEP_CYCLES, 1], ids=["as planned", "every step long"])
def test_the_number_of_threads_never_changes_a_bit(widths, batch_size, storage, long_step, monkeypatch):
    monkeypatch.setattr(workspace, "LONG_STEP_CYCLES", long_step)
    monkeypatch.setattr(threads, "CYCLES_PER_THREAD", 1)
    monkeypatch.setattr(threads, "THREAD_START_CYCLES", 1)
    network, weights, examples = problem(widths, 2011, loss="binary", dtype=np.float32, **storage)
    options = {"solver": "adam", "batch_size": batch_size, "epochs": 4, "dropout": 0.2, "alpha": 0.01}
    runs = [train(network, weights, examples, examples[np.arange(333)], n_jobs=n, **options) for n in (1, 2, 3, 7)]
    assert [run._trainer._n_threads for run in runs] == [1, 2, 3, 7]
    for run in runs[1:]:
        np.testing.assert_array_equal(trained_weights(run), trained_weights(runs[0]))
        np.testing.assert_equal(run.history(), runs[0].history())


def test_pausing_after_every_round_changes_nothing(monkeypatch):
    case = problem((3, 5, 2), 140_000, dtype=np.float32)
    options = {"solver": "adam", "batch_size": 70_000, "epochs": 2, "dropout": 0.1}
    whole = train(*case, case[2], **options)
    monkeypatch.setattr(autotuner.Autotuner, "next", lambda self, seconds: (False, 1))
    paused = train(*case, case[2], **options)
    np.testing.assert_array_equal(trained_weights(paused), trained_weights(whole))
    np.testing.assert_equal(paused.history(), whole.history())


@pytest.mark.parametrize("n_rows", [1, 2, 3, 127, 128, 129, 623, 625, 5000])
def test_shuffles_are_numpys(n_rows):
    network, weights, examples = problem((2, 2), n_rows)
    ours, numpys, order = np.random.RandomState(n_rows), np.random.RandomState(n_rows), np.arange(n_rows)
    run = Training(network, TrainingSettings("sgd", batch_size=1, epochs=7), weights, examples, None, ours)
    run.run(lambda: None)
    for _ in range(7):
        numpys.shuffle(order)
    np.testing.assert_array_equal(run._trainer.order, order)
    assert ours.random() == numpys.random()


@pytest.mark.parametrize("schedule", ["cosine", "one_cycle"])
def test_schedules_follow_their_formulas(schedule):
    run = train(*problem((2, 2), 4), solver="adam", batch_size=4, epochs=40, rate=0.1, schedule=schedule)
    done = np.arange(40) / 40
    expected = 0.5 + 0.5 * np.cos(np.pi * done)
    if schedule == "one_cycle":
        expected = np.where(done < 0.25, 0.04 + 0.96 * done / 0.25, 0.5 + 0.5 * np.cos(np.pi * (done - 0.25) / 0.75))
    np.testing.assert_allclose(run.history()["learning_rate"], 0.1 * expected, rtol=1e-12)


def test_fading_decay_follows_its_formula():
    network, weights, examples = problem((2, 2), 4)
    examples.X.data[:, 0] = 0
    run = train(network, weights, examples, solver="sgd", batch_size=4, epochs=40, rate=0.1, weight_decay=1, fade=True)
    done = np.arange(40) / 40
    strength = np.where(done > 0.5, 0.5 + 0.5 * np.cos(np.pi * (2 * done - 1)), 1)
    np.testing.assert_allclose(run.read("parameters")[0].coefs[0][0], weights.coefs[0][0] * np.prod(1 - 0.1 * strength))


def test_a_long_runs_step_losses_are_averaged_in_pairs(monkeypatch):
    case, options = problem((2, 2), 7), {"solver": "sgd", "batch_size": 1, "epochs": 1501}
    every = train(*case, **options).history()["batch_loss"]
    monkeypatch.setattr(history, "MOST_STEPS", 100)
    thinned = train(*case, **options).history()
    assert 50 < len(thinned["batch_loss"]) <= 102
    assert len(thinned["loss"]) == 1501
    expected = [part.mean() for part in np.split(every, thinned["batch_step"][:-1])]
    np.testing.assert_allclose(thinned["batch_loss"], expected)


def test_denormals_are_flushed_inside_and_only_inside():
    network, weights, examples = problem((2, 2), 4, dtype=np.float32)
    examples.X.data[1:, 0] = 0
    run = Training(
        network,
        TrainingSettings("adam", 1, 1, shuffle=False),
        weights,
        examples[np.arange(1)],
        None,
        np.random.RandomState(0),
    )
    run.run(lambda: None)
    weights, carried = run.result("parameters")
    assert (carried["moments"][0].coefs[0][0] != 0).all()
    idle = Training(
        network,
        TrainingSettings("adam", 1, 400),
        weights,
        examples[np.arange(1, 4)],
        None,
        np.random.RandomState(0),
        carried,
    )
    idle.run(lambda: None)
    left = np.abs(idle.read("first_moments")[0].coefs[0][0])
    assert ((left == 0) | (left >= np.finfo(np.float32).tiny)).all()
    assert np.float32(1e-38) * np.float32(0.01) > 0


def test_the_autotuner_keeps_whichever_way_is_faster():
    for team_speed, expected in ((3e6, True), (3e5, False)):
        tuner, seconds_by_way = autotuner.Autotuner(1e5, races=True), {True: 0.0, False: 0.0}
        for _ in range(50):
            together, n_rows = tuner.next(0.05)
            seconds = n_rows / (team_speed if together else 1e6)
            tuner.record(together, n_rows, seconds)
            seconds_by_way[together] += seconds
        assert seconds_by_way[expected] > 0.98 * sum(seconds_by_way.values())
