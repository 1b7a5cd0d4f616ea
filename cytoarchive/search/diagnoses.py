"""Show what each diagnosis counts as, and the vocabulary that decides it."""

from cytoarchive.methods.diagnoses.vocabulary import Vocabulary, built_in_terms
from cytoarchive.result_rows import StateRow, VocabularyRow
from cytoarchive.store.diagnoses import stated_values
from cytoarchive.store.store import Store
from cytoarchive.store.synonyms import load_terms

SPELLINGS = """
    SELECT counts_as, diagnosis AS typed, count(*) AS n_cases, problem,
        list(case_id ORDER BY case_id) FILTER (problem IS NOT NULL) AS case_ids
    FROM diagnoses GROUP BY ALL ORDER BY ALL
"""


def list_states(store: Store) -> list[StateRow]:
    """Return each value in the columns that are read, with its state."""
    with store.reading() as db:
        vocabulary, values = Vocabulary(load_terms(db)), stated_values(db)
    return [
        {
            "column": header,
            "value": value,
            "state": vocabulary.state(header, value) or "unknown",
            "n_cases": n_cases,
        }
        for header, value, n_cases in values
    ]


def list_vocabulary(store: Store) -> list[VocabularyRow]:
    """Return the user's terms, and then the built-in ones."""
    with store.reading() as db:
        sources = {"user": load_terms(db), "built in": built_in_terms()}
    return [
        {
            "kind": term.kind,
            "text": term.text,
            "meaning": term.meaning,
            "only_in": term.scope or None,
            "source": source,
        }
        for source, terms in sources.items()
        for term in terms
    ]
