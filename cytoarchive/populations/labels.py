"""Give samples their populations: from labels files, gate files or a SQL condition."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from cytoarchive.derived.rebuild import Rebuild, rebuilding
from cytoarchive.errors import InputError, listed, one_of, reading, spelled
from cytoarchive.formats.gate_files import Strategy, is_xml, read_strategies
from cytoarchive.formats.labels import Imported, read_labels
from cytoarchive.ingest.discover import Names
from cytoarchive.methods.cytometry.channels import linearise
from cytoarchive.methods.cytometry.membership import population_names
from cytoarchive.preprocess.archived import ArchivedSample, load_archived
from cytoarchive.preprocess.sample import PreprocessedSample, preprocess
from cytoarchive.progress import Progress
from cytoarchive.results import Report
from cytoarchive.store import files
from cytoarchive.store.definitions import Condition, Definitions, Labels
from cytoarchive.store.namespace import check_populations
from cytoarchive.store.query import table
from cytoarchive.store.selection import Selection
from cytoarchive.store.sql import Db, column, literal, setting, sql_list
from cytoarchive.store.store import Store


def import_labels(
    rebuild: Rebuild, store: Store, paths: Sequence[Path], which: Selection, prefix: str
) -> None:
    keys = which.keys(store)
    with store.reading() as db:
        samples = load_archived(db, keys)
    for path in paths:
        with reading(path):
            origin = files.sha256(path)
            for sample, found in _read(rebuild, store, path, samples, not which.everything):
                for one in found:
                    _store(rebuild, store, sample, one, prefix, origin)
    kinds, before = rebuild.definitions.kinds, rebuild.before.kinds
    # A labelling that has gained a class needs its count of 0 in the other samples.
    grown = {name for name in before if kinds[name] != before[name]}
    rebuild.keys |= {
        key for key, own in rebuild.definitions.labels.items() if grown & {x.name for x in own}
    }


def read_for(path: Path, tube: PreprocessedSample) -> list[Imported]:
    """A file's populations in one tube that is not archived."""
    with reading(path):
        n_events = tube.raw.data_set.n_events
        if not is_xml(path):
            return read_labels(path, n_events)
        strategies = read_strategies(path)
        fitting = [own for own in strategies if own.n_events == n_events] or strategies
        if len(fitting) > 1:
            raise InputError(
                "several of its samples could be this one; save a workspace of it alone"
            )
        return _applied(fitting[0], tube)


def define(
    store: Store,
    name: str,
    text: str,
    scaled: bool,
    parent: str | None,
    which: Selection,
    progress: Progress,
) -> Report:
    """With no selection, it holds for every sample that has its columns, now and later."""
    with rebuilding(store, progress) as rebuild:
        _check_condition(store, text)
        with store.reading() as db:
            check_populations(db, rebuild.definitions, name, "condition", None)
            parent = parent and existing(db, parent)
        name, rebuild.keys = spelled(name, rebuild.definitions.kinds), set(which.keys(store))
        keys = [None] if which.everything else sorted(rebuild.keys)
        kept = [
            c
            for c in rebuild.definitions.conditions
            if c.name != name or not (which.everything or c.key in keys)
        ]
        new = [Condition(name, text, scaled, parent, key) for key in keys]
        rebuild.definitions = replace(rebuild.definitions, conditions=(*kept, *new))
        for key in keys:
            rebuild.change.log("define", key=key, field=name, new=text)
        rebuild.subject, own = (
            name,
            [c for c in rebuild.before.conditions if c.name == name and c.key],
        )
        if own and which.everything:
            rebuild.warnings.append(
                f"{len(own):,} samples had their own {name}, which this replaces"
            )
        report = rebuild.commit()
        with store.reading() as db:
            found = column(
                db, f"SELECT sum(count) FROM stored.populations WHERE name = {literal(name)}"
            )
    empty = [] if found[0] else [f"no event of any sample is in {name}; is it on the right scale?"]
    return Report(report.outcomes, report.warnings + empty)


def drop(store: Store, name: str, progress: Progress) -> Report:
    with rebuilding(store, progress) as rebuild:
        definitions = rebuild.definitions
        name = one_of("gate, labels or condition", name, definitions.kinds)
        if children := _children(definitions, name):
            raise InputError(f"{name} is the parent of {listed(children)}; drop those first")
        with store.reading() as db:
            having = f"SELECT key FROM stored.populations WHERE name = {literal(name)}"
            rebuild.keys = set(column(db, having))
        labels = {
            key: tuple(one for one in own if one.name != name)
            for key, own in definitions.labels.items()
        }
        conditions = tuple(own for own in definitions.conditions if own.name != name)
        rebuild.definitions = replace(definitions, labels=labels, conditions=conditions)
        rebuild.set_gate(name, None)
        rebuild.subject = name
        return rebuild.commit()


def existing(db: Db, population: str) -> str:
    """A population's name as the archive spells it."""
    known = column(db, "SELECT DISTINCT population FROM stored.populations ORDER BY 1")
    return one_of("population", population, known)


def _check_condition(store: Store, text: str) -> None:
    """On no events at all, but with every column that some sample has."""
    columns = "SELECT * EXCLUDE (sample_id) FROM events LIMIT 0"
    if table(store, f"SELECT (\n{text}\n) FROM ({columns})").schema.types[0] != "bool":
        raise InputError("the condition has to be true or false, as `CD19 > 2000` is")
    if re.search(r"\(\s*(select|from)\b", text, re.IGNORECASE):
        raise InputError("a condition is on one event at a time, and cannot hold a subquery")


def _children(definitions: Definitions, name: str) -> list[str]:
    own = set(map(str.lower, population_names(name, definitions.kinds[name][1])))
    parents = {one.name: one.parent for labels in definitions.labels.values() for one in labels}
    parents |= {c.name: c.parent for c in definitions.conditions}
    parents |= {gate.name: gate.model.parent for gate in definitions.gates.values()}
    return [child for child, parent in parents.items() if parent and parent.lower() in own]


def _read(
    rebuild: Rebuild, store: Store, path: Path, samples: list[ArchivedSample], chosen: bool
) -> Iterator[tuple[ArchivedSample, list[Imported]]]:
    if not is_xml(path):
        named = samples if chosen and len(samples) == 1 else _named(store, [path.stem], samples)
        if len(named) != 1:
            raise InputError(
                "its name does not tell which sample it labels; say which with --sample"
            )
        yield named[0], read_labels(path, named[0].n_events)
        return
    for strategy, sample in _paired(
        store, read_strategies(path), samples, chosen, rebuild.warnings
    ):
        with reading(f"sample {sample.sample_id}"):
            tube = preprocess(sample.scan(store.folder), sample.options, rebuild.definitions.rules)
            found = _applied(strategy, tube)
        yield sample, found


def _paired(
    store: Store,
    strategies: list[Strategy],
    samples: list[ArchivedSample],
    chosen: bool,
    warnings: list[str],
) -> list[tuple[Strategy, ArchivedSample]]:
    """A workspace's samples are found by file name and number of events."""
    if len(strategies) == 1 and (chosen or (strategies[0].sample is None and len(samples) == 1)):
        return [(strategies[0], sample) for sample in samples]
    if strategies[0].sample is None:
        raise InputError("Gating-ML names no sample; say which with --sample or --where")
    pairs, absent = [], []
    for strategy in strategies:
        sized = [sample for sample in samples if strategy.n_events in (None, sample.n_events)]
        named = _named(store, strategy.file_names, sized)
        if len(named) > 1:
            ids = listed(sample.sample_id for sample in named)
            raise InputError(f"{strategy.file_names[-1]} could be {ids}; say which with --sample")
        pairs += [(strategy, sample) for sample in named]
        absent += [] if named else strategy.file_names[-1:]
    if len({sample.key for _, sample in pairs}) < len(pairs):
        raise InputError("several of its samples have one name and number of events")
    if not pairs:
        raise InputError(f"none of its samples ({listed(absent)}) is among the archive's")
    if absent and not chosen:
        warnings.append(f"the workspace's {listed(absent)}: not in the archive")
    return pairs


def _named(store: Store, names: list[str], samples: list[ArchivedSample]) -> list[ArchivedSample]:
    """The samples whose file has the longest end of one of these paths; or else its id."""
    with store.reading() as db:
        wanted = Names(setting(db, "secret") or "").of_paths(names)
        every = "SELECT unnest(names) AS name, key FROM stored.sources"
        sources = db.execute(f"FROM ({every}) WHERE name IN {sql_list(wanted)}").fetchall()
    for digest in wanted:
        keys = {key for name, key in sources if name == digest}
        if named := [sample for sample in samples if sample.key in keys]:
            return named
    return [sample for sample in samples if sample.sample_id in names]


def _applied(strategy: Strategy, tube: PreprocessedSample) -> list[Imported]:
    linear = np.hstack([linearise(chunk, tube.channels) for chunk in tube.raw.chunks()])
    channels = [replace(channel, range=channel.top) for channel in tube.channels]
    return strategy.apply(channels, linear, tube.compensation)


def _store(
    rebuild: Rebuild, store: Store, sample: ArchivedSample, one: Imported, prefix: str, origin: str
) -> None:
    definitions, change, kinds = rebuild.definitions, rebuild.change, rebuild.definitions.kinds
    name, classes = spelled(prefix + one.name, kinds), one.members.classes
    if name in kinds and classes:
        classes = tuple(spelled(own, kinds[name][1] or ()) for own in classes)
    if kinds.get(name) != ("labels", classes):
        with store.reading() as db:
            try:
                check_populations(db, definitions, name, "labels", classes)
            except InputError as error:
                raise InputError(f"{error}, or give a --prefix") from None
    np.save(path := change.scratch(".npy"), one.members.codes)
    file = change.stage(path, files.derived_name("labels", sample.key, path))
    parent = one.parent and spelled(prefix + one.parent, kinds)
    new = Labels(name, file, classes, parent, one.source, origin, one.stated_count)
    others = [own for own in definitions.labels.get(sample.key, ()) if own.name != name]
    own = tuple(sorted([*others, new], key=lambda labels: labels.name))
    rebuild.definitions = replace(definitions, labels={**definitions.labels, sample.key: own})
    rebuild.keys.add(sample.key)
    change.log("import labels", key=sample.key, field=name, new=origin)
