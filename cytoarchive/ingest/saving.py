"""Commit new samples and a sheet's rows in one transaction, or only try that in a dry run."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from cytoarchive.derived.update import apply_edit
from cytoarchive.errors import InputError
from cytoarchive.ingest.rows import SheetOptions
from cytoarchive.progress import Progress
from cytoarchive.results import Report
from cytoarchive.store.change import Change
from cytoarchive.store.derived import DerivedSample
from cytoarchive.store.edit import Edit
from cytoarchive.store.metadata import MetadataWriter
from cytoarchive.store.regrouping import reassigned_samples, remember_patients
from cytoarchive.store.sql import Db
from cytoarchive.store.store import Store

DRY_RUN = "this was a dry run, and nothing was stored"


def save(
    store: Store,
    change: Change,
    write: Callable[[MetadataWriter], None],
    options: SheetOptions,
    progress: Progress,
    added: Sequence[DerivedSample] = (),
) -> Report:
    """Run `write` in a transaction, and return the warnings and the overwritten values.

    Without `options.reassign`, nothing is stored if a sample would change its patient.
    """
    overwritten = []

    def checked_write(db: Db) -> list[str]:
        writer = MetadataWriter(change, db)
        remember_patients(db)
        write(writer)
        reassigned = reassigned_samples(db)
        if reassigned and not options.reassign:
            raise InputError(
                f"this would change a patient ({reassigned[0]}); `annotate --reassign` allows that"
            )
        overwritten.extend([*writer.overwritten, *reassigned])
        return writer.warnings + [*map(str, overwritten)]

    if options.dry_run:
        with change.rehearsal() as db:
            report = Report([], [*checked_write(db), DRY_RUN])
    else:
        report = apply_edit(store, change, Edit(added=added, write=checked_write), progress)
    return replace(report, overwritten=overwritten)
