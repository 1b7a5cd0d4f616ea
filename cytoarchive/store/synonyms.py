"""The rules by which one diagnosis counts as another."""

from collections.abc import Mapping

from cytoarchive.store.sql import Db, column, insert, literal


def diagnosis_key(db: Db, name: str) -> str:
    """Return the form that all spellings of a diagnosis share. It is empty for `pending`."""
    return column(db, f"SELECT diagnosis_key({literal(name)})")[0]


def typed_diagnoses(db: Db) -> dict[str, str]:
    """Return each diagnosis as it was typed, with its key."""
    query = "SELECT DISTINCT diagnosis, diagnosis_key(diagnosis) FROM diagnoses ORDER BY 1"
    return dict(db.execute(query).fetchall())


def load_synonyms(db: Db) -> dict[str, str]:
    """Return the diagnosis that each key counts as."""
    return dict(db.execute("SELECT spelling, diagnosis FROM stored.synonyms").fetchall())


def save_synonyms(db: Db, synonyms: Mapping[str, str]) -> None:
    db.execute("DELETE FROM stored.synonyms")
    rows = [{"spelling": key, "diagnosis": diagnosis} for key, diagnosis in synonyms.items()]
    insert(db, "stored.synonyms", rows)
