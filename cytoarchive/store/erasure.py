"""Delete every row about some samples and cases, and remember by digests that they were removed."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from cytoarchive.formats.ids import id_key
from cytoarchive.store.catalog import Catalog
from cytoarchive.store.gate_versions import erase_versions
from cytoarchive.store.masking import ERASED, without_values, without_words
from cytoarchive.store.names import NameDigests
from cytoarchive.store.sql import (
    Db,
    column,
    insert,
    literal,
    set_setting,
    setting,
    sql_list,
)

Kind = Literal["sample", "case", "patient"]
VERBATIM_LINES = """FROM stored.audit WHERE is_verbatim
    AND (action IN ('download', 'report') OR field = 'batch_reference')"""


@dataclass(frozen=True)
class Erasure:
    keys: Collection[str]  # of the samples
    cases: Collection[str]
    patients: Collection[str]  # who were named, and so are erased as persons


@dataclass(frozen=True)
class RemovedIds:
    """What was removed. A sample is known by its key, and a case or a patient by its id."""

    names: NameDigests
    with_patient: dict[str, bool]  # by digest

    @classmethod
    def load(cls, db: Db) -> "RemovedIds":
        rows = db.execute("SELECT digest, bool_or(with_patient) FROM stored.removed GROUP BY 1")
        with_patient = dict(rows.fetchall())
        return cls(NameDigests.load(db), with_patient)

    def digest(self, kind: Kind, id: str) -> str:
        return self.names.digest(f"{kind}:{id_key(id)}")

    def was_removed(self, kind: Kind, id: str | None) -> bool:
        return bool(self.with_patient and id) and self.digest(kind, id or "") in self.with_patient

    def was_erased(self, kind: Kind, id: str | None) -> bool:
        """Tell whether a sample, case or patient was removed by erasing the patient."""
        return self.was_removed(kind, id) and self.with_patient[self.digest(kind, id or "")]

    def forget(self, db: Db, restored: Iterable[tuple[Kind, str | None]]) -> None:
        """These are in the archive again."""
        if self.with_patient:
            digests = {self.digest(kind, id) for kind, id in restored if id}
            db.execute(f"DELETE FROM stored.removed WHERE digest IN {sql_list(digests)}")


def erasure_count(catalog: Catalog) -> int:
    """Return the number of removals so far. A service forgets its messages when this changes."""
    return _erasure_count(catalog, catalog.stamp())


@lru_cache(8)
def _erasure_count(catalog: Catalog, stamp: object) -> int:
    with catalog.opened() as db:
        return int(setting(db, "erasures") or 0)


def stated_patients(db: Db) -> dict[str, list[str]]:
    """Return each stated patient's cases."""
    query = (
        "SELECT patient_id, list(case_id) FROM stored.cases WHERE patient_id IS NOT NULL GROUP BY 1"
    )
    return dict(db.execute(query).fetchall())


def emptied_cases(db: Db, keys: Collection[str]) -> set[str]:
    """Return the cases that have no samples but these."""
    query = (
        f"SELECT case_id FROM stored.samples GROUP BY 1 HAVING bool_and(key IN {sql_list(keys)})"
    )
    return set(column(db, query))


def shared_originals(db: Db, keys: Collection[str]) -> dict[str, list[int]]:
    """Return the positions of these samples in each original that also holds other samples."""
    leaves = f"key IN {sql_list(keys)}"
    query = f"""SELECT original, list(position) FILTER ({leaves}) FROM stored.sources
        GROUP BY original HAVING bool_or({leaves}) AND NOT bool_and({leaves})"""
    return dict(db.execute(query).fetchall())


def replace_original(db: Db, old: str, new: str) -> None:
    db.execute(
        f"UPDATE stored.sources SET original = {literal(new)} WHERE original = {literal(old)}"
    )


def erase_rows(db: Db, erasure: Erasure) -> None:
    """Delete what is not derived. The transaction has to be one that leaves no trace."""
    keys, cases = sql_list(erasure.keys), sql_list(erasure.cases)
    _remember(db, erasure)
    values = _values(db) if _has_typed_sql(db) else set()
    for table in ("samples", "sources", "tubes", "batched"):
        db.execute(f"DELETE FROM stored.{table} WHERE key IN {keys}")
    erase_versions(db, erasure.keys)
    patients = column(db, f"SELECT patient_id FROM stored.cases WHERE case_id IN {cases}")
    for table in ("cases", "learned"):
        db.execute(f"DELETE FROM stored.{table} WHERE case_id IN {cases}")
    former_values = _erase_log(db, erasure, {*filter(None, patients)})
    if values:
        _erase_from_typed_sql(db, values | former_values)
    set_setting(db, "erasures", int(setting(db, "erasures") or 0) + 1)


def _remember(db: Db, erasure: Erasure) -> None:
    """Keep only digests, also in the sheets' rows that matched the samples."""
    removed = RemovedIds(NameDigests.load(db), {})
    query = f"SELECT case_id FROM stored.cases WHERE patient_id IN {sql_list(erasure.patients)}"
    their_cases = set(column(db, query))
    query = f"SELECT key FROM stored.samples WHERE case_id IN {sql_list(their_cases)}"
    their_keys = set(column(db, query))
    digests = {removed.digest("sample", key): key in their_keys for key in erasure.keys}
    digests |= {removed.digest("case", case): case in their_cases for case in erasure.cases}
    digests |= {removed.digest("patient", patient): True for patient in erasure.patients}
    insert(db, "stored.removed", [{"digest": d, "with_patient": w} for d, w in digests.items()])
    case_rows = sql_list(removed.digest("case", case) for case in erasure.cases)
    db.execute(f"DELETE FROM stored.sheet_rows WHERE len(keys) = 0 AND name IN {case_rows}")
    db.execute(
        """UPDATE stored.sheet_rows SET cells = NULL,
            keys = list_transform(keys, key -> coalesce(map($keys, $digests)[key], key))
        WHERE list_has_any(keys, $keys)""",
        {
            "keys": ["", *erasure.keys],
            "digests": ["", *(removed.digest("sample", key) for key in erasure.keys)],
        },
    )


def _erase_log(db: Db, erasure: Erasure, patients: set[str]) -> set[str]:
    """Delete the log's lines about the erased samples and cases, and blank their ids elsewhere.

    Returns the values that the deleted lines held, in lower case.
    """
    keys, cases = sql_list(erasure.keys), sql_list(erasure.cases)
    deleted = db.execute(f"""
        DELETE FROM stored.audit WHERE key IN {keys} OR (key IS NULL AND case_id IN {cases})
        RETURNING action, old_value
    """).fetchall()
    gone_patients = sql_list(patients - stated_patients(db).keys())
    db.execute(f"UPDATE stored.audit SET case_id = NULL WHERE case_id IN {cases}")
    for value in ("old_value", "new_value"):
        db.execute(f"""
            UPDATE stored.audit SET {value} = {literal(ERASED)}
            WHERE (field = 'case_id' AND {value} IN {cases})
                OR (field = 'patient_id' AND {value} IN {gone_patients})
        """)
    return {old.lower() for action, old in deleted if old and action in ("set", "merge")}


def _values(db: Db) -> set[str]:
    """Return every value that the cases and samples hold, as text in lower case."""
    values = (
        "SELECT lower(unnest([*COLUMNS(*)])) AS value FROM (SELECT COLUMNS(*)::VARCHAR FROM {})"
    )
    tables = (values.format(f"stored.{table}") for table in ("cases", "tubes", "samples"))
    return set(column(db, " UNION ".join(tables))) - {None}


def _erase_from_typed_sql(db: Db, before: set[str]) -> None:
    """Take the values that were there `before`, and are gone, out of the SQL that users typed."""
    remaining = _values(db)
    erased = before - remaining
    if reference := setting(db, "batch_reference"):
        set_setting(db, "batch_reference", without_values(reference, erased, remaining))
    for value in ("old_value", "new_value"):
        texts = column(db, f"SELECT DISTINCT {value} {VERBATIM_LINES} AND {value} IS NOT NULL")
        for old, new in zip(texts, without_words(texts, erased, remaining), strict=True):
            if new != old:
                query = f"UPDATE stored.audit SET {value} = ? WHERE is_verbatim AND {value} = ?"
                db.execute(query, [new, old])


def _has_typed_sql(db: Db) -> bool:
    """Tell whether SQL is stored as it was typed: in a batch correction, or in an older log."""
    return bool(setting(db, "batch_reference") or column(db, f"SELECT 1 {VERBATIM_LINES} LIMIT 1"))
