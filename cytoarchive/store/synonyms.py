"""The user's rules: synonyms of diagnoses, and additions to the vocabulary."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict

from cytoarchive.methods.diagnoses.vocabulary import Term
from cytoarchive.store.sql import Db, column, insert


def typed_diagnoses(db: Db) -> list[str]:
    query = "SELECT DISTINCT diagnosis FROM stored.cases WHERE diagnosis IS NOT NULL ORDER BY 1"
    return column(db, query)


def load_synonyms(db: Db) -> dict[str, str]:
    """Return the diagnosis that each `diagnosis_key` counts as."""
    return dict(db.execute("SELECT spelling, diagnosis FROM stored.synonyms").fetchall())


def save_synonyms(db: Db, synonyms: Mapping[str, str]) -> None:
    db.execute("DELETE FROM stored.synonyms")
    rows = [{"spelling": key, "diagnosis": diagnosis} for key, diagnosis in synonyms.items()]
    insert(db, "stored.synonyms", rows)


def load_terms(db: Db) -> list[Term]:
    query = "SELECT kind, text, meaning, scope FROM stored.vocabulary ORDER BY ALL"
    return [Term(*row) for row in db.execute(query).fetchall()]


def save_terms(db: Db, terms: Iterable[Term]) -> None:
    db.execute("DELETE FROM stored.vocabulary")
    insert(db, "stored.vocabulary", [asdict(term) for term in terms])
