"""What the catalog knows about the samples that are to be exported."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any

from cytoarchive.errors import one_of
from cytoarchive.store.metadata import CASES, TUBES
from cytoarchive.store.sql import Db, column, literal, records, sql_list, types

Row = dict[str, Any]


@dataclass(frozen=True)
class ExportRecord:
    key: str
    sample_id: str
    original: str
    suffix: str  # of the file that it arrived in
    events_file: str
    memberships_file: str | None
    n_events: int
    transform: str
    compensation: str
    tube_role: str
    fcs_instrument: str | None
    fcs_serial: str | None
    fcs_date: date | None
    channels: list[Row]  # as in `stored.channels`


@dataclass(frozen=True)
class PopulationRecord:
    """Where one sample's events say who belongs to a population."""

    count: int
    column: str
    member_class: str | None  # None if the column is true for the members


def export_records(db: Db, keys: Collection[str]) -> list[ExportRecord]:
    query = f"""
        SELECT key, sample_id, original, suffix, events_file, file AS memberships_file, n_events,
            transform, compensation, tube_role, fcs_instrument, fcs_serial, fcs_date,
            (SELECT list(c ORDER BY position) FROM stored.channels c WHERE c.key = s.key)
                AS channels
        FROM stored.samples s JOIN stored.derived USING (key) JOIN stored.sources USING (key)
        LEFT JOIN stored.memberships USING (key)
        WHERE is_first AND key IN {sql_list(keys)} ORDER BY sample_id"""
    return [ExportRecord(**row) for row in records(db, query)]


def population_records(db: Db, keys: Collection[str], name: str) -> dict[str, PopulationRecord]:
    """Return the population in each sample that has it, or refuse one that none of them has."""
    rows = f"FROM stored.populations WHERE key IN {sql_list(keys)}"
    one_of("population", name, column(db, f"SELECT DISTINCT population {rows} ORDER BY 1"))
    query = f"SELECT key, count, name, class {rows} AND lower(population) = lower({literal(name)})"
    return {key: PopulationRecord(*fields) for key, *fields in db.execute(query).fetchall()}


def sheet_columns(db: Db) -> list[str]:
    """Return the columns that case sheets have given to the cases and the samples."""
    return [*types(db, CASES.name), *(name for name in types(db, TUBES.name) if name != TUBES.id)]


def cohort_rows(db: Db, sample_ids: Collection[str], names: Sequence[str]) -> dict[str, Row]:
    """Return some columns of `cohort` for each sample. The diagnosis is the typed text."""
    known = types(db, "cohort")
    spelled = dict.fromkeys(one_of("column", name, known) for name in names)
    query = f"""SELECT cohort.* REPLACE (typed.diagnosis AS diagnosis)
        FROM cohort JOIN stored.cases typed USING (case_id)
        WHERE sample_id IN {sql_list(sample_ids)}"""
    rows = records(db, query)
    return {row["sample_id"]: {name: row[name] for name in spelled} for row in rows}
