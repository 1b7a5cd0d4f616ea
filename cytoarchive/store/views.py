"""Fill in `schema/views.sql` for the columns that the archive has now."""

import math
import re
import zlib
from contextlib import closing
from pathlib import Path
from string import Template

from cytoarchive.errors import StoreError
from cytoarchive.methods.cytometry.markers import marker_order
from cytoarchive.methods.cytometry.transforms import LOGICLE, TOP_PER_COFACTOR
from cytoarchive.store import sql
from cytoarchive.store.catalog import memory
from cytoarchive.store.files import NO_EVENTS, sync
from cytoarchive.store.sql import Db, literal, quoted, view_scripts

# Headers, without spaces, that describe the specimen; `outcome` and the like describe the future.
STATE = re.compile(
    r"(disease|sample|specimen|marrow|clinical|treatment|remission)?(status|state|phase)|(sample|specimen)type|visit"
)
REMISSION = re.compile(r"(in|is)?remission")
MRD = re.compile(r"mrd(status|result)?")
# A gate has its columns even while it applies to no sample.
POPULATIONS = """
    SELECT max(population), max(name), bool_or(class IS NOT NULL), bool_or(source = 'SVM') FROM (
        SELECT population, name, class, source FROM stored.populations
        UNION SELECT concat_ws('_', name, class), name, class, 'SVM' FROM stored.gates
        LEFT JOIN LATERAL unnest(json_extract_string(model, '$.classes[*]')) AS t(class) ON true
    ) GROUP BY lower(population) ORDER BY 2, 1
"""


def field_id(name: str) -> int:
    """A column's Parquet field id: the same in every file, with nothing to look up."""
    return zlib.crc32(name.lower().encode()) >> 1


def write_no_events(scratch: Path, folder: Path) -> None:
    """DuckDB cannot read a list of no files, so every archive has one without events."""
    ids = f"FORMAT parquet, FIELD_IDS {{event: {field_id('event')}}}"
    with closing(memory()) as db:
        db.execute(f"COPY (SELECT 0::BIGINT AS event LIMIT 0) TO {literal(scratch)} ({ids})")
    sync(scratch)
    (folder / NO_EVENTS).parent.mkdir(exist_ok=True)
    sync(scratch.replace(folder / NO_EVENTS).parent)


def create_views(db: Db, folder: Path) -> None:
    named = db.execute(
        "SELECT name, bool_or(compared_as IS NOT NULL) FROM stored.channels GROUP BY name"
    ).fetchall()
    named.sort(key=lambda row: (not row[1], marker_order(row[0]), row[0]))
    channels: dict[str, str] = {}
    for name, _ in named:
        channels.setdefault(name.lower(), name)
    populations = db.execute(POPULATIONS).fetchall()
    members: dict[str, str] = {}
    for _, name, has_classes, trained in populations:
        if name.lower() not in map(str.lower, members):
            members[name] = "VARCHAR" if has_classes else "BOOLEAN"
            members |= {f"{name}_decision": "FLOAT"} if trained else {}
    types = {"event": "BIGINT"} | dict.fromkeys(channels.values(), "FLOAT") | members
    numeric = numeric_columns(db)
    labels = dict(db.execute("SELECT name, label FROM stored.classifiers ORDER BY 1").fetchall())
    text = Template(view_scripts()).substitute(
        no_events=NO_EVENTS,
        sheet_features=", ".join(map(literal, numeric)),
        sheet_values=", ".join(f"{quoted(name)}::DOUBLE" for name in numeric),
        calls=_calls(list(labels)),
        label_names=", ".join(map(literal, labels)),
        label_values=", ".join(f"{quoted(label)}::VARCHAR" for label in labels.values()),
        event_schema=_event_schema(types),
        population_columns="".join(f", NULL::{kind} AS {quoted(n)}" for n, kind in members.items()),
        percents=_percents(populations),
        **_scales(list(channels.values())),
        **_logicle(),
        **_states(list(sql.types(db, "stored.cases"))),
        top_per_cofactor=TOP_PER_COFACTOR,
    )
    db.execute(f"SET VARIABLE event_files = map {{'': {literal(folder / NO_EVENTS)}}}")
    db.execute(text)


def numeric_columns(db: Db) -> list[str]:
    """The sheets' columns that are features."""
    kinds = sql.types(db, "stored.cases").items()
    return [name for name, kind in kinds if kind in ("BIGINT", "DOUBLE") and name != "timepoint"]


def call_columns(name: str) -> dict[str, str]:
    """A classifier's columns in `cohort`, each with its column of `stored.calls`."""
    return {name: "call"} | {
        f"{name}_{part}": part for part in ("coincidence", "votes", "learning")
    }


def _states(headers: list[str]) -> dict[str, str]:
    def named(pattern: re.Pattern[str]) -> list[str]:
        return [quoted(h) for h in headers if pattern.fullmatch(re.sub(r"[\W_]", "", h.lower()))]

    said = named(STATE) + [f"'mrd ' || {name}" for name in named(MRD)]
    return {
        "state_columns": "".join(f", {text}" for text in said),
        "remission_column": next(iter(named(REMISSION)), "NULL"),
    }


def _calls(classifiers: list[str]) -> str:
    return "".join(
        f", max({part}) FILTER (name = {literal(name)}) AS {quoted(own)}"
        for name in classifiers
        for own, part in call_columns(name).items()
    )


def _event_schema(types: dict[str, str]) -> str:
    fields = {field_id(name): name for name in types}
    if lost := set(types) - set(fields.values()):
        raise StoreError(f"the column '{lost.pop()}' has another's Parquet field id; rename it")
    entries = (
        f"{id}: {{name: {literal(name)}, type: '{types[name]}', default_value: NULL}}"
        for id, name in fields.items()
    )
    return f"map {{{', '.join(entries)}}}"


def _percents(populations: list[tuple[str, str, bool, bool]]) -> str:
    columns = {}
    for population, name, _, trained in populations:
        only = f"FILTER (lower(population) = lower({literal(population)}))"
        columns[f"{population}_pct"] = f"100 * sum(count) {only} / nullif(sum(total) {only}, 0)"
        if trained:
            columns[f"{name}_warning"] = f"max(warning) FILTER (name = {literal(name)})"
    return "".join(f", {value} AS {quoted(name)}" for name, value in columns.items())


def _scales(channels: list[str]) -> dict[str, str]:
    scales, scaled = "", ""
    for i, name in enumerate(channels):
        only = f"FILTER (lower(name) = lower({literal(name)}))"
        scales += f", max(scale) {only} AS scale_{i}, max(top) {only} AS top_{i}"
        scaled += f", on_scale(e.{quoted(name)}, s.scale_{i}, s.top_{i}) AS {quoted(name)}"
    return {"scales": scales, "scaled_columns": scaled}


def _logicle() -> dict[str, str]:
    """Parks et al. 2006: above its zero, x / top = a·exp(b·y) - c·exp(-d·y) + c - a."""
    zero, b = LOGICLE["w"] / LOGICLE["m"], LOGICLE["m"] * math.log(10)
    d = b
    for _ in range(200):
        d = (d + b * math.exp(-zero * (b + d) / 2)) / 2
    ratio, end = (b / d) ** 2, 1 - zero
    a = 1 / (math.exp(b * end) - ratio * math.exp(-d * end) + ratio - 1)
    constants = {"zero": zero, "a": a, "b": b, "c": a * ratio, "d": d}
    return {f"logicle_{name}": f"{value:.15e}" for name, value in constants.items()}
