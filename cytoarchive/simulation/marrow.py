"""Simulated bone marrow, after the FINE paper's study: B-ALL against hematogone hyperplasia.

Scatter is a share of the range. Markers are log₁₀ of the signal, with 2 for an unstained cell.
The phenotypes follow textbook descriptions; none comes from a patient.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

MARKERS = ("FSC", "SSC", "CD45", "CD10", "CD19", "CD38")
B_ALL, HEMATOGONES = "B-ALL", "Hematogones"
PERSONAL_SD = 0.25  # of a lineage's centre between people, in its SDs between cells


@dataclass(frozen=True)
class Lineage:
    """Cells that lie along a path of maturation, through one or more stages."""

    stages: NDArray  # (stages, markers)
    sd: NDArray  # (markers,); for scatter, it is relative to the value

    def cells(self, n: int, rng: Generator) -> NDArray:
        """Return `n` cells of one person, as cells by markers."""
        maturity = rng.beta(rng.uniform(1.2, 3), rng.uniform(1.2, 3), n) * (len(self.stages) - 1)
        steps = np.arange(len(self.stages))
        centres = np.column_stack([np.interp(maturity, steps, path) for path in self.stages.T])
        personal_shift = rng.normal(0, PERSONAL_SD, len(self.sd))
        noise = (personal_shift + rng.normal(size=centres.shape)) * self.sd
        return np.hstack([centres[:, :2] * np.exp(noise[:, :2]), centres[:, 2:] + noise[:, 2:]])


def lineage(*stages: tuple[float, ...], sd: tuple[float, ...]) -> Lineage:
    return Lineage(np.array(stages, float), np.array(sd))


# The SDs of a compact population and of a varied one.
TIGHT = (0.11, 0.2, 0.1, 0.15, 0.13, 0.14)
LOOSE = (0.17, 0.22, 0.14, 0.2, 0.2, 0.3)
B_CELL_PRECURSORS = lineage(
    (0.34, 0.07, 3.3, 4.5, 3.5, 4.4),
    (0.29, 0.06, 3.8, 3.9, 3.9, 4.5),
    (0.27, 0.06, 4.1, 3.6, 3.9, 4.4),
    (0.28, 0.07, 4.4, 2.7, 3.9, 3.7),
    sd=TIGHT,
)
GRANULOCYTES = lineage((0.62, 0.6, 3.5, 2.2, 2.2, 3.2), (0.52, 0.5, 3.9, 3.3, 2.2, 2.5), sd=LOOSE)
T_AND_NK_CELLS = lineage((0.31, 0.08, 4.6, 1.9, 1.9, 2.8), sd=(*TIGHT[:5], 0.5))
MATURE_B_CELLS = lineage((0.3, 0.08, 4.5, 2.0, 3.9, 2.8), sd=TIGHT)
MONOCYTES = lineage((0.5, 0.2, 3.9, 2.1, 2.1, 4.0), (0.5, 0.27, 4.4, 2.2, 2.2, 3.7), sd=LOOSE)
ERYTHROID_CELLS = lineage((0.35, 0.1, 2.8, 1.9, 1.9, 2.8), (0.2, 0.06, 2.1, 1.9, 1.9, 2), sd=LOOSE)
PLASMA_CELLS = lineage((0.48, 0.18, 3.8, 2.2, 3.6, 5.1), sd=TIGHT)
DEBRIS = lineage((0.06, 0.04, 2.2, 2.0, 2.0, 2.1), sd=(0.4, 0.6, 0.4, 0.3, 0.3, 0.3))
BACKGROUND = (  # each with its usual share of the cells that are neither blasts nor hematogones
    (0.48, GRANULOCYTES),
    (0.17, T_AND_NK_CELLS),
    (0.04, MATURE_B_CELLS),
    (0.07, MONOCYTES),
    (0.13, ERYTHROID_CELLS),
    (0.01, PLASMA_CELLS),
    (0.10, DEBRIS),
)


def leukaemia(rng: Generator) -> Lineage:
    """Return a B-ALL clone near one stage, with a random phenotype. One in seven lacks CD10."""
    cd10 = rng.uniform(2, 2.8) if rng.random() < 1 / 7 else rng.uniform(3.9, 5)
    size = rng.uniform(0.3, 0.45)
    cd45, cd19, cd38 = rng.uniform((2.2, 3.5, 2.8), (3.8, 4.2, 4.3))
    centre = np.array([size, size / 4, cd45, cd10, cd19, cd38])
    drift = rng.normal(0, (0.02, 0.005, 0.2, 0.2, 0.08, 0.2))
    return Lineage(np.array([centre - drift, centre + drift]), np.array(LOOSE))


def marrow(
    n_events: int, blasts: Lineage | None, blast_share: float, hematogones: float, rng: Generator
) -> tuple[NDArray, NDArray]:
    """Return events by MARKERS, and whether each is a blast.

    `hematogones` is their share of the cells that are not blasts.
    """
    others = rng.dirichlet([25 * share + 0.2 for share, _ in BACKGROUND])
    shares = np.r_[blast_share, (1 - blast_share) * np.r_[hematogones, (1 - hematogones) * others]]
    counts = rng.multinomial(n_events, shares)
    lineages = [blasts or B_CELL_PRECURSORS, B_CELL_PRECURSORS, *(kind for _, kind in BACKGROUND)]
    events = np.vstack([kind.cells(n, rng) for kind, n in zip(lineages, counts, strict=True)])
    order = rng.permutation(n_events)
    return events[order], order < counts[0]


def case(diagnosis: str, n_events: int, rng: Generator) -> tuple[NDArray, NDArray]:
    """Return a marrow at diagnosis. The shares of blasts and of hematogones overlap."""
    if diagnosis == B_ALL:
        return marrow(n_events, leukaemia(rng), rng.uniform(0.15, 0.92), rng.uniform(0, 0.02), rng)
    return marrow(n_events, None, 0, rng.uniform(0.05, 0.45), rng)
