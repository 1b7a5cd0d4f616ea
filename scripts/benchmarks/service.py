"""The service on 1,000 simulated cases of 10,000 events."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import numpy as np

from benchmarks.large import archive_of, new_tubes, write_tubes
from benchmarks.tools import command, ratio, seconds
from tests.serving import Served, eventually

CLIENTS, ARRIVALS, EVENTS = 8, 1000, 10_000
QUERY = "select diagnosis, count(*) from case_cohort group by 1"


def latencies(served: Served, file: Path, busy: object) -> list[float]:
    """Each client asks again as soon as it has its answer, while `busy()`."""

    def client(n: int) -> list[float]:
        http, times = served.client(served.token), []
        asks = (
            lambda i: http.post("/api/lookup", files={"files": file.read_bytes()}),
            lambda i: http.get("/api/similar", params={"id": f"t{i * 37 % 1000}"}),
            lambda i: http.post("/api/sql", json={"query": QUERY}),
        )
        for i in count(n):
            if not busy():
                break
            start = time.perf_counter()
            asks[i % len(asks)](i).raise_for_status()
            times.append(time.perf_counter() - start)
        return times

    with ThreadPoolExecutor(CLIENTS) as pool:
        return [own for times in pool.map(client, range(CLIENTS)) for own in times]


def run(folder: Path) -> None:
    archive, inbox = archive_of(folder, 1000, EVENTS), folder / "inbox"
    inbox.mkdir()
    [large], small = new_tubes(folder, 1, 100_000, 10**6), new_tubes(folder, 6, EVENTS)
    write_tubes(folder / "coming", range(2000, 2000 + ARRIVALS), EVENTS).unlink()
    theirs = seconds(lambda: command("lookup", archive.path, large))
    with Served(archive.path, "--watch", inbox) as served:
        files = {"files": large.read_bytes()}
        ours = seconds(lambda: served.http.post("/api/lookup", files=files).raise_for_status())
        ratio("lookup of 100,000 events over HTTP", ours, "the command line", theirs)

        def arrival(file: Path) -> None:
            shutil.copy(file, inbox)
            eventually(lambda: served.http.get("/api/similar", params={"id": file.stem}).is_success)

        waits = [seconds(lambda file=file: arrival(file), 1) for file in small[1:]]
        print(f"A watched file has neighbours after {min(waits):.1f} to {max(waits):.1f} s")
        end = time.monotonic() + 30
        quiet = latencies(served, small[0], lambda: time.monotonic() < end)
        with ThreadPoolExecutor(1) as pool:

            def arrive() -> None:
                shutil.copytree(folder / "coming", inbox / "coming")
                time.sleep(3)
                eventually(
                    lambda: time.sleep(1) or not served.http.get("/api/watch").json()["waiting"],
                    3600,
                )

            start, arriving = time.monotonic(), pool.submit(arrive)
            loaded = latencies(served, small[0], lambda: not arriving.done())
            arriving.result()
    before, during = (np.percentile(times, 95) for times in (quiet, loaded))
    print(
        f"{CLIENTS} clients, 95th percentile: {before:.2f} s; while files arrive {during:.2f} s; "
        f"{during / before:.1f}x. {len(loaded)} answers in {time.monotonic() - start:.0f} s. "
        f"Arrived: {archive.info().samples - 1005} of {ARRIVALS}; "
        f"faults: {len(archive.verify().faults)}"
    )
