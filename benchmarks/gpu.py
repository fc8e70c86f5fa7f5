"""On a machine with an NVIDIA card: run the tests that need one, then time densa against JAX and PyTorch.

python benchmarks/gpu.py [NAME ...] [--no-tests] [--json FILE]

`--rehearse` runs a small version of each race on the CPU, to check that the contestants do the same work.
"""

import argparse
import gc
import json
import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
from gpu_peers import CONTESTANTS, Race
from peers import Workload
from training import best_time
from workloads import mnist, synthetic

TESTS = Path(__file__).parents[1] / "tests" / "cuda"
SAME_LOSS = 0.02  # of the fall in the loss; rounding sends long runs on different paths

# The data, the hidden layers, the batch, the numbers of networks, the epochs, and the ratio that densa aims for.
NAMED = {
    "small": (lambda: synthetic(16384, 16, 8), (64, 64), 32, (1, 128, 1024), 50, 2),
    "mnist": (mnist, (50, 50), 32, (1, 128, 1024), 10, 2),
    "mnist-wide": (mnist, (1024, 1024), 256, (1,), 20, 1),
}


def races(names, *, rehearsing):
    for name in names:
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
        _, brief, _ = best_time(lambda run=run: run(1), needs_warming=True, most=3)
        _, whole, ends = best_time(lambda run=run: run(race.epochs), needs_warming=True, most=3)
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


def card_name():
    from densa.engine.cuda.launcher import the_launcher
    from densa.errors import DeviceError

    try:
        return the_launcher().card.name
    except DeviceError as error:
        raise SystemExit(str(error)) from None


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help=f"from: {', '.join(NAMED)}")
    parser.add_argument("--no-tests", action="store_true")
    parser.add_argument("--rehearse", action="store_true")
    parser.add_argument("--json", type=Path)
    options = parser.parse_args()
    # Otherwise JAX takes three quarters of the card's memory for itself.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if options.rehearse:
        for race, _ in races(options.names or NAMED, rehearsing=True):
            losses = {name: row["losses"] for name, row in time_contestants(race, "cpu").items()}
            print(race.n_networks, race.widths, {name: np.round(pair, 5).tolist() for name, pair in losses.items()})
        return
    versions = {name: version(name) for name in ("densa", "numba-cuda", "jax", "torch")}
    results = {"card": card_name(), "versions": versions, "races": []}
    print(results["card"], versions, flush=True)
    if not options.no_tests and subprocess.call([sys.executable, "-m", "pytest", TESTS, "-k", "real_card"]):
        raise SystemExit("The tests failed on this card, so nothing was timed.")
    for race, target in races(options.names or NAMED, rehearsing=False):
        results["races"].append(summarise(race, target, time_contestants(race, "cuda")))
        if options.json:
            options.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
