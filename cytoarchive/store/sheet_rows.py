"""What the archive remembers of the sheets' rows that it has applied. All text is digested."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from cytoarchive.store.identities import Keys
from cytoarchive.store.sql import Db, column, insert, literal, records, registered, sql_list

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
    def ids(self) -> list[str]:
        return [id for id in (self.sample_id, self.case_id, self.patient_id) if id]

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


@dataclass(frozen=True)
class ReplacedValues:
    """The former values of each field that was changed. They are read from the log."""

    by_field: Mapping[tuple[str, str], set[str]]  # by a key or a case, and a column; in lower case

    @classmethod
    def load(cls, db: Db) -> "ReplacedValues":
        query = """
            SELECT coalesce(key, case_id), lower(field),
                list(lower(old_value)) FILTER (old_value IS NOT NULL),
                last(lower(new_value) ORDER BY rowid) FILTER (action = 'set')
            FROM stored.audit WHERE action IN ('set', 'merge')
            GROUP BY 1, 2 HAVING count(old_value) > 0"""
        rows = db.execute(query).fetchall()
        return cls({(owner, field): set(old) - {latest} for owner, field, old, latest in rows})

    def __bool__(self) -> bool:
        return bool(self.by_field)

    def has(self, owners: Iterable[str], name: str, *spellings: str) -> bool:
        """Tell whether any of the samples or cases has had a value, and has another one now."""
        texts = {text.lower().removesuffix(".0") for text in spellings}
        texts |= {f"{text}.0" for text in texts}
        return any(texts & self.by_field.get((owner, name.lower()), set()) for owner in owners)


def other_events(db: Db) -> set[str]:
    """Return the digests from `SheetRows.pair_digest` of rows and the files that are not theirs."""
    return set(column(db, "SELECT digest FROM stored.other_events"))


def record_other_events(db: Db, digests: Iterable[str]) -> None:
    if new := set(digests):
        db.execute(
            f"INSERT INTO stored.other_events {sql_list(new)} EXCEPT FROM stored.other_events"
        )


def _flat(cells: Cells) -> list[int]:
    return list(chain.from_iterable((name, *sums) for name, sums in cells.items()))


def _cells(flat: list[int] | None) -> Cells | None:
    if flat is None:
        return None
    return dict(zip(flat[::3], zip(flat[1::3], flat[2::3], strict=True), strict=True))
