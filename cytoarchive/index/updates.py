"""Work out what the samples that arrive and leave do to each index."""

from collections.abc import Collection, Mapping

from cytoarchive.index.fitting import Fitter
from cytoarchive.index.rows import IndexUpdate
from cytoarchive.progress import Progress
from cytoarchive.store.batches import SampleBatches, recorded_batches
from cytoarchive.store.change import Change
from cytoarchive.store.index_members import entries_of, neighbor_reach
from cytoarchive.store.indexes import (
    IndexEntry,
    IndexScope,
    Method,
    load_indexes,
    load_members,
)


def plan_updates(
    change: Change,
    arrivals: list[IndexEntry],
    leaving: Mapping[str, Collection[str] | None],
    progress: Progress,
    refit_with: Method | None = None,
) -> list[IndexUpdate]:
    """`leaving` has the populations, in lower case, whose index each sample leaves; None for all.

    A sample that leaves and arrives again with the same sketch stays where it is.
    """
    if not (arrivals or leaving or refit_with):
        return []
    with change.catalog.opened() as db:
        entries, batches = entries_of(db, leaving), recorded_batches(db)
    departures = {
        entry
        for entry in entries
        if (names := leaving[entry.key]) is None or entry.scope.population.lower() in names
    }
    new = set(arrivals)
    return _plan(change, new - departures, departures - new, batches, refit_with, progress)


def plan_rebatching(
    change: Change,
    keys: set[str],
    batches: SampleBatches,
    refit_with: Method | None,
    progress: Progress,
) -> list[IndexUpdate]:
    """Plan to take samples out of their search indexes, and add them in their new batches."""
    with change.catalog.opened() as db:
        entries = entries_of(db, keys)
    return _plan(change, entries, entries, batches, refit_with, progress)


def _plan(
    change: Change,
    arrivals: Collection[IndexEntry],
    departures: Collection[IndexEntry],
    batches: SampleBatches,
    refit_with: Method | None,
    progress: Progress,
) -> list[IndexUpdate]:
    if not (arrivals or departures or refit_with):
        return []
    with change.catalog.opened() as db:
        indexes, method = load_indexes(db), refit_with or Method.load(db)
        references = {key for key, sample in recorded_batches(db).items() if sample.is_reference}
    fitter = Fitter(method, batches, change.path, progress)
    arriving: dict[IndexScope, dict[str, str]] = {}  # each sample's sketch file, by its key
    leaving: dict[IndexScope, set[str]] = {}
    for entry in sorted(arrivals, key=lambda entry: entry.key):
        arriving.setdefault(entry.scope, {})[entry.key] = entry.sketch_file
    for entry in departures:
        leaving.setdefault(entry.scope, set()).add(entry.key)
    scopes = {*leaving, *(indexes if refit_with else ()), *arriving}
    updates = []
    for scope in sorted(scopes, key=lambda scope: scope.id):
        new, gone = arriving.get(scope, {}), leaving.get(scope, set())
        update, everyone = None, new
        if index := indexes.get(scope):
            with change.catalog.opened() as db:
                members, reach = load_members(db, scope), neighbor_reach(db, scope, gone)
            if not refit_with and not gone & references:
                update = fitter.extend(index, members, reach, new, gone)
            known = zip(members.keys, members.sketch_files, strict=True)
            everyone = {key: file for key, file in known if key not in gone} | new
        updates.append(update or fitter.fit(scope, everyone))
    return updates
