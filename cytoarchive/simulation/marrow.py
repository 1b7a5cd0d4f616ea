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


@dataclass(frozen=True)
class Lineage:
    """Cells that lie along a path of maturation, through one or more stages."""

    stages: NDArray  # (stages, markers)
    spread: NDArray  # (markers,); relative, for scatter

    def cells(self, n: int, rng: Generator) -> NDArray:
        maturity = rng.beta(rng.uniform(1.2, 3), rng.uniform(1.2, 3), n) * (len(self.stages) - 1)
        steps = np.arange(len(self.stages))
        centres = np.column_stack([np.interp(maturity, steps, path) for path in self.stages.T])
        own = rng.normal(0, 0.25, len(self.spread))  # this person's departure from the norm
        noise = (own + rng.normal(size=centres.shape)) * self.spread
        return np.hstack([centres[:, :2] * np.exp(noise[:, :2]), centres[:, 2:] + noise[:, 2:]])


def lineage(*stages: tuple[float, ...], spread: tuple[float, ...]) -> Lineage:
    return Lineage(np.array(stages, float), np.array(spread))


TIGHT = (0.11, 0.2, 0.1, 0.15, 0.13, 0.14)
LOOSE = (0.17, 0.22, 0.14, 0.2, 0.2, 0.3)
B_CELL_PRECURSORS = lineage(
    (0.34, 0.07, 3.3, 4.5, 3.5, 4.4),
    (0.29, 0.06, 3.8, 3.9, 3.9, 4.5),
    (0.27, 0.06, 4.1, 3.6, 3.9, 4.4),
    (0.28, 0.07, 4.4, 2.7, 3.9, 3.7),
    spread=TIGHT,
)
BACKGROUND = (  # each with its usual share of the other cells
    (0.48, lineage((0.62, 0.6, 3.5, 2.2, 2.2, 3.2), (0.52, 0.5, 3.9, 3.3, 2.2, 2.5), spread=LOOSE)),
    (0.17, lineage((0.31, 0.08, 4.6, 1.9, 1.9, 2.8), spread=(*TIGHT[:5], 0.5))),  # T and NK cells
    (0.04, lineage((0.3, 0.08, 4.5, 2.0, 3.9, 2.8), spread=TIGHT)),  # mature B cells
    (0.07, lineage((0.5, 0.2, 3.9, 2.1, 2.1, 4.0), (0.5, 0.27, 4.4, 2.2, 2.2, 3.7), spread=LOOSE)),
    (0.13, lineage((0.35, 0.1, 2.8, 1.9, 1.9, 2.8), (0.2, 0.06, 2.1, 1.9, 1.9, 2.0), spread=LOOSE)),
    (0.01, lineage((0.48, 0.18, 3.8, 2.2, 3.6, 5.1), spread=TIGHT)),  # plasma cells
    (0.10, lineage((0.06, 0.04, 2.2, 2.0, 2.0, 2.1), spread=(0.4, 0.6, 0.4, 0.3, 0.3, 0.3))),
)


def leukaemia(rng: Generator) -> Lineage:
    """Arrested near one stage, and aberrant in its own way. One in seven lacks CD10."""
    cd10 = rng.uniform(2, 2.8) if rng.random() < 1 / 7 else rng.uniform(3.9, 5)
    size = rng.uniform(0.3, 0.45)
    cd45, cd19, cd38 = rng.uniform((2.2, 3.5, 2.8), (3.8, 4.2, 4.3))
    centre = np.array([size, size / 4, cd45, cd10, cd19, cd38])
    drift = rng.normal(0, (0.02, 0.005, 0.2, 0.2, 0.08, 0.2))
    return Lineage(np.array([centre - drift, centre + drift]), np.array(LOOSE))


def marrow(
    n_events: int, blasts: Lineage | None, blast_share: float, hematogones: float, rng: Generator
) -> tuple[NDArray, NDArray]:
    """Events by MARKERS, and whether each is a blast."""
    others = rng.dirichlet([25 * share + 0.2 for share, _ in BACKGROUND])
    shares = np.r_[blast_share, (1 - blast_share) * np.r_[hematogones, (1 - hematogones) * others]]
    counts = rng.multinomial(n_events, shares)
    lineages = [blasts or B_CELL_PRECURSORS, B_CELL_PRECURSORS, *(kind for _, kind in BACKGROUND)]
    events = np.vstack([kind.cells(n, rng) for kind, n in zip(lineages, counts, strict=True)])
    order = rng.permutation(n_events)
    return events[order], order < counts[0]


def case(diagnosis: str, n_events: int, rng: Generator) -> tuple[NDArray, NDArray]:
    """A marrow at diagnosis. Blasts can be as few as hematogones are many."""
    if diagnosis == B_ALL:
        return marrow(n_events, leukaemia(rng), rng.uniform(0.15, 0.92), rng.uniform(0, 0.02), rng)
    return marrow(n_events, None, 0, rng.uniform(0.05, 0.45), rng)
