"""From 10,000 to 100,000 simulated tubes of 400 events. Building them takes about an hour."""

import subprocess
import sys
import time
from pathlib import Path

from benchmarks.large import archive_of, new_tubes

EVENTS = 400
MEASURED = """
import atexit, sys
from cytoarchive.cli import main
atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
main()
"""


def measured(*arguments: object) -> tuple[float, float]:
    """A whole process's seconds and peak megabytes."""
    start = time.perf_counter()
    words = [sys.executable, "-c", MEASURED, *map(str, arguments)]
    printed = subprocess.run(words, check=True, capture_output=True, text=True).stdout
    return time.perf_counter() - start, int(printed.split()[-1]) / 1024


def run(folder: Path) -> None:
    archives = [archive_of(folder, count, EVENTS) for count in (10_000, 100_000)]
    new = new_tubes(folder, 3, EVENTS, first=int(time.time()))
    jobs = {
        "lookup": [("lookup", file) for file in new],
        "add one": [("add", file) for file in new],
        "count by diagnosis": [("sql", "select diagnosis, count(*) from case_cohort group by 1")]
        * 2,
        "one sample's events": [("sql", "select avg(CD19) from events where sample_id = 't5'")] * 2,
        "one row of kl_matrix": [
            ("sql", "select min(estimate) from kl_matrix where sample_id = 't5'")
        ],
    }
    for name, runs in jobs.items():
        (few, _), (many, peak) = (
            min(measured(verb, archive.path, what) for verb, what in runs) for archive in archives
        )
        print(f"{name}: {few:.2f} s and {many:.2f} s, {many / few:.1f}x; {peak:.0f} MB", flush=True)
    for part in ("catalog.duckdb", "sketches"):
        paths = (archives[-1].path / part, *archives[-1].path.glob(f"{part}/*/*"))
        print(f"{part}: {sum(path.stat().st_size for path in paths) / 1e6:,.0f} MB")
