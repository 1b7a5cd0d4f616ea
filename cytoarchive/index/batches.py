"""Keep the indexes corrected for the batches that a column of `cohort` names."""

from cytoarchive.errors import InputError, QueryError, one_of
from cytoarchive.index.updates import plan_rebatching
from cytoarchive.methods.numerics.threads import serial_blas
from cytoarchive.progress import Progress
from cytoarchive.results import Report
from cytoarchive.store.batches import (
    SampleBatches,
    current_batches,
    record_batches,
    recorded_batches,
)
from cytoarchive.store.change import Change
from cytoarchive.store.indexes import Method
from cytoarchive.store.masking import Masker, without_comments
from cytoarchive.store.query import columns
from cytoarchive.store.sql import set_setting, setting
from cytoarchive.store.store import Store

MOST_BATCHES = 250


def correct_for(
    store: Store, name: str | None, reference: str | None, progress: Progress
) -> Report:
    """Correct the search for the batches in a column. With no column, stop correcting."""
    with store.writing() as change, serial_blas():
        name = name and one_of("column", name, columns(store, "cohort"))
        if name == "diagnosis":
            raise InputError(
                "correcting for the diagnosis would erase the disease; name a column of batches, "
                "such as the instrument"
            )
        with store.reading() as db:
            before = setting(db, "batch_column")
        batches = _batches(store, name, reference) if name else {}
        fitted = {sample.batch for sample in batches.values() if sample.is_reference}
        if name and len(fitted) < 2:
            in_reference = " among the reference samples" if reference else ""
            raise InputError(f"{name} has fewer than two values{in_reference}; nothing to correct")
        if name and len(fitted) > max(len(batches) / 2, 2):
            raise InputError(
                f"{name} differs for most samples, so it names no batches; name a column whose "
                "value many samples share"
            )
        _save(change, batches, progress, settings=(name or "", without_comments(reference or "")))
    unfitted = sorted({sample.batch for sample in batches.values()} - fitted)
    warnings = [
        f"{name} {batch} has no reference sample, and is left uncorrected" for batch in unfitted
    ]
    if name and before and before != name:
        warnings.append(f"this replaces the correction for {before}")
    return Report([], warnings)


def follow_batches(store: Store, change: Change, progress: Progress) -> list[str]:
    """Move the samples whose batch differs from the recorded one. Returns any warning.

    This needs a user's condition to be run on the committed catalog, so it follows the commit.
    """
    with store.reading() as db:
        name, reference = setting(db, "batch_column"), setting(db, "batch_reference")
    try:
        if name:
            _save(change, _batches(store, name, reference), progress)
    except (InputError, QueryError) as error:
        return [f"the batches are as they were ({error}); run `batch correct` again"]
    return []


def _batches(store: Store, name: str, reference: str | None) -> SampleBatches:
    batches = current_batches(store, name, reference)
    if len({sample.batch for sample in batches.values()}) > MOST_BATCHES:
        raise InputError(
            f"{name} has more than {MOST_BATCHES} values; name a column with fewer batches"
        )
    return batches


def _save(
    change: Change,
    batches: SampleBatches,
    progress: Progress,
    settings: tuple[str, str] | None = None,
) -> None:
    """With new `settings`, which are the column and the reference, every index is fitted again."""
    with change.catalog.opened() as db:
        before, method = recorded_batches(db), Method.load(db)
    changed = {key for key in {*before, *batches} if before.get(key) != batches.get(key)}
    if not changed and not settings:
        return
    updates = plan_rebatching(change, changed, batches, method if settings else None, progress)
    with change.commit() as db:
        record_batches(db, changed, batches)
        for update in updates:
            update.save(db)
        if settings:
            name, reference = settings
            change.set(db, "batch_column", name)
            set_setting(db, "batch_reference", reference)
            change.log("setting", field="batch_reference", new=Masker(db).sql(reference))
        change.log("batches", field="samples", new=len(changed))
