"""Keep each index current as samples arrive and leave.

An arrival gets its own row and enters the lists of those it is near; nothing else is recomputed.
The scale, codebook and map depend on the data, so they are fitted again when the index has
doubled, when many samples fall outside the codebook, or when one that they were fitted on leaves.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cytoarchive.fine.density import DEFAULT_BANDWIDTH, WILD, Bandwidth, Space, pooled_sd
from cytoarchive.fine.signature import Signatures, fit_codebook, signature
from cytoarchive.progress import Progress
from cytoarchive.store.change import Change
from cytoarchive.store.indexes import (
    ALL,
    Arrival,
    Index,
    K,
    Members,
    Scope,
    load_indexes,
    load_members,
    load_sketch,
    parse_bandwidth,
)
from cytoarchive.store.sql import Db, among, insert, literal
from cytoarchive.store.store import setting
from cytoarchive.threads import spread
from cytoarchive.workflows.index_rows import densities, member_rows, neighbor_rows

LANDMARKS = 256  # the first by key, which is a random choice that ignores the order of arrival
STRAY_MISFIT = 2  # times that of the samples that fitted worst when the index was fitted
STRAYS = 5, 0.1  # this many, and this share of the index, call for a new fit


@dataclass(frozen=True)
class Update:
    """Worked out before the transaction, so that the catalog is held only to save it."""

    scope: Scope
    leaving: Collection[str] | None  # None: everything, because the index is new or refitted
    index: list[dict[str, Any]] = field(default_factory=list)
    members: list[dict[str, Any]] = field(default_factory=list)
    neighbors: list[dict[str, Any]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def save(self, db: Db) -> None:
        mine = f"index_id = {literal(self.scope.id)}"
        if self.leaving is None:
            for table in ("indexes", "members", "neighbors"):
                db.execute(f"DELETE FROM stored.{table} WHERE {mine}")
        elif self.leaving:
            gone = among(set(self.leaving))
            db.execute(f"""
                DELETE FROM stored.members WHERE {mine} AND key IN {gone};
                DELETE FROM stored.neighbors
                WHERE {mine} AND (key IN {gone} OR neighbor_key IN {gone})
            """)
        for table, rows in (("indexes", self.index), ("members", self.members)):
            insert(db, f"stored.{table}", rows)
        changed = f"{mine} AND key IN {among({row['key'] for row in self.neighbors})}"
        db.execute(f"CREATE TEMP TABLE lists AS FROM stored.neighbors WHERE {changed}")
        insert(db, "lists", self.neighbors)
        db.execute(f"""
            DELETE FROM stored.neighbors WHERE {changed};
            INSERT INTO stored.neighbors
            FROM (SELECT index_id, key, neighbor_key, min(divergence) AS d FROM lists GROUP BY ALL)
            QUALIFY row_number() OVER (PARTITION BY key ORDER BY d, neighbor_key) <= {K}
            ORDER BY key, d;
            DROP TABLE lists
        """)


def plan_updates(
    change: Change,
    arrivals: list[Arrival],
    leaving: set[str],
    progress: Progress,
    refit_with: Bandwidth | None = None,
) -> list[Update]:
    """A sample that is derived again both leaves and arrives, unless its sketch is the same."""
    with change.catalog.opened() as db:
        indexes = load_indexes(db)
        bandwidth = refit_with or archive_bandwidth(db)
        query = (
            f"SELECT index_id, key, sketch_file FROM stored.members WHERE key IN {among(leaving)}"
        )
        left = set(db.execute(query).fetchall())
    unchanged = left & {(a.scope.id, a.key, a.sketch_file) for a in arrivals}
    gone: dict[str, set[str]] = {}
    for index_id, key, _ in left - unchanged:
        gone.setdefault(index_id, set()).add(key)
    arriving: dict[Scope, dict[str, str]] = {s: {} for s in indexes if refit_with or s.id in gone}
    for a in sorted(arrivals, key=lambda arrival: arrival.key):
        if (a.scope.id, a.key, a.sketch_file) not in unchanged:
            arriving.setdefault(a.scope, {})[a.key] = a.sketch_file
    updates = []
    for scope, new in sorted(arriving.items(), key=lambda item: item[0].id):
        index, update, leavers, everyone = indexes.get(scope), None, gone.get(scope.id, set()), new
        if index:
            with change.catalog.opened() as db:
                members, reach = load_members(db, scope), _reach(db, scope, leavers)
            if not refit_with:
                update = _extend(index, members, reach, new, leavers, change.path, progress)
            known = zip(members.keys, members.sketch_files, strict=True)
            everyone = {key: name for key, name in known if key not in leavers} | new
        update = update or _fit(scope, everyone, bandwidth, change.path, progress)
        updates.append(replace(update, warnings=_off_scale(scope, new, everyone, change.path)))
    return updates


def archive_bandwidth(db: Db) -> Bandwidth:
    return parse_bandwidth(setting(db, "bandwidth") or str(DEFAULT_BANDWIDTH))


def _off_scale(
    scope: Scope, new: dict[str, str], everyone: dict[str, str], locate: Callable[[str], Path]
) -> list[str]:
    """Values on their final scale say nothing of which scale that is, except by their size."""
    if scope.transform != "none" or scope.population != ALL or not new:
        return []

    def sizes(names: Iterable[str]) -> NDArray:
        return np.array([load_sketch(locate(name)).centres.magnitude() for name in names])

    usual = np.median(sizes(everyone[key] for key in sorted(everyone)[:15]), axis=0)
    odd = np.abs(np.log(np.median(sizes(new.values()) / usual, axis=1))) > np.log(WILD)
    note = (
        f"panel {scope.panel_id} now has values on very different scales, which cannot be compared"
    )
    return [note + "; transform them alike, or `remove` some"] if odd.any() else []


def _reach(db: Db, scope: Scope, leaving: set[str]) -> dict[str, float | None]:
    """The divergence of each full list's last neighbour; None for a list that loses one."""
    return dict(
        db.execute(f"""
            SELECT key, CASE WHEN bool_or(neighbor_key IN {among(leaving)}) THEN NULL
                WHEN count(*) < {K} THEN 'inf'::DOUBLE ELSE max(divergence) END
            FROM stored.neighbors WHERE index_id = {literal(scope.id)} GROUP BY key
        """).fetchall()
    )


def _fit(
    scope: Scope,
    sketch_files: dict[str, str],
    bandwidth: Bandwidth,
    locate: Callable[[str], Path],
    progress: Progress,
) -> Update:
    keys = sorted(sketch_files)
    if not keys:
        return Update(scope, None)
    names = [sketch_files[key] for key in keys]
    sketches = [load_sketch(locate(name)) for name in names[:LANDMARKS]]
    space = Space(pooled_sd(sketches), bandwidth)
    codebook, density = fit_codebook(sketches, space), densities(names, space, locate)
    signed = spread(lambda i: signature(density(i), codebook, space), range(len(keys)))
    signatures, misfit = (
        Signatures.stacked([s for s, _ in signed]),
        np.array([m for _, m in signed]),
    )
    # A sample fits a codebook made from its own points unduly well, hence the second term.
    stray_from = STRAY_MISFIT * max(float(np.percentile(misfit, 95)), len(space.unit) / 8)
    index = Index(scope, space, codebook, len(keys), stray_from)
    members = Members(keys, names, signatures, np.arange(len(keys)) < LANDMARKS, misfit)
    everyone = list(range(len(keys)))
    reach = np.zeros(len(keys))
    lists = neighbor_rows(scope, members, everyone, reach, density, progress)
    return Update(scope, None, [index.row()], member_rows(scope, members, everyone), lists)


def _extend(
    index: Index,
    old: Members,
    reach: dict[str, float | None],
    new: dict[str, str],
    leaving: set[str],
    locate: Callable[[str], Path],
    progress: Progress,
) -> Update | None:
    """None if the index has to be fitted again."""
    stays = np.array([key not in leaving for key in old.keys])
    kept = np.flatnonzero(stays)
    if old.landmark[~stays].any() or len(kept) + len(new) >= 2 * index.n_fitted:
        return None
    keys = [old.keys[i] for i in kept] + list(new)
    names = [old.sketch_files[i] for i in kept] + list(new.values())
    density, arrived = densities(names, index.space, locate), list(range(len(kept), len(keys)))
    signed = spread(lambda i: signature(density(i), index.codebook, index.space), arrived)
    misfit = np.r_[old.misfit[kept], [m for _, m in signed]]
    landmark = np.r_[old.landmark[kept], np.zeros(len(new), bool)]
    strays = np.count_nonzero(misfit[~landmark] > index.stray_from)
    if new and strays >= max(STRAYS[0], STRAYS[1] * len(keys)):
        return None
    signatures = Signatures.stacked([old.signatures[kept], *(s for s, _ in signed)])
    members = Members(keys, names, signatures, landmark, misfit)
    reaches = [reach.get(key, np.inf) for key in keys[: len(kept)]] + [None] * len(new)
    todo = [i for i, value in enumerate(reaches) if value is None]
    bounds = np.array([value or 0 for value in reaches])
    lists = neighbor_rows(index.scope, members, todo, bounds, density, progress)
    return Update(index.scope, leaving, [], member_rows(index.scope, members, arrived), lists)
