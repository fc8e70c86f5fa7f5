"""Spreading work that releases the GIL, as Pillow, NumPy and Arrow do, over the cores."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_map(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`work` of each item, in order. An error or Ctrl-C cancels the items that have not begun."""
    if len(items) < 2:
        return [work(item) for item in items]
    from joblib import cpu_count

    with ThreadPoolExecutor(cpu_count()) as pool:
        return list(pool.map(work, items))
