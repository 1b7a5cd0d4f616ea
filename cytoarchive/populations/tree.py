"""List the tree of gates, give back one gate's definition, and export gates."""

from pathlib import Path
from typing import Any

from cytoarchive.errors import InputError, listed, one_of, reading, spelled
from cytoarchive.formats.gating_ml_writer import write_gating_ml
from cytoarchive.methods.gates.serialization import to_json
from cytoarchive.populations.apply import source_of
from cytoarchive.populations.defining import select_the_same
from cytoarchive.populations.dependencies import applicable_gates, holds_for_panel, with_needs
from cytoarchive.populations.editing import ANY_GATE
from cytoarchive.populations.shapes import channels_of
from cytoarchive.preprocess.archived import load_archived
from cytoarchive.preprocess.sample import preprocess
from cytoarchive.store.definitions import (
    Condition,
    Definition,
    Definitions,
    Labels,
    StoredShape,
    TrainedGate,
    load_definitions,
)
from cytoarchive.store.derived import SampleState, load_states
from cytoarchive.store.query import table
from cytoarchive.store.selection import Selection
from cytoarchive.store.store import Store

KINDS = {Condition: "a condition", Labels: "labels", TrainedGate: "a trained gate"}


def tree_rows(store: Store) -> list[dict[str, Any]]:
    """Return the rows of `gate_tree` with their `depth`, each gate followed by its children."""
    rows = table(store, "FROM gate_tree ORDER BY lower(name)").to_pylist()
    with store.reading() as db:
        gate_of = load_definitions(db).gate_of
    children: dict[str | None, list[dict[str, Any]]] = {}
    for row in rows:
        children.setdefault(gate_of.get((row["parent"] or "").lower()), []).append(row)
    ordered: dict[str, dict[str, Any]] = {}
    # Samples may disagree about which gate is the parent, so a gate may be under no root.
    waiting = [(row, 0) for row in reversed([*children.get(None, []), *rows])]
    while waiting:
        row, depth = waiting.pop()
        if row["name"] not in ordered:
            ordered[row["name"]] = row | {"depth": depth}
            waiting += [(child, depth + 1) for child in reversed(children.get(row["name"], []))]
    return list(ordered.values())


def history_rows(store: Store, name: str | None) -> list[dict[str, Any]]:
    rows = table(store, "FROM gate_history ORDER BY lower(name), version").to_pylist()
    if name is None:
        return rows
    with store.reading() as db:
        name = one_of(ANY_GATE, name, {*load_definitions(db).kinds, *(r["name"] for r in rows)})
    return [row for row in rows if row["name"] == name]


def describe(store: Store, name: str, sample: str | None) -> dict[str, Any]:
    """Return a gate's definition for its panel, or for one sample, as JSON values."""
    key = _key_of(store, sample)
    with store.reading() as db:
        definitions = load_definitions(db)
    by_sample = definitions.by_name[name := one_of(ANY_GATE, name, definitions.kinds)]
    gate = by_sample.get(key, by_sample.get(None)) if key else _common(definitions, name)
    if gate is None:
        if sample:
            raise InputError(f"{sample} has no gate {name}")
        raise InputError(f"{name} differs between samples; say which with --sample")
    described: dict[str, Any] = {"name": name, "parent": gate.parent}
    if isinstance(gate, Labels):
        return described | {"source": gate.source, "classes": gate.classes}
    described |= {"source": source_of(gate), "scale": gate.scale}
    if isinstance(gate, Condition):
        return described | {"condition": gate.text, "scaled": gate.scaled}
    if isinstance(gate, TrainedGate):
        return described | {"channels": gate.model.channels, "classes": gate.model.classes}
    return described | {
        "display_name": gate.gate.name,
        "outside": gate.gate.outside,
        "shape": to_json(gate.gate.shape),
    }


def export(store: Store, name: str | None, path: Path, sample: str | None) -> list[str]:
    """Write a trained gate as JSON, or shapes as Gating-ML. Returns what is left out, and why."""
    key = _key_of(store, sample)
    with store.reading() as db:
        definitions, states = load_definitions(db), load_states(db, key and [key])
    if path.suffix.lower() == ".xml":
        name = name and one_of(ANY_GATE, name, definitions.kinds)
        return _export_tree(store, definitions, states, name, path, for_panel=key is None)
    gate = definitions.gates.get(spelled(name or "", definitions.gates))
    if name and not gate:
        one_of("gate", name, definitions.kinds)
    with reading(path):
        if not gate or path.suffix.lower() != ".json":
            raise InputError("a trained gate is written as .json, and other gates as .xml")
        path.write_text(gate.model.to_json(), encoding="utf-8")
    store.record("export gate", gate.name, str(gate.version))
    return []


def _export_tree(
    store: Store,
    definitions: Definitions,
    states: dict[str, SampleState],
    name: str | None,
    path: Path,
    *,
    for_panel: bool,
) -> list[str]:
    """The sample that has the most gates gives the detectors and the ranges."""
    trees = {key: applicable_gates(definitions, key, s.layout) for key, s in states.items()}
    having = [key for key, gates in trees.items() if gates and name in (None, *gates)]
    if not having:
        raise InputError(f"no sample has {name or 'any gate'}, so there is nothing to write")
    key = max(having, key=lambda key: len(trees[key]))
    wanted = set(definitions.kinds if for_panel else trees[key])
    if name:
        below = [other for other in trees[key] if name in with_needs(trees[key], [other])]
        wanted = with_needs(trees[key], below)
    shapes, notes = [], []
    for other in sorted(wanted):
        gate = None
        if other in trees[key]:
            gate = trees[key][other].definition
            if for_panel and not _is_of_another_panel(definitions, other, states[key]):
                gate = _common(definitions, other)
        if isinstance(gate, StoredShape):
            shapes.append(gate.gate)
            adjusted = (g for g in definitions.by_name[other].values() if _differs(g, gate))
            if for_panel and any(adjusted):
                notes.append(f"the adjustments of '{other}' are left out; --sample writes them")
        elif gate:
            notes.append(f"'{other}' is left out: Gating-ML cannot hold {KINDS[type(gate)]}")
        elif other not in trees[key]:
            notes.append(f"'{other}' is left out: it is for other samples; give one with --sample")
        else:
            notes.append(f"'{other}' is left out: it differs between samples; give --sample")
    with store.reading() as db:
        [archived] = load_archived(db, [key])
    sample = preprocess(archived.scan(store.folder), archived.options, definitions.rules)
    written = write_gating_ml(shapes, channels_of(sample))
    notes += [f"'{gate.name}' is left out: {gate.reason}" for gate in written.skipped]
    with reading(path):
        if not written.ids:
            raise InputError(f"no gate can be written; {listed(notes, most=3)}")
        path.write_bytes(written.xml)
    store.record("export gate", name or "all gates", "Gating-ML")
    return notes


def _key_of(store: Store, sample: str | None) -> str | None:
    return None if sample is None else Selection([sample]).keys(store)[0]


def _common(definitions: Definitions, name: str) -> Definition | None:
    """Return the gate for the panel, or else the one that all its samples have, if they agree."""
    by_sample = definitions.by_name[name]
    if None in by_sample:
        return by_sample[None]
    first, *others = by_sample.values()
    return None if any(_differs(first, other) for other in others) else first


def _is_of_another_panel(definitions: Definitions, name: str, sample: SampleState) -> bool:
    """A sample's gate may share its name with a gate for a panel that the sample is not of."""
    gate = definitions.by_name[name].get(None)
    return isinstance(gate, StoredShape) and not holds_for_panel(gate, sample.layout)


def _differs(first: Definition, second: Definition) -> bool:
    if isinstance(first, Labels) and isinstance(second, Labels):
        return False
    return not select_the_same(first, second)
