"""What `verbose` and `progress` show."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from densa.engine.maths import control


def print_epochs(epochs: dict[str, list[float]], n_before: int, run: control.Control) -> None:
    """Print scikit-learn's lines for some epochs, the last of which is the run's latest."""
    for i, loss in enumerate(epochs["loss"]):
        print(f"Iteration {n_before + i + 1}, loss = {loss:.8f}")
        if run.monitor:
            print(f"Validation score: {epochs['val_score'][i]:f}")
        if not epochs["stalled"][i]:
            continue
        rate, is_adaptive = epochs["learning_rate"][i], run.schedule == control.ADAPTIVE
        if is_adaptive and rate > control.SMALLEST_ADAPTIVE_RATE:
            action = f"Setting learning rate to {rate / 5:f}"
        else:
            action = "Learning rate too small. Stopping." if is_adaptive else "Stopping."
        watched = ("Training loss", "Validation score", "Validation loss")[run.monitor]
        print(
            f"{watched} did not improve more than tol={run.tol:f} for {run.patience:.0f} consecutive epochs. {action}"
        )


@contextmanager
def progress_bar(*, enabled: bool) -> Iterator[Callable[[float], None]]:
    """Yields a function to call with the fraction of the run that is done."""
    if not enabled:
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import Progress

    # Rich sends prints to its own console to keep them above the bar, which would take them out of a pipe.
    with Progress(console=Console(stderr=True), redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task("Training", total=1.0)
        yield lambda done: bar.update(task, completed=done)
        bar.update(task, completed=1.0)
