"""Compare two panels by the markers that they share."""

from collections.abc import Sequence

from cytoarchive.methods.cytometry.markers import SCATTER


def shared_markers(markers: Sequence[str], other: Sequence[str]) -> tuple[str, ...]:
    """Return the `markers` that are also in `other`, in any letter case."""
    lowered = {marker.lower() for marker in other}
    return tuple(marker for marker in markers if marker.lower() in lowered)


def is_same_panel(markers: Sequence[str], other: Sequence[str]) -> bool:
    return len(shared_markers(markers, other)) == len(markers) == len(other)


def stains_of(markers: Sequence[str]) -> list[str]:
    """Return the markers that are not scatter."""
    return [marker for marker in markers if marker not in SCATTER]


def count_stains(markers: Sequence[str]) -> int:
    return len(stains_of(markers))


def is_related_panel(markers: Sequence[str], other: Sequence[str]) -> bool:
    """Tell whether two panels can be compared: they are the same, or they share a stain."""
    return is_same_panel(markers, other) or count_stains(shared_markers(markers, other)) > 0


def marker_positions(markers: Sequence[str], panel: Sequence[str]) -> list[int]:
    """Return the position of each of the `markers` in `panel`."""
    lowered = [marker.lower() for marker in panel]
    return [lowered.index(marker.lower()) for marker in markers]
