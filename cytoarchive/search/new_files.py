"""Read the files of a lookup with the functions that `add` uses, but store nothing."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from cytoarchive.classify.patterns import classified
from cytoarchive.errors import InputError, listed, one_of, reading
from cytoarchive.formats.dataset import DataSet
from cytoarchive.formats.sources import open_samples
from cytoarchive.methods.cytometry.transforms import describe_scale
from cytoarchive.methods.fine.sketch import MIN_EVENTS
from cytoarchive.preprocess.defaults import (
    ArchiveDefaults,
    ChosenOptions,
    choose_options,
    load_defaults,
)
from cytoarchive.preprocess.options import GivenOptions, SampleOptions
from cytoarchive.preprocess.panels import is_related_panel, shared_markers, stains_of
from cytoarchive.preprocess.raw import RawSample, scan
from cytoarchive.preprocess.sample import TRANSFORMED, PreprocessedSample, preprocess
from cytoarchive.result_rows import CallRow, PopulationRow
from cytoarchive.search.distances import MarkerDistances
from cytoarchive.search.matching import match_panels
from cytoarchive.search.preview import gated, with_percentages
from cytoarchive.search.samples import IndexedSamples
from cytoarchive.search.tubes import FileEvents, SearchedTube
from cytoarchive.store.classifiers import load_classifiers
from cytoarchive.store.definitions import Definitions, load_definitions
from cytoarchive.store.indexes import ALL
from cytoarchive.store.sample_options import ArchivedCopy, find_copy, protocol_batches
from cytoarchive.store.store import Store

ARRAY_NAME = "the events"  # of a tube that is given as an array
NEW_BATCH = "none"  # the value of --batch for a batch that the archive does not have
BATCH_NEIGHBORS = 5  # the nearest samples, by which a file's batch is guessed


@dataclass(frozen=True)
class FileOptions:
    """What the user says about the files of a lookup."""

    given: GivenOptions = field(default_factory=GivenOptions)
    gate_file: Path | None = None
    batch: str | None = None


@dataclass(frozen=True)
class LookedUpFiles:
    tubes: list[SearchedTube]
    populations: list[PopulationRow]  # what the archive's gates find in them
    calls: list[CallRow]  # of the archive's classifiers
    warnings: list[str]


@dataclass(frozen=True)
class _ScannedTube:
    name: str
    raw: RawSample
    copy: ArchivedCopy | None = None
    likely_batches: Sequence[str] = ()  # those of the samples of its protocol and instrument


def read_files(
    store: Store,
    samples: IndexedSamples,
    sources: Sequence[Path | DataSet],
    options: FileOptions,
) -> LookedUpFiles:
    """Preprocess, gate, sketch and classify the tubes of one case."""
    _check_options(samples, len(sources), options)
    scanned = list(_scan(sources))
    if not scanned:
        raise InputError(f"{sources[0]}: it holds no events; give an FCS file or a table of events")
    with store.reading() as db:
        definitions = samples.cached("definitions", lambda: load_definitions(db))
        classifiers = samples.cached("classifiers", lambda: load_classifiers(db))
        defaults = ArchiveDefaults()
        by_key: dict[str, _ScannedTube] = {}  # A tube that is given twice counts once.
        for tube in scanned:
            if copy := find_copy(db, tube.raw.key, tube.raw.fingerprint):
                # An export gets its sample's key, and with it the same labels and random draws.
                tube = replace(tube, raw=replace(tube.raw, key=copy.key), copy=copy)
            else:
                defaults = samples.cached("defaults", lambda: load_defaults(db))
                if samples.batch_column:
                    tube = replace(tube, likely_batches=protocol_batches(db, tube.raw.protocol))
            by_key.setdefault(tube.raw.key, tube)

    tubes, preprocessed, counts, warnings = [], [], [], []
    for tube in by_key.values():
        with reading(tube.name):
            chosen = _choose_options(tube, options.given, definitions, defaults)
            sample = preprocess(tube.raw, chosen.options, definitions.rules)
            _check_markers(samples, sample.markers)
            if chosen.mismatch:
                raise InputError(chosen.mismatch)
            _check_scale(samples, sample)
            linear, rows = gated(store, sample, definitions, samples.population, options.gate_file)
            searched = _sketch(tube.name, FileEvents(sample, linear), samples.population)
        batch, batch_notes = _choose_batch(samples, tube, searched, options.batch)
        notes = chosen.notes + [note for note in sample.notes if note != TRANSFORMED]
        notes += [f"{row['name']}: {row['warning']}" for row in rows if row["warning"]]
        warnings += [f"{tube.name}: {note}" for note in dict.fromkeys(notes + batch_notes)]
        tubes.append(replace(searched, batch=batch))
        preprocessed.append(sample)
        counts.append(rows)

    populations = with_percentages(store, [row for rows in counts for row in rows])
    calls = classified(classifiers, map(_features, preprocessed, counts))
    return LookedUpFiles(tubes, populations, calls, warnings)


def _distinct_name(name: str, in_use: Collection[str]) -> str:
    """Return the name itself or, if it is taken, "name (2)", "name (3)" and so on."""
    candidate, number = name, 1
    while candidate in in_use:
        number += 1
        candidate = f"{name} ({number})"
    return candidate


def _check_options(samples: IndexedSamples, n_sources: int, options: FileOptions) -> None:
    if options.gate_file and (samples.population == ALL or n_sources > 1):
        raise InputError("a gate file is for one tube, and needs the --population to search in")
    if options.batch and not samples.batch_column:
        raise InputError("the archive is not corrected for batches; see `batch correct`")


def _scan(sources: Iterable[Path | DataSet]) -> Iterator[_ScannedTube]:
    """Read each data set, and give it a name of its own, since results refer to tubes by name."""
    names: set[str] = set()
    for source in sources:
        source_name = str(source) if isinstance(source, Path) else ARRAY_NAME
        with reading(source_name):
            data_sets = open_samples(source) if isinstance(source, Path) else [source]
            raws = [scan(data_set) for data_set in data_sets]
        for raw in raws:
            name = _distinct_name(source_name, names)
            names.add(name)
            yield _ScannedTube(name, raw)


def _choose_options(
    tube: _ScannedTube, given: GivenOptions, definitions: Definitions, defaults: ArchiveDefaults
) -> ChosenOptions:
    if tube.copy:
        return ChosenOptions(given.applied_to(SampleOptions.from_json(tube.copy.options_json)), [])
    return choose_options(tube.raw, given, definitions.rules, defaults, guess=True)


def _check_markers(samples: IndexedSamples, markers: list[str]) -> None:
    if not samples.panels:
        raise InputError("the archive has no sample to compare the file with; `add` samples first")
    if any(is_related_panel(markers, panel.markers) for panel in samples.panels):
        return
    archived = dict.fromkeys(name for panel in samples.panels for name in stains_of(panel.markers))
    raise InputError(
        f"it has no marker in common with the archive: it has {listed(markers, 12) or 'none'}, and "
        f"the archive has {listed(archived, 12)}; if the names differ only in spelling, `markers` "
        "can match them"
    )


def _check_scale(samples: IndexedSamples, sample: PreprocessedSample) -> None:
    """Refuse a file that `add` would put on a scale of its own, with nothing to compare it with."""
    related = [panel for panel in samples.panels if is_related_panel(sample.markers, panel.markers)]
    if any(panel.scale == sample.scale for panel in related):
        return
    nearest = max(related, key=lambda panel: len(shared_markers(sample.markers, panel.markers)))
    ratio = ""
    if nearest.index.top and nearest.index.size and sample.scale_facts.size:
        times = float(f"{sample.scale_facts.size / nearest.index.size:.2g}")
        ratio = f"and about {times:,g} times"
    raise InputError(
        f"its values are {describe_scale(sample.scale)}, {ratio or 'unlike'} those of the samples "
        f"with its markers, which are {describe_scale(nearest.scale)}. If the file is read "
        "wrongly, give --transform; `verify` checks how the archived samples were read"
    )


def _sketch(name: str, events: FileEvents, population: str) -> SearchedTube:
    sample = events.sample
    sketch = sample.sketch(events.linear)
    if sketch is None:
        where = "" if population == ALL else f" in {population}"
        raise InputError(
            f"it has under {MIN_EVENTS} usable events{where}, which is too few to search with"
        )
    return SearchedTube(
        name=name,
        key=sample.raw.key,
        scale=sample.scale,
        markers=tuple(sample.markers),
        sketch=sketch,
        events=events,
    )


def _choose_batch(
    samples: IndexedSamples, scanned: _ScannedTube, tube: SearchedTube, given: str | None
) -> tuple[str | None, list[str]]:
    """Return a tube's batch, and a note if the batch is a guess.

    The batch is the one that the user gave, or that of the archived copy. Otherwise it is the one,
    among the likely batches, whose correction brings the tube nearest to archived samples.
    """
    if given:
        return one_of("batch", given, [*samples.batches.names, NEW_BATCH]), []
    if scanned.copy:
        return scanned.copy.batch, []
    batches = scanned.likely_batches or samples.batches.names
    if not batches:
        return None, []
    every_row = np.ones(len(samples), bool)
    marker_sets, _ = match_panels(samples, tube, every_row)
    if not marker_sets:
        return None, []

    def mean_nearest_divergence(batch: str) -> float:
        distances = MarkerDistances(samples, replace(tube, batch=batch), marker_sets[0], every_row)
        return float(np.sort(distances.estimates[distances.rows])[:BATCH_NEIGHBORS].mean())

    batch = min(batches, key=mean_nearest_divergence) if len(batches) > 1 else batches[0]
    return batch, [f"its {samples.batch_column} is taken to be {batch}; see --batch"]


def _features(sample: PreprocessedSample, counts: list[dict[str, Any]]) -> dict[str, float]:
    """Return what a classifier can use: the quadrant statistics and the gates' percentages."""
    return sample.features() | {
        f"{row['population']}_pct": 100 * row["count"] / row["total"]
        for row in counts
        if row["total"]
    }
