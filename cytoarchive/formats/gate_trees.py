"""What a gate file holds: trees of gates, and the samples that they were made on."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Literal

from cytoarchive.errors import InputError
from cytoarchive.formats.dataset import DataSet
from cytoarchive.formats.spillover import spillover_in
from cytoarchive.methods.cytometry.compensation import compensation
from cytoarchive.methods.gates.dimensions import Dimension, SpectrumMatrix
from cytoarchive.methods.gates.model import Shape, ShapeGate
from cytoarchive.methods.gates.sample_channels import MissingChannelError, SampleChannels

MAX_GATES = 5000  # for one sample
MAX_GENERATIONS = 100
Program = Literal["Gating-ML", "FlowJo", "FACSDiva"]
# Keywords that tell acquisitions apart, and that renaming a file does not change.
ACQUISITION_KEYWORDS = ("$DATE", "$BTIM", "$ETIM", "$CYTSN", "CYTNUM")
# Keywords that name the specimen. Users edit them, so they count only where the others are missing.
SPECIMEN_KEYWORDS = ("$SRC", "$SMNO", "PATIENT ID", "SAMPLE ID", "TUBE NAME", "EXPERIMENT NAME")


@dataclass(frozen=True)
class SkippedGate:
    name: str
    reason: str

    def __str__(self) -> str:
        return f"gate '{self.name}' is skipped: {self.reason}"


@dataclass(frozen=True)
class GatedSample:
    """What a gate file says about one sample.

    file_names: the path that the program read it from, if known, and last its name there.
    keywords: FCS keywords, by their names in upper case.
    groups: FlowJo's groups that have gates, or FACSDiva's specimen.
    """

    file_names: tuple[str, ...]
    n_events: int | None = None
    keywords: Mapping[str, str] = field(default_factory=dict)
    groups: tuple[str, ...] = ()

    def could_be(self, data_set: DataSet) -> bool:
        return self.is_same_acquisition(data_set.keywords, data_set.n_events) is not False

    def is_same_acquisition(self, keywords: Mapping[str, str], n_events: int) -> bool | None:
        """Tell whether an FCS file is this sample, whatever its name. None if that is not known."""
        if self.n_events not in (None, n_events):
            return False
        agreements = {
            name: self.keywords[name].strip().upper() == keywords[name].strip().upper()
            for name in (*ACQUISITION_KEYWORDS, *SPECIMEN_KEYWORDS, "GUID")
            if self.keywords.get(name, "").strip() and keywords.get(name, "").strip()
        }
        # FACSDiva gives a file a new GUID at each export, so another GUID proves nothing.
        has_same_guid = agreements.pop("GUID", False)
        if not all(agreements.get(name, True) for name in ACQUISITION_KEYWORDS):
            return False
        has_same_start = "$DATE" in agreements and "$BTIM" in agreements
        # Without a number of events, the tube's name must also agree.
        is_confirmed = self.n_events is not None or agreements.get("TUBE NAME", False)
        if has_same_guid or has_same_start:
            return True if is_confirmed else None
        return None if all(agreements.values()) else False


@dataclass(frozen=True)
class GateTree:
    """The gates of one sample or, without `sample`, gates for any sample.

    gates: each comes after those that it needs. Its id is its name, with as many of its
        ancestors' names before it as make it unique in any letter case, such as `CD4/Memory`.
    shared: the ids of gates that are a group's or a global worksheet's, unchanged.
    adjusted: the ids of gates that are a group's, but were changed for this sample.
    has_tube_matrix: the stated matrix is a setting of this one tube, as in FACSDiva.
    """

    gates: tuple[ShapeGate, ...]
    skipped: tuple[SkippedGate, ...] = ()
    sample: GatedSample | None = None
    shared: frozenset[str] = frozenset()
    adjusted: frozenset[str] = frozenset()
    has_tube_matrix: bool = False

    def for_sample(self, sample: SampleChannels, data_set: DataSet | None = None) -> "GateTree":
        """Skip the gates that need a channel which the sample lacks, and those that need them.

        Where a gate states the matrix that the sample has, it refers to the sample's instead.
        With `data_set`, so does a gate that states the file's matrix, if that has been corrected.
        """
        as_recorded = _as_recorded(sample, data_set)
        gates, reasons = [], {}
        for gate in self.gates:
            try:
                sample.check(gate)
                gates.append(
                    sample.following_sample_matrix(as_recorded.following_sample_matrix(gate))
                )
            except MissingChannelError as error:
                reasons[gate.id] = str(error)
        usable, more_reasons = _usable(gates, {gate.id: gate.id for gate in self.gates})
        skipped = (SkippedGate(name, reason) for name, reason in (reasons | more_reasons).items())
        return replace(self, gates=tuple(usable), skipped=(*self.skipped, *skipped))

    def as_template(self) -> "GateTree":
        """Return the gates for use on other samples, which the stated counts do not hold for."""
        gates = tuple(replace(gate, stated_count=None) for gate in self.gates)
        if self.has_tube_matrix:
            gates = tuple(gate.with_dimensions(_on_sample_matrix) for gate in gates)
        return replace(self, gates=gates, sample=None)


@dataclass(frozen=True)
class GateFile:
    """The gates in a file: a tree for each gated sample, then the trees for no certain sample."""

    program: Program
    trees: tuple[GateTree, ...]

    def tree_for(self, data_set: DataSet, file_name: str = "") -> GateTree:
        """Return the gates for one FCS file: those made on it, or else the file's only template."""
        certain, possible, named = [], [], []
        for tree in self.trees:
            if tree.sample is None or not tree.sample.could_be(data_set):
                continue
            if tree.sample.is_same_acquisition(data_set.keywords, data_set.n_events):
                certain.append(tree)
            if tree.sample.file_names[-1] == file_name:
                named.append(tree)
            if tree.sample.n_events is not None:
                possible.append(tree)
        templates = [tree for tree in self.trees if tree.sample is None] or self.trees
        if candidates := certain or named or possible:
            candidates = [tree for tree in candidates if tree in named] or candidates
        else:
            candidates = [tree.as_template() for tree in templates]
        if any(
            tree.as_template().gates != candidates[0].as_template().gates for tree in candidates
        ):
            raise InputError(
                "several of its samples could be this one; save a workspace of this sample alone"
            )
        return candidates[0] if len(candidates) == 1 else candidates[0].as_template()


class GateCollector:
    """Gathers one tree's gates from a file, in any order, under the keys that the file uses."""

    def __init__(self) -> None:
        self.gates: dict[str, ShapeGate] = {}
        self._names: dict[str, str] = {}
        self._reasons: dict[str, str] = {}

    def add(
        self,
        key: str,
        name: str,
        read_shape: Callable[[], Shape],
        *,
        parent: str | None,
        outside: bool = False,
        stated_count: int | None = None,
    ) -> None:
        """Add a gate, or record it as skipped if `read_shape` raises InputError."""
        if len(self._names) >= MAX_GATES:
            raise InputError(
                f"it is over the limit of {MAX_GATES:,} gates for one sample; export only the "
                "gates that you need"
            )
        name = name.strip() or "unnamed"
        try:
            if key in self._names:
                self.gates.pop(key, None)
                raise InputError("the file defines it twice; give each gate a different name or id")
            self.gates[key] = ShapeGate(
                id=key,
                name=name,
                shape=read_shape(),
                parent=parent,
                outside=outside,
                stated_count=stated_count,
            )
        except InputError as error:
            self._reasons[key] = str(error)
        self._names[key] = name

    def tree(
        self,
        sample: GatedSample | None = None,
        *,
        shared: Iterable[str] = (),
        adjusted: Iterable[str] = (),
    ) -> GateTree:
        gates, reasons = _usable(list(self.gates.values()), self._names)
        ids = _distinct_names(gates)
        return GateTree(
            gates=tuple(gate.with_ids(ids) for gate in gates),
            skipped=tuple(
                SkippedGate(self._names[key], reason)
                for key, reason in (self._reasons | reasons).items()
            ),
            sample=sample,
            shared=frozenset(ids[key] for key in shared if key in ids),
            adjusted=frozenset(ids[key] for key in adjusted if key in ids),
        )


def _as_recorded(sample: SampleChannels, data_set: DataSet | None) -> SampleChannels:
    """Return the sample with its file's matrix in place of a corrected one."""
    if data_set is not None and sample.compensation.state == "supplied":
        channels = list(sample.channels)
        with suppress(InputError):  # No gate states a matrix that cannot be used.
            if matrix := spillover_in(data_set.keywords, channels):
                return replace(sample, compensation=compensation(matrix, channels, "from file"))
    return sample


def _on_sample_matrix(dimension: Dimension) -> Dimension:
    if isinstance(dimension.compensation, SpectrumMatrix):
        return replace(dimension, compensation="sample")
    return dimension


def _usable(
    gates: list[ShapeGate], names: Mapping[str, str]
) -> tuple[list[ShapeGate], dict[str, str]]:
    """Return the gates that can be computed, in order, and for each other the reason."""
    usable: dict[str, ShapeGate] = {}
    for _ in range(MAX_GENERATIONS):
        waiting = []
        for gate in gates:
            if all(needed in usable for needed in gate.needs):
                usable[gate.id] = gate
            else:
                waiting.append(gate)
        if len(waiting) == len(gates):
            break
        gates = waiting
    reasons = {}
    for gate in gates:
        needed = next((key for key in gate.needs if key not in usable), None)
        if needed is None:
            reasons[gate.id] = f"it is over the limit of {MAX_GENERATIONS} levels of gates"
        elif needed in names:
            reasons[gate.id] = f"it needs '{names[needed]}', which is skipped"
        else:
            reasons[gate.id] = f"it needs '{needed}', which is not in the file"
    return list(usable.values()), reasons


def _distinct_names(gates: list[ShapeGate]) -> dict[str, str]:
    """Name each gate, with as many of its ancestors' names before it as make it unique."""
    paths: dict[str, tuple[str, ...]] = {}
    for gate in gates:
        ancestors = () if gate.parent is None else paths[gate.parent]
        paths[gate.id] = (*ancestors, gate.name)[-MAX_GENERATIONS:]
    names = {key: "/".join(path) for key, path in paths.items()}
    for depth in range(max(map(len, paths.values()), default=0), 0, -1):
        tails = {key: "/".join(path[-depth:]) for key, path in paths.items()}
        uses = Counter(tail.lower() for tail in tails.values())
        names |= {key: tail for key, tail in tails.items() if uses[tail.lower()] == 1}
    taken: set[str] = set()
    for key, name in names.items():  # Two children of one parent may still have one name.
        repeat = 1
        while names[key].lower() in taken:
            repeat += 1
            names[key] = f"{name} ({repeat})"
        taken.add(names[key].lower())
    return names
