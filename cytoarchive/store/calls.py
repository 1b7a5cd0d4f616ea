"""Features as a matrix, and the classifiers' calls, which every change brings up to date."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cytoarchive.errors import one_of, reading
from cytoarchive.formats.cells import read_whole
from cytoarchive.methods.classif1.classifier import Classifier
from cytoarchive.methods.classif1.triple_matrix import SYMBOLS
from cytoarchive.store.audit import EXPORTS
from cytoarchive.store.sql import Db, column, insert, literal, quoted, sql_list
from cytoarchive.store.views import numeric_columns

# Actions in the log.
OF_SOME_CASES = ("add", "add again", "add case", "annotate", "set", "merge")
OF_THE_SEARCH = ("synonym", "threshold", "batches")
WRITTEN_OUT = 1000  # ids; DuckDB reads only their rows, which it does not do for a subquery


def load_classifiers(db: Db) -> dict[str, Classifier]:
    rows = db.execute("SELECT name, model FROM stored.classifiers ORDER BY name").fetchall()
    return {name: Classifier.from_json(model) for name, model in rows}


def feature_names(db: Db) -> list[str]:
    measured = column(db, "SELECT DISTINCT feature FROM stored.measured ORDER BY 1")
    return list({name.lower(): name for name in [*numeric_columns(db), *measured]}.values())


def feature_matrix(db: Db, cases: Sequence[str], features: Sequence[str]) -> NDArray:
    """As in `features`, but cases by features, with NaN where there is no value."""
    values = np.full((len(cases), len(features)), np.nan)
    row_of = {case: i for i, case in enumerate(cases)}
    column_of = {name.lower(): j for j, name in enumerate(features)}
    typed = [name for name in numeric_columns(db) if name.lower() in column_of]
    casts = "".join(f", {quoted(name)}::DOUBLE" for name in typed)
    ids, *columns = (
        db.execute(f"SELECT case_id {casts} FROM stored.cases WHERE case_id IN {sql_list(cases)}")
        .fetchnumpy()
        .values()
    )
    rows = [row_of[case] for case in ids]
    for name, own in zip(typed, columns, strict=True):
        values[rows, column_of[name.lower()]] = np.ma.filled(own, np.nan)
    if wanted := set(column_of) - {name.lower() for name in typed}:
        few = 0 < len(cases) <= WRITTEN_OUT
        chosen = f"({', '.join(map(literal, cases))})" if few else sql_list(cases)
        query = f"""SELECT lower(feature), list(case_id), list(value) FROM stored.measured
            WHERE lower(feature) IN {sql_list(wanted)} AND case_id IN {chosen} GROUP BY 1"""
        for name, having, own in db.execute(query).fetchall():
            values[[row_of[case] for case in having], column_of[name]] = own
    return values


def refresh_calls(db: Db, entries: list[dict[str, Any]]) -> list[str]:
    """After what the log's entries say. Warns of each classifier whose earlier calls changed."""
    classifiers, touched = load_classifiers(db), _touched(db, entries)
    some = "true" if touched is None else f"case_id IN {sql_list(touched)}"
    cases = column(db, f"SELECT case_id FROM stored.cases WHERE {some}") if classifiers else []
    before = db.execute(
        f"DELETE FROM stored.calls WHERE {some} RETURNING name, case_id, call"
    ).fetchall()
    warnings = []
    for name, classifier in classifiers.items() if cases else ():
        values = feature_matrix(db, cases, classifier.features)
        signs = classifier.signs(values)
        rows = [
            {"name": name, "case_id": case, "call": call.label, "coincidence": call.coincidence}
            | {"votes": call.votes, "signs": [*map(SYMBOLS.get, row)], "levels": levels}
            for case, call, row, levels in zip(
                cases, classifier.calls(signs), signs.tolist(), values, strict=True
            )
            if call.label
        ]
        insert(db, "stored.calls", rows)
        now = dict.fromkeys(cases) | {row["case_id"]: row["call"] for row in rows}
        old = [(case, call) for own, case, call in before if own == name and case in now]
        if changed := [now[case] for case, call in old if now[case] != call]:
            warnings.append(
                f"the classifier {name} now calls {len(changed):,} cases differently, and has too "
                f"few features for {changed.count(None):,} of them; it may need training again"
            )
    return warnings


def _touched(db: Db, entries: list[dict[str, Any]]) -> set[str] | None:
    """The cases whose features may have changed; None for all."""
    entries = [entry for entry in entries if entry["action"] not in (*EXPORTS, *OF_THE_SEARCH)]
    if any(entry["action"] not in OF_SOME_CASES for entry in entries):
        return None
    keys = sql_list({entry["key"] for entry in entries} - {None})
    cases = {entry["case_id"] for entry in entries}
    cases |= {entry["old_value"] for entry in entries if entry["field"] == "case_id"}
    return cases - {None} | set(
        column(db, f"SELECT case_id FROM stored.samples WHERE key IN {keys}")
    )


def read_classifier(path: Path) -> Classifier:
    with reading(path):
        return Classifier.from_json(read_whole(path))


def named(db: Db, name: str) -> tuple[str, Classifier]:
    classifiers = load_classifiers(db)
    own = one_of("classifier", name, classifiers)
    return own, classifiers[own]
