"""Read what `verify` checks: the catalog's contradictions, and what it says of the files."""

from cytoarchive.methods.fine.sketch import MIN_EVENTS
from cytoarchive.store.change import NAMED_FILES
from cytoarchive.store.indexes import K
from cytoarchive.store.sql import SCHEMA, Db, literal, sql_list


def contradictions(db: Db) -> list[tuple[str, str]]:
    """Return each item of the catalog that contradicts another, with the cause."""
    template = (SCHEMA / "verify.sql").read_text(encoding="utf-8")
    return db.execute(template.format(min_events=MIN_EVENTS, n_neighbors=K)).fetchall()


def samples_by_file(db: Db) -> dict[str, list[str]]:
    """Return each file that the catalog names, with the ids of its samples."""
    query = f"""SELECT name, list(DISTINCT coalesce(sample_id, key))
        FROM ({NAMED_FILES}) LEFT JOIN stored.samples USING (key) GROUP BY 1"""
    return dict(db.execute(query).fetchall())


def event_counts(db: Db) -> dict[str, int]:
    """Return the number of events that each events file should hold."""
    return dict(db.execute("SELECT events_file, n_events FROM stored.derived").fetchall())


def stored_neighbors(db: Db, index_id: str, keys: list[str]) -> dict[str, dict[str, float]]:
    """For each of these samples, return its neighbours' keys and divergences."""
    query = f"""SELECT key, neighbor_key, divergence FROM stored.neighbors
        WHERE index_id = {literal(index_id)} AND key IN {sql_list(keys)}"""
    neighbors: dict[str, dict[str, float]] = {key: {} for key in keys}
    for key, neighbor_key, divergence in db.execute(query).fetchall():
        neighbors[key][neighbor_key] = divergence
    return neighbors
