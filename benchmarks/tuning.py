"""Compare `densa.tune` with the default on the twelve tables. Each table gets the time that RealMLP-TD took on it.

python benchmarks/tuning.py [TABLE ...] [--scale FACTOR] [--hold-out] [--seed N] [--json FILE]

The error is the share of wrong labels, or the RMSE. At a scale of 1 the tables take about 9 minutes in all.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
from sklearn.model_selection import train_test_split
from workloads import data_path

import densa

AIM = 0.98
ESTIMATORS = {"classification": "AutoClassifier", "regression": "AutoRegressor"}


def rows_of(name, target, *, hold_out):
    train = densa.read(data_path(f"tables/{name}_train.csv"), target)
    if hold_out:
        return train_test_split(train.X, train.y, test_size=0.25, random_state=0)
    test = densa.read(data_path(f"tables/{name}_test.csv"), target)
    return train.X, test.X, train.y, test.y


def error_of(y, predictions, task):
    if task == "classification":
        return float(np.mean(predictions != y))
    return float(np.sqrt(np.mean(np.square(predictions - y))))


def compare(name, about, options):
    X, X_test, y, y_test = rows_of(name, about["target"], hold_out=options.hold_out)
    task, limit = about["task"], about["realmlp_td"]["fit_seconds"] * options.scale
    default = getattr(densa, ESTIMATORS[task])(random_state=options.seed).fit(X, y)
    started = time.perf_counter()
    tuned = densa.tune(X, y, time_limit=limit, task=task, random_state=options.seed)
    return {
        "name": name,
        "limit": limit,
        "seconds": time.perf_counter() - started,
        "default": error_of(y_test, default.predict(X_test), task),
        "tuned": error_of(y_test, tuned.predict(X_test), task),
        "reported": error_of(tuned.validation_.y, tuned.validation_.predictions, task),
        **tuned.metadata_["tuning"],
    }


def mean_ratio(rows, numerator, denominator):
    return float(np.exp(np.mean([np.log(row[numerator] / row[denominator]) for row in rows])))


def main():
    tables = json.loads(data_path("tables/peers.json").read_text())
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help=f"from: {', '.join(tables)}")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies each time limit")
    parser.add_argument(
        "--hold-out", action="store_true", help="score on a quarter of the training file, to develop on"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--json", type=Path)
    options, rows = parser.parse_args(), []
    for name in options.names or tables:
        rows.append(row := compare(name, tables[name], options))
        print(
            f"{name:11} {row['tuned'] / row['default']:.3f}  default {row['default']:.5g}  tuned {row['tuned']:.5g}  "
            f"reported {row['reported']:.5g}  {row['n_trials']} trials ({row['n_pruned']} pruned) "
            f"in {row['seconds']:.1f} of {row['limit']:.1f} s",
            flush=True,
        )
    print(f"Tuned over default error, geometric mean: {mean_ratio(rows, 'tuned', 'default'):.3f} (aim {AIM})")
    print(f"Reported over test error, geometric mean: {mean_ratio(rows, 'reported', 'tuned'):.3f}")
    print(f"Time over limit, largest: {max(row['seconds'] / row['limit'] for row in rows):.3f}")
    if options.json:
        options.json.write_text(json.dumps(rows, indent=1))


if __name__ == "__main__":
    main()
