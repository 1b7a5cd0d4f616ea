"""The KL matrix and search, on the 150 B-ALL samples."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.stats import gaussian_kde

from benchmarks.tools import DATA, command, ratio, seconds
from cytoarchive import Archive, read_fcs
from cytoarchive.methods.fine.density import Density, Space, pooled_sd
from cytoarchive.methods.fine.divergence import divergence_matrix
from cytoarchive.methods.fine.sketch import sketch


def matrix(events: list[NDArray]) -> None:
    sketches = [sketch(values, 0) for values in events]
    space = Space(pooled_sd(sketches), 1.0)
    ours = seconds(lambda: divergence_matrix([Density(s, space) for s in sketches]), 3)

    def some_rows() -> None:
        points = np.vstack([s.held_out.points for s in sketches]).T
        for s in sketches[:3]:
            np.log(gaussian_kde(s.centres.points.T, 1.0, s.centres.weights).pdf(points) + 1e-300)

    ratio("KL matrix", ours, "SciPy, the same sums (3 rows, scaled)", seconds(some_rows, 2) * 50)


def lookup(archive: Archive, files: list[Path], events: list[NDArray]) -> None:
    def with_scipy() -> None:
        own = gaussian_kde(events[0][:2000].T)
        for other in events[:50]:
            own.pdf(other[-1000:].T)
            gaussian_kde(other[:2000].T).pdf(events[0][-1000:].T)

    theirs = seconds(with_scipy, 2) * 3
    ratio(
        "lookup, whole process",
        seconds(lambda: command("lookup", archive.path, files[0])),
        "SciPy",
        theirs,
    )
    ratio("lookup, Python", seconds(lambda: archive.lookup(files[0])), "SciPy", theirs)
    query = "select hospital, count(*) from case_cohort group by 1"
    print(f"--help, whole process: {seconds(lambda: command('--help')):.2f} s")
    print(f"sql, whole process: {seconds(lambda: command('sql', archive.path, query)):.2f} s")


def recall(folder: Path, files: list[Path]) -> None:
    found = 0
    for fold in range(5):
        archive, left_out = Archive(folder / str(fold)), files[fold::5]
        archive.add([file for file in files if file not in left_out], transform="none")
        for file in left_out:
            quick, exact = (archive.lookup(file, exact=exact).neighbors for exact in (False, True))
            found += len({n.sample_id for n in quick} & {n.sample_id for n in exact})
    print(f"Default search, each sample left out: {found} of the {10 * len(files)} exact top 10")


def run(folder: Path) -> None:
    files = sorted((DATA / "ball").glob("*.fcs"))
    events = [read_fcs(file)[0].values for file in files]
    matrix(events)
    archive = Archive(folder / "all")
    archive.add(files, cases=DATA / "ball" / "cases.csv", transform="none")
    lookup(archive, files, events)
    recall(folder, files)
