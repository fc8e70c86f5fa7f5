"""Turning a request to stop into one exception, so that work is saved and temporary files are removed."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

GRACE_SECONDS = 10.0  # to save and tidy up, after which another signal interrupts that too
_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


class Terminated(SystemExit):
    """SIGTERM or SIGHUP has arrived. Uncaught, it ends the process with the status that a shell gives that signal."""


@contextmanager
def stopping_gracefully() -> Iterator[None]:
    """Raise `KeyboardInterrupt` or `Terminated` on the first signal, and drop those that follow at once.

    A signal that the program handles or ignores is left to it, and so is every signal off the main thread.
    """
    raised_at = -math.inf

    def stop(number: int, frame: object) -> None:
        nonlocal raised_at
        if time.monotonic() > raised_at + GRACE_SECONDS:
            raised_at = time.monotonic()
            raise KeyboardInterrupt if number == signal.SIGINT else Terminated(128 + number)

    with ExitStack() as restoring:
        for number in _SIGNALS if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler):
                restoring.callback(signal.signal, number, signal.signal(number, stop))
        yield
