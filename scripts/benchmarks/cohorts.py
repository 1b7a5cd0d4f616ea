"""Cohorts for the search benchmarks: simulated marrows, and mixtures of real events."""

from collections.abc import Iterable
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.random import Generator
from numpy.typing import NDArray

from benchmarks.tools import DATA
from cytoarchive import Archive
from cytoarchive.formats.rows import write_csv
from cytoarchive.simulation import diagnoses, marrow
from cytoarchive.simulation.cytometer import Cytometer

SIZES = {
    "Normal": 40,
    "B-ALL": 35,
    "AML": 30,
    "Hematogones": 25,
    "CLL": 20,
    "Myeloma": 10,
    "T-ALL": 5,
}
SHARED = ["FSC-A", "SSC-A", "CD10", "CD19", "CD20", "CD34", "CD38", "CD45"]


def archived(folder: Path, rows: list[tuple], *names: str, **options: str) -> Archive:
    with (folder / "cases.csv").open("w", encoding="utf-8", newline="") as file:
        write_csv(file, ("file", *names), rows)
    archive = Archive(folder.with_suffix(".archive"))
    archive.add(folder, cases=folder / "cases.csv", **options)
    return archive


def simulated(folder: Path, marrows: Iterable[tuple[str, NDArray]], rng: Generator) -> Archive:
    folder.mkdir()
    rows = []
    for n, (diagnosis, cells) in enumerate(marrows):
        day = date(2024, 1, 8) + timedelta(int(rng.integers(700)))
        Cytometer().acquire(folder / f"{n}.fcs", marrow.MARKERS, cells, day, rng)
        rows.append((f"{n}.fcs", diagnosis))
    return archived(folder, rows, "diagnosis")


def several_diagnoses(folder: Path, rng: Generator) -> Archive:
    names = [name for name, n in SIZES.items() for _ in range(n)]
    return simulated(folder, ((d, diagnoses.diagnosed(d, 10_000, rng)) for d in names), rng)


def coexpression(folder: Path, rng: Generator) -> Archive:
    made = ((f"type {n % 2}", diagnoses.coexpressing(n % 2, 10_000, rng)) for n in range(80))
    return simulated(folder, made, rng)


def residual(folder: Path, rng: Generator) -> Archive:
    def one(ill: int) -> tuple[str, NDArray]:
        cells = diagnoses.with_clone(
            marrow.leukaemia(rng), ill * rng.uniform(0.01, 0.05), 20_000, rng
        )
        return "B-ALL" if ill else "Normal", cells

    return simulated(folder, (one(n % 2) for n in range(80)), rng)


def spiked(folder: Path, rng: Generator, patients: bool) -> Archive:
    """Each real marrow's other cells, with 1% to 5% of one patient's blasts, or none.

    Each mixture has its own gains and its own balance of small and large cells. With `patients`,
    mixtures of one marrow count as one patient, so that the blasts must be found in another's.
    """
    source = Archive(folder.with_suffix(".source"))
    source.add(DATA / "mrd" / name for name in ("bd_1.fcs", "bd_2.fcs", "bd_3.fcs", "navios_1.lmd"))
    source.gates.import_(DATA / "mrd" / "labels")
    table = source.sql("FROM scaled_events ORDER BY sample_id, event")
    values = np.column_stack([table[name].to_numpy() for name in SHARED])
    ids, blast = table["sample_id"].to_numpy(), table["blast"].to_numpy()
    folder.mkdir()
    rows = []
    for host in np.unique(ids):
        cells = values[(ids == host) & ~blast]
        for donor in ["none", "none", "bd_1", "bd_2", "bd_3"] * 4:
            n = 0 if donor == "none" else int(rng.uniform(100, 500))
            odds = np.exp((cells - cells.mean(0)) / cells.std(0) @ rng.normal(0, 0.1, len(SHARED)))
            others = rng.choice(cells, 10_000 - n, replace=False, p=odds / odds.sum())
            mixed = np.vstack([others, rng.choice(values[(ids == donor) & blast], n)])
            mixed += rng.normal(0, 0.05, len(SHARED)) * cells.std(0)
            rows.append((f"{len(rows)}.parquet", f"blasts: {donor}", host if patients else None))
            pq.write_table(pa.table(dict(zip(SHARED, mixed.T, strict=True))), folder / rows[-1][0])
    return archived(folder, rows, "diagnosis", "patient_id", transform="none")
