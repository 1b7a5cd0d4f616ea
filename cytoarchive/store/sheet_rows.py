"""What the archive remembers of the sheets' rows that it has applied. All text is digested."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from cytoarchive.store.identities import Keys
from cytoarchive.store.sql import Db, insert, literal, records, registered, sql_list

Cells = Mapping[int, tuple[int, int]]  # checksums: of the value and the text, by that of the column


@dataclass(frozen=True)
class RecordedRow:
    name: str  # the file, sample or case that the row names
    folder: str  # of the sheet
    sheet: str
    path: str | None  # of the file that came with it
    keys: Keys  # the samples that it matched; none if it describes only a case
    sample_id: str | None  # the other ids that it states
    case_id: str | None
    patient_id: str | None
    content: str  # all its cells together
    cells: Cells | None  # None once its samples are removed

    @property
    def target(self) -> str:
        return " ".join(self.keys) or self.name


def recorded_rows(db: Db, names: Iterable[str], sheet: str) -> list[RecordedRow]:
    """Return the rows of any sheet that name one of these, and all the rows of one sheet."""
    query = f"""FROM stored.sheet_rows
        WHERE name IN {sql_list(set(names))} OR sheet = {literal(sheet)} ORDER BY rowid"""
    rows = records(db, query)
    for row in rows:
        row.update(keys=tuple(row["keys"]), cells=_cells(row["cells"]))
    return [RecordedRow(**row) for row in rows]


def replace_recorded_rows(db: Db, rows: Sequence[RecordedRow]) -> None:
    """Store rows of one sheet, in place of its earlier rows about the same samples or cases."""
    if not rows:
        return
    with registered(db, "targets", {"target": list({row.target for row in rows})}):
        db.execute(f"""DELETE FROM stored.sheet_rows WHERE sheet = {literal(rows[0].sheet)}
            AND if(len(keys) = 0, name, array_to_string(keys, ' ')) IN (FROM targets)""")
    insert(db, "stored.sheet_rows", [vars(row) | {"cells": _flat(row.cells or {})} for row in rows])


def replaced_values(db: Db) -> dict[tuple[str, str], set[str]]:
    """Return the former values of each field that was changed, from the log.

    A field is given by a sample's key or else a case's id, and by its name in lower case.
    """
    query = """
        SELECT coalesce(key, case_id), lower(field), list(old_value) FILTER (old_value IS NOT NULL),
            last(new_value ORDER BY rowid) FILTER (action = 'set')
        FROM stored.audit WHERE action IN ('set', 'merge')
        GROUP BY 1, 2 HAVING count(old_value) > 0"""
    return {
        (owner, field): set(old) - {latest}
        for owner, field, old, latest in db.execute(query).fetchall()
    }


def _flat(cells: Cells) -> list[int]:
    return list(chain.from_iterable((column, *sums) for column, sums in cells.items()))


def _cells(flat: list[int] | None) -> Cells | None:
    if flat is None:
        return None
    return dict(zip(flat[::3], zip(flat[1::3], flat[2::3], strict=True), strict=True))
