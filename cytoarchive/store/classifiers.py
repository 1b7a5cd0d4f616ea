"""The CLASSIF1 classifiers, what they learned from, and their calls."""

import json
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from cytoarchive.errors import InputError, one_of
from cytoarchive.methods.classif1.classifier import Classifier
from cytoarchive.store.diagnoses import join_meanings
from cytoarchive.store.sql import Db, column, insert, literal, records, sql_list

# A case's calls are made from its row, its diagnosis, and what is derived from its samples.
CASE_INPUTS = """
    SELECT case_id, hash(c, samples, m.name, m.counts_as) AS inputs
    FROM stored.cases c {join_meanings} LEFT JOIN (
        SELECT case_id, bit_xor(hash(key, events_file, digests)) AS samples
        FROM stored.samples JOIN stored.derived USING (key) LEFT JOIN stored.inputs USING (key)
        GROUP BY case_id
    ) USING (case_id)
"""


@dataclass(frozen=True)
class ClassifierSpec:
    """How a classifier was made, so that it can be made again."""

    reference: str  # the reference cases' label
    features: Sequence[str]  # that it could choose from
    percentiles: Sequence[float] = ()
    max_columns: int = 0
    imported: str | None = None  # the other laboratory's classifier, as JSON


@dataclass(frozen=True)
class StoredClassifier:
    name: str
    version: int
    label: str  # the column of `cases` that it learned
    model: Classifier | None  # None while it is withdrawn
    spec: ClassifierSpec | None  # None if it was made before format 3
    inputs: str | None  # a digest of what it learned from
    withdrawn: str | None = None  # why it could not be trained again


def stored_classifiers(db: Db) -> dict[str, StoredClassifier]:
    classifiers = {}
    for row in records(db, "FROM stored.classifiers ORDER BY name"):
        model, training = row.pop("model"), row.pop("training")
        classifiers[row["name"]] = StoredClassifier(
            **row,
            model=None if row["withdrawn"] else Classifier.from_json(model),
            spec=training and ClassifierSpec(**json.loads(training)),
        )
    return classifiers


def load_classifiers(db: Db) -> dict[str, Classifier]:
    """Return the classifiers that are not withdrawn."""
    return {name: stored.model for name, stored in stored_classifiers(db).items() if stored.model}


def named_classifier(db: Db, name: str) -> tuple[StoredClassifier, Classifier]:
    """Return a classifier with its model, or refuse an unknown or withdrawn one."""
    classifiers = stored_classifiers(db)
    stored = classifiers[one_of("classifier", name, classifiers)]
    if stored.model is None:
        raise InputError(
            f"the classifier {stored.name} is withdrawn: {stored.withdrawn}; train it again"
        )
    return stored, stored.model


def save_classifier(db: Db, stored: StoredClassifier) -> None:
    db.execute(f"DELETE FROM stored.classifiers WHERE name = {literal(stored.name)}")
    row = {
        "name": stored.name,
        "version": stored.version,
        "label": stored.label,
        "model": stored.model.to_json() if stored.model else "{}",
        "training": stored.spec and json.dumps(asdict(stored.spec)),
        "inputs": stored.inputs,
        "withdrawn": stored.withdrawn,
    }
    insert(db, "stored.classifiers", [row])


def delete_classifier(db: Db, name: str) -> int:
    """Delete any classifier of this name, in any letter case. Returns its version, or 0."""
    named = f"lower(name) = lower({literal(name)})"
    db.execute(f"DELETE FROM stored.learned WHERE {named}; DELETE FROM stored.calls WHERE {named}")
    deleted = column(db, f"DELETE FROM stored.classifiers WHERE {named} RETURNING version")
    return max(deleted, default=0)


def learned_cases(db: Db, name: str) -> set[str]:
    return set(column(db, f"SELECT case_id FROM stored.learned WHERE name = {literal(name)}"))


def save_learned_cases(db: Db, name: str, cases: Sequence[str]) -> None:
    insert(db, "stored.learned", [{"name": name, "case_id": case} for case in cases])


def take_changed_cases(db: Db) -> tuple[list[str], list[str]]:
    """Return the cases whose inputs differ from the recorded ones, and the cases that are gone.

    The present inputs are recorded, so the caller has to bring these cases' calls up to date.
    """
    inputs = CASE_INPUTS.format(join_meanings=join_meanings(db))
    db.execute(f"CREATE TEMP TABLE changed AS {inputs} EXCEPT FROM stored.classified")
    gone = column(
        db, "SELECT case_id FROM stored.classified EXCEPT SELECT case_id FROM stored.cases"
    )
    changed = column(db, "SELECT case_id FROM changed ORDER BY 1")
    db.execute(f"""
        DELETE FROM stored.classified WHERE case_id IN {sql_list([*changed, *gone])};
        INSERT INTO stored.classified FROM changed;
        DROP TABLE changed;
        DELETE FROM stored.calls WHERE case_id NOT IN (SELECT case_id FROM stored.cases)
    """)
    return changed, gone


def forget_classified_cases(db: Db) -> None:
    db.execute("DELETE FROM stored.classified")


def all_cases(db: Db) -> list[str]:
    return column(db, "SELECT case_id FROM stored.cases ORDER BY 1")


def replace_calls(db: Db, name: str, cases: Collection[str], rows: list[dict[str, Any]]) -> None:
    chosen = f"name = {literal(name)} AND case_id IN {sql_list(cases)}"
    db.execute(f"DELETE FROM stored.calls WHERE {chosen}")
    insert(db, "stored.calls", rows)


def call_agreement(db: Db, first: str | None, second: str | None) -> tuple[float | None, int]:
    """Return the share of equal calls among the cases that both call, and their number."""
    query = """SELECT avg((lower(a.call) = lower(b.call))::INT), count(a.call || b.call)
        FROM stored.calls a JOIN stored.calls b USING (case_id) WHERE a.name = ? AND b.name = ?"""
    return db.execute(query, [first, second]).fetchall()[0]
