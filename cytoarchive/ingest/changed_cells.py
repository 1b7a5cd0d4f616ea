"""Tell which cells of a row are news, so that a sheet that is given again undoes no correction."""

from collections.abc import Iterable, Sequence

from cytoarchive.ingest.rows import SheetRow, SheetRows
from cytoarchive.store.sheet_rows import RecordedRow, ReplacedValues


class ChangedCells:
    def __init__(
        self, rows: SheetRows, recorded: Iterable[RecordedRow], replaced: ReplacedValues
    ) -> None:
        self._rows, self._replaced = rows, replaced
        self._last_time = _by_target(row for row in recorded if row.sheet == rows.sheet_digest)

    def was_seen(self, record: RecordedRow) -> bool:
        """Tell whether this sheet has described the record's samples or case before."""
        return record.target in self._last_time

    def old_cells(
        self, row: SheetRow, record: RecordedRow | None, owners: Sequence[str]
    ) -> dict[str, bool]:
        """Return the columns whose cells are not news, and whether each was corrected since.

        A cell is not news if it is the same as the last time. One that the sheet has not had before
        is not news if one of the `owners`, which are keys and cases, has had it and replaced it.
        """
        earlier = self._last_time.get(record.target, []) if record else []
        if not earlier and not self._replaced:
            return {}
        cells, old_cells = self._rows.cells(row), {}
        for name, (value, text) in self._rows.stated(row).items():
            column = self._rows.column_sum(name)
            before = [old.cells[column] for old in earlier if old.cells and column in old.cells]
            value_sum, text_sum = cells[column]
            is_corrected = self._replaced.has(owners, name, value, text)
            is_respelled = not before or any(value_sum == cell[0] for cell in before)
            if any(text_sum == cell[1] for cell in before) or (is_corrected and is_respelled):
                old_cells[name] = is_corrected
        return old_cells

    def changed_records(self, records: Iterable[RecordedRow]) -> list[RecordedRow]:
        """Return the records of the samples and cases whose rows are not as they were."""
        return [
            record
            for target, of_target in _by_target(records).items()
            if of_target != self._last_time.get(target)
            for record in of_target
        ]


def _by_target(records: Iterable[RecordedRow]) -> dict[str, list[RecordedRow]]:
    by_target: dict[str, list[RecordedRow]] = {}
    for record in records:
        by_target.setdefault(record.target, []).append(record)
    return by_target
