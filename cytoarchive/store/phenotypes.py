"""Find the columns that a phenotype names, and count the events that meet a condition on them."""

import glob
from collections.abc import Collection, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import duckdb

from cytoarchive.errors import StoreError
from cytoarchive.store.catalog import memory
from cytoarchive.store.sandbox import sandbox
from cytoarchive.store.sql import Db, column, literal, sql_list
from cytoarchive.store.store import Store

FILES_PER_QUERY = 2000


class ChannelColumn(NamedTuple):
    name: str
    marker: str | None
    scale: str
    top: float | None


class PopulationColumn(NamedTuple):
    name: str
    member_class: str | None  # None if the column is true for the members


EventColumn = ChannelColumn | PopulationColumn


class Conditions(NamedTuple):
    """Two SQL conditions on a sample's events."""

    phenotype: str
    denominator: str


@dataclass(frozen=True)
class NamedColumns:
    """Where the samples keep some markers, channels or populations. The keys are the samples'."""

    events_files: dict[str, str]
    columns: dict[str, dict[str, EventColumn]]  # by the name that was asked for, in lower case
    withheld: dict[str, dict[str, str]]  # likewise: why a population has no result


def channel_names(db: Db) -> list[str]:
    return column(db, "SELECT DISTINCT name FROM stored.channels ORDER BY 1")


def named_columns(db: Db, names: Collection[str]) -> NamedColumns:
    """Find each sample's columns for those of the lower-case `names` that it has."""
    wanted = sql_list(sorted(names))
    channels = f"""
        SELECT key, lower(name), name, compared_as, scale, top FROM stored.channels
        WHERE lower(name) IN {wanted}
        UNION ALL SELECT key, lower(compared_as), name, compared_as, scale, top FROM stored.channels
        WHERE lower(compared_as) IN {wanted}"""
    populations = f"""
        SELECT key, lower(population), name, class FROM stored.populations
        WHERE lower(population) IN {wanted}"""
    columns: dict[str, dict[str, EventColumn]] = {}
    for query, kind in ((channels, ChannelColumn), (populations, PopulationColumn)):
        for key, asked_name, *fields in db.execute(query).fetchall():
            columns.setdefault(key, {})[asked_name] = kind(*fields)
    events_files = dict(db.execute("SELECT key, events_file FROM stored.derived").fetchall())
    withheld: dict[str, dict[str, str]] = {}
    query = f"""SELECT key, lower(population), warning FROM stored.withheld
        WHERE lower(population) IN {wanted}"""
    for key, asked_name, reason in db.execute(query).fetchall():
        withheld.setdefault(key, {})[asked_name] = reason
    return NamedColumns(events_files, columns, withheld)


def count_events(
    store: Store, conditions: Mapping[str, Conditions], *, with_gates: bool
) -> dict[str, tuple[int, int]]:
    """For each events file, count the events that meet both conditions, and the denominator.

    Conditions `with_gates` need the view `events`. Others read the files, which is quicker.
    """
    files_by_conditions: dict[Conditions, list[str]] = {}
    for file, pair in conditions.items():
        files_by_conditions.setdefault(pair, []).append(file)
    counts: dict[str, tuple[int, int]] = dict.fromkeys(conditions, (0, 0))
    with sandbox(store, "FROM events") if with_gates else closing(memory()) as db:
        for pair, all_files in files_by_conditions.items():
            for start in range(0, len(all_files), FILES_PER_QUERY):
                files = all_files[start : start + FILES_PER_QUERY]
                events = _gated_events(files) if with_gates else _file_events(store.folder, files)
                counts |= {files[i]: n for i, n in _count(db, events, pair).items()}
    return counts


def _file_events(folder: Path, files: list[str]) -> str:
    paths = ", ".join(literal(glob.escape((folder / file).as_posix())) for file in files)
    return f"read_parquet([{paths}], hive_partitioning = false)"


def _gated_events(files: list[str]) -> str:
    return f"""events JOIN (
        SELECT sample_id, file_index - 1 AS file_index
        FROM unnest([{", ".join(map(literal, files))}])
            WITH ORDINALITY AS f(events_file, file_index)
        JOIN stored.derived USING (events_file) JOIN stored.samples USING (key)
    ) USING (sample_id)"""


def _count(db: Db, events: str, conditions: Conditions) -> dict[int, tuple[int, int]]:
    query = f"""
        SELECT file_index, count(*) FILTER ({conditions.phenotype} AND {conditions.denominator}),
            count(*) FILTER ({conditions.denominator})
        FROM {events} GROUP BY 1"""
    try:
        return {i: (count, total) for i, count, total in db.execute(query).fetchall()}
    except duckdb.InterruptException:
        raise
    except duckdb.Error as error:
        raise StoreError(f"{str(error).splitlines()[0]}; run `verify`") from None
