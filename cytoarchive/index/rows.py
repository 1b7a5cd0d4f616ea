"""Compute the signature, map position, cluster and neighbours of samples that join an index."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cytoarchive.methods.fine.clusters import clusters
from cytoarchive.methods.fine.density import Density
from cytoarchive.methods.fine.divergence import divergences
from cytoarchive.methods.fine.embedding import Map
from cytoarchive.methods.fine.neighbors import CandidateFinder, compare_shortlist, least_ratio
from cytoarchive.progress import Progress, tracked
from cytoarchive.store import index_members
from cytoarchive.store.index_members import NeighborPair
from cytoarchive.store.indexes import Index, IndexScope, K, Members
from cytoarchive.store.sql import Db

MOST_LISTS_CHECKED = 256  # A new sample is tried in the neighbour lists of this many others.
CACHED_PAIRS = 500_000  # Divergences are cached, since most pairs are needed from both sides.
PLACED_AT_A_TIME = 4096  # samples; this bounds the memory for placing them on the map


@dataclass(frozen=True)
class IndexUpdate:
    """The changes to one index. They are computed first, so that the transaction is short."""

    scope: IndexScope
    leaving: Collection[str] | None  # the keys to delete; None deletes the whole index
    index: Index | None = None
    members: list[dict[str, Any]] = field(default_factory=list)
    neighbors: list[NeighborPair] = field(default_factory=list)

    def save(self, db: Db) -> None:
        if self.leaving is None:
            index_members.delete_index(db, self.scope)
        elif self.leaving:
            index_members.delete_members(db, self.scope, self.leaving)
        if self.index:
            index_members.insert_index(db, self.index)
        index_members.insert_members(db, self.members)
        if self.neighbors:
            index_members.merge_neighbors(db, self.scope, self.neighbors)


def member_rows(scope: IndexScope, members: Members, new: list[int]) -> list[dict[str, Any]]:
    """Return the catalog's rows for the members at the positions `new`.

    The map and the clusters are fitted to the landmarks. A sample joins the cluster of the landmark
    that is nearest to it.
    """
    signatures, landmarks = members.signatures, members.signatures[members.landmark]
    between_landmarks = landmarks.map_estimates(landmarks)
    layout, landmark_clusters = Map.fit(between_landmarks), clusters(between_landmarks)
    rows = []
    for start in range(0, len(new), PLACED_AT_A_TIME):
        positions = new[start : start + PLACED_AT_A_TIME]
        estimates = signatures[positions].map_estimates(landmarks)
        places, found = layout.place(estimates), landmark_clusters[estimates.argmin(axis=1)]
        rows += [
            {
                "index_id": scope.id,
                "key": members.keys[i],
                "sketch_file": members.sketch_files[i],
                "landmark": bool(members.landmark[i]),
                "misfit": members.codebook_error[i],
                "x": x,
                "y": y,
                "cluster": cluster,
                "shares": signatures.shares[i],
                "logs": signatures.logs[i],
            }
            for i, (x, y), cluster in zip(positions, places, found, strict=True)
        ]
    return rows


def neighbor_rows(
    members: Members,
    positions: list[int],
    farthest: NDArray,
    density: Callable[[int], Density],
    progress: Progress,
) -> list[NeighborPair]:
    """Return the neighbours of the members at `positions`, and their places in others' lists.

    `farthest` holds the divergence of each member's last neighbour: a sample that is nearer joins
    that member's list. `density` gives a member's density, by position.
    """
    keys, cache = members.keys, _DivergenceCache(density)
    finder = CandidateFinder(members.signatures, members.landmark, len(positions))

    def pairs_of(i: int) -> list[NeighborPair]:
        others, estimates = finder.candidates(i)

        def exact(candidates: list[int]) -> NDArray:
            return cache.divergences(i, others[candidates].tolist())

        if not (found := compare_shortlist(estimates, exact, K)):
            return []
        ratio = least_ratio(np.array([*found.values()]), estimates[[*found]])
        may_join = np.flatnonzero(estimates * ratio < farthest[others])
        likeliest = np.argsort(estimates[may_join] / farthest[others[may_join]])
        checked = may_join[likeliest[:MOST_LISTS_CHECKED]].tolist()
        found |= zip(checked, exact(checked).tolist(), strict=True)
        by_member = {int(others[candidate]): value for candidate, value in found.items()}
        nearest = sorted(by_member, key=lambda j: (by_member[j], keys[j]))[:K]
        joined = [
            (keys[j], keys[i], value) for j, value in by_member.items() if value <= farthest[j]
        ]
        return [(keys[i], keys[j], by_member[j]) for j in nearest] + joined

    lists = tracked("Finding neighbours", pairs_of, finder.in_order(positions), progress)
    return [pair for pairs in lists for pair in pairs]


class _DivergenceCache:
    """Computes the exact divergences between members, and remembers them. Threads may share it."""

    def __init__(self, density: Callable[[int], Density]) -> None:
        self._density = density
        self._computed: dict[tuple[int, int], float] = {}  # by two positions, the lower first

    def divergences(self, i: int, others: list[int]) -> NDArray:
        pairs = {j: (min(i, j), max(i, j)) for j in others}
        values = {j: self._computed.get(pair) for j, pair in pairs.items()}
        missing = [j for j, value in values.items() if value is None]
        computed = divergences(self._density(i), [self._density(j) for j in missing]).tolist()
        if len(self._computed) > CACHED_PAIRS:
            self._computed.clear()
        for j, value in zip(missing, computed, strict=True):
            values[j] = self._computed[pairs[j]] = value
        return np.array([values[j] for j in others])
