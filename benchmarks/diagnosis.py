"""How often `densa.diagnose` names a planted fault, and whether its advice helps.

python benchmarks/diagnosis.py [--development] [--seeds SEED ...] [--data NAME ...] [--misses]

It needs DENSA_DATA. By default it runs on data sets and seeds that the rules were not written against.
"""

import argparse
import sys
from pathlib import Path

import pandas as pd

import densa
from densa.analysis.diagnosis import VERDICTS

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "analysis"))
from planted_data import DEVELOPMENT, FRESH
from planted_faults import cases, gain_from

HELPED = 0.01


def outcome(case):
    """The advice is followed for every faulty run that gets a setting to change, even where the verdict is wrong."""
    diagnosis = densa.diagnose(case.model)
    is_followed = case.label != "healthy" and diagnosis.change
    return {
        "case": str(case),
        "task": "classification" if case.trial.data.is_classification else "regression",
        "planted": case.label,
        "verdict": diagnosis.verdict,
        "change": diagnosis.change,
        "gain": gain_from(case, diagnosis.change) if is_followed else None,
    }


def summarise(table):
    right, healthy = table.verdict == table.planted, table.planted == "healthy"
    print(pd.crosstab(table.planted, table.verdict).reindex(index=VERDICTS, columns=VERDICTS, fill_value=0).to_string())
    print(f"\nRight: {right.sum()} of {len(table)} ({right.mean():.1%})")
    for task, rows in right.groupby(table.task):
        print(f"  {task}: {rows.sum()} of {len(rows)} ({rows.mean():.1%})")
    print(f"Faults named: {right[~healthy].sum()} of {(~healthy).sum()} ({right[~healthy].mean():.1%})")
    print(f"Healthy runs flagged: {(~right[healthy]).sum()} of {healthy.sum()} ({1 - right[healthy].mean():.1%})")
    gains = table.dropna(subset="gain").astype({"gain": float}).groupby("planted").gain
    print("\nAfter following the advice, by the gain in test skill:")
    better, worse = (lambda gain: (gain > HELPED).sum()), (lambda gain: (gain < -HELPED).sum())
    print(gains.agg(runs="size", better=better, worse=worse, median="median").round(2).to_string())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--development", action="store_true", help="use the data sets that the rules were written on")
    parser.add_argument("--seeds", type=int, nargs="+", default=[100])
    parser.add_argument("--data", nargs="+", choices=DEVELOPMENT + FRESH)
    parser.add_argument("--misses", action="store_true", help="list wrong verdicts, and advice that didn't help")
    arguments = parser.parse_args()
    names = arguments.data or (DEVELOPMENT if arguments.development else FRESH)
    table = pd.DataFrame(outcome(case) for seed in arguments.seeds for name in names for case in cases(name, seed))
    summarise(table)
    if arguments.misses:
        missed = (table.verdict != table.planted) | (table.gain.astype(float) <= HELPED)
        print(table[missed].drop(columns=["task", "planted"]).to_string(index=False))


if __name__ == "__main__":
    main()
