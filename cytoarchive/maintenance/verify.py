"""Check the files against their hashes, the catalog against the files, and derived data."""

from collections.abc import Iterator

import numpy as np
import pyarrow.parquet as pq

from cytoarchive.errors import StoreError, listed
from cytoarchive.methods.fine.divergence import divergences
from cytoarchive.progress import Progress, tracked
from cytoarchive.results import Fault, Verification
from cytoarchive.search.group import Ruler
from cytoarchive.search.library import Library, Shelf, library_of
from cytoarchive.store import files
from cytoarchive.store.catalog import read_through
from cytoarchive.store.change import NAMED_FILES, journalled
from cytoarchive.store.sql import SCHEMA, Db, column, literal, sql_list
from cytoarchive.store.store import Store

RECOMPUTED = 32  # samples of each index
TOLERANCE = 0.01  # another processor rounds otherwise
REMEDIES = {
    "originals": "`add` a good copy of the file, or restore it from a backup",
    "labels": "`gate import` it again, or restore it from a backup",
}


def verify(store: Store, progress: Progress) -> Verification:
    """It holds no lock for long, so writers carry on, and what they replace is no fault."""
    present = files.listed(store.folder)
    present -= journalled(store.folder)
    with store.reading() as db:
        read_through(db, store.catalog.path)
        faults, named = list(_catalog_faults(db)), _named(db)
        sizes = dict(db.execute("SELECT events_file, n_events FROM stored.derived").fetchall())

    def check(name: str) -> str | None:
        if (fault := files.fault(store.folder, name)) or name not in sizes:
            return fault
        held = pq.read_metadata(store.folder / name).num_rows
        return None if held == sizes[name] else f"it has {held:,} events, not {sizes[name]:,}"

    found = dict(zip(named, tracked("Checking files", check, list(named), progress), strict=True))
    with store.reading() as db:
        still = _named(db)
    for name in sorted(name for name, fault in found.items() if fault and name in still):
        remedy = REMEDIES.get(name.split("/")[0], "`reindex` mends it")
        if fault := check(name):
            faults.append(Fault(name, listed(still[name]), f"{fault}; {remedy}"))
    for name in sorted(present - named.keys() - still.keys() - journalled(store.folder)):
        if (store.folder / name).exists():
            faults.append(Fault(name, None, "the catalog does not name it; `add` or delete it"))
    try:
        pq.ParquetFile(store.folder / files.NO_EVENTS).read()
    except (OSError, ValueError):
        faults.append(Fault(files.NO_EVENTS, None, "it cannot be read; `reindex` mends it"))
    return Verification(len(named), faults or _index_faults(store))


def _named(db: Db) -> dict[str, list[str]]:
    """Each file's samples."""
    query = f"""SELECT name, list(DISTINCT coalesce(sample_id, key))
        FROM ({NAMED_FILES}) LEFT JOIN stored.samples USING (key) GROUP BY 1"""
    return dict(db.execute(query).fetchall())


def _catalog_faults(db: Db) -> Iterator[Fault]:
    for item, fault in db.execute((SCHEMA / "verify.sql").read_text(encoding="utf-8")).fetchall():
        yield Fault(
            item, item.removeprefix("sample ") if item.startswith("sample ") else None, fault
        )


def _index_faults(store: Store) -> list[Fault]:
    """Of an archive that keeps changing, they cannot be told from the changes."""
    stamp, faults = store.catalog.stamp(), []
    with store.reading() as db:
        populations = column(db, "SELECT DISTINCT population FROM stored.indexes")
    try:
        for library in (library_of(store, population) for population in populations):
            faults += [
                fault for shelf in library.shelves for fault in _recomputed(store, library, shelf)
            ]
    except (StoreError, KeyError):
        if store.catalog.stamp() == stamp:
            raise
    return faults if store.catalog.stamp() == stamp else []


def _recomputed(store: Store, library: Library, shelf: Shelf) -> Iterator[Fault]:
    """Some samples' signatures and neighbours, from their sketches."""
    scope, some = shelf.index.scope, shelf.rows[:: -(-len(shelf.rows) // RECOMPUTED)].tolist()
    ruler, row_of = (
        Ruler(library, scope.markers, shelf),
        dict(zip(library.keys[shelf.rows], shelf.rows.tolist(), strict=True)),
    )
    with store.reading() as db:
        query = f"""SELECT key, list(neighbor_key), list(divergence) FROM stored.neighbors
            WHERE index_id = {literal(scope.id)} AND key IN {sql_list(library.keys[some].tolist())}
            GROUP BY key"""
        lists = {key: rest for key, *rest in db.execute(query).fetchall()}
    for row in some:
        density, (others, stored) = ruler.density(row), lists.get(library.keys[row], ([], []))
        logs = ruler.signature(density, shelf).logs[0]
        values = divergences(density, [ruler.density(row_of[key]) for key in others])
        kept = np.r_[shelf.signatures.logs[row - shelf.rows[0]], stored]
        if not np.allclose(np.r_[logs, values], kept, TOLERANCE, TOLERANCE):
            cause = "a signature or a neighbour is not what its events give; `reindex` mends it"
            yield Fault(f"index {scope.id}", library.sample_ids[row], cause)
