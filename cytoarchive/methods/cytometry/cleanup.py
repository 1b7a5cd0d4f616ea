"""Rules that mark debris, doublets and dead cells, each fitted to the sample itself."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from cytoarchive.methods.cytometry.markers import Naming
from cytoarchive.methods.cytometry.peaks import peaks_of
from cytoarchive.methods.cytometry.transforms import Scale
from cytoarchive.methods.cytometry.vocabulary import VIABILITY

POPULATIONS = ("debris", "doublets", "dead")
MIN_EVENTS = 200
DEBRIS_PEAK = 0.25  # of the large cells' forward scatter; lymphocytes are at 0.4 and more
DEBRIS_SIZE = 0.5  # of the smallest cells' forward scatter
DOUBLET_LENGTH = 1.35  # times the usual pulse; granulocytes reach 1.2, two cells 1.5 to 2
DEAD_GAP = 0.2  # on the common scale, about five times the live cells' signal
MAD_TO_SD = 1.4826

Rule = Callable[[NDArray], NDArray]  # linear channels by events -> whether each event is in


def cleanup_rules(linear: NDArray, naming: Naming, scales: list[Scale]) -> dict[str, Rule]:
    """The rules that the sample's channels allow, from a subsample of its linear values."""
    linear = linear[:, np.isfinite(linear).all(axis=0)]
    if linear.shape[1] < MIN_EVENTS:
        return {}
    at = {name.column: i for i, name in enumerate(naming.names)}
    compared = naming.compared
    dye = next((compared[name] for name in VIABILITY if name in compared), None)
    rules = {
        "debris": _debris(linear, compared["FSC"]) if "FSC" in compared else None,
        "doublets": _doublets(linear, at),
        "dead": None if dye is None else _dead(linear, dye, scales[dye]),
    }
    return {name: rule for name, rule in rules.items() if rule}


def _debris(linear: NDArray, forward: int) -> Rule | None:
    """Below the valley before the first peak of cells, or half that peak if there is none."""
    sizes = linear[forward]
    sizes = sizes[sizes < sizes.max()]  # the pile at the top of the range is no peak
    if len(sizes) < MIN_EVENTS:
        return None
    peaks, valleys = peaks_of(sizes)
    cells = np.flatnonzero(peaks > DEBRIS_PEAK * np.percentile(sizes, 90))
    if not len(cells):
        return None
    cut = valleys[cells[0] - 1] if cells[0] else DEBRIS_SIZE * peaks[0]
    return lambda events: events[forward] < cut


def _doublets(linear: NDArray, at: dict[str, int]) -> Rule | None:
    """Two cells make a longer pulse: more area for its height, or more width."""
    by_ratio = "FSC-A" in at and "FSC-H" in at
    if not by_ratio and "FSC-W" not in at:
        return None

    def length(events: NDArray) -> NDArray:
        if not by_ratio:
            return events[at["FSC-W"]]
        height = events[at["FSC-H"]]
        return events[at["FSC-A"]] / np.where(height > 0, height, np.inf)

    usual, spread = _centre_and_spread(length(linear))
    cut = max(DOUBLET_LENGTH * usual, usual + 3 * spread)
    return (lambda events: length(events) > cut) if usual > 0 else None


def _dead(linear: NDArray, dye: int, scale: Scale) -> Rule:
    """Above the valley before the brightest peak, or far above the live cells if there is none."""
    scaled = scale(linear[dye])
    peaks, valleys = peaks_of(scaled)
    live, spread = _centre_and_spread(scaled)
    cut = valleys[-1] if peaks[-1] - peaks[0] > DEAD_GAP else live + max(DEAD_GAP, 3 * spread)
    return lambda events: scale(events[dye]) > cut


def _centre_and_spread(values: NDArray) -> tuple[float, float]:
    centre = float(np.median(values))
    return centre, MAD_TO_SD * float(np.median(np.abs(values - centre)))
