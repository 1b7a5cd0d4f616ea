import pytest
from hypothesis import given
from hypothesis import strategies as st

from cytoarchive.methods.diagnoses.meaning import meaning_of, understand_diagnoses
from cytoarchive.methods.diagnoses.spelling import diagnosis_key
from cytoarchive.methods.diagnoses.vocabulary import STATES, Term, Vocabulary, built_in_terms

REMISSION, FOLLOW_UP = "B-ALL in remission", "B-ALL at follow-up"


def counts_as(typed="B-ALL", terms=(), synonyms=(), **cells):
    vocabulary = Vocabulary(terms)
    rules = {diagnosis_key(name): meaning for name, meaning in synonyms}
    diagnosis = understand_diagnoses({typed: 1, "B-ALL": 2}, rules, vocabulary)[typed]
    states = {header: vocabulary.state(header, value) for header, value in cells.items()}
    return meaning_of(diagnosis, states).counts_as


@pytest.mark.parametrize(
    "column, values, expected",
    [
        ("status", ["loss of remission", "not MRD negative", "MRD+", "MRD (+)", "Alive"], "B-ALL"),
        ("status", ["CRh", "CRp", "complete response", " Complete_Response. "], REMISSION),
        ("status", ["MRD-", "MRD (-)", "MRD−", "MRD-negative", "mrd neg."], REMISSION),
        ("status", ["MRD", "CR?", "almost CR", "remission lost", "yes", "ja", "1", "缓解"], None),
        ("marrow status", ["normal", "healthy"], None),
        ("remission", ["ja", "maybe", "2"], None),
        ("remission", ["Yes", "1", "1.0", "CRh"], REMISSION),
        ("remission", ["No", "0", "n/a"], "B-ALL"),
        ("MRD", ["yes", "+", "0.01", "<0.01%", "1e-05"], "B-ALL"),
        ("MRD", ["neg", "-"], REMISSION),
        ("timepoint", ["EOT", "Day 29", "d+100", "Wk4", "f/u", "15", "33.0", "2"], FOLLOW_UP),
        ("timepoint", ["1 week before treatment", "day 00", "0", "1", "2024-01-05"], "B-ALL"),
        ("timepoint", ["day -7", "D-7", "-7", "1 week before transplant", "day 2 9", "x"], None),
        ("specimen", ["bone marrow", "BM (left crest)", "S24-D15", "CSF", "PB, fresh"], "B-ALL"),
        ("specimen", ["Remission marrow"], REMISSION),
        ("specimen", ["marrow, not in remission", "BM day 15", "blood (CR)"], None),
    ],
)
def test_only_whole_values_give_a_state(column, values, expected):
    assert {v: counts_as(**{column: v}) for v in values} == dict.fromkeys(values, expected)


@pytest.mark.parametrize(
    "cells, expected",
    [
        ({"timepoint": "day 29", "status": "CR"}, REMISSION),
        ({"timepoint": "day 29", "remission": "no"}, "B-ALL"),
        ({"status": "CR", "mrd": "positive"}, "B-ALL"),
        ({"timepoint": "diagnosis", "remission": "yes"}, None),
        ({"status": "relapse", "mrd": "negative"}, None),
        ({"status": "in Ordnung", "remission": "yes"}, None),
    ],
)
def test_columns_are_read_together(cells, expected):
    assert counts_as(**cells) == expected


def test_only_listed_diagnoses_are_normal():
    assert counts_as("Haematogones", status="CR") == "Haematogones"
    assert counts_as("Normal", status="anything") == "Normal"
    for typed in "AML with normal karyotype", "B-ALL, reactive background":
        assert counts_as(typed, status="CR") == f"{typed} in remission"
    assert counts_as("Spender", [Term("diagnosis", "spender", "normal")], status="CR") == "Spender"


def test_a_state_in_the_diagnosis_is_the_same_state():
    assert counts_as("B-ALL In Remission", status="CR") == REMISSION
    assert counts_as("BCP-ALL in remission", synonyms=[("bcp all", "B-ALL")]) == REMISSION
    assert counts_as("B-ALL in remission", status="relapse") is None
    for typed in "B-ALL not in remission", "B-ALL, no longer in remission":
        assert counts_as(typed, status="relapse") == typed
    assert counts_as("AML in remission", status="CR") == "AML in remission"


def test_the_users_terms_come_first_and_keep_to_their_column():
    terms = [Term("value", "{n}", "not stated", "Timepoint"), Term("value", "Tag {n}", "follow-up")]
    assert counts_as(terms=terms, timepoint="24") == "B-ALL"
    assert counts_as(terms=terms, visit="24") == counts_as(terms=terms, status="tag 8") == FOLLOW_UP


def test_a_value_can_stand_for_a_built_in_one():
    terms = [Term("value", "ja", "yes")]
    assert counts_as(terms=terms, remission="Ja") == REMISSION
    assert counts_as(terms=terms, mrd="ja") == "B-ALL"
    assert counts_as(terms=terms, status="ja") is None


def test_the_built_in_terms_do_not_contradict_each_other():
    terms = built_in_terms()
    assert len({(term.key, term.meaning) for term in terms}) == len({term.key for term in terms})
    assert {term.meaning for term in terms if term.kind == "value"} == set(STATES)


@given(
    st.sampled_from([t.text for t in built_in_terms() if t.kind == "value" and "{" not in t.text]),
    st.sampled_from(["never {}", "{} excluded", "kein {}", "{} ??"]),
)
def test_a_known_value_with_another_word_is_unknown(value, form):
    assert Vocabulary().state("status", form.format(value)) is None
