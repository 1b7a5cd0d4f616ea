"""Which populations and channels the samples have."""

from collections.abc import Iterable

from cytoarchive.errors import one_of
from cytoarchive.store.sql import Db, column, literal, sql_list


def counted_populations(db: Db) -> list[str]:
    """Return the populations that some sample has, or has the markers for."""
    query = "SELECT population FROM stored.populations UNION SELECT population FROM stored.withheld"
    return column(db, f"{query} ORDER BY 1")


def existing_population(db: Db, population: str) -> str:
    """Return a population's name as the archive spells it, or refuse an unknown one."""
    return one_of("population", population, counted_populations(db))


def counted_gates(db: Db) -> list[str]:
    """Return the gates and cleanup rules that some sample has."""
    return column(db, "SELECT DISTINCT name FROM stored.populations ORDER BY 1")


def keys_having(db: Db, name: str) -> set[str]:
    """Return the samples that have a gate or a population, whatever its letter case."""
    query = f"""SELECT key FROM stored.populations
        WHERE lower({literal(name)}) IN (lower(name), lower(population))"""
    return set(column(db, query))


def total_count(db: Db, gate: str) -> int | None:
    """Return the number of events in a gate over all samples, or None if no sample has it."""
    return column(db, f"SELECT sum(count) FROM stored.populations WHERE name = {literal(gate)}")[0]


def unindexed_populations(db: Db) -> list[str]:
    """Return the populations that could have an index, and have none yet."""
    query = """SELECT DISTINCT population FROM stored.populations WHERE source <> 'rule'
        AND lower(population) NOT IN (SELECT lower(population) FROM stored.indexed_populations)"""
    return column(db, query)


def detectors_and_labels(db: Db, keys: Iterable[str]) -> list[tuple[str, str]]:
    """Return each distinct channel of some samples."""
    query = f"""SELECT DISTINCT detector, coalesce(label, '') FROM stored.channels
        WHERE key IN {sql_list(keys)} ORDER BY 1, 2"""
    return db.execute(query).fetchall()
