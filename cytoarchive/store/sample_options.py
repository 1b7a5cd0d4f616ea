"""Read how the archived samples were preprocessed, and where their originals are."""

from collections.abc import Iterable
from dataclasses import dataclass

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
class PanelTransform:
    markers: tuple[str, ...]
    transform: str
    n_samples: int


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


def options_by_protocol(db: Db) -> dict[str, dict[str, int]]:
    """Return the distinct options of each protocol's specimens as JSON, each with its count."""
    query = """SELECT setup, recipe, count(*) FROM stored.derived
        WHERE tube_role = 'specimen' GROUP BY ALL ORDER BY ALL"""
    protocols: dict[str, dict[str, int]] = {}
    for protocol, options_json, n_samples in db.execute(query).fetchall():
        protocols.setdefault(protocol, {})[options_json] = n_samples
    return protocols


def raw_panels(db: Db) -> list[PanelTransform]:
    """Return each panel and transform of the specimens that came with raw fluorescence."""
    query = """SELECT min(markers), transform, count(*) FROM stored.derived
        WHERE tube_role = 'specimen' AND transform IN ('arcsinh', 'logicle')
        GROUP BY panel_id, transform ORDER BY ALL"""
    rows = db.execute(query).fetchall()
    return [PanelTransform(tuple(markers), transform, n) for markers, transform, n in rows]


def protocol_batches(db: Db, protocol: str) -> list[str]:
    """Return the batches of the samples of one protocol and instrument."""
    query = f"""SELECT DISTINCT batch FROM stored.batched JOIN stored.derived USING (key)
        WHERE setup = {literal(protocol)} ORDER BY batch"""
    return [batch for (batch,) in db.execute(query).fetchall()]
