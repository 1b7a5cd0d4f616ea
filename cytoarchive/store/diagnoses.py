"""Keep `stored.meanings` current: what each diagnosis counts as, with each stated state."""

from collections import Counter
from collections.abc import Sequence
from functools import cache

from cytoarchive.errors import listed
from cytoarchive.methods.diagnoses.meaning import Meaning, meaning_of, understand_diagnoses
from cytoarchive.methods.diagnoses.spelling import diagnosis_key
from cytoarchive.methods.diagnoses.vocabulary import IGNORED, Vocabulary
from cytoarchive.store.sql import Db, column, insert, literal, quoted, types
from cytoarchive.store.synonyms import load_synonyms, load_terms

Meanings = dict[tuple[str, str], Meaning]  # by the typed diagnosis and the stated values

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
    """Follow the cases, synonyms and vocabulary as they are now, and return any warnings."""
    rows = db.execute("FROM stored.meanings").fetchall()
    before = {(typed, stated): Meaning(*meaning) for typed, stated, *meaning in rows}
    after = _current_meanings(db)
    if after == before:
        return []
    db.execute("DELETE FROM stored.meanings")
    new_rows = [{"typed": key[0], "stated": key[1]} | vars(after[key]) for key in sorted(after)]
    insert(db, "stored.meanings", new_rows)
    return _new_problems(before, after) + _new_spellings(before, after)


def _new_problems(before: Meanings, after: Meanings) -> list[str]:
    problems = {meaning.problem for meaning in after.values() if meaning.problem}
    problems -= {meaning.problem for meaning in before.values() if meaning.problem}
    if not problems:
        return []
    return [
        "some cases do not vote, because their state of disease is unknown "
        f"({listed(sorted(problems), 3)}); `diagnoses` lists them"
    ]


def _new_spellings(before: Meanings, after: Meanings) -> list[str]:
    """Warn if a diagnosis is now spelled differently, since filters have to use its name."""
    names = {(before[key].name, after[key].name) for key in before.keys() & after.keys()}
    return sorted(
        f"the diagnosis {old} is now spelled {new}, also in filters"
        for old, new in names
        if old and new and old != new and diagnosis_key(old) == diagnosis_key(new)
    )


def _current_meanings(db: Db) -> Meanings:
    vocabulary, columns = Vocabulary(load_terms(db)), state_columns(db)
    cells = "".join(f", {quoted(name)}::VARCHAR" for name in columns)
    groups = db.execute(f"""SELECT diagnosis, {stated_sql(columns)}, count(*) {cells}
        FROM stored.cases c WHERE diagnosis IS NOT NULL GROUP BY ALL""").fetchall()
    n_cases = Counter[str]()
    for typed, _, count, *_ in groups:
        n_cases[typed] += count
    diagnoses = understand_diagnoses(n_cases, load_synonyms(db), vocabulary)
    state_of = cache(vocabulary.state)
    meanings = {}
    for typed, stated, _, *values in groups:
        states = {
            f"{header} '{value}'": state_of(header, value)
            for header, value in zip(columns, values, strict=True)
            if value is not None
        }
        meanings[typed, stated] = meaning_of(diagnoses[typed], states)
    return meanings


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
