"""On a machine with an NVIDIA GPU: run the tests that need one, then time densa against JAX and PyTorch.

python benchmarks/gpu.py [NAME ...] [--no-tests] [--json FILE]

The name `estimators` times densa's own callers on the GPU against the same machine's CPU. `--rehearse` runs a small
version of each race on the CPU, to check that the contestants do the same work.
"""

import argparse
import gc
import json
import os
import subprocess
import sys
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
from gpu_peers import CONTESTANTS, Race
from peers import Workload
from training import best_time, timed
from workloads import mnist, synthetic

import densa
from densa.engine.devices import DEVICES
from densa.errors import DeviceError

TESTS = Path(__file__).parents[1] / "tests" / "cuda"
SAME_LOSS = 0.02  # of the fall in the loss; rounding sends long runs on different paths

# The data, the hidden layers, the batch, the numbers of networks, the epochs, and the ratio that densa aims for.
NAMED = {
    "small": (lambda: synthetic(16384, 16, 8), (64, 64), 32, (1, 128, 1024), 50, 2),
    "mnist": (mnist, (50, 50), 32, (1, 128, 1024), 10, 2),
    "mnist-wide": (mnist, (1024, 1024), 256, (1,), 20, 1),
    # No threshold was tuned on these.
    "narrow": (lambda: synthetic(8000, 30, 3), (40,), 16, (200,), 30, 2),
    "deep": (lambda: synthetic(32000, 100, 5), (96, 96, 96), 64, (1, 24), 20, 2),
    "broad": (lambda: synthetic(32000, 300, 20), (256,), 200, (12,), 30, 2),
}


def races(names, *, rehearsing):
    for name in (name for name in names if name != "estimators"):
        load, hidden, batch, counts, epochs, target = NAMED[name]
        X, y = load()
        n_rows = 4 * batch if rehearsing else len(y) // batch * batch
        for count in sorted({min(count, 3) for count in counts}) if rehearsing else counts:
            yield Race(X[:n_rows], y[:n_rows], hidden, batch, count, 2 if rehearsing else epochs), target


def time_contestants(race, device):
    """For each: the seconds of the whole run and of one epoch's run, and the losses of its first and last networks."""
    loss_of, rows = Workload("", race.X, race.y, race.hidden).final_loss, {}
    for name, contestant in CONTESTANTS.items():
        run = contestant(race, device)
        _, brief, _ = best_time(lambda run=run: run(1), needs_warming=True, budget=0.5, most=3)
        _, whole, ends = best_time(lambda run=run: run(race.epochs), needs_warming=False, budget=2.0, most=3)
        rows[name] = {"seconds": whole, "one_epoch_seconds": brief, "losses": [loss_of(*weights) for weights in ends]}
        del run
        gc.collect()
    start = loss_of(*([part[0] for part in parts] for parts in race.starts))
    ours = np.array(rows["densa"]["losses"])
    for name, row in rows.items():
        if not (np.abs(row["losses"] - ours) <= SAME_LOSS * (start - ours)).all():
            raise SystemExit(f"{name} reached losses of {row['losses']}, and densa {ours}, from {start}.")
    return rows


def summarise(race, target, rows):
    """`ratio` is for whole runs. `step_ratio` leaves out what doesn't grow with the epochs."""
    n_steps = (race.epochs - 1) * len(race.y) // race.batch
    for row in rows.values():
        row["step_microseconds"] = 1e6 * (row["seconds"] - row["one_epoch_seconds"]) / n_steps

    def ratio(measure):
        return min(row[measure] for name, row in rows.items() if name != "densa") / rows["densa"][measure]

    name = f"{race.n_networks:,} x {'-'.join(map(str, race.widths))}, batch {race.batch}, {race.epochs} epochs"
    result = {"name": name, "target": target, "ratio": ratio("seconds"), "step_ratio": ratio("step_microseconds")}
    print(f"{name}: {result['ratio']:.2f}x (aim {target}); {result['step_ratio']:.2f}x for each further step")
    for contestant, row in rows.items():
        print(f"    {contestant:14} {row['seconds']:9.3f} s {row['step_microseconds']:9.1f} us a step", flush=True)
    return result | {"contestants": rows}


def time_estimators():
    """The seconds of each call on each device, with every core of the CPU in use."""
    (X, y), (pixels, digits) = synthetic(20000, 30, 4), mnist()
    images = np.rint(255 * pixels).astype(np.uint8).reshape(-1, 28, 28)
    grid = {"learning_rate_init": [3e-4, 1e-3, 3e-3, 1e-2], "hidden_layer_sizes": [32, 64, (64, 64), (128, 64)]}

    def sweep(device, X, y, epochs):
        network = densa.MLPClassifier(batch_size=32, max_iter=epochs, n_iter_no_change=None, device=device)
        return densa.sweep(network, grid, X, y, repeats=8)

    calls = {
        "AutoClassifier, 20,000 x 30 table": lambda device: densa.AutoClassifier(device=device).fit(X, y),
        "AutoClassifier, MNIST": lambda device: densa.AutoClassifier(device=device).fit(images, digits),
        "sweep of 128, 20,000 x 30 table, 50 epochs": lambda device: sweep(device, X, y, 50),
        "sweep of 128, MNIST, 5 epochs": lambda device: sweep(device, pixels, digits, 5),
    }
    for device in DEVICES:
        densa.AutoClassifier(max_iter=1, device=device).fit(X[:500], y[:500])
    for name, call in calls.items():
        seconds = {device: timed(partial(call, device))[0] for device in DEVICES}
        print(f"{name}: {seconds['cpu']:.2f} s on the CPU, {seconds['cuda']:.2f} s on the GPU", flush=True)
        yield {"name": name, "seconds": seconds}


def device_name():
    from densa.engine.cuda.launcher import the_launcher

    try:
        return the_launcher().device.name
    except DeviceError as error:
        raise SystemExit(str(error)) from None


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=[*NAMED, "estimators"], help="by default: %(default)s")
    parser.add_argument("--no-tests", action="store_true")
    parser.add_argument("--rehearse", action="store_true")
    parser.add_argument("--json", type=Path)
    options = parser.parse_args()
    # Otherwise JAX takes three quarters of the GPU's memory for itself.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if options.rehearse:
        for race, _ in races(options.names, rehearsing=True):
            losses = {name: row["losses"] for name, row in time_contestants(race, "cpu").items()}
            print(race.n_networks, race.widths, {name: np.round(pair, 5).tolist() for name, pair in losses.items()})
        return
    versions = {"densa": densa.__version__} | {name: version(name) for name in ("numba-cuda", "jax", "torch")}
    results = {"device": device_name(), "versions": versions, "races": []}
    print(results["device"], versions, flush=True)
    if not options.no_tests and subprocess.call([sys.executable, "-m", "pytest", TESTS, "-k", "real_device"]):
        raise SystemExit("The tests failed on this GPU, so nothing was timed.")
    for race, target in races(options.names, rehearsing=False):
        results["races"].append(summarise(race, target, time_contestants(race, "cuda")))
    if "estimators" in options.names:
        results["estimators"] = list(time_estimators())
    if options.json:
        options.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
