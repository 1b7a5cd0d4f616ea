"""Keep the indexes corrected for the batches that a column of `cohort` names."""

from cytoarchive.errors import InputError, QueryError, one_of
from cytoarchive.index.fitting import Batched
from cytoarchive.index.updates import load_batched, plan_rebatching
from cytoarchive.methods.numerics.threads import serial_blas
from cytoarchive.progress import Progress
from cytoarchive.results import Report
from cytoarchive.store.change import Change
from cytoarchive.store.indexes import Method
from cytoarchive.store.query import columns, rows
from cytoarchive.store.sql import insert, quoted, setting, sql_list
from cytoarchive.store.store import Store

MOST_BATCHES = 250


def batch_of(name: str, kind: str) -> str:
    """SQL for a column's value as a batch. Dates go by month, and letter case does not count."""
    if kind.startswith(("DATE", "TIMESTAMP")):
        return f"strftime({quoted(name)}, '%Y-%m')"
    return f"min({quoted(name)}::VARCHAR) OVER (PARTITION BY lower({quoted(name)}::VARCHAR))"


def correct_for(
    store: Store, name: str | None, reference: str | None, progress: Progress
) -> Report:
    """With no column, stop correcting."""
    with store.writing() as change, serial_blas():
        name = name and one_of("column", name, columns(store, "cohort"))
        if name == "diagnosis":
            raise InputError("correcting for the diagnosis would erase the disease")
        with store.reading() as db:
            before = setting(db, "batch_column")
        batched = _batched(store, name, reference) if name else {}
        fitted = {batch for batch, is_reference in batched.values() if is_reference}
        if name and len(fitted) < 2:
            among_them = " among the reference samples" if reference else ""
            raise InputError(f"{name} has fewer than two values{among_them}; nothing to correct")
        if name and len(fitted) > max(len(batched) / 2, 2):
            raise InputError(f"{name} differs for most samples, so it names no batches")
        settings = {"batch_column": name or "", "batch_reference": reference or ""}
        _save(change, batched, progress, settings)
    left = sorted({batch for batch, _ in batched.values()} - fitted)
    notes = [f"{name} {batch} has no reference sample, and is left" for batch in left]
    replaced = name and before and before != name
    return Report([], notes + [f"this replaces the correction for {before}"] * bool(replaced))


def follow_batches(store: Store, change: Change, progress: Progress) -> None:
    """After a commit that may have brought samples or changed their batches."""
    with store.reading() as db:
        name, reference = setting(db, "batch_column"), setting(db, "batch_reference")
    try:
        if name:
            _save(change, _batched(store, name, reference), progress, {})
    except (InputError, QueryError) as error:
        change.warnings.append(f"the batches are as they were ({error}); `batch correct` again")


def _batched(store: Store, name: str, reference: str | None) -> Batched:
    kinds = columns(store, "cohort")
    batch = batch_of(one_of("column", name, kinds), kinds[name])
    query = f"""
        SELECT key, batch, is_reference FROM stored.samples JOIN (
            SELECT sample_id, {batch} AS batch, (\n{reference or "true"}\n) IS TRUE AS is_reference
            FROM cohort WHERE tube_role = 'specimen'
        ) USING (sample_id) WHERE batch IS NOT NULL"""
    with rows(store, query) as (_, found):
        batched = {key: (batch, is_reference) for key, batch, is_reference in found}
    if len({batch for batch, _ in batched.values()}) > MOST_BATCHES:
        raise InputError(f"{name} has more than {MOST_BATCHES} values")
    return batched


def _save(change: Change, batched: Batched, progress: Progress, settings: dict[str, str]) -> None:
    with change.catalog.opened() as db:
        before, method = load_batched(db), Method.load(db)
    changed = {key for key in {*before, *batched} if before.get(key) != batched.get(key)}
    if not changed and not settings:
        return
    updates = plan_rebatching(change, changed, batched, method if settings else None, progress)
    names = "key", "batch", "is_reference"
    new = [dict(zip(names, (k, *batched[k]), strict=True)) for k in sorted(changed) if k in batched]
    with change.commit() as db:
        db.execute(f"DELETE FROM stored.batched WHERE key IN {sql_list(changed)}")
        insert(db, "stored.batched", new)
        for update in updates:
            update.save(db)
        for name, value in settings.items():
            change.set(db, name, value)
        change.log("batches", field="samples", new=len(changed))
