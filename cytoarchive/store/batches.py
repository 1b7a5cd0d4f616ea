"""Which batch each sample is in, now and as far as the indexes know."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from cytoarchive.errors import one_of
from cytoarchive.store.query import columns, rows
from cytoarchive.store.sql import Db, insert, quoted, sql_list
from cytoarchive.store.store import Store


class SampleBatch(NamedTuple):
    batch: str
    is_reference: bool  # The batch's correction may be fitted on this sample.


SampleBatches = Mapping[str, SampleBatch]  # by key


def batch_of(name: str, kind: str) -> str:
    """Return SQL for a column's value as a batch. Dates go by month; letter case does not count."""
    if kind.startswith(("DATE", "TIMESTAMP")):
        return f"strftime({quoted(name)}, '%Y-%m')"
    return f"min({quoted(name)}::VARCHAR) OVER (PARTITION BY lower({quoted(name)}::VARCHAR))"


def current_batches(store: Store, name: str, reference: str | None) -> SampleBatches:
    """Read the batches from a column of `cohort`. `reference` is a user's condition on that."""
    kinds = columns(store, "cohort")
    name = one_of("column", name, kinds)
    query = f"""
        SELECT key, batch, is_reference FROM stored.samples JOIN (
            SELECT sample_id, {batch_of(name, kinds[name])} AS batch,
                (\n{reference or "true"}\n) IS TRUE AS is_reference
            FROM cohort WHERE tube_role = 'specimen'
        ) USING (sample_id) WHERE batch IS NOT NULL"""
    with rows(store, query) as (_, found):
        return {key: SampleBatch(*rest) for key, *rest in found}


def recorded_batches(db: Db) -> SampleBatches:
    """Return the batches that the indexes were corrected for."""
    found = db.execute("SELECT key, batch, is_reference FROM stored.batched").fetchall()
    return {key: SampleBatch(*rest) for key, *rest in found}


def record_batches(db: Db, keys: Collection[str], batches: SampleBatches) -> None:
    db.execute(f"DELETE FROM stored.batched WHERE key IN {sql_list(keys)}")
    new = [{"key": key, **batches[key]._asdict()} for key in sorted(keys) if key in batches]
    insert(db, "stored.batched", new)
