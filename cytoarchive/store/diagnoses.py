"""Keep `stored.meanings` current: what each diagnosis counts as, with each stated state."""

import hashlib
from collections.abc import Sequence
from functools import cache
from typing import Any

from cytoarchive.errors import listed
from cytoarchive.methods.diagnoses.meaning import meaning_of, understand_diagnoses
from cytoarchive.methods.diagnoses.spelling import diagnosis_key
from cytoarchive.methods.diagnoses.vocabulary import IGNORED, Vocabulary, built_in_terms
from cytoarchive.store.sql import Db, column, insert, literal, quoted, registered, types
from cytoarchive.store.synonyms import load_synonyms, load_terms

# The columns of `cohort` that hold a diagnosis, as a classifier learns them.
LABELS = {
    "diagnosis": "m.counts_as",
    "counts_as": "m.counts_as",
    "diagnosis_name": "m.name",
    "typed_diagnosis": "c.diagnosis",
}


def state_columns(db: Db) -> list[str]:
    """Return the columns of the cases that are read for the state of disease."""
    vocabulary = Vocabulary(load_terms(db))
    headers = types(db, "stored.cases")
    return sorted(header for header in headers if vocabulary.kind_of_column(header) != IGNORED)


def stated_sql(columns: list[str]) -> str:
    """Return SQL that joins the state columns of a case `c` into one text."""
    cells = "".join(f", coalesce(c.{quoted(name)}::VARCHAR, '')" for name in columns)
    return f"concat_ws(chr(31), ''{cells})"


def join_meanings(db: Db) -> str:
    """Return SQL that joins each case `c` with its meaning `m`."""
    stated = stated_sql(state_columns(db))
    return f"LEFT JOIN stored.meanings m ON m.typed = c.diagnosis AND m.stated = {stated}"


def label_sql(label: str) -> str:
    """Return SQL for a classifier's label as text, from a case `c` and its meaning `m`."""
    return LABELS.get(label.lower(), f"c.{quoted(label)}::VARCHAR")


def is_diagnosis(label: str) -> bool:
    """Return whether a label follows the spellings and synonyms of diagnoses."""
    return label_sql(label).startswith("m.")


def current_names(db: Db, label: str, names: Sequence[str]) -> list[str]:
    """Return the names of a label's classes as they are now, after spellings and synonyms."""
    if not is_diagnosis(label):
        return list(names)
    synonyms = load_synonyms(db)
    in_use = column(db, "SELECT DISTINCT unnest([name, counts_as]) FROM stored.meanings")
    by_key = {diagnosis_key(name): name for name in in_use if name}
    meant = [n if diagnosis_key(n) in by_key else synonyms.get(diagnosis_key(n), n) for n in names]
    return [by_key.get(diagnosis_key(name), name) for name in meant]


def update_meanings(db: Db) -> list[str]:
    """Follow the cases, synonyms and vocabulary as they are now, and return any warnings.

    Only the rows that are missing, or whose recorded inputs differ, are worked out.
    """
    terms, columns = load_terms(db), state_columns(db)
    vocabulary = Vocabulary(terms)
    counts = "SELECT diagnosis, count(*) FROM stored.cases WHERE diagnosis IS NOT NULL GROUP BY 1"
    n_cases = dict(db.execute(counts).fetchall())
    diagnoses = understand_diagnoses(n_cases, load_synonyms(db), vocabulary)
    rules = _digest(built_in_terms(), terms, columns)
    inputs = {typed: _digest(rules, diagnosis) for typed, diagnosis in diagnoses.items()}
    old_problems = column(db, "SELECT DISTINCT problem FROM stored.meanings")
    old_names, missing = _drop_stale_rows(db, columns, inputs)

    state_of, rows = cache(vocabulary.state), []
    for typed, stated, *values in missing:
        states = {
            f"{header} '{value}'": state_of(header, value)
            for header, value in zip(columns, values, strict=True)
            if value is not None
        }
        meaning = meaning_of(diagnoses[typed], states)
        rows.append({"typed": typed, "stated": stated, "inputs": inputs[typed]} | vars(meaning))
    insert(db, "stored.meanings", rows)

    warnings = _new_spellings({(old_names.get(row["typed"]), row["name"]) for row in rows})
    if problems := {row["problem"] for row in rows} - {None, *old_problems}:
        warnings.append(
            "some cases do not vote, because their state of disease is unknown "
            f"({listed(sorted(problems), 3)}); `diagnoses` lists them"
        )
    return warnings


def _digest(*inputs: object) -> str:
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]


def _drop_stale_rows(
    db: Db, columns: list[str], inputs: dict[str, str]
) -> tuple[dict[str, str | None], list[tuple[Any, ...]]]:
    """Return the name that each dropped diagnosis had, and the rows that are now missing.

    A missing row has the typed diagnosis, the stated values joined, and each of those values.
    """
    cells = "".join(f", c.{quoted(name)}::VARCHAR AS cell_{i}" for i, name in enumerate(columns))
    same_row = "p.typed = m.typed AND p.stated = m.stated AND p.inputs = m.inputs"
    with registered(db, "current_inputs", {"typed": [*inputs], "inputs": [*inputs.values()]}):
        db.execute(f"""CREATE TEMP TABLE present AS
            SELECT DISTINCT c.diagnosis AS typed, {stated_sql(columns)} AS stated,
                i.inputs::VARCHAR AS inputs {cells}
            FROM stored.cases c JOIN current_inputs i ON i.typed::VARCHAR = c.diagnosis""")
    dropped = db.execute(f"""DELETE FROM stored.meanings m
        WHERE NOT EXISTS (FROM present p WHERE {same_row}) RETURNING typed, name""").fetchall()
    missing = db.execute(f"""SELECT * EXCLUDE (inputs)
        FROM present p ANTI JOIN stored.meanings m ON {same_row} ORDER BY ALL""").fetchall()
    db.execute("DROP TABLE present")
    return dict(dropped), missing


def _new_spellings(names: set[tuple[str | None, str | None]]) -> list[str]:
    """Warn if a diagnosis is now spelled differently, since filters have to use its name."""
    return sorted(
        f"the diagnosis {old} is now spelled {new}, also in filters"
        for old, new in names
        if old and new and old != new and diagnosis_key(old) == diagnosis_key(new)
    )


def stated_values(db: Db) -> list[tuple[str, str, int]]:
    """Return each column that is read, each of its values, and the number of cases with it."""
    values = []
    for header in state_columns(db):
        query = f"""SELECT {literal(header)}, {quoted(header)}::VARCHAR, count(*) FROM stored.cases
            WHERE {quoted(header)} IS NOT NULL GROUP BY 2 ORDER BY 2"""
        values += db.execute(query).fetchall()
    return values


def cases_without_label(db: Db, label: str) -> list[str]:
    """Return the cases that have no value of a label because their state of disease is unknown."""
    query = f"""SELECT c.case_id FROM stored.cases c {join_meanings(db)}
        WHERE m.problem IS NOT NULL AND {label_sql(label)} IS NULL ORDER BY 1"""
    return column(db, query) if is_diagnosis(label) else []
