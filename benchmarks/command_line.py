"""Time the command as a user meets it: a fresh process each time, with Python's and Numba's caches warm.

Run with: python benchmarks/command_line.py [--repeats N] [--rows N]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def run(arguments: list[str], folder: str) -> tuple[float, float]:
    """Seconds, and peak memory in MiB."""
    # An installed package has its bytecode, so let the first run write it.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    started = time.perf_counter()
    child = subprocess.Popen(
        [sys.executable, *arguments], cwd=folder, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        sys.exit(f"python {' '.join(arguments)} ended with status {child.returncode}")
    return time.perf_counter() - started, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def write_flowers(path: Path, n_rows: int) -> None:
    with path.open("w") as file:
        file.write("id,sepal_length,sepal_width,petal_length,petal_width\n")
        file.writelines(
            f"{i},{5 + i % 23 / 10:.1f},{2 + i % 19 / 10:.1f},{1 + i % 53 / 10:.1f},1.2\n" for i in range(n_rows)
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--rows", type=int, default=1_000_000, help="of the longer file to predict; 0 for none")
    options = parser.parse_args()
    sizes = [options.rows // 10, options.rows] if options.rows else []
    commands = ["--help", "train sample:iris --out iris.densa", "info iris.densa"]
    commands += [f"predict iris.densa {n_rows}.csv --out predictions.csv" for n_rows in sizes]
    with tempfile.TemporaryDirectory() as folder:
        for n_rows in sizes:
            write_flowers(Path(folder, f"{n_rows}.csv"), n_rows)
        run(["-m", "densa", *commands[1].split()], folder)
        print(f"{'command':<64}{'median s':>9}{'best s':>8}{'peak MiB':>10}")
        for command in commands:
            seconds, peaks = zip(
                *(run(["-m", "densa", *command.split()], folder) for _ in range(options.repeats)), strict=True
            )
            print(f"{'densa ' + command:<64}{statistics.median(seconds):>9.2f}{min(seconds):>8.2f}{max(peaks):>10.0f}")


if __name__ == "__main__":
    main()
