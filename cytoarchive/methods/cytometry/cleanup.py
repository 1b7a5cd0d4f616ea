"""Rules that mark debris, doublets and dead cells, each fitted to the sample itself."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from cytoarchive.methods.cytometry.markers import Naming
from cytoarchive.methods.cytometry.peaks import peaks_of
from cytoarchive.methods.cytometry.transforms import Scale
from cytoarchive.methods.cytometry.vocabulary import VIABILITY
from cytoarchive.methods.numerics.robust import median_and_sd

POPULATIONS = ("debris", "doublets", "dead")
MIN_EVENTS = 200  # With fewer, a histogram has no reliable peaks.
LARGE_CELLS = 90  # the percentile of forward scatter that stands for large cells
DEBRIS_PEAK = 0.25  # of the large cells' forward scatter; lymphocytes are at 0.4 and more
DEBRIS_SIZE = 0.5  # of the smallest cells' forward scatter
DOUBLET_LENGTH = 1.35  # times the usual pulse; granulocytes reach 1.2, two cells 1.5 to 2
DEAD_GAP = 0.2  # on the common scale, about five times the live cells' signal
LEAST_SDS = 3  # A cut without a valley is at least this far from the median.

# A rule takes linear values (channels by events), and returns whether each event is inside.
Rule = Callable[[NDArray], NDArray]


def cleanup_rules(linear: NDArray, naming: Naming, scales: list[Scale]) -> dict[str, Rule]:
    """Fit each rule that the sample has the channels for, on a subsample of its linear values."""
    linear = linear[:, np.isfinite(linear).all(axis=0)]
    if linear.shape[1] < MIN_EVENTS:
        return {}
    rows = {name.column: i for i, name in enumerate(naming.names)}
    compared = naming.compared
    dye = next((compared[name] for name in VIABILITY if name in compared), None)
    rules = {
        "debris": _debris(linear, compared["FSC"]) if "FSC" in compared else None,
        "doublets": _doublets(linear, rows),
        "dead": None if dye is None else _dead(linear, dye, scales[dye]),
    }
    return {name: rule for name, rule in rules.items() if rule}


def _debris(linear: NDArray, forward: int) -> Rule | None:
    """Cut at the valley before the first peak of cells or, without one, at half that peak."""
    sizes = linear[forward]
    sizes = sizes[sizes < sizes.max()]  # Saturated events are not a peak.
    if len(sizes) < MIN_EVENTS:
        return None
    peaks, valleys = peaks_of(sizes)
    cells = np.flatnonzero(peaks > DEBRIS_PEAK * np.percentile(sizes, LARGE_CELLS))
    if not len(cells):
        return None
    cut = valleys[cells[0] - 1] if cells[0] else DEBRIS_SIZE * peaks[0]
    return lambda events: events[forward] < cut


def _doublets(linear: NDArray, rows: dict[str, int]) -> Rule | None:
    """Find the longer pulses that two cells make: more area for their height, or more width."""
    by_ratio = "FSC-A" in rows and "FSC-H" in rows
    if not by_ratio and "FSC-W" not in rows:
        return None

    def length(events: NDArray) -> NDArray:
        if not by_ratio:
            return events[rows["FSC-W"]]
        height = events[rows["FSC-H"]]
        return events[rows["FSC-A"]] / np.where(height > 0, height, np.inf)

    usual, sd = median_and_sd(length(linear))
    cut = max(DOUBLET_LENGTH * usual, usual + LEAST_SDS * sd)
    return (lambda events: length(events) > cut) if usual > 0 else None


def _dead(linear: NDArray, dye: int, scale: Scale) -> Rule:
    """Cut at the valley before the dye's brightest peak or, without one, far above live cells."""
    scaled = scale(linear[dye])
    peaks, valleys = peaks_of(scaled)
    live, sd = median_and_sd(scaled)
    cut = valleys[-1] if peaks[-1] - peaks[0] > DEAD_GAP else live + max(DEAD_GAP, LEAST_SDS * sd)
    return lambda events: scale(events[dye]) > cut
