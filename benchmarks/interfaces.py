"""Time the other ways in against scikit-learn, and check that speed holds over a long run and on a busy machine."""

import subprocess
import sys
import time
import warnings
from dataclasses import replace
from functools import partial

import numpy as np
from peers import Workload, estimator, with_densa, with_sklearn
from sklearn import neural_network
from training import best_time
from workloads import NAMED, mnist, synthetic

import densa


def compare(name, make_run, n_calls=1):
    def repeated(run):
        return lambda: [run() for _ in range(n_calls)]

    ours, theirs = (best_time(repeated(make_run(m)), needs_warming=True)[1] / n_calls for m in (densa, neural_network))
    print(f"{theirs / ours:6.1f}x  {name}: densa {ours * 1e3:.3f} ms, scikit-learn {theirs * 1e3:.3f} ms", flush=True)


def predictions():
    digits, labels = mnist()
    for X, y, hidden in ((*synthetic(200_000, 16, 8), (64, 64)), (np.tile(digits[:50_000], (4, 1)), labels, (100,))):
        work = Workload("", X[:2000], y[:2000], hidden)
        for n_rows, n_calls in ((1, 2000), (200_000, 1)):

            def make_run(module, work=work, rows=X[:n_rows]):
                return partial(estimator(module, work).fit(work.X, work.y).predict_proba, rows)

            compare(f"predict_proba, {'-'.join(map(str, work.widths))}, {n_rows:,} rows", make_run, n_calls)


def streams():
    for (X, y), hidden in ((synthetic(32, 16, 8), (64, 64)), ((part[:256] for part in mnist()), (100,))):
        work = Workload("", X, y, hidden)

        def make_run(module, work=work):
            model = estimator(module, work).partial_fit(work.X, work.y, classes=np.unique(work.y))
            return partial(model.partial_fit, work.X, work.y)

        compare(f"partial_fit, {'-'.join(map(str, work.widths))}, {len(y)} rows", make_run, 50)


def fits():
    small = Workload("", *synthetic(16384, 16, 8), (64, 64), batch=64, epochs=3)
    iris, (digits, labels) = NAMED["iris"](), mnist()
    works = {
        "float64, 16-64-64-8": replace(small, X=small.X.astype(np.float64)),
        "regression, 16-64-64-1": replace(small, y=synthetic(16384, 16, 0)[1]),
        "L-BFGS, Iris 4-100-3": replace(iris, solver="lbfgs", epochs=50),
        "L-BFGS, 16-64-64-8": replace(small, solver="lbfgs", epochs=30),
        "L-BFGS, 10,000 MNIST 784-50-10": Workload("", digits[:10_000], labels[:10_000], (50,), "lbfgs", epochs=30),
    }
    for name, work in works.items():
        compare(f"fit, {name}", lambda module, work=work: (with_densa if module is densa else with_sklearn)(work))


def decay():
    """Half the columns are 0 after the first rows, so their moments decay for the whole run."""
    X, y = synthetic(20_000, 200, 4)
    X[100:, 100:] = 0
    work, ends = Workload("", X, y, (64,), epochs=40, alpha=0.0), []
    model = estimator(densa, work, callbacks=[lambda _: ends.append(time.perf_counter())], beta_2=0.9)
    model.partial_fit(X[:100], y[:100], classes=np.unique(y)).set_params(warm_start=True).fit(X[100:], y[100:])
    epochs = np.diff(ends[1:])
    print(f"Adam's last ten epochs take {np.median(epochs[-10:]) / np.median(epochs[:10]):.2f} of its first ten")


def switches():
    """The time just either side of each point where the engine changes its method. A cliff would show as a jump."""
    X, y = synthetic(16384, 256, 8)
    noise, few_rows = np.random.default_rng(0).random(X.shape), synthetic(100, 2000, 2)
    ladders = {
        "share of non-zero inputs": {
            share: Workload("", X * (noise < share), y, (64,)) for share in (0.05, 0.22, 0.26, 0.31, 0.35, 1)
        },
        "batch size": {size: Workload("", X, y, (64, 64), batch=size) for size in (5, 6, 128, 129, 191, 192)},
        "width": {width: Workload("", X, y, (width,)) for width in (7, 8, 9, 13, 14, 15, 16, 17)},
        "full-batch epochs on few rows": {
            count: Workload("", *few_rows, (16,), "sgd", 100, count) for count in (4, 8, 11, 16, 22, 32)
        },
    }
    for name, works in ladders.items():
        times = {key: best_time(with_densa(work), needs_warming=True, budget=0.1)[1] for key, work in works.items()}
        print(f"ms by {name}:", ", ".join(f"{key}: {seconds * 1e3:.1f}" for key, seconds in times.items()), flush=True)


def sharing():
    for name, n_fits in (("small", 60), ("mnist-relu", 10), ("wide", 15)):
        command = [sys.executable, __file__, name, str(n_fits)]
        pair = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) for _ in range(2)]
        for process in pair:
            process.stdout.readline()
        seconds = []
        for groups in ([pair[:1], pair[1:]], [pair]):
            start = time.perf_counter()
            for group in groups:
                for process in group:
                    print(file=process.stdin, flush=True)
                for process in group:
                    process.stdout.readline()
            seconds.append(time.perf_counter() - start)
        for process in pair:
            process.communicate()
        print(f"Two processes at once take {seconds[1] / seconds[0]:.2f} of their time in turn ({name})", flush=True)


def serve(name, n_fits):
    """Do some fits for each line of input."""
    run = with_densa(NAMED[name]())
    run()
    print(flush=True)
    for _ in sys.stdin:
        for _ in range(int(n_fits)):
            run()
        print(flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if len(sys.argv) == 3:
        serve(*sys.argv[1:])
    else:
        for part in (predictions, streams, fits, decay, switches, sharing):
            part()
