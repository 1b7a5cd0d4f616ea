"""Find the columns that a phenotype names, and count the events that meet a condition on them."""

from collections.abc import Collection, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import duckdb

from cytoarchive.errors import StoreError
from cytoarchive.store.catalog import memory
from cytoarchive.store.sql import Db, column, literal, sql_list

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


def channel_names(db: Db) -> list[str]:
    return column(db, "SELECT DISTINCT name FROM stored.channels ORDER BY 1")


def counted_populations(db: Db) -> list[str]:
    return column(db, "SELECT DISTINCT population FROM stored.populations ORDER BY 1")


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
    return NamedColumns(events_files, columns)


def count_events(folder: Path, conditions: Mapping[str, Conditions]) -> dict[str, tuple[int, int]]:
    """For each events file, count the events that meet both conditions, and the denominator."""
    files_by_conditions: dict[Conditions, list[str]] = {}
    for file, pair in conditions.items():
        files_by_conditions.setdefault(pair, []).append(file)
    counts: dict[str, tuple[int, int]] = {}
    with closing(memory()) as db:
        for pair, files in files_by_conditions.items():
            for start in range(0, len(files), FILES_PER_QUERY):
                counts |= _count(db, folder, files[start : start + FILES_PER_QUERY], pair)
    return counts


def _count(
    db: Db, folder: Path, files: list[str], conditions: Conditions
) -> dict[str, tuple[int, int]]:
    paths = ", ".join(literal((folder / file).as_posix()) for file in files)
    query = f"""
        SELECT file_index, count(*) FILTER ({conditions.phenotype} AND {conditions.denominator}),
            count(*) FILTER ({conditions.denominator})
        FROM read_parquet([{paths}], hive_partitioning = false) GROUP BY 1"""
    try:
        return {files[i]: (count, total) for i, count, total in db.execute(query).fetchall()}
    except duckdb.Error as error:
        raise StoreError(f"{str(error).splitlines()[0]}; run `verify`") from None
