"""Fill in `schema/views.sql` for the columns that the archive has now."""

import hashlib
import math
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from string import Template

from cytoarchive.methods.cytometry.markers import marker_order
from cytoarchive.methods.cytometry.membership import population_names
from cytoarchive.methods.cytometry.transforms import LOGICLE, TOP_TO_COFACTOR_RATIO
from cytoarchive.store import sql
from cytoarchive.store.catalog import memory
from cytoarchive.store.columns import GateColumns, field_id, parquet_schema, select_list
from cytoarchive.store.diagnoses import join_meanings, label_sql
from cytoarchive.store.files import NO_EVENTS, sync
from cytoarchive.store.sql import Db, literal, quoted, view_script

# A gate has its columns even while it applies to no sample.
POPULATIONS = """
    SELECT max(population), max(name), max(class), list(DISTINCT source)
    FROM (
        SELECT population, name, class, source FROM stored.populations
        UNION SELECT population, name, class, source FROM stored.withheld
        UNION SELECT concat_ws('_', name, class), name, class, 'SVM' FROM stored.gates
        LEFT JOIN LATERAL unnest(json_extract_string(model, '$.classes[*]')) AS t(class) ON true
    ) GROUP BY lower(population) ORDER BY 2, 1
"""
IN_EVENTS_FILES = """
    SELECT DISTINCT lower(name) FROM stored.populations
    WHERE source = 'rule' OR key NOT IN (SELECT key FROM stored.inputs)
"""


def write_no_events(scratch: Path, folder: Path) -> None:
    """Write an events file with no rows, since DuckDB cannot read an empty list of files."""
    ids = f"FORMAT parquet, FIELD_IDS {{event: {field_id('event')}}}"
    with closing(memory()) as db:
        db.execute(f"COPY (SELECT 0::BIGINT AS event LIMIT 0) TO {literal(scratch)} ({ids})")
    sync(scratch)
    (folder / NO_EVENTS).parent.mkdir(exist_ok=True)
    sync(scratch.replace(folder / NO_EVENTS).parent)


def update_views(db: Db, folder: Path) -> None:
    """Make the views again, unless the SQL that they were made from is still the same."""
    script = _script(db)
    digest = hashlib.sha256(script.encode()).hexdigest()
    if digest != sql.setting(db, "views"):
        empty = f"map {{'': {literal(folder / NO_EVENTS)}}}"
        db.execute(f"SET VARIABLE event_files = {{events: {empty}, memberships: {empty}}}")
        db.execute(script)
        sql.set_setting(db, "views", digest)


def gate_columns(db: Db) -> list[GateColumns]:
    """Every gate and cleanup rule that has a column in `events`."""
    gates: dict[str, GateColumns] = {}
    in_events_files = sql.column(db, IN_EVENTS_FILES)
    for _, name, class_name, sources in db.execute(POPULATIONS).fetchall():
        new = GateColumns(name, (), frozenset(sources), name.lower() in in_events_files)
        gate = gates.setdefault(name.lower(), new)
        if class_name is not None:
            gates[name.lower()] = replace(gate, classes=(*gate.classes, class_name))
    return list(gates.values())


def _script(db: Db) -> str:
    channels, gates, numeric = _channels(db), gate_columns(db), numeric_columns(db)
    labels = dict(db.execute("SELECT name, label FROM stored.classifiers ORDER BY 1").fetchall())
    return Template(view_script()).substitute(
        no_events=NO_EVENTS,
        sheet_features=", ".join(map(literal, numeric)),
        sheet_values=", ".join(f"{quoted(name)}::DOUBLE" for name in numeric),
        calls=_calls(list(labels)),
        label_names=", ".join(map(literal, labels)),
        label_values=", ".join(map(label_sql, labels.values())),
        percents=_percents(gates),
        top_per_cofactor=TOP_TO_COFACTOR_RATIO,
        **_events(channels, gates),
        **_scales(channels),
        **_logicle(),
        join_meanings=join_meanings(db),
    )


def _channels(db: Db) -> list[str]:
    """Return the channels' names, markers first. Names that differ only in case count once."""
    query = "SELECT name, bool_or(compared_as IS NOT NULL) FROM stored.channels GROUP BY name"
    named = db.execute(query).fetchall()
    named.sort(key=lambda row: (not row[1], marker_order(row[0]), row[0]))
    channels: dict[str, str] = {}
    for name, _ in named:
        channels.setdefault(name.lower(), name)
    return list(channels.values())


def _events(channels: list[str], gates: list[GateColumns]) -> dict[str, str]:
    gate_types = {name: kind for gate in gates for name, kind in gate.types.items()}
    bits = [name for gate in gates for name in gate.bit_columns]
    expressions = {name: text for gate in gates for name, text in gate.expressions().items()}
    event = {"event": "BIGINT"}
    return {
        "event_schema": parquet_schema(event | dict.fromkeys(channels, "FLOAT") | gate_types),
        "membership_schema": parquet_schema(event | dict.fromkeys(bits, "BLOB")),
        "population_columns": select_list(
            {name: f"NULL::{kind}" for name, kind in gate_types.items()}
        ),
        "bit_columns": select_list({name: f"first({quoted(name)}::BIT)" for name in bits}),
        "gate_columns": select_list(expressions),
        "join_gate_bits": "LEFT JOIN stored.gate_bits m USING (sample_id)" if bits else "",
    }


def numeric_columns(db: Db) -> list[str]:
    """The sheets' columns that are features."""
    kinds = sql.types(db, "stored.cases").items()
    return [name for name, kind in kinds if kind in ("BIGINT", "DOUBLE") and name != "timepoint"]


def call_columns(name: str) -> dict[str, str]:
    """Map each of a classifier's columns in `cohort` to its column in `stored.calls`."""
    return {name: "call"} | {
        f"{name}_{part}": part for part in ("coincidence", "votes", "learning")
    }


def _calls(classifiers: list[str]) -> str:
    return select_list(
        {
            column: f"max({stored}) FILTER (name = {literal(name)})"
            for name in classifiers
            for column, stored in call_columns(name).items()
        }
    )


def _percents(gates: list[GateColumns]) -> str:
    columns = {}
    for gate in gates:
        for population in population_names(gate.name, gate.classes or None):
            only = f"FILTER (lower(population) = lower({literal(population)}))"
            columns[f"{population}_pct"] = f"100 * sum(count) {only} / nullif(sum(total) {only}, 0)"
            if gate.is_trained:
                of_gate = f"FILTER (name = {literal(gate.name)})"
                columns[f"{gate.name}_warning"] = f"max(warning) {of_gate}"
    return select_list(columns)


def _scales(channels: list[str]) -> dict[str, str]:
    scales, scaled = "", ""
    for i, name in enumerate(channels):
        only = f"FILTER (lower(name) = lower({literal(name)}))"
        scales += f", max(scale) {only} AS scale_{i}, max(top) {only} AS top_{i}"
        scaled += f", on_scale(e.{quoted(name)}, s.scale_{i}, s.top_{i}) AS {quoted(name)}"
    return {"scales": scales, "scaled_columns": scaled}


def _logicle() -> dict[str, str]:
    """Return the constants of the logicle transform (Parks et al. 2006).

    Above its zero, x / top = a·exp(b·y) - c·exp(-d·y) + c - a.
    """
    zero, b = LOGICLE["w"] / LOGICLE["m"], LOGICLE["m"] * math.log(10)
    d = b
    for _ in range(200):
        d = (d + b * math.exp(-zero * (b + d) / 2)) / 2
    ratio, end = (b / d) ** 2, 1 - zero
    a = 1 / (math.exp(b * end) - ratio * math.exp(-d * end) + ratio - 1)
    constants = {"zero": zero, "a": a, "b": b, "c": a * ratio, "d": d}
    return {f"logicle_{name}": f"{value:.15e}" for name, value in constants.items()}
