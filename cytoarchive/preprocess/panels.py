"""Compare two panels: the markers that they share, and whether their values are on one scale."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cytoarchive.methods.cytometry.markers import SCATTER
from cytoarchive.methods.fine.sketch import Sketch
from cytoarchive.methods.numerics.kmeans import WeightedPoints
from cytoarchive.store.indexes import Index

# A disease changes the size or the spread of the values. Another scale changes both, by this ratio.
OTHER_SCALE_RATIO = 3
# No disease widens the spread of most channels by this ratio.
OTHER_SPREAD_RATIO = 10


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


def describe_transform(transform: str) -> str:
    """Say what kind of values get this transform, to complete "the values are ..."."""
    words = {"none": "transformed already", "mass": "raw ion counts"}
    return words.get(transform, f"raw ({transform})")


@dataclass(frozen=True)
class ValueSizes:
    """How large each marker's values are. For transformed values, only this shows the scale."""

    markers: tuple[str, ...]
    magnitude: NDArray  # the mean distance from zero
    spread: NDArray  # the standard deviation

    @classmethod
    def of_index(cls, index: Index) -> "ValueSizes":
        magnitude = np.abs(index.codebook).mean(axis=0).clip(1e-12)
        return cls(index.scope.markers, magnitude, index.space.unit)

    @classmethod
    def of_sketch(cls, markers: Sequence[str], sketch: Sketch) -> "ValueSizes":
        spread = np.sqrt(sketch.centres.variance() + sketch.residual)
        return cls(tuple(markers), sketch.centres.magnitude(), spread)

    @classmethod
    def of_events(cls, markers: Sequence[str], events: NDArray) -> "ValueSizes":
        """Measure finite values, given as events by markers."""
        points = WeightedPoints(events, np.full(len(events), 1 / len(events)))
        return cls(tuple(markers), points.magnitude(), np.sqrt(points.variance()))

    def other_scale_ratio(self, archived: "ValueSizes") -> float | None:
        """Return the size of these values over the archived ones', or None on the same scale."""
        common = shared_markers(self.markers, archived.markers)
        here = marker_positions(common, self.markers)
        there = marker_positions(common, archived.markers)
        size = np.median(self.magnitude[here] / archived.magnitude[there])
        spread = np.median(self.spread[here] / archived.spread[there])
        larger = min(size, spread) > OTHER_SCALE_RATIO or spread > OTHER_SPREAD_RATIO
        smaller = max(size, spread) < 1 / OTHER_SCALE_RATIO
        return float(size) if larger or smaller else None
