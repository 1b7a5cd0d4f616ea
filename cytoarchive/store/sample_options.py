"""Read how the archived samples were preprocessed, and where their originals are."""

from collections.abc import Iterable
from dataclasses import dataclass

from cytoarchive.store.indexes import ALL
from cytoarchive.store.sql import Db, literal, records, sql_list


@dataclass(frozen=True)
class OriginalRecord:
    """An archived sample, with the file that it is derived from."""

    key: str
    sample_id: str
    case_id: str
    stated_patient: str | None
    patient: str  # as in the view `cases`, which gives a default where none is stated
    n_events: int
    original: str
    position: int  # among the samples of that file
    options_json: str


@dataclass(frozen=True)
class ArchivedCopy:
    """The archived sample that has the same events as a file."""

    key: str
    options_json: str
    batch: str | None


@dataclass(frozen=True)
class IndexUsage:
    n_samples: int
    usual_range: float | None  # of the stains, in the samples that the index was fitted on


def load_originals(db: Db, keys: Iterable[str]) -> list[OriginalRecord]:
    """Return the samples with these keys, in the order of their ids."""
    query = f"""
        SELECT key, sample_id, case_id, stated_patient, patient, n_events, original, position,
            recipe AS options_json
        FROM stored.samples JOIN stored.derived USING (key) JOIN stored.sources USING (key)
        JOIN (SELECT case_id, patient_id AS stated_patient FROM stored.cases) USING (case_id)
        JOIN (SELECT case_id, patient_id AS patient FROM cases) USING (case_id)
        WHERE is_first AND key IN {sql_list(set(keys))} ORDER BY sample_id"""
    return [OriginalRecord(**row) for row in records(db, query)]


def find_copy(db: Db, key: str, fingerprint: str) -> ArchivedCopy | None:
    """Return the archived sample that a file is a copy or an export of, if there is one."""
    query = f"""SELECT key, recipe, batch FROM stored.derived LEFT JOIN stored.batched USING (key)
        WHERE key = {literal(key)} OR fingerprint = {literal(fingerprint)}
        ORDER BY key <> {literal(key)}, key"""
    row = db.execute(query).fetchone()
    return ArchivedCopy(*row) if row else None


def options_by_protocol(db: Db, default_json: str) -> dict[str, list[str]]:
    """Return the distinct options of each protocol's specimens as JSON, the most common first.

    A protocol whose specimens all have the default options is left out.
    """
    query = f"""
        SELECT setup, list(recipe ORDER BY n DESC, recipe) FROM (
            SELECT setup, recipe, count(*) AS n FROM stored.derived
            WHERE tube_role = 'specimen' GROUP BY setup, recipe
        ) GROUP BY setup HAVING bool_or(recipe <> {literal(default_json)})"""
    return dict(db.execute(query).fetchall())


def index_usage(db: Db) -> dict[str, IndexUsage]:
    """Return the size and the usual range of each index of all events, by the index's id."""
    query = f"""
        WITH members AS (
            SELECT index_id, key, landmark FROM stored.members
            SEMI JOIN (FROM stored.indexes WHERE population = {literal(ALL)}) USING (index_id)
        ), ranges AS (
            SELECT index_id, top, count(*) AS n FROM stored.channels JOIN members USING (key)
            WHERE landmark AND compared_as IS NOT NULL AND kind <> 'scatter' GROUP BY index_id, top
        )
        SELECT index_id, n_samples, top
        FROM (SELECT index_id, count(*) AS n_samples FROM members GROUP BY index_id)
        LEFT JOIN (SELECT index_id, first(top ORDER BY n DESC, top) AS top FROM ranges GROUP BY 1)
        USING (index_id)"""
    return {index_id: IndexUsage(n, top) for index_id, n, top in db.execute(query).fetchall()}


def protocol_batches(db: Db, protocol: str) -> list[str]:
    """Return the batches of the samples of one protocol and instrument."""
    query = f"""SELECT DISTINCT batch FROM stored.batched JOIN stored.derived USING (key)
        WHERE setup = {literal(protocol)} ORDER BY batch"""
    return [batch for (batch,) in db.execute(query).fetchall()]
