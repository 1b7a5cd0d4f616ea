"""Make one diagnosis count as another."""

from collections.abc import Mapping

from cytoarchive.errors import InputError, unknown
from cytoarchive.store.sql import Db
from cytoarchive.store.store import Store
from cytoarchive.store.synonyms import diagnosis_key, load_synonyms, save_synonyms, typed_diagnoses

SPELLINGS = """
    SELECT counts_as, diagnosis AS typed, count(*) AS n_cases
    FROM diagnoses GROUP BY ALL ORDER BY ALL
"""


def set_synonyms(store: Store, meanings: Mapping[str, str]) -> list[str]:
    """Give each name its meaning, or drop its rule if the meaning is empty. Return any warnings."""
    warnings = []
    with store.writing() as change, change.commit() as db:
        rules, typed = load_synonyms(db), typed_diagnoses(db)
        for name, meaning in meanings.items():
            key, meaning = diagnosis_key(db, name), (meaning or "").strip()
            if not key:
                raise InputError(f"'{name}' is not a diagnosis")
            if meaning and not diagnosis_key(db, meaning):
                raise InputError(f"'{meaning}' is not a diagnosis")
            targets = {diagnosis_key(db, target) for target in rules.values()}
            if key not in {*typed.values(), *rules, *targets}:
                missing = unknown("diagnosis", name, typed)
                warnings.append(f"the rule is kept, but so far there is {missing}")
            change.log("synonym", field=name, old=rules.pop(key, None), new=meaning or None)
            if meaning:
                rules = _with_rule(db, rules, key, meaning)
        save_synonyms(db, rules)
    return warnings


def _with_rule(db: Db, rules: dict[str, str], key: str, meaning: str) -> dict[str, str]:
    """Add a rule, and point every rule at its final meaning, so there are no chains or circles."""
    final = rules.get(diagnosis_key(db, meaning), meaning)
    if diagnosis_key(db, final) == key:  # The new rule reverses an earlier one.
        final = meaning
    redirected = {
        other: final if diagnosis_key(db, target) == key else target
        for other, target in rules.items()
    }
    return redirected | {key: final}
