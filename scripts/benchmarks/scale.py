"""Search among 10,000 simulated tubes of 2,000 events."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.large import archive_of, new_tubes
from benchmarks.tools import command, ratio, seconds
from cytoarchive import Archive

EVENTS = 2_000


def timed(archive: Archive, file: Path, exact: bool) -> tuple[float, set[str]]:
    start = time.perf_counter()
    found = archive.lookup(file, exact=exact, reasons=False)
    return time.perf_counter() - start, {neighbor.sample_id for neighbor in found.neighbors}


def run(folder: Path) -> None:
    archive, new = archive_of(folder, 10_000, EVENTS), new_tubes(folder, 21, EVENTS)
    archive.lookup(first := new.pop())
    quick, exact = ([timed(archive, file, exact) for file in new] for exact in (False, True))
    found = sum(len(ours & all_) for (_, ours), (_, all_) in zip(quick, exact, strict=True))
    print(f"Default search found {found} of the {10 * len(new)} exact top 10")
    ours, theirs = (float(np.median([own for own, _ in runs])) for runs in (quick, exact))
    ratio("lookup, Python", ours, "exact", theirs)
    ours, theirs = (
        seconds(lambda m=m: command("lookup", archive.path, first, *m), 2)
        for m in ([], ["--exact"])
    )
    ratio("lookup, whole process", ours, "--exact", theirs)
    with ThreadPoolExecutor(1) as pool:
        start, waits = time.perf_counter(), []
        refit = pool.submit(command, "reindex", archive.path)
        while not refit.done():
            waits.append(timed(archive, first, False)[0])
            time.sleep(0.5)
        refit.result()
    print(f"reindex: {time.perf_counter() - start:.0f} s; slowest lookup: {max(waits):.1f} s")
