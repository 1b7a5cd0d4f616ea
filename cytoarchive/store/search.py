"""Read what a search needs to know about the indexed samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cytoarchive.store.diagnoses import join_meanings
from cytoarchive.store.indexes import Index, Members, load_indexes, load_members
from cytoarchive.store.sql import Db, column, literal, records


@dataclass(frozen=True)
class SampleColumns:
    """A value for each indexed sample, in the order of the indexes and of their members."""

    keys: Sequence[str] = ()
    sample_ids: Sequence[str] = ()
    case_ids: Sequence[str] = ()
    patient_ids: Sequence[str] = ()
    typed_diagnoses: Sequence[str | None] = ()
    shown_diagnoses: Sequence[str | None] = ()
    state_problems: Sequence[str | None] = ()
    counts_as: Sequence[str | None] = ()
    batches: Sequence[str | None] = ()


def indexed_populations(db: Db) -> list[str]:
    return column(db, "SELECT DISTINCT population FROM stored.indexes ORDER BY 1")


def population_indexes(db: Db, population: str) -> list[tuple[Index, Members]]:
    """Return one population's indexes, in the order of their ids, each with its members."""
    indexes = load_indexes(db, f"population = {literal(population)}")
    return [(index, load_members(db, scope)) for scope, index in indexes.items()]


def sample_columns(db: Db, population: str) -> SampleColumns:
    query = f"""
        SELECT key, sample_id, case_id, patient_id, typed_diagnosis, diagnosis, problem, counts_as,
            batch
        FROM stored.members JOIN stored.indexes USING (index_id) JOIN stored.samples USING (key)
        JOIN (
            SELECT c.case_id, c.patient_id, c.diagnosis AS typed_diagnosis, m.diagnosis, m.problem,
                m.counts_as
            FROM cases c {join_meanings(db)}
        ) USING (case_id)
        LEFT JOIN stored.batched USING (key)
        WHERE population = {literal(population)} ORDER BY index_id, key"""
    return SampleColumns(*zip(*db.execute(query).fetchall(), strict=True))


def ids_with_events(db: Db) -> list[str]:
    """Return the ids of all samples, and of their cases."""
    return column(db, "SELECT unnest([sample_id, case_id]) FROM stored.samples")


def all_case_ids(db: Db) -> list[str]:
    return column(db, "SELECT case_id FROM stored.cases")


def count_cases_without_patient(db: Db) -> int:
    return column(db, "SELECT count(*) FROM stored.cases WHERE patient_id IS NULL")[0]


def mrd_results(db: Db, counts: Sequence[tuple[int | None, int | None]]) -> list[dict[str, Any]]:
    """For each count and its total, return the percentage, its interval and the MRD status."""
    rows = ((i, *("NULL" if n is None else n for n in pair)) for i, pair in enumerate(counts))
    values = ", ".join(f"({i}, {count}::BIGINT, {total}::BIGINT)" for i, count, total in rows)
    results = f"SELECT i, mrd(n, total) AS result FROM (VALUES {values}) t(i, n, total)"
    return records(db, f"SELECT result.* FROM ({results}) ORDER BY i")
