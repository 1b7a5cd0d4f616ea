"""Everything that is derived from one sample alone: its Parquet file, sketch and catalog rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cytoarchive.formats.keywords import acquisition, tube_names
from cytoarchive.methods.cytometry import quality
from cytoarchive.methods.cytometry.membership import population_names
from cytoarchive.methods.fine.sketch import MIN_EVENTS
from cytoarchive.populations.apply import Drawn, Populations, columns_of
from cytoarchive.preprocess.options import SampleOptions
from cytoarchive.preprocess.raw import SUBSAMPLE, RawSample, fingerprint
from cytoarchive.preprocess.sample import PreprocessedSample, panel_id, preprocess
from cytoarchive.store.change import Change
from cytoarchive.store.definitions import Definitions
from cytoarchive.store.indexes import ALL, Arrival, Scope
from cytoarchive.store.parquet import Chunk, write_events
from cytoarchive.store.sql import Db, column, insert, sql_list
from cytoarchive.store.staging import StagingArea

TABLES = ("derived", "channels", "populations", "quadrants")
Row = dict[str, Any]


@dataclass(frozen=True)
class Derived:
    key: str
    rows: dict[str, list[Row]]  # for each of TABLES
    files: dict[str, Path | None]  # name in the archive -> where it waits, unless it is there
    arrivals: list[Arrival]
    notes: list[str]

    def stage(self, change: Change) -> None:
        for name, path in self.files.items():
            if path:
                change.stage(path, name)


def derive(
    staging: StagingArea, raw: RawSample, options: SampleOptions, definitions: Definitions
) -> Derived:
    tube, key = preprocess(raw, options, definitions.rules), raw.key
    role = options.role or _role(tube)
    populations = Populations(
        tube, definitions if role == "specimen" else replace(definitions, gates={}), staging.path
    )
    indexed = [step for step in populations.steps if step.source != "rule"]
    names = [name for step in indexed for name in population_names(step.name, step.classes)]
    drawn, finite = Drawn(tube, names, SUBSAMPLE), []

    def chunks() -> Iterator[Chunk]:
        for frame in populations.frames():
            drawn.offer(frame, frame.masks)
            finite.append(np.isfinite(frame.linear).all())
            yield columns_of(frame, tube)

    write_events(path := staging.scratch(".parquet"), chunks())
    events_file, kept = staging.keep(path, "events", key)
    waiting, arrivals, notes = {events_file: kept}, [], list(tube.notes)
    subsamples = {ALL: tube.subsample} | {name: drawn.events(name) for name in names}
    for name, linear in subsamples.items() if role == "specimen" else ():
        if sketch := tube.sketch(linear):
            np.save(path := staging.scratch(".npy"), sketch.to_array())
            file, kept = staging.keep(path, "sketches", key)
            waiting[file] = kept
            scope = Scope(panel_id(tube.markers), tube.transform, name, tuple(tube.markers))
            arrivals.append(Arrival(scope, key, file))
    if role != "specimen":
        notes.append(f"it is a control ({role}), and is nobody's neighbour; see `correct --role`")
    elif not arrivals:
        notes.append(f"it has under {MIN_EVENTS} usable events, and is nobody's neighbour")
    counted, non_finite = populations.rows(), not all(finite)
    notes += dict.fromkeys(f"{row['name']}: {row['warning']}" for row in counted if row["warning"])
    channels, features = _channel_rows(tube), tube.features()
    sample = _sample_row(tube, channels) | {"tube_role": role, "non_finite": non_finite}
    rows = {
        "derived": [sample | {"recipe": options.to_json(), "events_file": events_file}],
        "channels": channels,
        "populations": counted,
        "quadrants": [{"features": [*features], "levels": [*features.values()]}]
        if features
        else [],
    }
    keyed = {table: [row | {"key": key} for row in rows[table]] for table in TABLES}
    return Derived(key, keyed, waiting, arrivals, notes)


def save_derived(db: Db, samples: list[Derived]) -> None:
    for table in TABLES:
        insert(db, f"stored.{table}", [row for sample in samples for row in sample.rows[table]])


def delete_derived(db: Db, keys: set[str]) -> None:
    for table in TABLES:
        db.execute(f"DELETE FROM stored.{table} WHERE key IN {sql_list(keys)}")


def derived_files(db: Db, keys: set[str]) -> list[str]:
    tables = "SELECT key, events_file FROM stored.derived UNION ALL SELECT key, sketch_file"
    return column(
        db, f"SELECT #2 FROM ({tables} FROM stored.members) WHERE key IN {sql_list(keys)}"
    )


def with_role_of_file(options: SampleOptions, file_stem: str) -> SampleOptions:
    """A file's name may not be kept, so what it says of the tube goes into the recipe."""
    return replace(options, role=options.role or quality.role_named([file_stem]))


def _role(tube: PreprocessedSample) -> quality.Role:
    if named := quality.role_named(tube_names(tube.raw.data_set.keywords)):
        return named
    forward = tube.naming.compared.get("FSC")
    if forward is None or not tube.naming.by_detector or tube.transform == "none":
        return "specimen"
    return "beads" if quality.looks_like_beads(tube.subsample[forward]) else "specimen"


def _channel_rows(tube: PreprocessedSample) -> list[Row]:
    spills = np.eye(len(tube.channels))
    at = tube.compensation.positions
    if at:
        spills[np.ix_(at, at)] = tube.compensation.spillover
    rows = []
    for i, (channel, name) in enumerate(zip(tube.channels, tube.naming.names, strict=True)):
        scale = tube.scales[i]
        bounded = scale.function != "none" and name.kind != "mass"
        piled = quality.saturated_share(tube.raw.subsample[i], channel) if bounded else None
        rows.append(
            {"position": i + 1, "detector": channel.name, "label": channel.label or None}
            | {"name": name.column, "kind": name.kind, "compared_as": name.compared_as}
            | {
                "scale": scale.function,
                "top": None if scale.function == "none" else float(scale.top),
            }
            | {"voltage": channel.voltage, "saturated_pct": None if piled is None else 100 * piled}
            | {"spillover": spills[i].tolist() if i in at else None}
        )
    return rows


def _sample_row(tube: PreprocessedSample, channels: list[Row]) -> Row:
    data_set = tube.raw.data_set
    exported = fingerprint(tube.subsample, data_set.n_events)
    acquired = acquisition(data_set.keywords)
    clock = next((i for i, name in enumerate(tube.naming.names) if name.kind == "time"), None)
    piles = [(c["saturated_pct"], c["kind"]) for c in channels if c["compared_as"]]
    return {
        "panel_id": panel_id(tube.markers),
        "markers": tube.markers,
        "setup": tube.raw.protocol,
        "fingerprint": None if exported == tube.raw.fingerprint else exported,
        "n_events": data_set.n_events,
        "fcs_instrument": acquired.instrument,
        "fcs_serial": acquired.serial,
        "fcs_date": acquired.date,
        "fcs_version": data_set.version,
        "transform": tube.transform,
        "compensation": tube.compensation.state,
        "few_events": data_set.n_events < quality.FEW_EVENTS,
        "saturated": any(pct > 100 * quality.SATURATED_SHARE[kind] for pct, kind in piles if pct),
        "unstable_flow": None if clock is None else quality.unstable_flow(tube.subsample[clock]),
        "uncompensated": tube.compensation.state in ("missing", "unusable"),
        "repaired_offsets": data_set.repaired,
        "unnamed_markers": tube.naming.by_detector,
    }
