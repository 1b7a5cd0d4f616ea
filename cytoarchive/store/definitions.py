"""What users have defined in the archive: marker rules, labels and gates."""

import json
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple

from cytoarchive.methods.cytometry.membership import population_names
from cytoarchive.methods.cytometry.transforms import LINEAR
from cytoarchive.methods.gates.model import ShapeGate
from cytoarchive.methods.gates.serialization import gate_from_json, to_json
from cytoarchive.methods.svm.model import Model
from cytoarchive.store.derived import ChannelNames
from cytoarchive.store.sql import Db, column, insert, records, sql_list


@dataclass(frozen=True)
class Labels:
    """One imported population or labelling of one sample."""

    name: str
    file: str  # It has a code for each event, as in Membership.
    classes: tuple[str, ...] | None
    parent: str | None
    source: str  # `labels file`; earlier formats also kept `Gating-ML` and `FlowJo` gates so
    origin: str  # the SHA-256 of the file that it came from
    stated_count: int | None = None  # the count that FlowJo gives


@dataclass(frozen=True)
class Condition:
    """A population that a SQL condition on the events selects."""

    name: str
    text: str
    scaled: bool
    parent: str | None
    key: str | None  # None: it holds for every sample that has its columns.
    scale: str = LINEAR  # that its numbers were made for


@dataclass(frozen=True)
class StoredShape:
    """A gate that was drawn or imported. Its id, parent and operands are names of populations."""

    gate: ShapeGate
    key: str | None  # None: it holds for every sample that has its channels and scale.
    scale: str
    source: str  # `drawn`, `Gating-ML`, `FlowJo` or `FACSDiva`
    # The detectors that a sample must have, with what they measured where the gate was made.
    channels: tuple[ChannelNames, ...] = ()
    stated_count: int | None = None  # the count that its program gave for the sample

    @property
    def name(self) -> str:
        return self.gate.id

    @property
    def parent(self) -> str | None:
        return self.gate.parent


@dataclass(frozen=True)
class TrainingSpec:
    """How a gate was trained, so that it can be trained again."""

    labels: str
    parent: str | None
    channels: tuple[str, ...] | None  # None: the channels that the samples share
    gammas: tuple[float, ...] | None
    costs: tuple[float, ...] | None
    keys: tuple[str, ...]


@dataclass(frozen=True)
class TrainedGate:
    name: str
    version: int
    model: Model = field(compare=False, repr=False)  # A new model gets a new version.
    training: TrainingSpec | None  # None if it was imported
    inputs: str | None = None  # a digest of the events that it was trained on

    @property
    def parent(self) -> str | None:
        return self.model.parent

    @property
    def scale(self) -> str:
        return self.model.transform


ComputedGate = Condition | StoredShape | TrainedGate
Definition = Labels | ComputedGate
# One gate's definitions, by the sample that each is for. The one for its panel is under None.
BySample = Mapping[str | None, Definition]


class GateKind(NamedTuple):
    made_by: Literal["labels", "condition", "shape", "gate"]
    classes: tuple[str, ...] | None  # None: each event is in or out.


@dataclass(frozen=True)
class Definitions:
    rules: Mapping[str, str] = field(default_factory=dict)  # markers, by label or detector
    labels: Mapping[str, tuple[Labels, ...]] = field(default_factory=dict)  # by sample
    conditions: tuple[Condition, ...] = ()
    gates: Mapping[str, TrainedGate] = field(default_factory=dict)  # in the order they were made
    indexed: frozenset[str] = frozenset()  # the populations that have an index, in lower case
    shapes: tuple[StoredShape, ...] = ()

    @cached_property
    def by_name(self) -> dict[str, BySample]:
        """Every gate's definitions, by its name."""
        found: dict[str, dict[str | None, Definition]] = {}
        for key, gates in (*self.labels.items(), *self._by_sample.items()):
            for gate in gates:
                found.setdefault(gate.name, {})[key] = gate
        return {**found, **{name: {None: gate} for name, gate in self.gates.items()}}

    @cached_property
    def kinds(self) -> dict[str, GateKind]:
        """Every gate by its name. A labelling has the classes of all its samples."""
        kinds: dict[str, GateKind] = {}
        for of_sample in self.labels.values():
            for labels in of_sample:
                earlier = (labels.name in kinds and kinds[labels.name].classes) or ()
                classes = labels.classes and tuple(dict.fromkeys(earlier + labels.classes))
                kinds[labels.name] = GateKind("labels", classes)
        kinds |= {shape.name: GateKind("shape", None) for shape in self.shapes}
        kinds |= {condition.name: GateKind("condition", None) for condition in self.conditions}
        kinds |= {name: GateKind("gate", gate.model.classes) for name, gate in self.gates.items()}
        return kinds

    @cached_property
    def gate_of(self) -> dict[str, str]:
        """The gate that makes each column of `events` and each population, by lower-case name."""
        return {
            made.lower(): name
            for name, kind in self.kinds.items()
            for made in (name, f"{name}_decision", *population_names(name, kind.classes))
        }

    @cached_property
    def _by_sample(self) -> dict[str | None, list[Condition | StoredShape]]:
        """The conditions and shapes that hold for a whole panel are under None."""
        by_sample: dict[str | None, list[Condition | StoredShape]] = {}
        gates: list[Condition | StoredShape] = [*self.conditions, *self.shapes]
        for gate in gates:
            by_sample.setdefault(gate.key, []).append(gate)
        return by_sample

    def has_gates_for(self, key: str) -> bool:
        """Tell whether a sample has labels or gates that hold for it alone."""
        return key in self.labels or key in self._by_sample

    def computed_gates(self, key: str) -> list[ComputedGate]:
        """Return the gates for a sample, whether or not they apply to it."""
        # What is defined for the sample replaces the panel's gate of that name.
        gates = {g.name: g for g in [*self._by_sample.get(None, ()), *self._by_sample.get(key, ())]}
        labelled = {labels.name for labels in self.labels.get(key, ())}
        return [*(g for g in gates.values() if g.name not in labelled), *self.gates.values()]

    def with_definitions(self, changed: Mapping[str, BySample]) -> "Definitions":
        """Return a copy in which these names have only these definitions."""
        labels: dict[str, tuple[Labels, ...]] = {}
        conditions, shapes, gates = [], [], {}
        for name, by_sample in {**self.by_name, **changed}.items():
            for key, definition in by_sample.items():
                if isinstance(definition, Labels):
                    assert key
                    labels[key] = (*labels.get(key, ()), definition)
                elif isinstance(definition, Condition):
                    conditions.append(definition)
                elif isinstance(definition, StoredShape):
                    shapes.append(definition)
                else:
                    gates[name] = definition
        return replace(
            self,
            labels={
                key: tuple(sorted(labels[key], key=lambda x: x.name)) for key in sorted(labels)
            },
            conditions=tuple(conditions),
            shapes=tuple(shapes),
            gates=gates,
        )

    def without_samples(self, keys: Collection[str]) -> "Definitions":
        """Return a copy without what was defined for these samples alone."""
        return replace(
            self,
            labels={key: labels for key, labels in self.labels.items() if key not in keys},
            conditions=tuple(c for c in self.conditions if c.key not in keys),
            shapes=tuple(shape for shape in self.shapes if shape.key not in keys),
        )

    def with_gate(self, name: str, gate: TrainedGate | None) -> "Definitions":
        """Return a copy with this trained gate, or with None without one of that name."""
        gates = {**self.gates, name: gate}
        return replace(self, gates={name: gate for name, gate in gates.items() if gate})

    def without_unused_indexes(self) -> "Definitions":
        """Return a copy in which only populations that exist are indexed."""
        return replace(self, indexed=self.indexed.intersection(self.gate_of))


def load_definitions(db: Db) -> Definitions:
    labels: dict[str, tuple[Labels, ...]] = {}
    for row in records(db, "FROM stored.labels ORDER BY key, name"):
        key = row.pop("key")
        labels[key] = (*labels.get(key, ()), Labels(**_with_tuples(row)))
    gates = records(db, "FROM stored.gates ORDER BY position")
    conditions = records(db, "FROM stored.conditions ORDER BY ALL")
    shapes = records(db, "FROM stored.shapes ORDER BY name, key")
    return Definitions(
        rules=dict(db.execute("SELECT spelling, marker FROM stored.marker_rules").fetchall()),
        labels=labels,
        conditions=tuple(Condition(**row) for row in conditions),
        gates={row["name"]: _trained_gate(row) for row in gates},
        indexed=frozenset(column(db, "SELECT lower(population) FROM stored.indexed_populations")),
        shapes=tuple(map(_shape, shapes)),
    )


def save_definitions(db: Db, old: Definitions, new: Definitions) -> None:
    """Write the parts that differ."""
    keys = {key for key in {*old.labels, *new.labels} if old.labels.get(key) != new.labels.get(key)}
    if keys:
        db.execute(f"DELETE FROM stored.labels WHERE key IN {sql_list(keys)}")
        rows = [
            asdict(row) | {"key": key} for key in sorted(keys) for row in new.labels.get(key, ())
        ]
        insert(db, "stored.labels", rows)
    if old.rules != new.rules:
        rules = [{"spelling": spelling, "marker": marker} for spelling, marker in new.rules.items()]
        _replace(db, "marker_rules", rules)
    if old.conditions != new.conditions:
        _replace(db, "conditions", [asdict(condition) for condition in new.conditions])
    if old.shapes != new.shapes:
        names = [n for n in {*old.kinds, *new.kinds} if old.by_name.get(n) != new.by_name.get(n)]
        db.execute(f"DELETE FROM stored.shapes WHERE name IN {sql_list(names)}")
        insert(db, "stored.shapes", [_shape_row(s) for s in new.shapes if s.name in names])
    if old.gates != new.gates:
        _replace(db, "gates", [_gate_row(*numbered) for numbered in enumerate(new.gates.values())])
    if old.indexed != new.indexed:
        _replace(db, "indexed_populations", [{"population": name} for name in sorted(new.indexed)])


def definition_to_json(definition: Definition) -> tuple[str, str]:
    """Return the kind of a definition, and its JSON."""
    if isinstance(definition, StoredShape):
        return "shape", json.dumps(_shape_row(definition))
    if isinstance(definition, TrainedGate):
        return "gate", json.dumps(_gate_row(0, definition))
    kind = "labels" if isinstance(definition, Labels) else "condition"
    return kind, json.dumps(asdict(definition))


def definition_from_json(kind: str, text: str) -> Definition:
    row = json.loads(text)
    if kind == "shape":
        return _shape(row)
    if kind == "gate":
        return _trained_gate(row)
    return Labels(**_with_tuples(row)) if kind == "labels" else Condition(**row)


def _shape(row: dict[str, Any]) -> StoredShape:
    gate, channels = _parsed_shape(row["gate"], row["channels"])
    return StoredShape(gate, row["key"], row["scale"], row["source"], channels, row["stated_count"])


@lru_cache(4096)  # Many samples have the same gate.
def _parsed_shape(gate: str, channels: str) -> tuple[ShapeGate, tuple[ChannelNames, ...]]:
    names = tuple(ChannelNames(*channel) for channel in json.loads(channels))
    return gate_from_json(json.loads(gate)), names


def _shape_row(shape: StoredShape) -> dict[str, Any]:
    as_json = {"gate": json.dumps(to_json(shape.gate)), "channels": json.dumps(shape.channels)}
    return {"name": shape.name, **vars(shape), **as_json}


def _trained_gate(row: dict[str, Any]) -> TrainedGate:
    spec = row["course"] and TrainingSpec(**_with_tuples(json.loads(row["course"])))
    model = Model.from_json(row["model"])
    return TrainedGate(row["name"], row["version"], model, spec, row["inputs"])


def _replace(db: Db, table: str, rows: list[dict[str, Any]]) -> None:
    db.execute(f"DELETE FROM stored.{table}")
    insert(db, f"stored.{table}", rows)


def _gate_row(position: int, gate: TrainedGate) -> dict[str, Any]:
    return {
        "name": gate.name,
        "position": position,
        "version": gate.version,
        "inputs": gate.inputs,
        "model": gate.model.to_json(),
        "course": gate.training and json.dumps(asdict(gate.training)),
        "n_vectors": gate.model.gate.machine.n_vectors,
    }


def _with_tuples(row: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in row.items()}
