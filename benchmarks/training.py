"""Time the whole public `fit` call against JAX, PyTorch and scikit-learn, side by side.

python benchmarks/training.py [NAME ...] [--random COUNT] [--peers JAX ...] [--json FILE]
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
from peers import CONTESTANTS
from workloads import NAMED, random_workload

SETTLE = 0.15  # seconds for the last contestant's threads to stop spinning
SAME_LOSS = 0.3  # peers shuffle differently, so only full-batch runs agree closely


def timed(run):
    start = time.perf_counter()
    result = run()
    return time.perf_counter() - start, result


def best_time(run, *, needs_warming, budget=1.0, most=7):
    """(first time, best time, result). Short runs are repeated, to the same budget for everyone."""
    time.sleep(SETTLE)
    first, result = timed(run)
    times = [] if needs_warming else [first]
    while not times or (len(times) < most and sum(times) < budget):
        times.append(timed(run)[0])
    return first, min(times), result


def race(work, peers):
    row = {"name": work.name, "target": work.target, "flops": work.flops, "seconds": {}, "cold": {}, "loss": {}}
    for name in ("densa", *peers):
        first, best, weights = best_time(CONTESTANTS[name](work), needs_warming=name in ("densa", "JAX"))
        row["cold"][name], row["seconds"][name], row["loss"][name] = first, best, work.final_loss(*weights)
    ours, start = row["loss"]["densa"], work.final_loss(*work.start)
    for name in peers:
        same_batches = name == "scikit-learn" or work.batch >= work.X.shape[0]
        allowed = (0.02 if same_batches else 0.1) * abs(start - ours) + (0.01 if same_batches else SAME_LOSS) * ours
        if not abs(row["loss"][name] - ours) <= allowed:
            raise SystemExit(f"{work.name}: {name} reached a loss of {row['loss'][name]}, and densa {ours}.")
    row["ratio"] = min((row["seconds"][name] for name in peers), default=np.nan) / row["seconds"]["densa"]
    return row


def show(row):
    times = "  ".join(f"{name} {seconds:.4f}" for name, seconds in row["seconds"].items())
    rate = row["flops"] / row["seconds"]["densa"] / 1e9
    print(f"{row['ratio']:6.2f}x (aim {row['target']})  {row['name']}:  {times}  [{rate:.0f} GFLOP/s]", flush=True)


def blas_rate():
    a = np.ones((3000, 3000), np.float32)
    return 2 * len(a) ** 3 / best_time(lambda: a @ a, needs_warming=True)[1] / 1e9


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"from: {', '.join(NAMED)}")
    parser.add_argument("--random", type=int, default=0, help="how many random shapes to time")
    parser.add_argument("--seed", type=int, default=0, help="of the first random shape")
    parser.add_argument("--peers", nargs="*", default=list(CONTESTANTS)[1:])
    parser.add_argument("--json", type=Path)
    options = parser.parse_args()
    results = {"named": [], "random": []}
    for name in options.names or ([] if options.random else NAMED):
        results["named"].append(race(NAMED[name](), options.peers))
        show(results["named"][-1])
    for seed in range(options.seed, options.seed + options.random):
        results["random"].append(race(random_workload(seed), options.peers))
        show(results["random"][-1])
    if ratios := [row["ratio"] for row in results["random"]]:
        print(f"Random shapes: geometric mean {np.exp(np.mean(np.log(ratios))):.2f}x, worst {min(ratios):.2f}x")
    if options.json:
        options.json.write_text(json.dumps(results | {"blas": blas_rate()}, indent=1))


if __name__ == "__main__":
    main()
