"""Why a sample is a neighbour: the markers and the regions that agree and differ."""

import numpy as np
from numpy.typing import NDArray

from cytoarchive.errors import listed
from cytoarchive.methods.cytometry.levels import Levels
from cytoarchive.methods.cytometry.markers import SCATTER
from cytoarchive.methods.fine.density import Space
from cytoarchive.methods.numerics.kernel import nearest
from cytoarchive.methods.numerics.kmeans import WeightedPoints, quantise
from cytoarchive.results import Reasons, Region

AGREE_WITHIN = 0.2  # pooled SDs of earth mover's distance
QUANTILES = (np.arange(100) + 0.5) / 100
REGIONS = 16
UNLIKE = 2  # the one share over the other
LEAST_SHARE = 0.003
LISTED = 2  # regions of each kind
NAMED_IN_FULL = 8  # stains; of more, only the positive ones are named


def reasons(
    ours: WeightedPoints,
    theirs: WeightedPoints,
    markers: tuple[str, ...],
    space: Space,
    levels: list[Levels],
) -> Reasons:
    gaps = (_quantiles(theirs) - _quantiles(ours)) / space.unit
    distances, shifts = np.abs(gaps).mean(axis=0), gaps.mean(axis=0)
    agree = [m for m, distance in zip(markers, distances, strict=True) if distance < AGREE_WITHIN]
    differ = {
        markers[i]: _direction(markers[i], shifts[i] / distances[i])
        for i in np.argsort(-distances).tolist()
        if markers[i] not in agree
    }
    alike, unlike = _regions(ours, theirs, markers, space, levels)
    sentences = [f"Alike on {listed(agree, 10)}"] if agree else []
    if differ:
        sentences.append("There, " + listed((f"{m} is {how}" for m, how in differ.items()), 4))
    for opening, regions in (("Both have", alike), ("They differ in", unlike)):
        sentences += [f"{opening} {' and '.join(map(str, regions))}"] if regions else []
    return Reasons(" ".join(f"{s}." for s in sentences), agree, differ, alike, unlike)


def _direction(marker: str, leaning: float) -> str:
    if abs(leaning) < 0.5:
        return "spread differently"
    return (("lower", "higher") if marker in SCATTER else ("dimmer", "brighter"))[int(leaning > 0)]


def _quantiles(cloud: WeightedPoints) -> NDArray:
    order = np.argsort(cloud.points, axis=0)
    return np.column_stack(
        [
            np.interp(QUANTILES, np.cumsum(cloud.weights[own]), values[own])
            for own, values in zip(order.T, cloud.points.T, strict=True)
        ]
    )


def _regions(
    ours: WeightedPoints,
    theirs: WeightedPoints,
    markers: tuple[str, ...],
    space: Space,
    levels: list[Levels],
) -> tuple[list[Region], list[Region]]:
    """Clusters of both samples' events, joined where they have one phenotype; weightiest first."""
    points = np.vstack([cloud.points[cloud.weights > 0] for cloud in (ours, theirs)])
    centres = quantise(points, REGIONS, space.unit, np.random.default_rng(0), rounds=4).points
    names, joined = np.unique(
        [_phenotype(c, markers, levels) for c in centres], return_inverse=True
    )
    shares, weights = np.zeros((2, 2, len(names)))
    for side, cloud in enumerate((ours, theirs)):
        region = joined[nearest(cloud.points, centres, space.unit)[0]]
        shares[side] = np.bincount(region, cloud.weights, len(names))
        weights[side] = np.bincount(region, space.reweight(cloud).weights, len(names))
    unlike = shares.max(axis=0) > UNLIKE * shares.min(axis=0) + LEAST_SHARE

    def first(weight: NDArray, among: NDArray) -> list[Region]:
        order = np.argsort(-weight)
        order = order[(among & (shares.max(axis=0) > LEAST_SHARE))[order]][:LISTED]
        return [Region(str(names[i]), *(100 * shares[:, i]).round(1).tolist()) for i in order]

    return first(weights.min(axis=0), ~unlike), first(np.abs(weights[0] - weights[1]), unlike)


def _phenotype(centre: NDArray, markers: tuple[str, ...], levels: list[Levels]) -> str:
    said = {m: own.word(value) for m, own, value in zip(markers, levels, centre, strict=True)}
    stains = {m: word for m, word in said.items() if m not in SCATTER}
    named = [m + word for m, word in stains.items() if word != "-" or len(stains) <= NAMED_IN_FULL]
    side = ["SSClow" if said["SSC"] == "-" else "SSChigh"] if "SSC" in said else []
    return " ".join(named + side) or "unstained cells"
