"""What users have defined in the archive: marker rules, labels, conditions and trained gates."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

from cytoarchive.methods.cytometry.membership import population_names
from cytoarchive.methods.cytometry.transforms import LINEAR
from cytoarchive.methods.svm.model import Model
from cytoarchive.store.sql import Db, column, insert, records, sql_list


@dataclass(frozen=True)
class Labels:
    """One imported population or labelling of one sample."""

    name: str
    file: str  # It has a code for each event, as in Membership.
    classes: tuple[str, ...] | None
    parent: str | None
    source: str  # `labels file`, `Gating-ML` or `FlowJo`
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


class GateKind(NamedTuple):
    made_by: Literal["labels", "condition", "gate"]
    classes: tuple[str, ...] | None  # None: each event is in or out.


@dataclass(frozen=True)
class Definitions:
    rules: Mapping[str, str] = field(default_factory=dict)  # markers, by label or detector
    labels: Mapping[str, tuple[Labels, ...]] = field(default_factory=dict)  # by sample
    conditions: tuple[Condition, ...] = ()
    gates: Mapping[str, TrainedGate] = field(default_factory=dict)  # in the order they were made
    indexed: frozenset[str] = frozenset()  # the populations that have an index, in lower case

    @cached_property
    def kinds(self) -> dict[str, GateKind]:
        """Every gate by its name. A labelling has the classes of all its samples."""
        kinds: dict[str, GateKind] = {}
        for of_sample in self.labels.values():
            for labels in of_sample:
                earlier = (labels.name in kinds and kinds[labels.name].classes) or ()
                classes = labels.classes and tuple(dict.fromkeys(earlier + labels.classes))
                kinds[labels.name] = GateKind("labels", classes)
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
    def conditions_by_sample(self) -> dict[str | None, list[Condition]]:
        """The conditions that hold for every sample are under None."""
        by_sample: dict[str | None, list[Condition]] = {}
        for condition in self.conditions:
            by_sample.setdefault(condition.key, []).append(condition)
        return by_sample

    def has_gates_for(self, key: str) -> bool:
        """Tell whether a sample has labels or conditions that hold for it alone."""
        return key in self.labels or key in self.conditions_by_sample

    def computed_gates(self, key: str) -> list[Condition | TrainedGate]:
        """Return the conditions and trained gates for a sample, whether or not they apply to it."""
        # A condition for the sample replaces the one of that name that holds for all.
        by_sample = self.conditions_by_sample
        conditions = {c.name: c for c in [*by_sample.get(None, ()), *by_sample.get(key, ())]}
        return [*conditions.values(), *self.gates.values()]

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
    gates = {}
    for row in records(db, "FROM stored.gates ORDER BY position"):
        spec = row["course"] and TrainingSpec(**_with_tuples(json.loads(row["course"])))
        model = Model.from_json(row["model"])
        gates[row["name"]] = TrainedGate(row["name"], row["version"], model, spec, row["inputs"])
    conditions = records(db, "FROM stored.conditions ORDER BY ALL")
    return Definitions(
        rules=dict(db.execute("SELECT spelling, marker FROM stored.marker_rules").fetchall()),
        labels=labels,
        conditions=tuple(Condition(**row) for row in conditions),
        gates=gates,
        indexed=frozenset(column(db, "SELECT lower(population) FROM stored.indexed_populations")),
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
    if old.gates != new.gates:
        _replace(db, "gates", [_gate_row(*numbered) for numbered in enumerate(new.gates.values())])
    if old.indexed != new.indexed:
        _replace(db, "indexed_populations", [{"population": name} for name in sorted(new.indexed)])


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
