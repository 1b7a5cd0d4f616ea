"""Treat files that are looked up as the archived ones were, and make probes of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cytoarchive.classify.patterns import classified
from cytoarchive.errors import InputError, listed, one_of, reading
from cytoarchive.formats.dataset import DataSet
from cytoarchive.formats.sources import open_samples
from cytoarchive.methods.cytometry.markers import SCATTER, Rules, name_channels
from cytoarchive.methods.fine.sketch import MIN_EVENTS
from cytoarchive.preprocess.options import SampleOptions
from cytoarchive.preprocess.raw import RawSample, scan
from cytoarchive.preprocess.sample import FINAL, PreprocessedSample, choose_transform, preprocess
from cytoarchive.search.group import Group
from cytoarchive.search.library import Library, Shelf
from cytoarchive.search.preview import gated
from cytoarchive.search.probe import Probe, other_scale, shared
from cytoarchive.store.calls import load_classifiers
from cytoarchive.store.definitions import Definitions, load_definitions
from cytoarchive.store.indexes import ALL, Index, Scope
from cytoarchive.store.sql import Db, column, literal
from cytoarchive.store.store import Store

NEW_BATCH = "none"
GUESSED_BY = 5  # nearest samples


@dataclass(frozen=True)
class Handling:
    """What the user says about a file that is looked up."""

    choices: dict[str, Any]  # fields of a Recipe
    gate_file: Path | None = None
    batch: str | None = None


@dataclass(frozen=True)
class Custom:
    """What the catalog says about a file."""

    key: str
    archived: bool
    options: SampleOptions
    batches: list[str]  # of the file itself, or else of those from its instrument and protocol
    shelves: dict[Shelf, float | None]  # that it may belong to, best first, with their usual range
    notes: list[str]


def probe_files(
    store: Store, library: Library, tubes: Sequence[Path | DataSet], handling: Handling
) -> tuple[list[Probe], list[str], list[dict[str, Any]]]:
    """The probes, any warnings, and the classifiers' calls."""
    if handling.gate_file and (library.population == ALL or len(tubes) > 1):
        raise InputError("a gate file is for one tube, and needs the --population to search in")
    if handling.batch and not library.batch_column:
        raise InputError("the archive is not corrected for batches; see `batch correct`")
    probes, warnings = {}, []
    for tube in tubes:
        source = tube if isinstance(tube, Path) else "the events"
        with reading(source):
            for raw in map(scan, open_samples(tube) if isinstance(tube, Path) else [tube]):
                with store.reading() as db:
                    definitions = library.kept("setup", lambda: load_definitions(db))
                    classifiers = library.kept("classifiers", lambda: load_classifiers(db))
                    custom = _custom(db, library, raw, definitions, handling)
                probe = _probe(store, library, str(source), raw, definitions, custom, handling)
                probes[probe.key] = _in_batch(library, probe, custom, handling)
                warnings += [f"{source}: {note}" for note in dict.fromkeys(custom.notes)]
    features = (probe.features() for probe in probes.values())
    return [*probes.values()], warnings, classified(classifiers, features) if probes else []


def _custom(
    db: Db, library: Library, raw: RawSample, definitions: Definitions, handling: Handling
) -> Custom:
    same = f"key = '{raw.key}' OR fingerprint = '{raw.fingerprint}'"
    own = db.execute(f"SELECT key, recipe FROM stored.derived WHERE {same}").fetchone()
    key, notes = own[0] if own else raw.key, list[str]()
    options = SampleOptions.from_json(own[1]) if own else _customary(db, raw, handling, notes)
    options = replace(options, **handling.choices)
    markers = list(name_channels(raw.channels, definitions.rules, options.markers).compared)
    shelves = {
        shelf: None if "$P1R" in raw.data_set.keywords else _usual_range(db, shelf.index.scope)
        for shelf in _candidates(library, markers)
    }
    alike = same if own else f"setup = '{raw.protocol}'"
    query = (
        f"SELECT DISTINCT batch FROM stored.batched JOIN stored.derived USING (key) WHERE {alike}"
    )
    batches = sorted(column(db, query)) if library.batch_column else []
    return Custom(key, bool(own), options, batches, shelves, notes)


def _probe(
    store: Store,
    library: Library,
    name: str,
    raw: RawSample,
    definitions: Definitions,
    custom: Custom,
    handling: Handling,
) -> Probe:
    """Treat a file as the matching samples were, unless its values do not fit theirs."""
    faults = []
    for shelf, top in custom.shelves.items():
        tube = _treated(
            raw, custom.options, definitions.rules, shelf.index.scope, top, custom.archived
        )
        if fault := _other_transform(tube, shelf.index):
            faults.append(fault)
            continue
        linear, results = gated(store, tube, definitions, library.population, handling.gate_file)
        if not (sketch := tube.sketch(linear)):
            raise InputError(f"it has under {MIN_EVENTS} usable events in {library.population}")
        probe = Probe(name, custom.key, tube.transform, (*tube.markers,), sketch)
        if not (fault := other_scale(probe, shelf.index)):
            custom.notes.extend(note for note in tube.notes if note != FINAL)
            custom.notes.extend(f"{r['gate']}: {r['warning']}" for r in results if r["warning"])
            return replace(probe, populations=results, tube=tube, linear=linear)
        faults.append(fault)
    raise InputError(faults[0])


def _in_batch(library: Library, probe: Probe, custom: Custom, handling: Handling) -> Probe:
    """As the user says; or as its instrument tells; or the batch in which it has the nearest."""
    if handling.batch:
        return replace(
            probe, batch=one_of("batch", handling.batch, [*library.batches.names, NEW_BATCH])
        )
    if not library.batch_column or (custom.archived and not custom.batches):
        return probe
    shelf = next(s for s in custom.shelves if s.index.scope.transform == probe.transform)

    def remoteness(batch: str) -> float:
        markers = shared(probe.markers, shelf.index.scope)
        group = Group(library, replace(probe, batch=batch), markers, [shelf])
        return float(np.sort(group.estimates)[:GUESSED_BY].mean())

    batches = custom.batches or library.batches.names
    batch = min(batches, key=remoteness) if len(batches) > 1 else batches[0] if batches else None
    if not custom.archived:
        custom.notes.append(f"its {library.batch_column} is taken to be {batch}; see --batch")
    return replace(probe, batch=batch)


def _candidates(library: Library, markers: list[str]) -> list[Shelf]:
    """Indexes with a marker in common, best first: the same panel, most shared, largest."""
    if not library.shelves:
        raise InputError("the archive has no sample to compare it with")
    ranks = {}
    for shelf in library.shelves:
        common = shared(markers, shelf.index.scope)
        same = len(common) == len(markers) == len(shelf.index.scope.markers)
        if same or set(common) - set(SCATTER):
            ranks[shelf] = same, len(common), len(shelf.rows)
    if not ranks:
        panels = (shelf.index.scope.markers for shelf in library.shelves)
        theirs = dict.fromkeys(m for panel in panels for m in panel if m not in SCATTER)
        raise InputError(
            f"it has no marker in common with the archive: it has {listed(markers, 12) or 'none'}, "
            f"and the archive has {listed(theirs, 12)}"
        )
    return sorted(ranks, key=ranks.__getitem__, reverse=True)


def _customary(db: Db, raw: RawSample, handling: Handling, notes: list[str]) -> SampleOptions:
    """What was chosen for most archived files of the same protocol and instrument."""
    query = f"""SELECT recipe FROM stored.derived WHERE setup = '{raw.protocol}'
        AND tube_role = 'specimen' GROUP BY 1 ORDER BY count(*) DESC, 1"""
    all_options = [SampleOptions.from_json(text) for text in column(db, query)] or [SampleOptions()]
    # Files without marker names look alike whatever their stains.
    markers = (
        all_options[0].markers
        if all(r.markers == all_options[0].markers for r in all_options)
        else {}
    )
    options = SampleOptions("auto", all_options[0].spillover, all_options[0].range, None, markers)
    taken = [n for n, value in vars(SampleOptions()).items() if getattr(options, n) != value]
    if taken := [name for name in taken if name not in handling.choices]:
        notes.append(f"it is given the {' and '.join(taken)} set for archived files like it")
    return options


def _usual_range(db: Db, scope: Scope) -> float | None:
    query = f"""SELECT top FROM stored.channels JOIN stored.members USING (key)
        WHERE index_id = {literal(scope.id)} AND landmark AND compared_as IS NOT NULL
        AND kind <> 'scatter' GROUP BY top ORDER BY count(*) DESC, top LIMIT 1"""
    return next(iter(column(db, query)), None)


def _treated(
    raw: RawSample,
    options: SampleOptions,
    rules: Rules,
    scope: Scope,
    top: float | None,
    archived: bool,
) -> PreprocessedSample:
    if archived:
        return preprocess(raw, options, rules)
    if scope.transform == "none":
        return preprocess(raw, replace(options, transform="none"), rules)
    if (
        choose_transform(raw, name_channels(raw.channels, rules, options.markers), options)
        == "none"
    ):
        return preprocess(raw, options, rules)
    options = replace(options, range=options.range or top)  # a table states no range
    wanted: Any = "logicle" if scope.transform == "logicle" else "arcsinh"
    return preprocess(raw, replace(options, transform=wanted), rules)


def _other_transform(tube: PreprocessedSample, index: Index) -> str | None:
    if tube.transform != index.scope.transform:
        kinds = {"none": "transformed already", "mass": "raw ion counts"}
        ours, theirs = (kinds.get(t, f"raw ({t})") for t in (tube.transform, index.scope.transform))
        return f"its values are {ours}, but those of the samples with its markers are {theirs}"
    return None
