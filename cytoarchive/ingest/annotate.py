"""Apply a case sheet to the archived samples and the cases that its rows are about."""

from collections.abc import Callable, Mapping, Sequence

from cytoarchive.formats.sheet import Sheet
from cytoarchive.index.batches import follow_batches
from cytoarchive.ingest.earlier_rows import RowMatch
from cytoarchive.ingest.linking import RowLinker, SheetPlan
from cytoarchive.ingest.row_files import RowFile, files_beside
from cytoarchive.ingest.rows import SheetOptions, SheetRows
from cytoarchive.ingest.saving import save
from cytoarchive.ingest.writing import check_sheet, write_plan
from cytoarchive.progress import Progress
from cytoarchive.results import Outcome, Report
from cytoarchive.store.identities import Identities
from cytoarchive.store.sql import Db
from cytoarchive.store.store import Store

FindFiles = Callable[[Db, SheetRows], Mapping[int, Sequence[RowFile]]]


def annotate(
    store: Store,
    sheet: Sheet,
    options: SheetOptions,
    progress: Progress,
    find_files: FindFiles = lambda db, rows: files_beside(db, rows, rows.all),
) -> Report:
    """Apply the sheet in one transaction. `find_files` gives the files that came with the rows."""
    with store.writing() as change:
        with store.reading() as db:
            rows, identities = SheetRows.load(db, store.folder, sheet), Identities.load(db)
            tube_columns = check_sheet(db, rows)
            linker, files = RowLinker(db, rows, identities, options), find_files(db, rows)
        matches = linker.matcher.match(rows.all, files)
        linker.link_all(matches, plan := SheetPlan())
        saved = save(
            store,
            change,
            lambda writer: write_plan(writer, linker, plan, tube_columns),
            options,
            progress,
        )
        warnings = [] if options.dry_run else follow_batches(store, change, progress)
    sample_ids = {key: sample.sample_id for key, sample in identities.samples.items()}
    applied = {
        link.row.position: link.sample_id or sample_ids.get(link.key or "") for link in plan.links
    }
    outcomes = [Outcome(f"row {sheet.rows[i]}", "annotated", applied[i]) for i in sorted(applied)]
    outcomes += plan.problems + _overwritten_files(rows, matches, identities)
    warnings = sheet.warnings + list(dict.fromkeys(plan.warnings)) + saved.warnings + warnings
    return Report(outcomes, warnings, saved.overwritten)


def _overwritten_files(
    rows: SheetRows, matches: Sequence[RowMatch], identities: Identities
) -> list[Outcome]:
    """Report the files that no row describes, because their rows are about earlier events."""
    described = {match.keys for match in matches}
    outcomes = []
    for match in matches:
        file = match.file
        if match.is_known and match.keys and file and file.keys and file.keys not in described:
            earlier, new = (identities.samples[keys[0]] for keys in (match.keys, file.keys))
            if identities.is_unclaimed(new):
                cause = (
                    f"it is about sample {earlier.sample_id}, but '{file.name}' now holds other "
                    f"events, which are sample {new.sample_id}; give that a row with its own ids"
                )
                outcomes.append(rows.outcome(match.row, "refused", cause))
    return outcomes
