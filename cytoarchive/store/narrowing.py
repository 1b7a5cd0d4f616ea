"""Narrow a sandbox's copy of the catalog to the samples and cases that a report lists."""

from collections.abc import Sequence, Set

from cytoarchive.store.sql import Db, sql_list

Selected = Sequence[tuple[str | None, str]]  # rows of `cohort`, by sample and case

# A report reads `unfiltered.cohort` and the like to describe neighbours that it does not list.
UNFILTERED_VIEWS = frozenset({"cases", "samples", "cohort", "diagnoses"})

# The rows of these views depend on other cases, so they are computed before those are removed.
# Each is then filtered on the column that is given here.
COMPUTED_FIRST = {"neighbors": "sample_id"}


def add_unfiltered_views(db: Db, views: Set[str], *, copy: bool) -> None:
    """Repeat those of `views` that are in `UNFILTERED_VIEWS` in the schema `unfiltered`.

    With `copy`, their rows are copied, so that `narrow` does not change them.
    """
    db.execute("CREATE SCHEMA unfiltered")
    for view in views & UNFILTERED_VIEWS:
        db.execute(f"CREATE {'TABLE' if copy else 'VIEW'} unfiltered.{view} AS FROM main.{view}")


def narrow(db: Db, only: Selected, views: Set[str]) -> None:
    """Remove all other samples and cases. `views` are those that the queries will read."""
    kept = {
        "sample_id": sql_list({sample_id for sample_id, _ in only if sample_id}),
        "case_id": sql_list({case_id for _, case_id in only}),
    }
    for view, column in COMPUTED_FIRST.items():
        if view in views:
            db.execute(f"""
                CREATE TABLE main.kept_{view} AS FROM main.{view} WHERE {column} IN {kept[column]};
                CREATE OR REPLACE VIEW main.{view} AS FROM main.kept_{view};
            """)
    db.execute(f"""
        DELETE FROM stored.samples WHERE sample_id NOT IN {kept["sample_id"]};
        DELETE FROM stored.cases WHERE case_id NOT IN {kept["case_id"]};
        DELETE FROM stored.calls WHERE case_id NOT IN {kept["case_id"]};
    """)
