"""What users have taught the archive: marker rules, labels, conditions and trained gates."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

from cytoarchive.methods.svm.model import Model
from cytoarchive.store.sql import Db, insert, records, sql_list


@dataclass(frozen=True)
class Labels:
    """One imported population or labelling of one sample."""

    name: str
    file: str  # a code for each event, as in Membership
    classes: tuple[str, ...] | None
    parent: str | None
    source: str  # `labels file`, `Gating-ML` or `FlowJo`
    origin: str  # the SHA-256 of the file that it came from
    stated_count: int | None = None  # FlowJo's own


@dataclass(frozen=True)
class Condition:
    name: str
    text: str
    scaled: bool
    parent: str | None
    key: str | None  # None: every sample that has its columns


@dataclass(frozen=True)
class TrainingSpec:
    """How a gate was trained, so that it can be trained again."""

    labels: str
    parent: str | None
    channels: tuple[str, ...] | None  # None: those that the samples share
    gammas: tuple[float, ...] | None
    costs: tuple[float, ...] | None
    keys: tuple[str, ...]


@dataclass(frozen=True)
class TrainedGate:
    name: str
    version: int
    model: Model
    course: TrainingSpec | None  # None if it was imported
    inputs: str | None = None  # a digest of the events that it was trained on


@dataclass(frozen=True)
class Definitions:
    rules: Mapping[str, str] = field(default_factory=dict)
    labels: Mapping[str, tuple[Labels, ...]] = field(default_factory=dict)  # by sample
    conditions: tuple[Condition, ...] = ()
    gates: Mapping[str, TrainedGate] = field(default_factory=dict)  # in the order they were made

    @cached_property
    def kinds(self) -> dict[str, tuple[str, tuple[str, ...] | None]]:
        """For each column of populations, what makes it, and its classes."""
        kinds: dict[str, tuple[str, tuple[str, ...] | None]] = {}
        for labels in (labels for own in self.labels.values() for labels in own):
            before = kinds.get(labels.name, ("", None))[1] or ()
            classes = labels.classes and tuple(dict.fromkeys(before + labels.classes))
            kinds[labels.name] = "labels", classes
        kinds |= {condition.name: ("condition", None) for condition in self.conditions}
        return kinds | {name: ("gate", gate.model.classes) for name, gate in self.gates.items()}


def load_definitions(db: Db) -> Definitions:
    labels: dict[str, tuple[Labels, ...]] = {}
    for row in records(db, "FROM stored.labels ORDER BY key, name"):
        key = row.pop("key")
        labels[key] = (*labels.get(key, ()), Labels(**_with_tuples(row)))
    gates = {}
    for row in records(db, "FROM stored.gates ORDER BY position"):
        course = row["course"] and TrainingSpec(**_with_tuples(json.loads(row["course"])))
        model = Model.from_json(row["model"])
        gates[row["name"]] = TrainedGate(row["name"], row["version"], model, course, row["inputs"])
    return Definitions(
        dict(db.execute("SELECT spelling, marker FROM stored.marker_rules").fetchall()),
        labels,
        tuple(Condition(**row) for row in records(db, "FROM stored.conditions ORDER BY ALL")),
        gates,
    )


def save_definitions(db: Db, old: Definitions, new: Definitions) -> None:
    keys = {key for key in {*old.labels, *new.labels} if old.labels.get(key) != new.labels.get(key)}
    db.execute(f"""
        DELETE FROM stored.labels WHERE key IN {sql_list(keys)};
        DELETE FROM stored.marker_rules; DELETE FROM stored.conditions; DELETE FROM stored.gates
    """)
    labels = [asdict(own) | {"key": key} for key in sorted(keys) for own in new.labels.get(key, ())]
    insert(db, "stored.labels", labels)
    insert(db, "stored.marker_rules", [{"spelling": s, "marker": m} for s, m in new.rules.items()])
    insert(db, "stored.conditions", [asdict(condition) for condition in new.conditions])
    insert(db, "stored.gates", [_gate_row(*pair) for pair in enumerate(new.gates.values())])


def _gate_row(position: int, gate: TrainedGate) -> dict[str, Any]:
    course = gate.course and json.dumps(asdict(gate.course))
    row = {"name": gate.name, "position": position, "version": gate.version, "inputs": gate.inputs}
    return row | {
        "model": gate.model.to_json(),
        "course": course,
        "n_vectors": gate.model.gate.machine.n_vectors,
    }


def _with_tuples(row: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in row.items()}
