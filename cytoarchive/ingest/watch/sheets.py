"""Apply a watched sheet. Nobody is there to see a warning, so it is stricter than `annotate`."""

from collections.abc import Callable

from cytoarchive.formats.sheet import Sheet
from cytoarchive.ingest.annotate import Link, annotate, refused_row
from cytoarchive.ingest.watch.memory import Memory
from cytoarchive.progress import Progress
from cytoarchive.results import Outcome, Report
from cytoarchive.store.sql import Db, records
from cytoarchive.store.store import Store


def apply_new_rows(
    store: Store,
    sheet: Sheet,
    content_of: Callable[[int], str | None],
    memory: Memory,
    progress: Progress,
) -> Report:
    """Only rows that are new or changed, so that a correction in the archive is not undone.

    `content_of` gives the digest of a row's file, once that is taken in: names recur, and a row
    must not go to an earlier file of its name meanwhile.
    """
    rows_about: dict[object, list[int]] = {}
    waiting = []
    for row, file in enumerate(sheet.ids["file"]):
        ids = tuple(sheet.ids[name][row] for name in ("sample_id", "case_id", "patient_id"))
        if subject := content_of(row) if file else ids:
            rows_about.setdefault((subject, *sorted(sheet.columns)), []).append(row)
        else:
            waiting.append(refused_row(sheet, row, f"waiting for {file}"))
    said = {subject: [_cells(sheet, row) for row in rows] for subject, rows in rows_about.items()}
    due = {
        s: [sheet.rows[r] for r in rows]
        for s, rows in rows_about.items()
        if not memory.has(s, said[s])
    }
    if not due:
        return Report(waiting, [])
    some = sheet.only({number for numbers in due.values() for number in numbers})
    report = annotate(store, some, progress, _overturned)
    applied = {outcome.source for outcome in report.having("annotated")}
    memory.keep({s: said[s] for s, own in due.items() if all(f"row {n}" in applied for n in own)})
    return Report(report.outcomes + waiting, report.warnings)


def _cells(sheet: Sheet, row: int) -> list[str | None]:
    ids = [sheet.ids[name][row] for name in ("sample_id", "case_id")]
    return ids + [sheet.columns[name].texts[row] for name in sorted(sheet.columns)]


def _overturned(db: Db, sheet: Sheet, links: list[Link]) -> dict[int, Outcome]:
    """The rows that would give a sample or a case to someone else."""
    cases = {
        row["case_id"]: row
        for row in records(db, "SELECT case_id, patient_id, diagnosis FROM stored.cases")
    }
    samples = {
        row["key"]: row for row in records(db, "SELECT key, sample_id, case_id FROM stored.samples")
    }
    refused = {}
    for link in links:
        sample = samples.get(link.key, {})
        present, target = sample.get("case_id"), link.case_id or sample.get("case_id")
        checked = [(present, "patient_id"), (target, "patient_id")]
        checked += [(target, "diagnosis")] if present not in (None, target) else []
        if present not in (None, target, sample.get("sample_id")):
            cause = f"its sample {sample['sample_id']} belongs to case {present}, not {target}"
        else:
            cause = next(
                filter(None, (_clash(cases.get(c), n, sheet, link.row) for c, n in checked)), ""
            )
        if cause:
            refused[link.row] = refused_row(sheet, link.row, f"{cause}; `annotate` can change that")
    return refused


def _clash(case: dict[str, str] | None, name: str, sheet: Sheet, row: int) -> str | None:
    given = sheet.columns[name].values[row] if name in sheet.columns else None
    if case and case[name] and given and case[name].casefold() != given.casefold():
        return f"case {case['case_id']} has {name} '{case[name]}', not '{given}'"
    return None
