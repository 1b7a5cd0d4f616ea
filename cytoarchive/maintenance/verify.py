"""Check the files against their hashes, the catalog against the files, and the derived data."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from cytoarchive.errors import StoreError, listed
from cytoarchive.maintenance.verify_scales import scale_faults
from cytoarchive.methods.fine.divergence import divergences
from cytoarchive.progress import Progress, tracked
from cytoarchive.results import Fault, Verification
from cytoarchive.search.samples import IndexedPanel, IndexedSamples, load_samples
from cytoarchive.search.spaces import MarkerSpace
from cytoarchive.store import consistency, files
from cytoarchive.store.catalog import read_through
from cytoarchive.store.change import journalled
from cytoarchive.store.search import indexed_populations
from cytoarchive.store.store import Store

N_RECOMPUTED = 32  # samples of each index
TOLERANCE = 0.01  # Processors differ in how they round.
REINDEX = "`reindex` mends it"
REMEDIES = {  # for the folders whose files cannot be derived again
    "originals": "`add` a good copy of the file, or restore it from a backup",
    "labels": "`gate import` it again, or restore it from a backup",
}


def verify(store: Store, progress: Progress) -> Verification:
    """Check an archive. Writers can go on meanwhile, and a file that they replace is no fault."""
    on_disk = files.listed(store.folder) - journalled(store.folder)
    with store.reading() as db:
        read_through(db, store.catalog.path)
        faults = [_catalog_fault(item, cause) for item, cause in consistency.contradictions(db)]
        named_before = list(consistency.samples_by_file(db))
        check = partial(_file_fault, store.folder, consistency.event_counts(db))
    causes = tracked("Checking files", check, named_before, progress)

    with store.reading() as db:
        named_now = consistency.samples_by_file(db)
    suspect = [name for name, cause in zip(named_before, causes, strict=True) if cause]
    for name in sorted(named_now.keys() & suspect):
        if cause := check(name):  # A writer may have mended it since the first check.
            remedy = REMEDIES.get(name.split("/")[0], REINDEX)
            faults.append(Fault(name, listed(named_now[name]), f"{cause}; {remedy}"))
    for name in sorted(on_disk.difference(named_before, named_now, journalled(store.folder))):
        if (store.folder / name).exists():
            faults.append(Fault(name, None, "the catalog does not name it; `add` or delete it"))
    try:
        pq.ParquetFile(store.folder / files.NO_EVENTS).read()
    except (OSError, ValueError):
        faults.append(Fault(files.NO_EVENTS, None, f"it cannot be read; {REINDEX}"))
    return Verification(
        len(named_before), faults or scale_faults(store, progress) + _index_faults(store)
    )


def _catalog_fault(item: str, cause: str) -> Fault:
    sample_id = item.removeprefix("sample ") if item.startswith("sample ") else None
    return Fault(item, sample_id, cause)


def _file_fault(folder: Path, event_counts: dict[str, int], name: str) -> str | None:
    """Say what is wrong with one of the archive's files, if anything is."""
    if cause := files.fault(folder, name):
        return cause
    if name in event_counts:
        n_events = pq.read_metadata(folder / name).num_rows
        if n_events != event_counts[name]:
            return f"it has {n_events:,} events, not {event_counts[name]:,}"
    return None


def _index_faults(store: Store) -> list[Fault]:
    """Check the indexes. If the archive changes meanwhile, a difference proves nothing."""
    stamp = store.catalog.stamp()
    with store.reading() as db:
        populations = indexed_populations(db)
    faults: list[Fault] = []
    try:
        for population in populations:
            samples = load_samples(store, population)
            for panel in samples.panels:
                faults += _panel_faults(store, samples, panel)
    except (StoreError, KeyError):
        if store.catalog.stamp() == stamp:
            raise
    return faults if store.catalog.stamp() == stamp else []


def _panel_faults(store: Store, samples: IndexedSamples, panel: IndexedPanel) -> Iterator[Fault]:
    """Compute some samples' signatures and divergences again, and compare with the stored ones."""
    index_id = panel.index.scope.id
    rows = panel.rows[:: math.ceil(len(panel.rows) / N_RECOMPUTED)].tolist()
    row_of = dict(zip(samples.keys[panel.rows], panel.rows.tolist(), strict=True))
    space = MarkerSpace(samples, panel.markers, panel)
    with store.reading() as db:
        neighbors_of = consistency.stored_neighbors(db, index_id, samples.keys[rows].tolist())
    for row in rows:
        density, neighbors = space.density(row), neighbors_of[samples.keys[row]]
        computed = np.r_[
            space.signature_of(density, panel).logs[0],
            divergences(density, [space.density(row_of[key]) for key in neighbors]),
        ]
        stored = np.r_[panel.signatures.logs[row - panel.rows[0]], list(neighbors.values())]
        if not np.allclose(computed, stored, rtol=TOLERANCE, atol=TOLERANCE):
            cause = f"its stored signature or a divergence is not what its events give; {REINDEX}"
            yield Fault(f"index {index_id}", samples.sample_ids[row], cause)
