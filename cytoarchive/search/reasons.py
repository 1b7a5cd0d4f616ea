"""Explain a neighbour: the markers and the regions in which it agrees with a tube or differs."""

import numpy as np
from numpy.typing import NDArray

from cytoarchive.errors import listed
from cytoarchive.methods.cytometry.levels import Levels
from cytoarchive.methods.cytometry.markers import SCATTER
from cytoarchive.methods.fine.density import Space
from cytoarchive.methods.numerics.kernel import nearest
from cytoarchive.methods.numerics.kmeans import WeightedPoints, quantise
from cytoarchive.results import Reasons, Region

AGREE_WITHIN = 0.2  # earth mover's distance, in pooled SDs
MIN_SHIFT = 0.5  # the share of that distance in one direction, for "brighter" or "dimmer"
QUANTILES = (np.arange(100) + 0.5) / 100
N_REGIONS = 16
DIFFERENT_RATIO = 2  # A region differs if one sample's share of it is this many times the other's.
MIN_SHARE = 0.003  # of a sample's events, for a region to be mentioned
N_LISTED = 2  # shared regions, and differing regions
MAX_NAMED_STAINS = 8  # In a larger panel, a region's name leaves out the negative stains.


def reasons(
    *,
    searched: WeightedPoints,
    neighbor: WeightedPoints,
    markers: tuple[str, ...],
    space: Space,
    levels: list[Levels],
) -> Reasons:
    """Compare two samples' events, marker by marker and region by region."""
    differences = (_quantiles(neighbor) - _quantiles(searched)) / space.unit
    distances, shifts = np.abs(differences).mean(axis=0), differences.mean(axis=0)
    agree = [m for m, distance in zip(markers, distances, strict=True) if distance < AGREE_WITHIN]
    differ = {
        markers[i]: _direction(markers[i], shifts[i] / distances[i])
        for i in np.argsort(-distances).tolist()
        if markers[i] not in agree
    }
    shared, differing = _regions(searched, neighbor, markers, space, levels)
    sentences = []
    if agree:
        sentences.append(f"Alike on {listed(agree, 10)}.")
    if differ:
        phrases = (f"{marker} is {direction}" for marker, direction in differ.items())
        sentences.append(f"In the neighbour, {listed(phrases, 4)}.")
    if shared:
        sentences.append(f"Both have {' and '.join(map(str, shared))}.")
    if differing:
        sentences.append(f"They differ in {' and '.join(map(str, differing))}.")
    return Reasons(" ".join(sentences), agree, differ, shared, differing)


def _direction(marker: str, shift: float) -> str:
    """Describe a shift, which runs from -1 (all events are lower) to 1 (all are higher)."""
    if abs(shift) < MIN_SHIFT:
        return "spread differently"
    if marker in SCATTER:
        return "higher" if shift > 0 else "lower"
    return "brighter" if shift > 0 else "dimmer"


def _quantiles(events: WeightedPoints) -> NDArray:
    orders = np.argsort(events.points, axis=0)
    return np.column_stack(
        [
            np.interp(QUANTILES, np.cumsum(events.weights[order]), values[order])
            for order, values in zip(orders.T, events.points.T, strict=True)
        ]
    )


def _regions(
    searched: WeightedPoints,
    neighbor: WeightedPoints,
    markers: tuple[str, ...],
    space: Space,
    levels: list[Levels],
) -> tuple[list[Region], list[Region]]:
    """Return the shared and the differing regions that count most in the divergence.

    A region consists of those clusters of both samples' events that have one phenotype.
    """
    points = np.vstack([events.points[events.weights > 0] for events in (searched, neighbor)])
    centres = quantise(points, N_REGIONS, space.unit, np.random.default_rng(0), rounds=4).points
    phenotypes = [_phenotype(centre, markers, levels) for centre in centres]
    names, region_of_centre = np.unique(phenotypes, return_inverse=True)
    shares, weights = np.zeros((2, 2, len(names)))  # each as samples by regions
    for i, events in enumerate((searched, neighbor)):
        regions = region_of_centre[nearest(events.points, centres, space.unit)[0]]
        shares[i] = np.bincount(regions, events.weights, len(names))
        weights[i] = np.bincount(regions, space.reweight(events).weights, len(names))
    large_enough = shares.max(axis=0) > MIN_SHARE
    differs = shares.max(axis=0) > DIFFERENT_RATIO * shares.min(axis=0) + MIN_SHARE

    def most_important(importance: NDArray, wanted: NDArray) -> list[Region]:
        order = np.argsort(-importance)
        order = order[(wanted & large_enough)[order]][:N_LISTED]
        return [Region(str(names[i]), *(100 * shares[:, i]).round(1).tolist()) for i in order]

    return (
        most_important(weights.min(axis=0), ~differs),
        most_important(np.abs(weights[0] - weights[1]), differs),
    )


def _phenotype(centre: NDArray, markers: tuple[str, ...], levels: list[Levels]) -> str:
    """Name a point by the level of each marker, such as "CD19+ CD45dim SSClow"."""
    words = {
        marker: marker_levels.word(value)
        for marker, marker_levels, value in zip(markers, levels, centre, strict=True)
    }
    stains = [marker for marker in markers if marker not in SCATTER]
    if len(stains) > MAX_NAMED_STAINS:
        stains = [marker for marker in stains if words[marker] != "-"]
    terms = [marker + words[marker] for marker in stains]
    if "SSC" in words:
        terms.append("SSClow" if words["SSC"] == "-" else "SSChigh")
    return " ".join(terms) or "unstained cells"
