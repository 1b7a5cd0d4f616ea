"""The catalog rows of samples that join an index: signature, place and neighbours."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cytoarchive.fine.density import Density, Space
from cytoarchive.fine.divergence import divergences
from cytoarchive.fine.embedding import Map
from cytoarchive.fine.neighbors import least_ratio, shortlisted
from cytoarchive.progress import Progress, tracked
from cytoarchive.store.indexes import (
    K,
    Members,
    Scope,
    load_sketch,
)

MOST_ENTERED = 256  # lists that one arrival is tried in
CACHED_DENSITIES = 4096

Pairs = dict[tuple[int, int], float]  # by position, the lower first


def densities(
    names: list[str], space: Space, locate: Callable[[str], Path]
) -> Callable[[int], Density]:
    return lru_cache(CACHED_DENSITIES)(lambda i: Density(load_sketch(locate(names[i])), space))


def member_rows(scope: Scope, members: Members, new: list[int]) -> list[dict[str, Any]]:
    signatures, landmarks = members.signatures, members.signatures[members.landmark]
    places = Map.fit(landmarks.estimates(landmarks)).place(signatures[new].estimates(landmarks))
    return [
        {"index_id": scope.id, "key": members.keys[i], "sketch_file": members.sketch_files[i]}
        | {"landmark": bool(members.landmark[i]), "misfit": members.misfit[i], "x": x, "y": y}
        | {"shares": signatures.shares[i], "logs": signatures.logs[i]}
        for i, (x, y) in zip(new, places, strict=True)
    ]


def neighbor_rows(
    scope: Scope,
    members: Members,
    todo: list[int],
    reach: NDArray,
    density: Callable[[int], Density],
    progress: Progress,
) -> list[dict[str, Any]]:
    """The lists of the samples in `todo`, and their entries in others' lists, by `reach`."""
    known: Pairs = {}

    def entries(i: int) -> list[tuple[int, int, float]]:
        def exact(others: list[int]) -> NDArray:
            pairs = {j: (min(i, j), max(i, j)) for j in others}
            missing = [j for j, pair in pairs.items() if pair not in known]
            values = divergences(density(i), [density(j) for j in missing])
            known.update(zip((pairs[j] for j in missing), values.tolist(), strict=True))
            return np.array([known[pair] for pair in pairs.values()])

        estimates = members.signatures[i : i + 1].estimates(members.signatures)[0]
        estimates[i] = np.inf
        if not (found := shortlisted(estimates, exact, K)):
            return []
        ratio = least_ratio(np.array([*found.values()]), estimates[[*found]])
        estimates[i] = 0
        near = np.flatnonzero(estimates * ratio < reach)
        near = near[np.argsort(estimates[near] / reach[near])[:MOST_ENTERED]].tolist()
        found |= zip(near, exact(near).tolist(), strict=True)
        own = sorted(found, key=lambda j: (found[j], members.keys[j]))[:K]
        entered = [j for j in found if found[j] <= reach[j]]
        return [(i, j, found[j]) for j in own] + [(j, i, found[j]) for j in entered]

    keys = members.keys
    return [
        {"index_id": scope.id, "key": keys[i], "neighbor_key": keys[j], "divergence": value}
        for found in tracked("Finding neighbours", entries, todo, progress)
        for i, j, value in found
    ]
