"""Timing and printing, for all the benchmarks."""

import csv
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"


def seconds(work: Callable[[], object], repeats: int = 5) -> float:
    """The best of several runs, which leaves out compilation and cold caches."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def command(*arguments: object) -> str:
    """The command line, as a whole process."""
    words = [sys.executable, "-m", "cytoarchive", *map(str, arguments)]
    return subprocess.run(words, check=True, capture_output=True, text=True).stdout


def ratio(what: str, ours: float, peer: str, theirs: float) -> None:
    print(f"{what}: {ours:.3g} s; {peer} {theirs:.3g} s; {theirs / ours:.1f}x", flush=True)


def sheet(name: str) -> list[dict[str, str]]:
    with (DATA / name / "cases.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))
