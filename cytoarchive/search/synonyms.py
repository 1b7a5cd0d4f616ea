"""Tell the archive which diagnoses are one."""

from collections.abc import Mapping

from cytoarchive.errors import InputError, unknown
from cytoarchive.store.sql import Db, column, insert, literal
from cytoarchive.store.store import Store

SPELLINGS = """
    SELECT counts_as, diagnosis AS typed, count(*) AS n_cases
    FROM diagnoses GROUP BY ALL ORDER BY ALL
"""


def set_synonyms(store: Store, meanings: Mapping[str, str]) -> list[str]:
    """An empty meaning drops the rule. Returns any warnings."""
    warnings = []
    with store.writing() as change, change.commit() as db:
        rules = dict(db.execute("SELECT spelling, diagnosis FROM stored.synonyms").fetchall())
        typed = column(db, "SELECT DISTINCT diagnosis FROM diagnoses ORDER BY 1")
        keys = column(db, "SELECT DISTINCT diagnosis_key(diagnosis) FROM diagnoses")
        for name, meant in meanings.items():
            spelling, meant = _key(db, name), (meant or "").strip()
            if spelling not in {*keys, *rules, *(_key(db, own) for own in rules.values())}:
                warnings.append(
                    f"the rule is kept, but so far there is {unknown('diagnosis', name, typed)}"
                )
            if not spelling or (meant and not _key(db, meant)):
                raise InputError(f"'{meant if spelling else name}' is no diagnosis")
            change.log("synonym", field=name, old=rules.pop(spelling, None), new=meant or None)
            if meant:  # no rule leads to another, so there are neither chains nor circles
                onward = rules.get(_key(db, meant), meant)
                meant = meant if _key(db, onward) == spelling else onward
                rules = {s: meant if _key(db, d) == spelling else d for s, d in rules.items()}
                rules[spelling] = meant
        db.execute("DELETE FROM stored.synonyms")
        insert(db, "stored.synonyms", [{"spelling": s, "diagnosis": d} for s, d in rules.items()])
    return warnings


def _key(db: Db, name: str) -> str:
    return column(db, f"SELECT diagnosis_key({literal(name)})")[0]
