"""Run work that releases the GIL on every core."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """Return this process's pool. A forked child has none of its parent's threads."""
    return ThreadPoolExecutor(CORES)


def parallel_map(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Return `work` of each item, in order. The calling thread works too, so calls may nest."""
    todo = list(items)
    results: dict[int, Result] = {}
    positions = iter(range(len(todo)))

    def work_until_done() -> None:
        try:
            for position in positions:
                results[position] = work(todo[position])
        finally:
            for _ in positions:  # After an error or Ctrl-C, leave no work for other threads.
                pass

    helpers = [_pool(os.getpid()).submit(work_until_done) for _ in range(min(CORES, len(todo)) - 1)]
    try:
        work_until_done()
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return [results[position] for position in range(len(todo))]


def serial_blas() -> AbstractContextManager[Any]:
    """Limit BLAS to one thread around `parallel_map`, since idle BLAS threads keep cores busy."""
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1, "blas")
