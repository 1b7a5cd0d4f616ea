"""Import labels files, and the gates of Gating-ML files, FlowJo and FACSDiva."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from cytoarchive.errors import InputError, listed, reading, spelled
from cytoarchive.formats.gate_files import is_xml, read_gate_file
from cytoarchive.formats.gate_trees import GateFile, GateTree
from cytoarchive.formats.labels import Imported, read_labels
from cytoarchive.methods.cytometry.channels import linearise
from cytoarchive.methods.cytometry.markers import canonical
from cytoarchive.methods.cytometry.membership import Membership
from cytoarchive.methods.cytometry.transforms import LINEAR, events_scale, holds_on
from cytoarchive.methods.gates.engine import GateEngine
from cytoarchive.methods.gates.model import ShapeGate
from cytoarchive.populations.defining import (
    name_taken,
    select_the_same,
)
from cytoarchive.populations.dependencies import holds_for_panel
from cytoarchive.populations.gated_samples import match_trees, named_samples
from cytoarchive.populations.shapes import (
    catalog_channels,
    channels_of,
    detectors_used,
    missing_detectors,
    on_detectors,
    with_sample_matrix,
)
from cytoarchive.preprocess.archived import load_archived
from cytoarchive.preprocess.sample import PreprocessedSample, preprocess
from cytoarchive.store import files
from cytoarchive.store.change import Change
from cytoarchive.store.definitions import (
    BySample,
    Definition,
    Definitions,
    GateKind,
    Labels,
    StoredShape,
)
from cytoarchive.store.derived import SampleLayout, load_states
from cytoarchive.store.namespace import LONGEST, check_populations
from cytoarchive.store.selection import Selection
from cytoarchive.store.store import Store

SUFFIXES = ("", "_gate", *(f"_gate{n}" for n in range(2, 10)))  # They make a taken name free.


@dataclass(frozen=True)
class ImportRequest:
    which: Selection
    prefix: str = ""
    for_panel: bool = False  # A workspace's gates hold for samples that it does not name, too.
    may_replace: bool = False


class Importer:
    """Reads files one by one. `definitions` then has all their populations."""

    def __init__(
        self, store: Store, change: Change, before: Definitions, request: ImportRequest
    ) -> None:
        self._store, self._change, self._before, self._request = store, change, before, request
        self._kinds = dict(before.kinds)
        self._changed: dict[str, dict[str | None, Definition]] = {}
        self._are_chosen, keys = not request.which.everything, request.which.keys(store)
        with store.reading() as db:
            self._samples = {sample.key: sample for sample in load_archived(db, keys)}
            self._layouts = {key: state.layout for key, state in load_states(db).items()}
        self.warnings: list[str] = []

    @property
    def definitions(self) -> Definitions:
        return self._before.with_definitions(self._changed)

    @property
    def names(self) -> list[str]:
        return list(self._changed)

    def import_file(self, path: Path) -> None:
        with reading(path):
            if is_xml(path):
                self._import_gates(read_gate_file(path), files.sha256(path))
            else:
                self._import_labels(path, files.sha256(path))

    def _definitions_of(self, name: str) -> dict[str | None, Definition]:
        return self._changed.setdefault(name, dict(self._before.by_name.get(name, {})))

    def _import_labels(self, path: Path, origin: str) -> None:
        named = list(self._samples.values())
        if not self._are_chosen or len(named) > 1:
            named = named_samples(self._store, [path.stem], named)
        if len(named) != 1:
            raise InputError(
                "its name does not tell which sample it labels; say which with --sample"
            )
        key = named[0].key
        for population in read_labels(path, named[0].n_events):
            name = spelled(self._request.prefix + population.name, self._kinds)
            classes = self._checked_classes(name, population.members.classes)
            by_sample = self._definitions_of(name)
            current = by_sample.get(key, by_sample.get(None))
            if current and not isinstance(current, Labels) and not self._request.may_replace:
                raise name_taken(name)
            np.save(codes := self._change.scratch(".npy"), population.members.codes)
            file = self._change.stage(codes, files.derived_name("labels", key, codes))
            by_sample[key] = Labels(name, file, classes, None, population.source, origin)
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
                    new = GateKind("labels", classes)
                    check_populations(db, self._kinds, name, new, is_imported=True)
                except InputError as error:
                    raise InputError(f"{error}, or give a --prefix") from None
            self._kinds[name] = kind
        return classes

    def _import_gates(self, gate_file: GateFile, origin: str) -> None:
        if not self._samples:
            raise InputError("there is no sample for its gates; add or select one first")
        trees = self._trees_by_sample(gate_file)
        shapes = []
        for key, tree in trees.items():
            sample = self._samples[key]
            with reading(f"sample {sample.sample_id}"):
                raw = sample.scan(self._store.folder)
                channels = channels_of(preprocess(raw, sample.options, self._before.rules))
                trees[key] = tree.for_sample(channels)
        has_gates = any(tree.gates for tree in trees.values())
        for key, tree in list(trees.items()):
            sample_id = self._samples[key].sample_id
            if has_gates and tree.sample and not tree.gates:
                self.warnings += [f"{sample_id}: {gate}" for gate in trees.pop(key).skipped]
                continue
            with reading(f"sample {sample_id}"):
                _report_skipped(tree, self.warnings)
                shapes += _shapes(tree, self._layouts[key], key, gate_file.program)
        has_general_gates = not self._are_chosen and _general_gates(gate_file) is not None
        if self._request.for_panel or has_general_gates or not trees:
            shapes += self._panel_shapes(gate_file, trees)

        columns = self._column_names(shapes)
        new: dict[str, dict[str | None, Definition]] = {}
        for shape in shapes:
            gate = shape.gate.with_ids(columns)
            new.setdefault(gate.id, {})[shape.key] = replace(shape, gate=gate)
            self._change.log("import gate", key=shape.key, field=gate.id, new=origin)
        for name, by_sample in new.items():
            self._add_shapes(name, by_sample)

    def _add_shapes(self, name: str, new: dict[str | None, Definition]) -> None:
        stored, current = self._before.by_name.get(name, {}), self._definitions_of(name)
        if not self._request.may_replace and self._changes_a_sample(stored, new):
            raise name_taken(name)
        if current != stored and self._changes_a_sample(current, new):
            self.warnings.append(f"several of the files have a gate '{name}'; the last is used")
        old, shape = current.get(None), new.get(None)
        if (
            isinstance(old, StoredShape)
            and isinstance(shape, StoredShape)
            and select_the_same(old, shape)
        ):
            # It is in two trees, and holds for both their panels.
            shared = tuple(channel for channel in shape.channels if channel in old.channels)
            new[None] = replace(shape, channels=shared)
        if shape and self._request.may_replace:
            for key in [key for key in current if key and self._gate_in(key, new)]:
                del current[key]
        current.update(new)

    def _gate_in(self, key: str, gates: BySample) -> Definition | None:
        """Return a sample's definition, or else the panel's if the sample is of that panel."""
        gate, layout = gates.get(key, gates.get(None)), self._layouts[key]
        if isinstance(gate, StoredShape) and gate.key is None:
            return gate if holds_for_panel(gate, layout) else None
        return gate

    def _changes_a_sample(self, old: BySample, new: BySample) -> bool:
        """Tell whether some sample has both gates, and they select different events."""
        pairs = ((self._gate_in(key, old), self._gate_in(key, new)) for key in self._layouts)
        return any(
            before and after and not select_the_same(before, after) for before, after in pairs
        )

    def _is_of_another_panel(self, name: str, shape: StoredShape) -> bool:
        """Tell whether a name belongs to a different gate, for a panel with none of our samples."""
        old = self._changed.get(name, self._before.by_name.get(name, {})).get(None)
        if old is None or select_the_same(old, shape):
            return False
        return not self._changes_a_sample({None: old}, {None: shape})

    def _trees_by_sample(self, gate_file: GateFile) -> dict[str, GateTree]:
        """Return the trees for single samples: those that the file names, or the user selects."""
        found, absent = match_trees(
            self._store, gate_file.trees, list(self._samples.values()), self.warnings
        )
        if self._request.for_panel:
            return found
        if general := _general_gates(gate_file):
            if absent and not self._are_chosen:
                self.warnings.append(
                    f"{listed(absent)}: not in the archive, so its tailored gates are not used"
                )
            return (
                {key: found.get(key, general) for key in self._samples}
                if self._are_chosen
                else found
            )
        if self._are_chosen and (len(gate_file.trees) == 1 or not found):
            template = _template(gate_file.trees)
            return {key: found.get(key, template) for key in self._samples}
        if absent and not found:
            raise InputError(
                f"none of its samples ({listed(absent)}) is in the archive; to use its gates as a "
                "template, give --sample, --where or --panel"
            )
        if self._are_chosen:
            if others := [s.sample_id for s in self._samples.values() if s.key not in found]:
                self.warnings.append(f"{listed(others)}: not in the file, and so not gated")
        elif absent:
            self.warnings.append(f"the workspace's {listed(absent)}: not in the archive")
        return found

    def _panel_shapes(
        self, gate_file: GateFile, found: Mapping[str, GateTree]
    ) -> list[StoredShape]:
        """Return the file's gates for every sample that has the same markers on their detectors."""
        general = _general_gates(gate_file)
        template = general or _template(found.values() or gate_file.trees)
        if not (general or found) and gate_file.trees[0].sample:  # It has another sample's matrix.
            template = replace(template, gates=tuple(map(with_sample_matrix, template.gates)))
        layouts = {
            self._layouts[key]: self._samples[key].sample_id for key in found or self._samples
        }
        usable = {layout: _on_layout(template, layout) for layout in layouts}

        def fit(layout: SampleLayout) -> tuple[int, int, bool]:
            """The most gates count first, then the labels that the file states, then raw values."""
            gates, labels = usable[layout].gates, {(c.detector, c.label) for c in layout.channels}
            stated = [(d.channel, d.label) for gate in gates for d in gate.dimensions if d.label]
            n_agreeing = sum(pair in labels for pair in stated)
            return len(gates), n_agreeing, events_scale(layout.scale) == LINEAR

        best = max(layouts, key=fit)
        with reading(f"sample {layouts[best]}"):
            _report_skipped(usable[best], self.warnings)
        shapes = _shapes(usable[best], best, None, gate_file.program)
        for layout in (layout for layout in layouts if fit(layout) == fit(best)):
            if missing_detectors(shapes[0], layout) or not holds_on(shapes[0].scale, layout.scale):
                raise InputError(
                    f"it names no sample, and {layouts[best]} and {layouts[layout]} differ in the "
                    "markers or the scale of its channels; say which with --sample or --where"
                )
        if other := _contradicted_label(usable[best], best):
            raise InputError(f"{other}; to use it anyway, select samples with --sample or --where")
        return shapes

    def _column_names(self, shapes: list[StoredShape]) -> dict[str, str]:
        """Give each gate a name that no marker, other column or other panel's gate has."""
        wanted = {shape.name: self._request.prefix + shape.name for shape in shapes}
        for_panel = {shape.name: shape for shape in shapes if shape.key is None}
        in_file = {name.lower() for name in wanted.values()}
        columns: dict[str, str] = {}

        def is_taken(gate_id: str, column: str) -> bool:
            if not (shape := for_panel.get(gate_id)):
                return False
            gate = shape.gate.with_ids(wanted | columns | {gate_id: column})
            return self._is_of_another_panel(column, replace(shape, gate=gate))

        for gate_id, name in wanted.items():
            stem = name if len(name) <= LONGEST else name[len(SUFFIXES[-1]) - LONGEST :]
            choices = (spelled(stem + suffix, self._kinds) for suffix in SUFFIXES)
            free = (
                choice
                for choice in choices
                if (choice.lower() == name.lower() or choice.lower() not in in_file)
                and choice not in columns.values()
                and self._is_usable(choice)
                and not is_taken(gate_id, choice)
            )
            if not (column := next(free, None)):
                raise InputError(f"'{name}' would be confused with a column; give a --prefix")
            if column.lower() != name.lower():
                self.warnings.append(f"the gate '{name}' gets the column name '{column}'")
            columns[gate_id], self._kinds[column] = column, GateKind("shape", None)
        return columns

    def _is_usable(self, name: str) -> bool:
        with self._store.reading() as db:
            try:
                check_populations(db, self._kinds, name, GateKind("shape", None), is_imported=True)
            except InputError:
                return False
        return True


def read_for(path: Path, sample: PreprocessedSample) -> list[Imported]:
    """Return a file's populations in one sample that is not archived."""
    with reading(path):
        if not is_xml(path):
            return read_labels(path, sample.raw.data_set.n_events)
        gate_file, channels = read_gate_file(path), channels_of(sample)
        tree = gate_file.tree_for(sample.raw.data_set).for_sample(channels)
        _report_skipped(tree, warnings=[])
        gates = tree.gates
    chunks = [
        GateEngine(channels, linearise(chunk, sample.channels)).masks(gates)
        for chunk in sample.raw.chunks()
    ]
    masks = {gate.id: np.concatenate([chunk[gate.id] for chunk in chunks]) for gate in gates}
    return [
        Imported(name, Membership(mask.astype(np.int8)), gate_file.program)
        for name, mask in masks.items()
    ]


def _general_gates(gate_file: GateFile) -> GateTree | None:
    """Return Gating-ML's gates for every file that they were not tailored for, as in Cytobank."""
    if gate_file.program != "Gating-ML":
        return None
    return next((tree for tree in gate_file.trees if tree.sample is None), None)


def _template(trees: Iterable[GateTree]) -> GateTree:
    """Return the gates that a file has for any sample: all of a lone tree, or else the group's."""
    trees = list(trees)
    if len({tree.as_template().gates for tree in trees}) == 1:
        return trees[0].as_template()
    shared = dict.fromkeys(
        gate for tree in trees for gate in tree.as_template().gates if gate.id in tree.shared
    )
    versions = Counter(gate.id for gate in shared)
    needed = {name for gate in shared for name in gate.needs}
    if not shared or max(versions.values()) > 1 or not needed <= versions.keys():
        raise InputError(
            "its samples have different gates, so it is no template; save a workspace of one sample"
        )
    return GateTree(tuple(shared))


def _on_layout(tree: GateTree, layout: SampleLayout) -> GateTree:
    """Skip the gates that a sample lacks the channels for, and keep the others' stated matrices."""
    checked = tree.for_sample(catalog_channels(layout))
    gates: dict[str, ShapeGate] = {gate.id: gate for gate in tree.gates}
    return replace(checked, gates=tuple(on_detectors(gates[g.id], layout) for g in checked.gates))


def _contradicted_label(tree: GateTree, layout: SampleLayout) -> str | None:
    """Describe a detector on which the file and a sample name different markers, if any."""
    found = {channel.detector: channel.label for channel in layout.channels}
    for dimension in (dimension for gate in tree.gates for dimension in gate.dimensions):
        label = found.get(dimension.channels[0], "")
        if label and dimension.label and canonical(label) != canonical(dimension.label):
            return f"it is for {dimension.label} on {dimension.channels[0]}, not for {label}"
    return None


def _report_skipped(tree: GateTree, warnings: list[str]) -> None:
    if not tree.gates:
        raise InputError(tree.skipped[0].reason if tree.skipped else "it has no gates")
    warnings += [message for gate in tree.skipped if (message := str(gate)) not in warnings]


def _shapes(
    tree: GateTree, layout: SampleLayout, key: str | None, source: str
) -> list[StoredShape]:
    """A panel's gates all need the whole tree's channels, so a scatter gate stays in its panel."""
    channels = () if key else detectors_used(tree.gates, layout)
    return [
        StoredShape(
            gate=on_detectors(replace(gate, stated_count=None), layout),
            key=key,
            scale=events_scale(layout.scale),
            source=source,
            channels=channels,
            stated_count=gate.stated_count,
        )
        for gate in tree.gates
    ]
