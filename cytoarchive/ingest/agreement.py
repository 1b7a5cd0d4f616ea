"""How well the ids in a row agree with those of an archived sample, or of an earlier row."""

from collections.abc import Sequence
from enum import IntEnum

from cytoarchive.formats.ids import id_key
from cytoarchive.ingest.rows import SheetRow, is_same_cell
from cytoarchive.store.identities import Identities, KnownSample
from cytoarchive.store.sheet_rows import RecordedRow


class Agreement(IntEnum):
    CONFLICT = 0
    UNKNOWN = 1
    SAME_DIAGNOSIS = 2
    SAME_PATIENT = 3
    SAME_CASE = 4
    SAME_SAMPLE = 5
    SAME_ROW = 6


ID_LEVELS = Agreement.SAME_PATIENT, Agreement.SAME_CASE, Agreement.SAME_SAMPLE


def with_sample(row: SheetRow, sample: KnownSample, archive: Identities) -> Agreement:
    """An id that the sample has only by default cannot conflict."""
    is_case_stated = not sample.has_default_case or row.case_id == sample.case_id
    # A row that names a sample by its stated id may move it to another case.
    may_move = not row.file and not sample.file_name and row.case_id != sample.case_id
    known = (
        archive.case(sample.case_id).patient_id,
        sample.case_id if is_case_stated and not may_move else None,
        None if sample.file_name else sample.sample_id,
    )
    stated = row.patient_id, row.case_id, row.stated_sample_id
    return _compare([id and id_key(id) for id in stated], [id and id_key(id) for id in known])


def with_diagnosis(stated: str | None, sample: KnownSample, archive: Identities) -> Agreement:
    """Where the ids say nothing, the diagnosis is the only hint."""
    known = archive.case(sample.case_id).diagnosis
    if not (stated and known):
        return Agreement.UNKNOWN
    return Agreement.SAME_DIAGNOSIS if stated.casefold() == known.casefold() else Agreement.CONFLICT


def with_earlier_row(new: RecordedRow, old: RecordedRow) -> Agreement:
    """It is the same row if no cell differs, although columns may have come or gone."""
    if new.content == old.content:
        return Agreement.SAME_ROW
    if new.cells and old.cells is not None:
        shared = new.cells.keys() & old.cells.keys()
        is_unchanged = all(is_same_cell(new.cells[column], old.cells[column]) for column in shared)
        if is_unchanged and (shared or not old.cells):
            return Agreement.SAME_ROW
    return _compare(*([row.patient_id, row.case_id, row.sample_id] for row in (new, old)))


def _compare(first: Sequence[str | None], second: Sequence[str | None]) -> Agreement:
    """Compare the ids of a patient, a case and a sample, where both sides state them."""
    results = [
        level if a == b else Agreement.CONFLICT
        for a, b, level in zip(first, second, ID_LEVELS, strict=True)
        if a and b
    ]
    if Agreement.CONFLICT in results:
        return Agreement.CONFLICT
    return max(results, default=Agreement.UNKNOWN)
