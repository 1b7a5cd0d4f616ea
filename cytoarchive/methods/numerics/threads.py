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
    """One pool a process: a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(CORES)


def parallel_map(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`work` on each item, in order. The caller works too, so calls may nest."""
    todo = list(items)
    results: dict[int, Result] = {}
    positions = iter(range(len(todo)))

    def drain() -> None:
        try:
            for position in positions:
                results[position] = work(todo[position])
        finally:
            for _ in positions:  # an error or Ctrl-C stops the other threads too
                pass

    helpers = [_pool(os.getpid()).submit(drain) for _ in range(min(CORES, len(todo)) - 1)]
    try:
        drain()
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return [results[position] for position in range(len(todo))]


def serial_blas() -> AbstractContextManager[Any]:
    """For use around `parallel_map`: idle BLAS threads spin, and would take its cores."""
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1, "blas")
