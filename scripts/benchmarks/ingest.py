"""Reading and adding simulated raw files."""

import shutil
import subprocess
import sys
from datetime import date
from pathlib import Path

import flowio
import numpy as np

from benchmarks.tools import command, ratio, seconds
from cytoarchive import read_fcs
from cytoarchive.formats.fcs_writer import write_fcs
from cytoarchive.methods.cytometry.channels import Channel
from cytoarchive.simulation import marrow
from cytoarchive.simulation.cytometer import Cytometer

FLOWKIT_LOOP = """
import sys, pathlib, flowkit
for path in sorted(pathlib.Path(sys.argv[1]).glob("*.fcs")):
    sample = flowkit.Sample(str(path))
    sample.apply_compensation(sample.metadata["spillover"])
    sample.apply_transform(flowkit.transforms.{transform})
    frame = sample.as_dataframe(source="xform")
    frame.columns = sample.pnn_labels
    frame.to_parquet(pathlib.Path(sys.argv[2], path.stem + ".parquet"))
"""
TRANSFORMS = {
    "logicle": "LogicleTransform(262144, 0.5, 4.5, 0)",
    "arcsinh": "AsinhTransform(262144, 4, 0)",
}
PEAK = """
import sys, cytoarchive
cytoarchive.Archive(sys.argv[1]).add(sys.argv[2])
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def write_tubes(folder: Path, count: int, n_events: int) -> Path:
    """Ten-colour tubes: the simulated marrow's four stains, and six that follow them loosely."""
    folder.mkdir()
    rng = np.random.default_rng(count)
    markers = (*marrow.MARKERS, "CD20", "CD34", "CD58", "CD66c", "CD81", "CD123")
    for n in range(count):
        cells, _ = marrow.case([marrow.B_ALL, marrow.HEMATOGONES][n % 2], n_events, rng)
        more = cells[:, [2, 3, 4, 5, 2, 3]] * rng.uniform(0.8, 1, 6) + rng.normal(
            0, 0.2, (n_events, 6)
        )
        Cytometer().acquire(
            folder / f"{n}.fcs", markers, np.hstack([cells, more]), date.today(), rng
        )
    return folder


def adding(tubes: Path, repeats: int = 3) -> float:
    def add() -> None:
        command("add", tubes.with_suffix(".archive"), tubes)

    times = []
    for _ in range(repeats):
        times.append(seconds(add, 1))
        shutil.rmtree(tubes.with_suffix(".archive"))
    return min(times)


def masked_integers(path: Path) -> None:
    keywords = {"$DATATYPE": "I"} | {f"$P{n}R": "262144" for n in range(1, 11)}
    bits = np.random.default_rng(0).integers(2**24, size=(1_000_000, 10), dtype="<u4")
    with path.open("wb") as file:
        write_fcs(
            file, [Channel(f"FL{n}") for n in range(10)], len(bits), [bits.view("<f4")], keywords
        )

    def theirs() -> np.ndarray:
        return flowio.FlowData(str(path)).as_array(preprocess=False)

    np.testing.assert_array_equal(read_fcs(path)[0].values, theirs())
    ratio(
        "Reading 1M events of masked integers",
        seconds(lambda: read_fcs(path)),
        "flowio",
        seconds(theirs, 2),
    )


def against_flowkit(folder: Path) -> None:
    tubes = write_tubes(folder / "raw", 100, 100_000)
    ours = adding(tubes)
    for name, transform in TRANSFORMS.items():
        loop = [sys.executable, "-c", FLOWKIT_LOOP.format(transform=transform), tubes, folder]
        theirs = seconds(lambda loop=loop: subprocess.run(loop, check=True), 1)
        ratio("add, 100 files of 100,000 events", ours, f"FlowKit with {name}", theirs)


def memory(path: Path) -> None:
    rng = np.random.default_rng(0)
    channels = [Channel(f"FL{n}-A", f"CD{n}", 2**18) for n in range(1, 21)]
    spillover = ",".join(map(str, [20, *range(1, 21), *(np.eye(20) * 0.99 + 0.01).ravel()]))
    with path.open("wb") as file:
        chunks = (rng.lognormal(7, 1, (100_000, 20)) for _ in range(100))
        write_fcs(file, channels, 10_000_000, chunks, {"$SPILLOVER": spillover})
    peak = 1024 * int(
        subprocess.check_output([sys.executable, "-c", PEAK, path.with_suffix(""), path])
    )
    share = peak / path.stat().st_size
    print(f"add, 10M events of 20 channels: peak {peak / 1e6:.0f} MB, {share:.2f}x the file")


def run(folder: Path) -> None:
    masked_integers(folder / "integers.fcs")
    against_flowkit(folder)
    memory(folder / "large.fcs")
    few, many = (adding(write_tubes(folder / str(n), n, 10_000), 2) for n in (200, 2000))
    print(f"add, 200 and 2,000 files of 10,000 events: {few:.1f} s and {many:.1f} s")
