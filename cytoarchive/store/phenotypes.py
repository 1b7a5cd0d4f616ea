"""Find the columns that a phenotype names, and count the events that meet a condition on them."""

import glob
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import duckdb

from cytoarchive.errors import StoreError
from cytoarchive.store.catalog import borrowed
from cytoarchive.store.columns import GateColumns, parquet_schema, select_list
from cytoarchive.store.files import NO_EVENTS
from cytoarchive.store.sql import Db, column, literal, quoted, sql_list
from cytoarchive.store.store import Store
from cytoarchive.store.views import gate_columns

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


@dataclass(frozen=True)
class NamedGates:
    """The gates that a phenotype names, and what is needed to read them beside its channels."""

    gates: list[GateColumns]
    channels: list[str]
    memberships_files: dict[str, str]  # by the sample's events file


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


def named_gates(db: Db, named: NamedColumns) -> NamedGates:
    """Find where the results of the gates among some columns are stored."""
    found = {column for columns in named.columns.values() for column in columns.values()}
    channels = {c.name.lower(): c.name for c in found if isinstance(c, ChannelColumn)}
    names = {column.name.lower() for column in found if isinstance(column, PopulationColumn)}
    if not names:
        return NamedGates([], [], {})
    query = "SELECT events_file, file FROM stored.derived JOIN stored.memberships USING (key)"
    return NamedGates(
        gates=[gate for gate in gate_columns(db) if gate.name.lower() in names],
        channels=list(channels.values()),
        memberships_files=dict(db.execute(query).fetchall()),
    )


def count_events(
    store: Store, conditions: Mapping[str, Conditions], named: NamedGates
) -> dict[str, tuple[int, int]]:
    """For each events file, count the events that meet both conditions, and the denominator."""
    files_by_conditions: dict[Conditions, list[str]] = {}
    for file, pair in conditions.items():
        files_by_conditions.setdefault(pair, []).append(file)
    counts: dict[str, tuple[int, int]] = dict.fromkeys(conditions, (0, 0))
    with borrowed() as db:
        for pair, all_files in files_by_conditions.items():
            for start in range(0, len(all_files), FILES_PER_QUERY):
                files = all_files[start : start + FILES_PER_QUERY]
                events = _events(store.folder, files, named)
                counts |= {files[i]: n for i, n in _count(db, events, pair).items()}
    return counts


def _events(folder: Path, files: list[str], named: NamedGates) -> str:
    """Return SQL for the files' events with the named gates. It is quicker than the view."""
    bits = [name for gate in named.gates for name in gate.bit_columns]
    if not bits:
        return _read(folder, files)
    types = {"event": "BIGINT"} | dict.fromkeys(named.channels, "FLOAT")
    types |= {gate.name: gate.types[gate.name] for gate in named.gates}
    members = {g.name: g.expressions()[g.name] for g in named.gates if g.bit_columns}
    memberships = [named.memberships_files.get(file, NO_EVENTS) for file in files]
    return f"""(
        SELECT e.file_index, e.* REPLACE (e.event AS event {select_list(members)})
        FROM {_read(folder, files, types)} e LEFT JOIN (
            SELECT file_index {select_list({name: f"first({quoted(name)}::BIT)" for name in bits})}
            FROM {_read(folder, memberships, dict.fromkeys(bits, "BLOB"))} GROUP BY file_index
        ) m ON m.file_index = e.file_index
    )"""


def _read(folder: Path, files: list[str], types: Mapping[str, str] | None = None) -> str:
    paths = ", ".join(literal(glob.escape((folder / file).as_posix())) for file in files)
    schema = f", schema = {parquet_schema(types)}" if types else ""
    return f"read_parquet([{paths}], hive_partitioning = false{schema})"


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
