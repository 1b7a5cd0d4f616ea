"""The catalog rows of samples that join an index: signature, place, cluster and neighbours."""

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
from cytoarchive.store.indexes import Index, K, Members, Scope
from cytoarchive.store.sql import Db, insert, literal, registered, sql_list

MOST_ENTERED = 256  # lists that one arrival is tried in
KNOWN_PAIRS = 500_000  # remembered, so that most are compared once and not twice
PLACED_AT_A_TIME = 4096

Entry = tuple[str, str, float]  # a sample's key, its neighbour's, and their divergence


@dataclass(frozen=True)
class IndexUpdate:
    """Worked out before the transaction, so that the catalog is held only to save it."""

    scope: Scope
    leaving: Collection[str] | None  # None: everything, because the index is new or refitted
    index: Index | None = None
    members: list[dict[str, Any]] = field(default_factory=list)
    neighbors: list[Entry] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def save(self, db: Db) -> None:
        mine = f"index_id = {literal(self.scope.id)}"
        if self.leaving is None:
            for table in ("indexes", "corrections", "members", "neighbors"):
                db.execute(f"DELETE FROM stored.{table} WHERE {mine}")
        elif self.leaving:
            gone = sql_list(set(self.leaving))
            db.execute(f"""
                DELETE FROM stored.members WHERE {mine} AND key IN {gone};
                DELETE FROM stored.neighbors
                WHERE {mine} AND (key IN {gone} OR neighbor_key IN {gone})
            """)
        if self.index:
            insert(db, "stored.indexes", [self.index.row()])
            insert(db, "stored.corrections", self.index.correction_rows())
        insert(db, "stored.members", self.members)
        if not self.neighbors:
            return
        names = "key", "neighbor_key", "divergence"
        with registered(
            db, "entries", dict(zip(names, zip(*self.neighbors, strict=True), strict=True))
        ):
            changed = f"{mine} AND key IN (SELECT key FROM entries)"
            db.execute(f"""
                CREATE TEMP TABLE lists AS
                SELECT * EXCLUDE (index_id) FROM stored.neighbors WHERE {changed}
                UNION ALL FROM entries;
                DELETE FROM stored.neighbors WHERE {changed};
                INSERT INTO stored.neighbors SELECT {literal(self.scope.id)}, *
                FROM (SELECT key, neighbor_key, min(divergence) AS d FROM lists GROUP BY ALL)
                QUALIFY row_number() OVER (PARTITION BY key ORDER BY d, neighbor_key) <= {K}
                ORDER BY key, d;
                DROP TABLE lists
            """)


def member_rows(scope: Scope, members: Members, new: list[int]) -> list[dict[str, Any]]:
    """A sample is in the cluster of the landmark nearest to it."""
    signatures, landmarks, rows = members.signatures, members.signatures[members.landmark], []
    between = landmarks.estimates(landmarks)
    layout, cluster = Map.fit(between), clusters(between)
    for start in range(0, len(new), PLACED_AT_A_TIME):
        some = new[start : start + PLACED_AT_A_TIME]
        estimates = signatures[some].estimates(landmarks)
        rows += [
            {"index_id": scope.id, "key": members.keys[i], "sketch_file": members.sketch_files[i]}
            | {"landmark": bool(members.landmark[i]), "misfit": members.misfit[i], "x": x, "y": y}
            | {"cluster": own, "shares": signatures.shares[i], "logs": signatures.logs[i]}
            for i, (x, y), own in zip(
                some, layout.place(estimates), cluster[estimates.argmin(axis=1)], strict=True
            )
        ]
    return rows


def neighbor_rows(
    members: Members,
    todo: list[int],
    reach: NDArray,
    density: Callable[[int], Density],
    progress: Progress,
) -> list[Entry]:
    """The lists of the samples in `todo`, and their entries in others' lists, by `reach`."""
    known: dict[tuple[int, int], float] = {}  # by position, the lower first
    keys, cells = members.keys, CandidateFinder(members.signatures, members.landmark, len(todo))

    def entries(i: int) -> list[Entry]:
        def exact(positions: list[int]) -> NDArray:
            pairs = {j: (min(i, j), max(i, j)) for j in others[positions].tolist()}
            values = {j: known.get(pair) for j, pair in pairs.items()}
            missing = [j for j, value in values.items() if value is None]
            new = divergences(density(i), [density(j) for j in missing]).tolist()
            if len(known) > KNOWN_PAIRS:
                known.clear()
            known.update(zip((pairs[j] for j in missing), new, strict=True))
            return np.array([*(values | dict(zip(missing, new, strict=True))).values()])

        others, estimates = cells.candidates(i)
        if not (found := compare_shortlist(estimates, exact, K)):
            return []
        ratio = least_ratio(np.array([*found.values()]), estimates[[*found]])
        near = np.flatnonzero(estimates * ratio < reach[others])
        near = near[np.argsort(estimates[near] / reach[others[near]])[:MOST_ENTERED]].tolist()
        found |= zip(near, exact(near).tolist(), strict=True)
        found = {int(others[at]): value for at, value in found.items()}
        own = sorted(found, key=lambda j: (found[j], keys[j]))[:K]
        entered = [(keys[j], keys[i], value) for j, value in found.items() if value <= reach[j]]
        return [(keys[i], keys[j], found[j]) for j in own] + entered

    lists = tracked("Finding neighbours", entries, cells.in_order(todo), progress)
    return [entry for own in lists for entry in own]
