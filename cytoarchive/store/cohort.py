"""Read a column of the cases or samples, and count what the archive holds."""

from collections.abc import Sequence
from typing import Any, cast

from cytoarchive.errors import one_of
from cytoarchive.result_rows import DiagnosisCountRow, FlagCountRow, PanelCountRow
from cytoarchive.store.diagnoses import LABELS, join_meanings, label_sql
from cytoarchive.store.sql import Db, quoted, records, sql_list, types


def sample_values(db: Db, name: str, sample_ids: Sequence[str]) -> dict[str, str | None]:
    """Return each sample's value in a column of `cohort`, as text."""
    value = quoted(one_of("column", name, types(db, "cohort")))
    query = f"""SELECT sample_id, {value}::VARCHAR FROM cohort
        WHERE sample_id IN {sql_list(sample_ids)}"""
    return dict(db.execute(query).fetchall())


def case_labels(db: Db, name: str) -> list[tuple[str, str | None, str]]:
    """Return the id, patient and value of each case that has a value in a column of `cases`.

    The value is text, and a whole number has no decimal point. For `diagnosis` it is what the case
    counts as.
    """
    value = label_sql(one_of("column of cases", name, [*types(db, "stored.cases"), *LABELS]))
    text = rf"regexp_replace({value}, '^(-?\d+)\.0$', '\1')"
    query = f"""SELECT case_id, patient_id, {text} FROM stored.cases c {join_meanings(db)}
        WHERE {value} IS NOT NULL ORDER BY 1"""
    return db.execute(query).fetchall()


def totals(db: Db) -> dict[str, Any]:
    """Return the numbers of patients, cases, samples and events.

    As in the view `cases`, a case without a patient counts as one more patient.
    """
    query = """
        SELECT
            (SELECT count(DISTINCT patient_id) + count(*) - count(patient_id) FROM stored.cases)
                AS patients,
            (SELECT count(*) FROM stored.cases) AS cases,
            count(*) AS samples,
            coalesce(sum(n_events), 0)::BIGINT AS events
        FROM samples"""
    return records(db, query)[0]


def panel_counts(db: Db) -> list[PanelCountRow]:
    query = """SELECT panel_id, transform, count(*) AS n_samples, min(markers) AS markers
        FROM stored.derived GROUP BY ALL ORDER BY n_samples DESC, panel_id, transform"""
    return cast(list[PanelCountRow], records(db, query))


def diagnosis_counts(db: Db) -> list[DiagnosisCountRow]:
    query = """SELECT diagnosis, count(*) AS n_cases FROM stored.diagnosed_cases
        GROUP BY 1 ORDER BY 2 DESC, 1"""
    return cast(list[DiagnosisCountRow], records(db, query))


def quality_flag_counts(db: Db) -> list[FlagCountRow]:
    query = """SELECT flag, count(*) AS n_samples
        FROM (SELECT unnest(quality_flags) AS flag FROM samples) GROUP BY 1 ORDER BY 2 DESC, 1"""
    return cast(list[FlagCountRow], records(db, query))


def channel_names_query(keys: Sequence[str] | None) -> str:
    """Return a query that counts the samples with each channel's names. None means all samples."""
    condition = "true" if keys is None else f"key IN {sql_list(keys)}"
    return f"""
        SELECT detector, label, name, compared_as, count(*) AS n_samples FROM stored.channels
        WHERE {condition} GROUP BY ALL ORDER BY compared_as NULLS LAST, name, detector, label
    """
