"""Read and write an index's members and their lists of neighbours."""

from collections.abc import Collection, Sequence
from typing import Any

from cytoarchive.store.indexes import Index, IndexEntry, IndexScope, K
from cytoarchive.store.sql import Db, insert, literal, registered, sql_list

NeighborPair = tuple[str, str, float]  # a sample's key, its neighbour's key, and their divergence


def delete_index(db: Db, scope: IndexScope) -> None:
    for table in ("indexes", "corrections", "members", "neighbors"):
        db.execute(f"DELETE FROM stored.{table} WHERE index_id = {literal(scope.id)}")


def delete_members(db: Db, scope: IndexScope, keys: Collection[str]) -> None:
    """Take samples out of an index, and out of the other samples' lists of neighbours."""
    in_index, deleted = f"index_id = {literal(scope.id)}", sql_list(set(keys))
    db.execute(f"""
        DELETE FROM stored.members WHERE {in_index} AND key IN {deleted};
        DELETE FROM stored.neighbors
        WHERE {in_index} AND (key IN {deleted} OR neighbor_key IN {deleted})
    """)


def insert_index(db: Db, index: Index) -> None:
    insert(db, "stored.indexes", [index.row()])
    insert(db, "stored.corrections", index.correction_rows())


def insert_members(db: Db, rows: Sequence[dict[str, Any]]) -> None:
    insert(db, "stored.members", rows)


def merge_neighbors(db: Db, scope: IndexScope, pairs: Sequence[NeighborPair]) -> None:
    """Add the pairs to the samples' lists, and keep the K nearest neighbours in each list."""
    keys, neighbor_keys, divergences = zip(*pairs, strict=True)
    columns = {"key": keys, "neighbor_key": neighbor_keys, "divergence": divergences}
    changed = f"index_id = {literal(scope.id)} AND key IN (SELECT key FROM new_pairs)"
    with registered(db, "new_pairs", columns):
        db.execute(f"""
            CREATE TEMP TABLE lists AS
            SELECT * EXCLUDE (index_id) FROM stored.neighbors WHERE {changed}
            UNION ALL FROM new_pairs;
            DELETE FROM stored.neighbors WHERE {changed};
            INSERT INTO stored.neighbors SELECT {literal(scope.id)}, *
            FROM (SELECT key, neighbor_key, min(divergence) AS d FROM lists GROUP BY ALL)
            QUALIFY row_number() OVER (PARTITION BY key ORDER BY d, neighbor_key) <= {K}
            ORDER BY key, d;
            DROP TABLE lists
        """)


def entries_of(db: Db, keys: Collection[str]) -> set[IndexEntry]:
    """Return an entry for each of these samples in each search index that holds it."""
    if not keys:
        return set()
    query = f"""SELECT panel_id, transform, population, markers, top, key, sketch_file
        FROM stored.members JOIN stored.indexes USING (index_id) WHERE key IN {sql_list(keys)}"""
    return {
        IndexEntry(IndexScope(panel, transform, population, tuple(markers), top), key, file)
        for panel, transform, population, markers, top, key, file in db.execute(query).fetchall()
    }


def neighbor_reach(db: Db, scope: IndexScope, leaving: Collection[str]) -> dict[str, float | None]:
    """Return the divergence below which a new sample enters each sample's list of neighbours.

    It is None for a list that loses one of the `leaving` samples.
    """
    query = f"""
        SELECT key, CASE WHEN bool_or(neighbor_key IN {sql_list(leaving)}) THEN NULL
            WHEN count(*) < {K} THEN 'inf'::DOUBLE ELSE max(divergence) END
        FROM stored.neighbors WHERE index_id = {literal(scope.id)} GROUP BY key"""
    return dict(db.execute(query).fetchall())
