"""What an archive holds."""

from cytoarchive.results import Info
from cytoarchive.store.catalog import FORMAT
from cytoarchive.store.selection import Selection
from cytoarchive.store.sql import records, sql_list
from cytoarchive.store.store import Store

TOTALS = """
    SELECT
        (SELECT count(DISTINCT patient_id) FROM cases) AS patients,
        (SELECT count(*) FROM cases) AS cases,
        count(*) AS samples,
        coalesce(sum(n_events), 0)::BIGINT AS events
    FROM samples
"""
PANELS = """
    SELECT panel_id, transform, count(*) AS n_samples, min(markers) AS markers
    FROM stored.derived GROUP BY ALL ORDER BY n_samples DESC, panel_id, transform
"""
DIAGNOSES = "SELECT diagnosis, count(*) AS n_cases FROM cases GROUP BY 1 ORDER BY 2 DESC, 1"
FLAGS = """
    SELECT flag, count(*) AS n_samples FROM (SELECT unnest(quality_flags) AS flag FROM samples)
    GROUP BY 1 ORDER BY 2 DESC, 1
"""


def info(store: Store) -> Info:
    with store.reading() as db:
        tables = (records(db, query) for query in (PANELS, DIAGNOSES, FLAGS))
        panels, diagnoses, flags = tables
        return Info(
            FORMAT, **records(db, TOTALS)[0], panels=panels, diagnoses=diagnoses, flags=flags
        )


def marker_query(store: Store, which: Selection) -> str:
    mine = "true" if which.everything else f"key IN {sql_list(which.keys(store))}"
    return f"""
        SELECT detector, label, name, compared_as, count(*) AS n_samples FROM stored.channels
        WHERE {mine} GROUP BY ALL ORDER BY compared_as NULLS LAST, name, detector, label
    """
