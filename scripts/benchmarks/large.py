"""Large archives of small simulated tubes."""

import time
from concurrent.futures import ProcessPoolExecutor
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.tools import command
from cytoarchive import Archive
from cytoarchive.formats.rows import write_csv
from cytoarchive.simulation import diagnoses, marrow
from cytoarchive.simulation.cytometer import Cytometer

KINDS = (diagnoses.NORMAL, marrow.B_ALL, marrow.HEMATOGONES, *diagnoses.CLONES)


def write_tube(folder: Path, n_events: int, n: int) -> tuple[str, str, str]:
    """The same for the same number. Returns its row of the sheet."""
    rng, name = np.random.default_rng(n), f"{n // 1000}/t{n}.fcs"
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    cells = diagnoses.diagnosed(diagnosis := KINDS[n % len(KINDS)], n_events, rng)
    day = date(2016, 1, 4) + timedelta(n % 3650)
    Cytometer().acquire(folder / name, marrow.MARKERS, cells, day, rng)
    return name, f"P{n}", diagnosis


def write_tubes(folder: Path, numbers: range, n_events: int) -> Path:
    """Returns their sheet."""
    with ProcessPoolExecutor() as pool:
        rows = list(pool.map(partial(write_tube, folder, n_events), numbers, chunksize=50))
    with (sheet := folder / "cases.csv").open("w", encoding="utf-8", newline="") as file:
        write_csv(file, ("file", "patient_id", "diagnosis"), rows)
    return sheet


def archive_of(folder: Path, count: int, n_events: int) -> Archive:
    """It is built unless it is there already."""
    archive, tubes = Archive(folder / str(count)), folder / f"tubes-{count}"
    if not archive.path.exists() or archive.info().samples < count:
        sheet, start = write_tubes(tubes, range(count), n_events), time.perf_counter()
        command("add", archive.path, tubes, "--cases", sheet)
        each = (time.perf_counter() - start) / count
        print(f"add, {count:,} tubes of {n_events:,} events: {1000 * each:.0f} ms each", flush=True)
    return archive


def new_tubes(folder: Path, count: int, n_events: int, first: int = 10**7) -> list[Path]:
    numbers = range(first, first + count)
    return [folder / "new" / write_tube(folder / "new", n_events, n)[0] for n in numbers]
