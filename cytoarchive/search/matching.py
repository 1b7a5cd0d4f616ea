"""Decide on which markers a tube is compared with each panel, and why not with the others."""

from dataclasses import dataclass

from numpy.typing import NDArray

from cytoarchive.errors import listed
from cytoarchive.methods.cytometry.transforms import describe_scale
from cytoarchive.preprocess.panels import (
    count_stains,
    is_related_panel,
    shared_markers,
    stains_of,
)
from cytoarchive.results import SkipCause
from cytoarchive.search.samples import IndexedPanel, IndexedSamples
from cytoarchive.search.tubes import SearchedTube

MIN_SHARED_STAINS = 0.5  # as a share of the stains that the best panel has in common with the tube


@dataclass(frozen=True)
class MarkerSet:
    """Some of a tube's markers, and the panels that are compared with it on exactly these."""

    markers: tuple[str, ...]
    panels: list[IndexedPanel]


@dataclass(frozen=True)
class SkippedPanel:
    panel: IndexedPanel
    n_shared_stains: int
    cause: SkipCause
    reason: str  # for the user; "they" are the panel's cases


def match_panels(
    samples: IndexedSamples, tube: SearchedTube, candidates: NDArray
) -> tuple[list[MarkerSet], list[SkippedPanel]]:
    """Put each panel that has a candidate into a marker set, or skip it.

    The first set has the most stains, and the markers of every other set are among its markers.
    """
    usable, skipped = [], []

    def skip(panel: IndexedPanel, cause: SkipCause, reason: str) -> None:
        n_shared = count_stains(shared_markers(tube.markers, panel.markers))
        skipped.append(SkippedPanel(panel, n_shared, cause, reason))

    for panel in samples.panels:
        if not candidates[panel.rows].any():
            continue
        if not is_related_panel(tube.markers, panel.markers):
            names = listed(stains_of(tube.markers), 12)
            skip(panel, "missing markers", f"they have none of the searched stains ({names})")
        elif panel.scale != tube.scale:
            reason = (
                f"their values are {describe_scale(panel.scale)}, and the searched values are "
                f"{describe_scale(tube.scale)}"
            )
            skip(panel, "other scale", reason)
        else:
            usable.append(panel)
    if not usable:
        return [], skipped

    def preference(panel: IndexedPanel) -> tuple[int, int, int]:
        shared = shared_markers(tube.markers, panel.markers)
        return count_stains(shared), len(shared), len(panel.rows)

    widest = shared_markers(tube.markers, max(usable, key=preference).markers)
    panels_by_markers: dict[tuple[str, ...], list[IndexedPanel]] = {}
    for panel in usable:
        markers = shared_markers(widest, panel.markers)
        if markers and count_stains(markers) >= MIN_SHARED_STAINS * count_stains(widest):
            panels_by_markers.setdefault(markers, []).append(panel)
        else:
            names = listed(stains_of(widest), 12)
            skip(panel, "missing markers", f"they have too few of the compared stains ({names})")
    marker_sets = [MarkerSet(markers, panels) for markers, panels in panels_by_markers.items()]
    marker_sets.sort(key=lambda each: (count_stains(each.markers), len(each.markers)), reverse=True)
    return marker_sets, skipped
