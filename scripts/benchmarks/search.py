"""Probable diagnoses, "no close match", batch correction and `find`."""

import shutil
import subprocess
import sys
from pathlib import Path

import flowkit
import numpy as np

from benchmarks import cohorts
from benchmarks.tools import DATA, command, ratio, seconds, sheet
from cytoarchive import Archive, from_array, read_fcs

PHENOTYPE = "CD19+ CD10+ CD45dim"


def diagnoses(folder: Path) -> None:
    archive = cohorts.several_diagnoses(folder / "several", np.random.default_rng(11))
    found = archive.evaluate()
    print(f"Right: {found.vote_accuracy:.3f}; calibration error: {found.calibration_error:.3f}")
    for name in cohorts.SIZES:
        left = archive.sql("SELECT sample_id FROM cohort WHERE diagnosis = ?", [name])[
            0
        ].to_pylist()
        rest = Archive(shutil.copytree(archive.path, folder / name))
        rest.remove(samples=left)
        files = (folder / "several" / f"{id}.fcs" for id in left)
        flagged = np.mean([not rest.lookup(file).close_match for file in files])
        others = rest.evaluate().no_close_match
        print(f"No close match without {name}: {flagged:.0%} of it, {others:.1%} of the others")


def hospitals(folder: Path, whole: Archive) -> None:
    def same_hospital() -> str:
        return f"{whole.evaluate('hospital').accuracy:.2f}"

    before = same_hospital()
    whole.batch.correct("hospital")
    print(f"Nearest from the same hospital: {before}; corrected, {same_hospital()}")
    others, rows = {}, sheet("ball")
    (folder / "first").mkdir()
    for row in rows:
        [tube] = read_fcs(DATA / "ball" / row["file"])
        names = whole.sql("FROM channels WHERE sample_id = ?", [row["file"][:-4]])[
            "name"
        ].to_pylist()
        path = folder / "first" / f"{row['file'][:-4]}.csv"
        np.savetxt(path, tube.values[::2], "%.6g", ",", header=",".join(names), comments="")
        others[path.stem] = from_array(tube.values[1::2], names), row["hospital"]
    listed = [(f"{id}.csv", hospital) for id, (_, hospital) in others.items()]
    halves = cohorts.archived(folder / "first", listed, "hospital", transform="none")
    halves.batch.correct("hospital")
    for told in (True, False):
        found = sum(
            halves.lookup(half, k=1, batch=hospital if told else None).neighbors[0].sample_id == id
            for id, (half, hospital) in others.items()
        )
        print(f"Halves that find each other, hospital {'given' if told else 'guessed'}: {found}")


def find(archive: Archive) -> None:
    found = archive.find(PHENOTYPE, min_percent=0)
    cuts = {row["marker"]: row for row in archive.thresholds()}

    def with_flowkit() -> dict[str, int]:
        counts = {}
        for file in sorted((DATA / "ball").glob("*.fcs")):
            sample = flowkit.Sample(file)
            events = sample.get_events(source="raw").T.astype(float)
            cd19, cd10, cd45 = (
                events[sample.pns_labels.index(m)] for m in ("CD19", "CD10", "CD45")
            )
            inside = (cd19 >= cuts["CD19"]["positive_from"]) & (
                cd10 >= cuts["CD10"]["positive_from"]
            )
            inside &= (cd45 >= cuts["CD45"]["positive_from"]) & (cd45 < cuts["CD45"]["dim_to"])
            counts[file.stem] = int(inside.sum())
        return counts

    same = with_flowkit() == {hit.sample_id: hit.count for hit in found.hits}
    print(f"find gives FlowKit's counts: {same}")
    theirs = seconds(with_flowkit, 3)
    ratio("find, Python", seconds(lambda: archive.find(PHENOTYPE)), "FlowKit", theirs)
    ours = seconds(lambda: command("find", archive.path, PHENOTYPE), 3)
    start = seconds(lambda: subprocess.run([sys.executable, "-c", "import flowkit"], check=True), 3)
    ratio("find, whole process", ours, "FlowKit, with its import", theirs + start)


def run(folder: Path) -> None:
    archive = Archive(folder / "ball")
    archive.add(DATA / "ball", cases=DATA / "ball" / "cases.csv", transform="none")
    find(archive)
    hospitals(folder, archive)
    diagnoses(folder)
