"""Build what is derived from one sample alone: its events, gates' results, sketches and rows."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cytoarchive.derived.event_rows import event_rows
from cytoarchive.derived.inputs import (
    EVENTS,
    GATE,
    SKETCH,
    WITHHELD,
    changed_items,
    expected_inputs,
    names_of,
)
from cytoarchive.formats.keywords import tube_names
from cytoarchive.methods.cytometry import quality
from cytoarchive.methods.fine.sketch import MIN_EVENTS
from cytoarchive.populations.apply import Drawn, Populations, SampleGates
from cytoarchive.preprocess.options import SampleOptions
from cytoarchive.preprocess.raw import SUBSAMPLE, RawSample
from cytoarchive.preprocess.sample import PreprocessedSample, panel_id, preprocess
from cytoarchive.store import files
from cytoarchive.store.definitions import Definitions
from cytoarchive.store.derived import DerivedSample, SampleState
from cytoarchive.store.indexes import ALL, IndexEntry, IndexScope
from cytoarchive.store.memberships import GateResult, MembershipFile
from cytoarchive.store.parquet import Chunk, write_events
from cytoarchive.store.staging import StagingArea


def derive_sample(
    staging: StagingArea,
    raw: RawSample,
    options: SampleOptions,
    definitions: Definitions,
    previous: SampleState | None = None,
) -> DerivedSample:
    """Build the items whose inputs differ from `previous`, or all items if that is None."""
    sample = preprocess(raw, options, definitions.rules)
    role = options.role or _role(sample)
    available = SampleGates(sample, definitions, is_specimen=role == "specimen")
    inputs = expected_inputs(definitions, raw.key, options.to_json(), available.layout)
    recorded, stored = _reusable(staging.folder, previous, inputs, raw.data_set.n_events)
    stale = changed_items(recorded, inputs)
    gates, sketched = (names_of(kind, stale & inputs.keys()) for kind in (GATE, SKETCH))
    kept = [name for name in available.gates if name not in gates]

    wanted = [*gates, *(definitions.gate_of[name.lower()] for name in sketched)]
    populations = Populations(available, staging.path, wanted, stored, reused=kept)
    events = _EventPass(populations, gates, sketched)
    new_files = _NewFiles(staging, raw.key)
    rows, notes, subsamples = None, [], {}
    if EVENTS in stale:
        write_events(path := staging.scratch(".parquet"), events.chunks())
        more = {
            "events_file": new_files.keep(path, "events"),
            "recipe": options.to_json(),
            "tube_role": role,
            "non_finite": not events.is_finite,
        }
        rows, notes = event_rows(sample, more), list(sample.notes)
        subsamples = {ALL: sample.subsample} if role == "specimen" else {}
    else:
        events.run()
    subsamples |= {name: events.drawn.events(name) for name in sketched}
    arrivals = _sketches(new_files, sample, subsamples)
    if rows and role != "specimen":
        notes.append(
            f"it is a control ({role}), and is not searched; `correct --role` changes that"
        )
    elif rows and not arrivals:
        notes.append(f"it has under {MIN_EVENTS} usable events, and is not searched")

    memberships_file = None
    if available.gates:
        stored.write(path := staging.scratch(".parquet"), kept, events.results())
        memberships_file = new_files.keep(path, "memberships")
    counts = populations.rows()
    notes += dict.fromkeys(f"{row['name']}: {row['warning']}" for row in counts if row["warning"])
    withheld = available.withheld_rows()
    newly_withheld = names_of(WITHHELD, stale)
    reasons = (row["warning"] for row in withheld if row["name"] in newly_withheld)
    notes += dict.fromkeys(f"no result, since {reason}" for reason in reasons)
    return DerivedSample(
        key=raw.key,
        inputs=inputs,
        event_rows=rows,
        populations=counts,
        withheld=withheld,
        replaced_gates={*names_of(GATE, stale), *(row["name"] for row in counts)},
        memberships_file=memberships_file,
        arrivals=arrivals,
        replaced_sketches={name.lower() for name in names_of(SKETCH, stale)},
        files=new_files.waiting,
        notes=notes,
    )


class _EventPass:
    """One pass over all events. It collects some gates' results and some populations' events."""

    def __init__(self, populations: Populations, gates: list[str], drawn: list[str]) -> None:
        self._populations = populations
        self._parts: dict[str, list[GateResult]] = {name: [] for name in gates}
        self.drawn, self.is_finite = Drawn(populations.sample, drawn, SUBSAMPLE), True

    def chunks(self) -> Iterator[Chunk]:
        """Make the pass, and yield the chunks of the events' file."""
        columns = [name.column for name in self._populations.sample.naming.names]
        for frame in self._populations.frames():
            self.drawn.offer(frame, frame.masks)
            self.is_finite &= bool(np.isfinite(frame.linear).all())
            for name, parts in self._parts.items():
                parts.append(frame.gates[name])
            channels = dict(zip(columns, frame.linear, strict=True))
            yield {"event": frame.event, **channels, **frame.cleanup}

    def run(self) -> None:
        for _ in self.chunks():
            pass

    def results(self) -> dict[str, GateResult]:
        return {name: GateResult.joined(parts) for name, parts in self._parts.items()}


class _NewFiles:
    """One sample's finished files, which wait for the commit."""

    def __init__(self, staging: StagingArea, key: str) -> None:
        self.staging, self._key = staging, key
        self.waiting: dict[str, Path] = {}

    def keep(self, path: Path, kind: str) -> str:
        """Return the name that the file will have in the archive."""
        name, waiting = self.staging.keep(path, kind, self._key)
        if waiting:
            self.waiting[name] = waiting
        return name


def _reusable(
    folder: Path, previous: SampleState | None, inputs: Mapping[str, str], n_events: int
) -> tuple[Mapping[str, str], MembershipFile]:
    """Return the recorded inputs and the stored results, or empty ones if none can be used."""
    if previous and previous.inputs and previous.inputs[EVENTS] == inputs[EVENTS]:
        name = previous.memberships_file
        if not name or not files.fault(folder, name):
            return previous.inputs, MembershipFile(folder / name if name else None, n_events)
    return {}, MembershipFile(None, n_events)


def _sketches(
    new_files: _NewFiles, sample: PreprocessedSample, subsamples: Mapping[str, NDArray]
) -> list[IndexEntry]:
    """Write a sketch for each population that has enough events."""
    arrivals = []
    for population, linear in subsamples.items():
        if sketch := sample.sketch(linear):
            np.save(path := new_files.staging.scratch(".npy"), sketch.to_array())
            markers = sample.markers
            scope = IndexScope(
                panel_id(markers),
                sample.transform,
                population,
                tuple(markers),
                sample.transformed_top,
            )
            arrivals.append(IndexEntry(scope, sample.raw.key, new_files.keep(path, "sketches")))
    return arrivals


def _role(sample: PreprocessedSample) -> quality.Role:
    if named := quality.role_named(tube_names(sample.raw.data_set.keywords)):
        return named
    forward = sample.naming.compared.get("FSC")
    if forward is None or not sample.naming.by_detector or sample.transform == "none":
        return "specimen"
    return "beads" if quality.looks_like_beads(sample.subsample[forward]) else "specimen"
