"""Give a population its FINE index when it is first searched. This module is quick to import."""

import re
from collections.abc import Collection

from cytoarchive.errors import StoreError, listed
from cytoarchive.progress import Progress
from cytoarchive.store.populations import unindexed_populations
from cytoarchive.store.references import references
from cytoarchive.store.store import Store

INDEX_VIEWS = ("neighbors", "kl_matrix", "embedding", "indexes")


def index_if_needed(store: Store, populations: Collection[str], progress: Progress) -> None:
    """Build a search index for each named population that has none. Other names are ignored."""
    wanted = {name.lower() for name in populations} - {"all"}
    if not wanted:
        return
    with store.reading() as db:
        missing = [name for name in unindexed_populations(db) if name.lower() in wanted]
    if not missing:
        return
    if not store.is_writable:
        raise StoreError(
            f"{listed(missing)} has no search index yet, and {store.folder} is read-only; run "
            "`gate index` where it can be written"
        )
    from cytoarchive.derived.update import run_edit
    from cytoarchive.populations.gates import index

    run_edit(store, lambda change: index(store, change, missing), progress)


def index_for_query(
    store: Store, query: str, parameters: Collection[object], progress: Progress
) -> None:
    """Index each population that a query on an index's views names, as text or as a parameter."""
    if re.search("|".join(INDEX_VIEWS), query, re.IGNORECASE):
        with store.reading() as db:
            reached = references(db, query)
        if reached.views.intersection(INDEX_VIEWS):
            index_if_needed(store, [*reached.strings, *map(str, parameters)], progress)
