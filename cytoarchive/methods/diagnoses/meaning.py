"""Join the spellings and synonyms of a diagnosis, and add the state of disease to its name."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from cytoarchive.methods.diagnoses.spelling import diagnosis_key
from cytoarchive.methods.diagnoses.vocabulary import (
    ACTIVE,
    FOLLOW_UP,
    NO_DIAGNOSIS,
    NORMAL,
    REMISSION,
    RESIDUAL,
    Vocabulary,
)

SUFFIXES = {REMISSION: "in remission", FOLLOW_UP: "at follow-up"}


@dataclass(frozen=True)
class NamedDiagnosis:
    """A typed diagnosis, as it is understood."""

    name: str  # shared by its spellings and synonyms
    kind: str  # normal, disease or none
    state: str | None  # if the text itself has one, as "AML in remission" does


@dataclass(frozen=True)
class Meaning:
    """What a case counts as."""

    diagnosis: str  # as it is shown and filtered on
    name: str | None = None  # without the state
    state: str | None = None  # one of SUFFIXES' values; None for a disease that is present
    counts_as: str | None = None  # the same as `diagnosis`; None if the case does not vote
    problem: str | None = None  # why the state is unknown


def understand_diagnoses(
    n_cases: Mapping[str, int], synonyms: Mapping[str, str], vocabulary: Vocabulary
) -> dict[str, NamedDiagnosis]:
    """Return what each typed text means. `n_cases` counts the cases of each text.

    A diagnosis is named as the user wrote it in a synonym, or else by its commonest spelling.
    """
    known = {*synonyms, *map(diagnosis_key, [*n_cases, *synonyms.values()])}
    resolved = {typed: _resolve(typed, synonyms, known) for typed in n_cases}
    weights = Counter[str]()
    for typed, (spelling, _) in resolved.items():
        weights[spelling] += n_cases[typed]
    from_rules = set(synonyms.values())
    names: dict[str, str] = {}
    for spelling in sorted(weights, key=lambda s: (s not in from_rules, -weights[s], s)):
        names.setdefault(diagnosis_key(spelling), spelling)
    return {
        typed: NamedDiagnosis(names[diagnosis_key(text)], vocabulary.kind_of_diagnosis(text), state)
        for typed, (text, state) in resolved.items()
    }


def _resolve(typed: str, synonyms: Mapping[str, str], known: set[str]) -> tuple[str, str | None]:
    """Return the diagnosis that a text stands for, and any state that is part of the text.

    "AML in remission" has a state only if "AML" is among the `known` keys.
    """
    text = synonyms.get(diagnosis_key(typed), typed)
    for state, suffix in SUFFIXES.items():
        name = text[: -len(suffix)].rstrip(" ,")
        if text.lower().endswith(f" {suffix}") and diagnosis_key(name) in known:
            return synonyms.get(diagnosis_key(name), name), state
    return text, None


def with_state(name: str, state: str | None) -> str:
    if state is None or name.lower().endswith(SUFFIXES[state]):
        return name
    return f"{name} {SUFFIXES[state]}"


def meaning_of(diagnosis: NamedDiagnosis, states: Mapping[str, str | None]) -> Meaning:
    """Return what a case counts as.

    `states` has the state that each of its cells gives, or None for an unknown value. The keys
    describe the cells, for messages.
    """
    name = diagnosis.name
    if diagnosis.kind == NO_DIAGNOSIS:
        return Meaning(diagnosis=name)
    if diagnosis.kind == NORMAL:
        return Meaning(diagnosis=name, name=name, counts_as=name)
    if diagnosis.state:
        states = {**states, f"diagnosis '{with_state(name, diagnosis.state)}'": diagnosis.state}
    if problem := _problem(states):
        return Meaning(diagnosis=f"{name} (state unknown)", name=name, problem=problem)
    # Residual disease is disease, even in a clinical remission. "Follow-up" only gives the time.
    found = [s for s in (ACTIVE, RESIDUAL, REMISSION, FOLLOW_UP) if s in states.values()]
    state = found[0] if found and found[0] in SUFFIXES else None
    full_name = with_state(name, state)
    return Meaning(full_name, name=name, state=state and SUFFIXES[state], counts_as=full_name)


def _problem(states: Mapping[str, str | None]) -> str | None:
    if unknown := [cell for cell, state in states.items() if state is None]:
        return f"not in the vocabulary: {', '.join(unknown)}"
    cell_of = {state: cell for cell, state in states.items()}
    if ACTIVE in cell_of and REMISSION in cell_of:
        return f"{cell_of[ACTIVE]} contradicts {cell_of[REMISSION]}"
    return None
