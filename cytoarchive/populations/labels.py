"""Import populations from labels files, Gating-ML, FlowJo and FACSDiva."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from cytoarchive.errors import InputError, listed, reading, spelled
from cytoarchive.formats.gate_files import is_xml, read_gate_file
from cytoarchive.formats.gate_trees import GateFile, GateTree
from cytoarchive.formats.labels import Imported, read_labels
from cytoarchive.methods.cytometry.channels import linearise
from cytoarchive.methods.cytometry.membership import Membership
from cytoarchive.methods.gates.engine import GateEngine
from cytoarchive.methods.gates.sample_channels import SampleChannels
from cytoarchive.preprocess.archived import ArchivedSample, load_archived
from cytoarchive.preprocess.sample import PreprocessedSample, preprocess
from cytoarchive.store import files
from cytoarchive.store.change import Change
from cytoarchive.store.definitions import Definitions, GateKind, Labels
from cytoarchive.store.names import keys_by_file_name
from cytoarchive.store.namespace import check_populations
from cytoarchive.store.selection import Selection
from cytoarchive.store.store import Store


class LabelImporter:
    """Reads files one by one, and stages their populations. `definitions` then has them all."""

    def __init__(
        self, store: Store, change: Change, before: Definitions, which: Selection, prefix: str
    ) -> None:
        self._store, self._change, self._before, self._prefix = store, change, before, prefix
        self._labels, self._kinds = dict(before.labels), dict(before.kinds)
        self._are_chosen, keys = not which.everything, which.keys(store)
        with store.reading() as db:
            self._samples = load_archived(db, keys)
        self.warnings: list[str] = []

    @property
    def definitions(self) -> Definitions:
        return replace(self._before, labels=self._labels)

    def import_file(self, path: Path) -> None:
        with reading(path):
            origin = files.sha256(path)
            for sample, populations in self._read(path):
                for population in populations:
                    self._stage(sample.key, population, origin)

    def _read(self, path: Path) -> Iterator[tuple[ArchivedSample, list[Imported]]]:
        if not is_xml(path):
            named = self._samples
            if not self._are_chosen or len(named) > 1:
                named = self._named([path.stem], named)
            if len(named) != 1:
                raise InputError(
                    "its name does not tell which sample it labels; say which with --sample"
                )
            yield named[0], read_labels(path, named[0].n_events)
            return
        gate_file = read_gate_file(path)
        for tree, sample in self._with_samples(gate_file.trees):
            with reading(f"sample {sample.sample_id}"):
                raw = sample.scan(self._store.folder)
                preprocessed = preprocess(raw, sample.options, self._before.rules)
                populations = _apply(gate_file, tree, preprocessed, self.warnings)
            yield sample, populations

    def _with_samples(self, trees: tuple[GateTree, ...]) -> list[tuple[GateTree, ArchivedSample]]:
        """Find a workspace's samples by their file names and their numbers of events."""
        samples, names_no_sample = self._samples, trees[-1].sample is None
        if len(trees) == 1 and (self._are_chosen or (names_no_sample and len(samples) == 1)):
            return [(trees[0], sample) for sample in samples]
        if names_no_sample and not self._are_chosen and len(samples) > 1:
            raise InputError("it names no sample; say which with --sample or --where")
        pairs: list[tuple[GateTree, ArchivedSample]] = []
        absent = []
        for tree in trees:
            if tree.sample is None:
                paired = {sample.key for _, sample in pairs}
                pairs += [(tree, sample) for sample in samples if sample.key not in paired]
                continue
            of_its_size = [s for s in samples if tree.sample.n_events in (None, s.n_events)]
            named = self._named(list(tree.sample.file_names), of_its_size)
            file_name = tree.sample.file_names[-1]
            if len(named) > 1:
                ids = listed(sample.sample_id for sample in named)
                raise InputError(f"{file_name} could be {ids}; say which with --sample")
            if named:
                pairs.append((tree, named[0]))
            else:
                absent.append(file_name)
        if len({sample.key for _, sample in pairs}) < len(pairs):
            raise InputError("several of its samples have the same name and number of events")
        if not pairs:
            raise InputError(f"none of its samples ({listed(absent)}) is in the archive")
        if absent and not self._are_chosen:
            self.warnings.append(f"the workspace's {listed(absent)}: not in the archive")
        return pairs

    def _named(self, names: list[str], samples: list[ArchivedSample]) -> list[ArchivedSample]:
        """Return the samples whose file's path is most like a name, or else whose id is one."""
        with self._store.reading() as db:
            matches = keys_by_file_name(db, names)
        for keys in matches:
            if named := [sample for sample in samples if sample.key in keys]:
                return named
        return [sample for sample in samples if sample.sample_id in names]

    def _stage(self, key: str, population: Imported, origin: str) -> None:
        name = spelled(self._prefix + population.name, self._kinds)
        classes = self._checked_classes(name, population.members.classes)
        np.save(path := self._change.scratch(".npy"), population.members.codes)
        new = Labels(
            name=name,
            file=self._change.stage(path, files.derived_name("labels", key, path)),
            classes=classes,
            parent=population.parent and spelled(self._prefix + population.parent, self._kinds),
            source=population.source,
            origin=origin,
            stated_count=population.stated_count,
        )
        others = [labels for labels in self._labels.get(key, ()) if labels.name != name]
        self._labels[key] = tuple(sorted([*others, new], key=lambda labels: labels.name))
        self._change.log("import labels", key=key, field=name, new=origin)

    def _checked_classes(
        self, name: str, classes: tuple[str, ...] | None
    ) -> tuple[str, ...] | None:
        """Spell the classes as other samples do, and refuse a name that another column has."""
        known = (name in self._kinds and self._kinds[name].classes) or ()
        classes = classes and tuple(spelled(class_name, known) for class_name in classes)
        kind = GateKind("labels", classes and tuple(dict.fromkeys(known + classes)))
        if self._kinds.get(name) != kind:
            with self._store.reading() as db:
                try:
                    check_populations(db, self._kinds, name, GateKind("labels", classes))
                except InputError as error:
                    raise InputError(f"{error}, or give a --prefix") from None
            self._kinds[name] = kind
        return classes


def read_for(path: Path, sample: PreprocessedSample) -> list[Imported]:
    """Return a file's populations in one sample that is not archived."""
    with reading(path):
        n_events = sample.raw.data_set.n_events
        if not is_xml(path):
            return read_labels(path, n_events)
        gate_file = read_gate_file(path)
        return _apply(gate_file, gate_file.tree_for(sample.raw.data_set), sample, [])


def _apply(
    gate_file: GateFile, tree: GateTree, sample: PreprocessedSample, warnings: list[str]
) -> list[Imported]:
    channels = SampleChannels(sample.channels, sample.compensation)
    if tree.sample is None or not tree.sample.could_be(sample.raw.data_set):
        tree = tree.as_template()
    tree = tree.for_sample(channels, sample.raw.data_set)
    if tree.skipped and not tree.gates:
        raise InputError(tree.skipped[0].reason)
    warnings += [message for gate in tree.skipped if (message := str(gate)) not in warnings]
    chunks = [
        GateEngine(channels, linearise(chunk, sample.channels)).masks(tree.gates)
        for chunk in sample.raw.chunks()
    ]
    return [
        Imported(
            gate.id,
            Membership(np.concatenate([masks[gate.id] for masks in chunks]).astype(np.int8)),
            gate_file.program,
            parent=gate.parent,
            stated_count=gate.stated_count,
        )
        for gate in tree.gates
    ]
