"""The cost of one more gate or sample, and the effect of the order in which samples arrive."""

from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.large import new_tubes
from benchmarks.tools import DATA, seconds
from cytoarchive import Archive
from cytoarchive.index.fitting import LANDMARKS

N_GATES, EVENTS = 20, 1000


def cost_of_gates(folder: Path) -> None:
    archive = Archive(folder)
    archive.add(DATA / "mrd", cases=DATA / "mrd" / "cases.csv")
    times = [
        seconds(partial(archive.gates.define, f"g{n}", f"CD19 > {100 * n}"), repeats=1)
        for n in range(N_GATES)
    ]
    print(
        f"The 2nd gate: {times[1]:.2f} s; the {N_GATES}th: {times[-1]:.2f} s; "
        f"{times[-1] / times[1]:.1f}x"
    )


def cost_of_a_sample(archive: Archive, files: list[Path]) -> None:
    """The index is fitted again up to LANDMARKS samples, and is extended after that."""
    added = 0
    for size in (LANDMARKS // 4, LANDMARKS, LANDMARKS + 2):
        archive.add(files[added : size - 1])
        time = seconds(partial(archive.add, files[size - 1]), repeats=1)
        print(f"Adding sample {size}: {time:.2f} s", flush=True)
        added = size


def drift(extended: Archive, fitted: Archive) -> None:
    """Compare an index just before its next fit with one that is fitted on the same samples."""
    query = "SELECT sample_id, neighbor_id, rank, divergence FROM neighbors"
    old, new = (
        {(row["sample_id"], row["neighbor_id"]): row for row in archive.sql(query).to_pylist()}
        for archive in (extended, fitted)
    )
    shared = old.keys() & new.keys()
    same_first = sum(old[pair]["rank"] == new[pair]["rank"] == 1 for pair in shared)
    changes = [abs(old[pair]["divergence"] / new[pair]["divergence"] - 1) for pair in shared]
    median, most = np.percentile(changes, [50, 95])
    print(
        f"Drift before the next fit: {len(shared) / len(new):.1%} of the 10 neighbours and "
        f"{same_first / fitted.info().samples:.1%} of the nearest are the same; divergences differ "
        f"by {median:.1%} (median) and {most:.1%} (95th percentile); "
        f"equal thresholds: {extended.thresholds() == fitted.thresholds()}"
    )


def run(folder: Path) -> None:
    cost_of_gates(folder / "mrd")
    files = new_tubes(folder, 2 * LANDMARKS - 1, EVENTS)
    extended, fitted = Archive(folder / "extended"), Archive(folder / "fitted")
    cost_of_a_sample(extended, files)
    extended.add(files[LANDMARKS + 2 :])
    fitted.add(files)
    drift(extended, fitted)
