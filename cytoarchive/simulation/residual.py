"""The SVM paper's study, simulated: 11 patients through induction, and a dilution series."""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from cytoarchive.formats.rows import write_csv
from cytoarchive.simulation import marrow
from cytoarchive.simulation.cytometer import Cytometer

# Each patient's percentages of blasts by manual gating, from the paper's Table 1.
DAY_0 = [[], [], [66.33, 68.09], [82.28, 6.23], [31.83, 13.76], [86.32, 56.59], [82.41, 44.67]]
DAY_0 += [[82.87, 59.34], [78.59, 41.81], [38.18, 8.93], [29.35, 11.24]]
DAY_8 = [5.88, 0.04, 0.26, 0.68, 0.08, 0.46, 0.96, 0.33, 0.93, 0.81, None]
DAY_15 = [None, None, 0, 0.22, 0.22, 0.19, 0.55, 0.48, 1.01, 0.41, 0.02]
DILUTIONS = [0, 0.01, 0.1, 1, 10]
DILUTION_EVENTS = 10  # times as many as in the other samples, so that 0.01% can be counted
HEMATOGONES = 0.002  # the largest share; induction therapy removes nearly all of them


def write_labels(path: Path, blast: NDArray) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, blast, "%d", header="blast", comments="")
    return path


def write_residual_study(folder: Path, rng: Generator, n_events: int = 30_000) -> Path:
    """Write `fcs/`, `labels/` and a sheet, and return that. A twelfth patient has the dilutions."""
    (folder / "fcs").mkdir(parents=True)
    rows = []
    for patient, (first, *later) in enumerate(
        zip([*DAY_0, DILUTIONS], [*DAY_8, None], [*DAY_15, None], strict=True), 1
    ):
        blasts, start = marrow.leukaemia(rng), date(2024, 1, 8) + timedelta(40 * patient)
        timeline = [(0, percent) for percent in first] + list(zip((8, 15), later, strict=True))
        for n, (day, percent) in enumerate(pair for pair in timeline if pair[1] is not None):
            name, size = (
                f"p{patient:02}-{n}",
                n_events * (DILUTION_EVENTS if first is DILUTIONS else 1),
            )
            cells, blast = marrow.marrow(
                size, blasts, (percent or 0) / 100, rng.uniform(0, HEMATOGONES), rng
            )
            Cytometer().acquire(
                folder / "fcs" / f"{name}.fcs", marrow.MARKERS, cells, start + timedelta(day), rng
            )
            write_labels(folder / "labels" / f"{name}.csv", blast)
            rows.append((f"{name}.fcs", f"P{patient:02}", day, first is DILUTIONS, percent))
    with (sheet := folder / "cases.csv").open("w", encoding="utf-8", newline="") as file:
        write_csv(file, ("file", "patient_id", "timepoint", "dilution", "intended"), rows)
    return sheet
