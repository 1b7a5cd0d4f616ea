"""The FINE paper's study, simulated: 31 B-ALL and 23 hematogone cases over 18 months."""

from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

import numpy as np

from cytoarchive.formats.rows import write_csv
from cytoarchive.simulation import marrow
from cytoarchive.simulation.cytometer import Cytometer
from cytoarchive.simulation.residual import write_labels

DIAGNOSES = [marrow.B_ALL] * 31 + [marrow.HEMATOGONES] * 23
FIRST_DAY, DAYS = date(2024, 1, 8), 540
EVENTS = 20_000  # in each tube
LABELLED = 36  # cases that also get a labels file


@dataclass(frozen=True)
class Study:
    tubes: Path
    sheet: Path
    labels: list[Path]  # the blasts of the first cases, as if an expert had gated them
    unseen: Path  # a B-ALL case that is not among the tubes


def write_study(folder: Path, seed: int = 0, n_events: int = EVENTS) -> Study:
    """Write the tubes, their sheet, labels for some, and one more tube to look up."""
    study = Study(folder / "fcs", folder / "cases.csv", [], folder / "unseen.fcs")
    study.tubes.mkdir(parents=True, exist_ok=True)
    rng, cytometer, rows = np.random.default_rng(seed), Cytometer(), []
    diagnoses = [*rng.permutation(DIAGNOSES).tolist(), marrow.B_ALL]
    for n, diagnosis in enumerate(diagnoses, 1):
        day = FIRST_DAY + timedelta(n * DAYS // len(diagnoses))
        path = study.tubes / f"sim{n:02}.fcs" if n < len(diagnoses) else study.unseen
        cells, blast = marrow.case(diagnosis, n_events, rng)
        cytometer.acquire(path, marrow.MARKERS, cells, day, rng)
        if n <= LABELLED:
            study.labels.append(write_labels(folder / "labels" / f"{path.stem}.csv", blast))
        age = int(rng.uniform(2, 74) ** rng.uniform(0.7, 1))
        rows.append((path.name, f"P{n:03}", diagnosis, "bone marrow (simulated)", day, age))
    with study.sheet.open("w", encoding="utf-8", newline="") as file:
        names = "file", "patient_id", "diagnosis", "specimen", "collected", "age"
        write_csv(file, names, rows[:-1])
    return study
