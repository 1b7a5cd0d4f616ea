"""The catalog's rows for what is derived from each sample, and what that was made from."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from cytoarchive.store.indexes import IndexEntry
from cytoarchive.store.sql import Db, insert, registered, sql_list

Row = dict[str, Any]  # by the columns of a table in schema/
Inputs = Mapping[str, str]  # a digest for each derived item of one sample
TABLES = (
    "derived",
    "channels",
    "quadrants",
    "scales",
    "populations",
    "withheld",
    "memberships",
    "inputs",
)


class ChannelNames(NamedTuple):
    detector: str
    label: str
    column: str  # in `events`
    marker: str | None  # None if it is not compared


@dataclass(frozen=True)
class SampleLayout:
    """All that decides which marker rules and gates apply to a sample."""

    channels: tuple[ChannelNames, ...]
    scale: str
    is_specimen: bool
    cleanup_rules: frozenset[str]


@dataclass(frozen=True)
class SampleState:
    """What the catalog has derived from a sample."""

    sample_id: str
    options: str  # SampleOptions, as JSON
    layout: SampleLayout
    inputs: Inputs | None  # None if it was derived before format 3
    memberships_file: str | None


@dataclass(frozen=True)
class DerivedSample:
    """What was built for a sample: all of its derived data, or only the stale part."""

    key: str
    inputs: Inputs
    event_rows: Mapping[str, list[Row]] | None  # by table; None if its events stay as they are
    populations: list[Row]
    withheld: list[Row]  # all of them
    replaced_gates: Collection[str]  # whose earlier rows of populations go
    memberships_file: str | None
    arrivals: list[IndexEntry]
    replaced_sketches: Collection[str]  # the populations whose earlier sketches go, in lower case
    files: Mapping[str, Path] = field(repr=False)  # where each new file waits, by its name
    notes: list[str]


def load_states(db: Db, keys: Iterable[str] | None = None) -> dict[str, SampleState]:
    """The state of some samples, or of all, by key."""
    wanted = "true" if keys is None else f"key IN {sql_list(keys)}"
    rows = db.execute(f"""
        SELECT key, sample_id, recipe, digests, file,
            json_array(channels, scale, tube_role = 'specimen', coalesce(rules, []))::VARCHAR
        FROM stored.samples JOIN stored.derived USING (key) JOIN stored.scales USING (key)
        LEFT JOIN stored.inputs USING (key) LEFT JOIN stored.memberships USING (key)
        LEFT JOIN (
            SELECT key, list([detector, coalesce(label, ''), name, compared_as] ORDER BY position)
                AS channels
            FROM stored.channels WHERE {wanted} GROUP BY key
        ) USING (key)
        LEFT JOIN (
            SELECT key, list(name ORDER BY name) AS rules FROM stored.populations
            WHERE source = 'rule' AND {wanted} GROUP BY key
        ) USING (key)
        WHERE {wanted} ORDER BY sample_id
    """).fetchall()
    return {
        key: SampleState(sample_id, options, _layout(layout), digests and json.loads(digests), file)
        for key, sample_id, options, digests, file, layout in rows
    }


@lru_cache(1024)
def _layout(text: str) -> SampleLayout:
    channels, scale, is_specimen, rules = json.loads(text)
    names = tuple(ChannelNames(*channel) for channel in channels or ())
    return SampleLayout(names, scale, is_specimen, frozenset(rules))


def save_derived(db: Db, samples: Sequence[DerivedSample], archived: Collection[str]) -> None:
    """Store what was built. For the `archived` samples it replaces earlier rows."""
    earlier = [sample for sample in samples if sample.key in archived]
    delete_derived(db, [sample.key for sample in earlier if sample.event_rows])
    if partial := [sample for sample in earlier if not sample.event_rows]:
        delete_derived(
            db, [sample.key for sample in partial], ("withheld", "memberships", "inputs")
        )
        pairs = [(sample.key, gate) for sample in partial for gate in sample.replaced_gates]
        columns = {"key": ["", *(key for key, _ in pairs)], "name": ["", *(n for _, n in pairs)]}
        with registered(db, "replaced", columns):
            db.execute("""DELETE FROM stored.populations p USING replaced r
                WHERE p.key = r.key AND lower(p.name) = lower(r.name)""")
    rows: dict[str, list[Row]] = {table: [] for table in TABLES}
    for sample in samples:
        new = {
            **(sample.event_rows or {}),
            "populations": sample.populations,
            "withheld": sample.withheld,
            "memberships": [{"file": sample.memberships_file}] if sample.memberships_file else [],
            "inputs": [{"digests": json.dumps(sample.inputs, sort_keys=True)}],
        }
        for table, of_sample in new.items():
            rows[table] += [row | {"key": sample.key} for row in of_sample]
    for table in TABLES:
        insert(db, f"stored.{table}", rows[table])


def delete_derived(db: Db, keys: Collection[str], tables: Sequence[str] = TABLES) -> None:
    for table in tables if keys else ():
        db.execute(f"DELETE FROM stored.{table} WHERE key IN {sql_list(keys)}")
