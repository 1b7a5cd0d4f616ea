"""Change the synonyms of diagnoses, and add to the vocabulary."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from cytoarchive.errors import InputError, one_of, unknown
from cytoarchive.methods.diagnoses.spelling import diagnosis_key, words_of
from cytoarchive.methods.diagnoses.vocabulary import (
    COLUMN_KINDS,
    DIAGNOSIS_KINDS,
    IGNORED,
    NO_DIAGNOSIS,
    STATES,
    Term,
    Vocabulary,
    with_term,
)
from cytoarchive.store.change import Change
from cytoarchive.store.diagnoses import stated_values
from cytoarchive.store.edit import Edit
from cytoarchive.store.sql import Db, types
from cytoarchive.store.store import Store
from cytoarchive.store.synonyms import (
    load_synonyms,
    load_terms,
    save_synonyms,
    save_terms,
    typed_diagnoses,
)


@dataclass(frozen=True)
class DiagnosisRules:
    """Rules to set. An empty meaning removes a rule."""

    synonyms: Mapping[str, str] = field(default_factory=dict)
    states: Mapping[str, str] = field(default_factory=dict)  # by value
    only_in: str | None = None  # the column that `states` hold for
    columns: Mapping[str, str] = field(default_factory=dict)  # kinds of column, by header
    kinds: Mapping[str, str] = field(default_factory=dict)  # kinds of diagnosis, by name


def set_rules(store: Store, change: Change, rules: DiagnosisRules) -> Edit:
    if rules.only_in and not rules.states:
        raise InputError(
            f"no state is given for the column '{rules.only_in}'; give a rule for at least one of "
            "its values"
        )
    return Edit(write=lambda db: _save_rules(change, db, rules))


def _save_rules(change: Change, db: Db, rules: DiagnosisRules) -> list[str]:
    typed, warnings = typed_diagnoses(db), []
    for header, kind in rules.columns.items():
        warnings += _save_column(change, db, header, kind)
    for name, kind in rules.kinds.items():
        kind = kind and one_of("kind of diagnosis", kind, DIAGNOSIS_KINDS)
        _save_term(change, db, Term("diagnosis", name, kind))
    for value, state in rules.states.items():
        _save_state(change, db, value, state, rules.only_in)
    for name, meaning in rules.synonyms.items():
        is_typed = diagnosis_key(name) in map(diagnosis_key, typed)
        if not is_typed and _is_stated_value(db, name):
            _save_state(change, db, name, meaning, only_in=None)
        else:
            warnings += _save_synonym(change, db, name, (meaning or "").strip(), typed)
    return warnings


def _save_column(change: Change, db: Db, header: str, kind: str) -> list[str]:
    if words_of(header) in map(words_of, ("case_id", "patient_id", "diagnosis")):
        raise InputError(f"the column '{header}' cannot be read for a state; choose another")
    _save_term(change, db, Term("column", header, kind and one_of("kind", kind, COLUMN_KINDS)))
    headers = types(db, "stored.cases")
    if words_of(header) in map(words_of, headers):
        return []
    return [f"the rule is kept, but so far there is {unknown('column', header, headers)}"]


def _save_state(change: Change, db: Db, value: str, meaning: str, only_in: str | None) -> None:
    """Save what a value means: a state, or the same as a built-in value such as `yes`."""
    vocabulary = Vocabulary(load_terms(db))
    if only_in and vocabulary.kind_of_column(only_in) == IGNORED:
        raise InputError(f"the column '{only_in}' is not read for a state; give it a kind first")
    if meaning and not vocabulary.is_built_in(meaning, only_in):
        raise InputError(
            f"'{meaning}' is not a state; choose one of {', '.join(STATES)}, or a value of the "
            "built-in vocabulary"
        )
    _save_term(change, db, Term("value", value, meaning, scope=only_in or ""))


def _save_term(change: Change, db: Db, term: Term) -> None:
    if not words_of(term.text):
        raise InputError(f"a rule needs a {term.kind} before the =, and '{term.text}' is not one")
    terms = load_terms(db)
    old = next((other.meaning for other in terms if other.key == term.key), None)
    change.log("vocabulary", field=term.text, old=old, new=term.meaning or None)
    save_terms(db, with_term(terms, term))


def _is_stated_value(db: Db, text: str) -> bool:
    return any(words_of(value) == words_of(text) for _, value, _ in stated_values(db))


def _save_synonym(change: Change, db: Db, name: str, meaning: str, typed: list[str]) -> list[str]:
    synonyms, vocabulary = load_synonyms(db), Vocabulary(load_terms(db))
    for text in (name, meaning) if meaning else (name,):
        if vocabulary.kind_of_diagnosis(text) == NO_DIAGNOSIS:
            raise InputError(f"'{text}' is not a diagnosis; name a diagnosis, such as B-ALL")
    key, warnings = diagnosis_key(name), []
    if key not in {*synonyms, *map(diagnosis_key, [*typed, *synonyms.values()])}:
        missing = unknown("diagnosis", name, typed)
        warnings.append(f"the rule is kept, but so far there is {missing}")
    change.log("synonym", field=name, old=synonyms.pop(key, None), new=meaning or None)
    save_synonyms(db, _with_synonym(synonyms, key, meaning) if meaning else synonyms)
    return warnings


def _with_synonym(synonyms: dict[str, str], key: str, meaning: str) -> dict[str, str]:
    """Add a rule, and point every rule at its final meaning, so there are no chains or circles."""
    final = synonyms.get(diagnosis_key(meaning), meaning)
    if diagnosis_key(final) == key:  # The new rule reverses an earlier one.
        final = meaning
    redirected = {
        other: final if diagnosis_key(target) == key else target
        for other, target in synonyms.items()
    }
    return redirected | {key: final}
