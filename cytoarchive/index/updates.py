"""Work out what arrivals and departures do to each index."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cytoarchive.index.fitting import Batched, Fitter
from cytoarchive.index.rows import IndexUpdate
from cytoarchive.methods.fine.density import OTHER_SCALE_FACTOR
from cytoarchive.progress import Progress
from cytoarchive.store.change import Change
from cytoarchive.store.indexes import (
    ALL,
    Arrival,
    K,
    Method,
    Scope,
    load_indexes,
    load_members,
    load_sketch,
)
from cytoarchive.store.sql import Db, literal, sql_list

Place = tuple[str, str, str]  # an index's id, a sample's key and its sketch's file


def plan_updates(
    change: Change,
    arrivals: list[Arrival],
    leaving: set[str],
    progress: Progress,
    refit_with: Method | None = None,
) -> list[IndexUpdate]:
    """A sample that is derived again both leaves and arrives, unless its sketch is the same."""
    with change.catalog.opened() as db:
        left, batched = _places(db, leaving), load_batched(db)
    moved = [a for a in arrivals if (a.scope.id, a.key, a.sketch_file) not in left]
    left -= {(a.scope.id, a.key, a.sketch_file) for a in arrivals}
    return _plan(change, moved, left, batched, refit_with, progress)


def plan_rebatching(
    change: Change, keys: set[str], batched: Batched, refit_with: Method | None, progress: Progress
) -> list[IndexUpdate]:
    """The samples leave their indexes, and arrive again in the batches that they now have."""
    with change.catalog.opened() as db:
        left, scopes = _places(db, keys), {scope.id: scope for scope in load_indexes(db)}
    arrivals = [Arrival(scopes[index_id], key, name) for index_id, key, name in left]
    return _plan(change, arrivals, left, batched, refit_with, progress)


def load_batched(db: Db) -> Batched:
    rows = db.execute("SELECT key, batch, is_reference FROM stored.batched").fetchall()
    return {key: (batch, is_reference) for key, batch, is_reference in rows}


def _places(db: Db, keys: set[str]) -> set[Place]:
    query = f"SELECT index_id, key, sketch_file FROM stored.members WHERE key IN {sql_list(keys)}"
    return set(db.execute(query).fetchall()) if keys else set()


def _plan(
    change: Change,
    arrivals: list[Arrival],
    left: set[Place],
    batched: Batched,
    refit_with: Method | None,
    progress: Progress,
) -> list[IndexUpdate]:
    with change.catalog.opened() as db:
        indexes, method = load_indexes(db), refit_with or Method.load(db)
        references = {key for key, (_, is_reference) in load_batched(db).items() if is_reference}
    fitter = Fitter(method, batched, change.path, progress)
    gone: dict[str, set[str]] = {}
    for index_id, key, _ in left:
        gone.setdefault(index_id, set()).add(key)
    arriving: dict[Scope, dict[str, str]] = {s: {} for s in indexes if refit_with or s.id in gone}
    for a in sorted(arrivals, key=lambda arrival: arrival.key):
        arriving.setdefault(a.scope, {})[a.key] = a.sketch_file
    updates = []
    for scope, new in sorted(arriving.items(), key=lambda item: item[0].id):
        index, update, leavers, everyone = indexes.get(scope), None, gone.get(scope.id, set()), new
        if index:
            with change.catalog.opened() as db:
                members, reach = load_members(db, scope), _reach(db, scope, leavers)
            if not refit_with and not leavers & references:
                update = fitter.extend(index, members, reach, new, leavers)
            known = zip(members.keys, members.sketch_files, strict=True)
            everyone = {key: name for key, name in known if key not in leavers} | new
        update = update or fitter.fit(scope, everyone)
        updates.append(replace(update, warnings=_off_scale(scope, new, everyone, change.path)))
    return updates


def _off_scale(
    scope: Scope, new: dict[str, str], everyone: dict[str, str], locate: Callable[[str], Path]
) -> list[str]:
    """Values on their final scale say nothing of which scale that is, except by their size."""
    if scope.transform != "none" or scope.population != ALL or not new:
        return []

    def sizes(names: Iterable[str]) -> NDArray:
        return np.array([load_sketch(locate(name)).centres.magnitude() for name in names])

    usual = np.median(sizes(everyone[key] for key in sorted(everyone)[:15]), axis=0)
    odd = np.abs(np.log(np.median(sizes(new.values()) / usual, axis=1))) > np.log(
        OTHER_SCALE_FACTOR
    )
    note = (
        f"panel {scope.panel_id} now has values on very different scales, which cannot be compared"
    )
    return [note + "; transform them alike, or `remove` some"] if odd.any() else []


def _reach(db: Db, scope: Scope, leaving: set[str]) -> dict[str, float | None]:
    """The divergence of each full list's last neighbour; None for a list that loses one."""
    return dict(
        db.execute(f"""
            SELECT key, CASE WHEN bool_or(neighbor_key IN {sql_list(leaving)}) THEN NULL
                WHEN count(*) < {K} THEN 'inf'::DOUBLE ELSE max(divergence) END
            FROM stored.neighbors WHERE index_id = {literal(scope.id)} GROUP BY key
        """).fetchall()
    )
