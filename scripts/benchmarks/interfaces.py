"""Each feature through each interface, on 30 and on 1,000 simulated tubes of 10,000 events.

Python and HTTP are beside a peer's function; the command line is beside its whole process.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks import peers
from benchmarks.large import archive_of, new_tubes
from benchmarks.tools import command, seconds
from cytoarchive import Archive
from tests.serving import Served

EVENTS = 10_000
PHENOTYPE = "CD19+ CD10+ CD45dim"
AGGREGATE = "select diagnosis, avg(CD19) from events join cohort using (sample_id) group by 1"
Work = Callable[[Path], object]  # given an empty folder


def features(archive: Archive, served: Served, tubes: Path, file: Path) -> dict[str, tuple]:
    """Each with its peer, and then in Python, as a command, and over HTTP."""

    def get(route: str, **query: str) -> Work:
        return lambda _: served.http.get(f"/api/{route}", params=query).raise_for_status()

    def post(route: str, **body: object) -> Work:
        return lambda _: served.http.post(f"/api/{route}", **body).raise_for_status()

    def run(verb: str, *words: object) -> Work:
        """`@name` is a new path."""
        return lambda out: command(
            verb, archive.path, *(str(w).replace("@", f"{out}/") for w in words)
        )

    def upload(out: Path) -> float:
        files = [("files", (path.name, path.read_bytes())) for path in tubes.rglob("*.fcs")]
        with Served(out / "new") as empty:
            return seconds(
                lambda: empty.http.post("/api/add?wait=600", files=files).raise_for_status(), 1
            )

    return {
        "add": (
            "add",
            lambda out: Archive(out).add(tubes),
            lambda out: command("add", out, tubes),
            upload,
        ),
        "lookup": (
            "lookup",
            lambda _: archive.lookup(file),
            run("lookup", file),
            post("lookup", files={"files": file.read_bytes()}),
        ),
        "similar": (
            "lookup",
            lambda _: archive.similar("t1"),
            run("similar", "t1"),
            get("similar", id="t1"),
        ),
        "find": (
            "find",
            lambda _: archive.find(PHENOTYPE),
            run("find", PHENOTYPE),
            get("find", phenotype=PHENOTYPE),
        ),
        "sql over events": (
            "aggregate",
            lambda _: archive.sql(AGGREGATE),
            run("sql", AGGREGATE),
            post("sql", json={"query": AGGREGATE}),
        ),
        "evaluate": ("evaluate", lambda _: archive.evaluate(), run("evaluate")),
        "map": (
            "draw_map",
            lambda out: archive.map(out / "m.png"),
            run("map", "-o", "@m.png"),
            get("map"),
        ),
        "report": (
            "report",
            lambda out: archive.report(output=out / "r.html"),
            run("report", "-o", "@r.html"),
            post("report", json={"format": "html"}),
        ),
        "export": ("export", lambda out: archive.export(out), run("export", "-o", "@new")),
        "verify": ("verify", lambda _: archive.verify(), run("verify")),
        "backup": ("backup", lambda out: archive.backup(out), run("backup", "@new")),
    }


def timed(work: Work) -> float:
    """The better of two runs, unless the first is long. Work that times itself is believed."""
    times = []
    while len(times) < 2 and sum(times) < 5:
        with tempfile.TemporaryDirectory() as folder:
            results = []
            whole = seconds(lambda: results.append(work(Path(folder))), 1)  # noqa: B023
        times.append(results[0] if isinstance(results[0], float) else whole)
    return min(times)


def compare(folder: Path, count: int, file: Path) -> None:
    archive, tubes = archive_of(folder, count, EVENTS), folder / f"tubes-{count}"
    print(f"\n| {count:,} tubes | Python | Command line | HTTP |\n|---|---|---|---|")
    with Served(archive.path) as served:
        for name, (peer, *ways) in features(archive, served, tubes, file).items():
            script = [sys.executable, peers.__file__, peer, tubes]
            function = timed(lambda out, peer=peer: getattr(peers, peer)(tubes, out, file))
            process = timed(
                lambda out, script=script: subprocess.run([*script, out, file], check=True)
            )
            pairs = zip(map(timed, ways), (function, process, function), strict=False)
            cells = [f"{ours:.2g} s, {theirs / ours:.2g}×" for ours, theirs in pairs]
            print(f"| {name} | {' | '.join([*cells, ''][:3])} |", flush=True)


def run(folder: Path) -> None:
    [file] = new_tubes(folder, 1, EVENTS)
    for count in (30, 1000):
        compare(folder, count, file)
