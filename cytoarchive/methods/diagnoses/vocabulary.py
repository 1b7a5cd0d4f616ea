"""Look up whole values in the built-in vocabulary and in the user's rules, which come first."""

import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from pathlib import Path
from typing import Literal

from cytoarchive.methods.diagnoses.spelling import diagnosis_key, template_key, value_key, words_of

STATES = ACTIVE, RESIDUAL, REMISSION, FOLLOW_UP, NOT_STATED = (
    "active",
    "residual",
    "remission",
    "follow-up",
    "not stated",
)
SPECIMEN, IGNORED = "specimen", "ignored"
COLUMN_KINDS = "state", "time", "remission", "mrd", SPECIMEN, IGNORED
DIAGNOSIS_KINDS = NORMAL, DISEASE, NO_DIAGNOSIS = "normal", "disease", "none"
LONGEST_PHRASE = 6  # words; no built-in value has more


@dataclass(frozen=True)
class Term:
    """One entry of the vocabulary."""

    kind: Literal["value", "column", "diagnosis"]
    text: str
    meaning: str  # a state or a built-in value, a kind of column, or a kind of diagnosis
    # Where a value has this meaning: in a kind of column if it is built in, in one named column if
    # it is the user's, and everywhere if this is empty.
    scope: str = ""

    @property
    def key(self) -> tuple[str, str, str]:
        """A later term with the same key replaces this one."""
        spelling = diagnosis_key(self.text) if self.kind == "diagnosis" else _key(self.text)
        return self.kind, _key(self.scope), spelling


def with_term(terms: Iterable[Term], new: Term) -> list[Term]:
    """Add or replace a term. One without a meaning is removed."""
    others = [term for term in terms if term.key != new.key]
    return [*others, new] if new.meaning else others


@cache
def built_in_terms() -> tuple[Term, ...]:
    data = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    terms = [
        Term("value", text, state, "" if scope == "any" else scope)
        for scope, by_state in data["values"].items()
        for state, texts in by_state.items()
        for text in texts
    ]
    terms += [Term("column", t, kind) for kind, texts in data["columns"].items() for t in texts]
    terms += [
        Term("diagnosis", t, kind) for kind, texts in data["diagnoses"].items() for t in texts
    ]
    return tuple(terms)


@cache
def _built_in_meanings() -> dict[tuple[str, str, str], str]:
    return {term.key: term.meaning for term in built_in_terms()}


class Vocabulary:
    def __init__(self, user_terms: Iterable[Term] = ()) -> None:
        self._user = {term.key: term.meaning for term in user_terms}
        self._built_in = _built_in_meanings()

    def kind_of_column(self, header: str) -> str:
        return self._meaning(("column", "", _key(header))) or IGNORED

    def kind_of_diagnosis(self, name: str) -> str:
        key = diagnosis_key(name)
        return (self._meaning(("diagnosis", "", key)) or DISEASE) if key else NO_DIAGNOSIS

    def state(self, header: str, value: str) -> str | None:
        """Return the state that a value in a column gives, or None if the value is unknown.

        A specimen's name need not be in the vocabulary. But if it contains a state, as "marrow,
        not in remission" does, it is unknown: a part of a value never decides.
        """
        words, kind = words_of(value), self.kind_of_column(header)
        if state := self._state_of_words(words, header, kind):
            return state
        if kind == SPECIMEN:
            spans = combinations(range(len(words) + 1), 2)
            phrases = (words[start:end] for start, end in spans if end - start <= LONGEST_PHRASE)
            if {self._state_of_words(p, header, kind) for p in phrases} <= {None, NOT_STATED}:
                return NOT_STATED
        return None if words else NOT_STATED

    def is_built_in(self, value: str, header: str | None) -> bool:
        """Return whether a value is built in for a column or, without one, for any column."""
        kinds = [self.kind_of_column(header)] if header else COLUMN_KINDS
        return any(self._built_in_state(_key(value), kind) for kind in kinds)

    def _state_of_words(self, words: list[str], header: str, kind: str) -> str | None:
        """An exact value comes before a template, and a narrow scope before a wide one."""
        for key in value_key(words), template_key(words):
            for scope in _key(header), "":
                if meaning := self._user.get(("value", scope, key)):
                    return self._built_in_state(_key(meaning), kind)
            if state := self._built_in_state(key, kind):
                return state
        return None

    def _built_in_state(self, key: str, kind: str) -> str | None:
        return self._built_in.get(("value", kind, key)) or self._built_in.get(("value", "", key))

    def _meaning(self, key: tuple[str, str, str]) -> str | None:
        return self._user.get(key) or self._built_in.get(key)


@cache
def _key(text: str) -> str:
    return value_key(words_of(text))
