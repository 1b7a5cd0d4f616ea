"""Edit, rename, drop and restore gates. Their children follow."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from cytoarchive.errors import InputError, listed, one_of
from cytoarchive.methods.cytometry.cleanup import POPULATIONS as CLEANUP_RULES
from cytoarchive.methods.cytometry.membership import population_names
from cytoarchive.methods.gates.sample_channels import MissingChannelError
from cytoarchive.methods.gates.serialization import shape_from_json
from cytoarchive.populations.condition_syntax import with_columns_renamed
from cytoarchive.populations.defining import check_applies, checked_condition
from cytoarchive.populations.dependencies import (
    applicable_gates,
    check_others_still_apply,
    columns_needed,
)
from cytoarchive.populations.shapes import detectors_used, on_detectors
from cytoarchive.store.change import Change
from cytoarchive.store.definitions import (
    BySample,
    Condition,
    Definition,
    Definitions,
    Labels,
    StoredShape,
    TrainedGate,
    load_definitions,
)
from cytoarchive.store.derived import SampleLayout, load_states
from cytoarchive.store.edit import Edit
from cytoarchive.store.gate_versions import load_version, load_versions, next_version
from cytoarchive.store.namespace import check_populations
from cytoarchive.store.populations import existing_population
from cytoarchive.store.selection import Selection
from cytoarchive.store.sql import Db
from cytoarchive.store.store import Store

ANY_GATE = "gate, labels or condition"


@dataclass(frozen=True)
class GateChanges:
    """What is None stays as it is. An empty parent means all events."""

    shape: Mapping[str, Any] | None = None
    condition: str | None = None
    parent: str | None = None


def edit(store: Store, change: Change, name: str, changes: GateChanges, which: Selection) -> Edit:
    """Change a gate in some samples, or else for its panel. Adjusted samples keep their shape."""
    if changes == GateChanges():
        raise InputError("say what to change: the shape, the condition or the parent")
    if changes.condition is not None:
        changes = replace(changes, condition=checked_condition(store, changes.condition))
    selected = None if which.everything else which.keys(store)
    with store.reading() as db:
        before, states = load_definitions(db), load_states(db)
        if changes.parent:
            changes = replace(changes, parent=existing_population(db, changes.parent))
    old = before.by_name[name := one_of(ANY_GATE, name, before.kinds)]
    keys: list[str | None] = list(old if selected is None else selected)
    new, adjusted = dict(old), []
    for key in keys:
        if (current := old.get(key, old.get(None))) is None:
            raise InputError(f"{states[key or ''].sample_id} has no gate {name}")
        wanted = changes
        if key and selected is None and None in old and _content(current) != _content(old[None]):
            wanted = GateChanges(parent=changes.parent)
            adjusted.append(states[key].sample_id)
        having = (k for k, s in states.items() if name in applicable_gates(before, k, s.layout))
        if not (example := key or next(having, None)):
            raise InputError(f"no sample has {name}; add one that has its channels first")
        new[key] = _edited(current, wanted, key, states[example].layout)
    after = before.with_definitions({name: new})
    check_applies(after, name, states, keys)
    check_others_still_apply(before, after, states, name)
    for key in keys:
        change.log("edit gate", key=key, field=name)
    if adjusted and changes != GateChanges(parent=changes.parent):
        return Edit(after, warnings=[f"{listed(adjusted)}: the adjusted {name} is kept"])
    return Edit(after)


def rename(store: Store, change: Change, name: str, new_name: str) -> Edit:
    with store.reading() as db:
        before, states = load_definitions(db), load_states(db)
        name = one_of(ANY_GATE, name, before.kinds)
        others = {other: kind for other, kind in before.kinds.items() if other != name}
        if new_name.lower() in map(str.lower, others):
            raise InputError(f"there is a gate '{new_name}' already; rename or drop that first")
        check_populations(db, others, new_name, before.kinds[name])
        if new_name == name:
            return Edit()
        names = _renamed_columns(name, new_name, before.kinds[name].classes)
        changed: dict[str, BySample] = {name: {}}
        for other, old in before.by_name.items():
            new = {key: _renamed(definition, names) for key, definition in old.items()}
            is_child = any(columns_needed(gate) & names.keys() for gate in old.values())
            if other == name or is_child or new != old:
                version = next_version(db, before, other)
                if other == name:
                    version += next_version(db, before, new_name) - 1
                changed[names.get(other.lower(), other)] = _numbered(new, version)
    indexed = frozenset(names.get(population, population).lower() for population in before.indexed)
    after = replace(before.with_definitions(changed), indexed=indexed)
    check_others_still_apply(before, after, states, name)
    change.log("rename gate", field=new_name, old=name, new=new_name)
    return Edit(after, renamed={new_name: name})


def drop(store: Store, change: Change, name: str, which: Selection) -> Edit:
    """Delete a gate, or what some samples have of it. Shapes that are left without it go too."""
    keys = None if which.everything else set(which.keys(store))
    with store.reading() as db:
        before, states = load_definitions(db), load_states(db)
    old = before.by_name[name := one_of(ANY_GATE, name, before.kinds)]
    if keys is not None and not keys & old.keys():
        raise InputError(f"no selected sample has an adjustment or labels for {name}")
    changed = {name: _without(old, keys)}
    gone = [] if None in changed[name] else [name]
    for parent in gone:  # The list grows with each generation.
        classes = before.kinds[parent].classes
        populations = set(map(str.lower, population_names(parent, classes)))
        for other, definitions in before.by_name.items():
            children = {
                key: gate
                for key, gate in changed.get(other, definitions).items()
                if (keys is None or key in keys) and _is_child(gate, populations)
            }
            if not all(isinstance(gate, StoredShape) for gate in children.values()):
                raise InputError(f"{parent} is the parent of {other}; drop that first")
            if children:
                remaining = changed.get(other, definitions).items()
                changed[other] = {key: gate for key, gate in remaining if key not in children}
                gone.append(other)
    after = before.with_definitions(changed)
    check_others_still_apply(before, after, states, *changed)
    for dropped in changed:
        for key in [None] if keys is None else sorted(keys):
            change.log("drop", key=key, field=dropped)
    if with_it := list(changed)[1:]:
        return Edit(after, warnings=[f"its children are dropped too: {listed(with_it)}"])
    return Edit(after)


def restore(store: Store, change: Change, name: str, version: int | None) -> Edit:
    """Make an earlier version the next one. A dropped gate brings back those dropped with it."""
    with store.reading() as db:
        before, states, log = load_definitions(db), load_states(db), load_versions(db)
        name = one_of("gate with earlier versions", name, {entry.name for entry in log})
        latest = {entry.name: entry for entry in log}
        names = [name]
        if latest[name].action == "drop":
            position = latest[name].position
            names = [n for n, e in latest.items() if (e.action, e.position) == ("drop", position)]
        changed = {n: _earlier(db, before, n, version if n == name else None) for n in names}
        after = before.with_definitions(changed)
        for restored in names:
            others = {other: kind for other, kind in before.kinds.items() if other != restored}
            if restored.lower() in map(str.lower, others):
                raise InputError(f"there is a gate '{restored}' already; rename that first")
            check_populations(db, others, restored, after.kinds[restored], is_imported=True)
    for restored, definitions in changed.items():
        for gate in definitions.values():
            for needed in gate.gate.needs if isinstance(gate, StoredShape) else [gate.parent]:
                if needed and needed.lower() not in {*after.gate_of, *CLEANUP_RULES}:
                    raise InputError(f"{restored} needs {needed}; restore that first")
        check_applies(after, restored, states, list(definitions))
        change.log("restore gate", field=restored)
    check_others_still_apply(before, after, states, *names)
    return Edit(after)


def _earlier(db: Db, current: Definitions, name: str, version: int | None) -> BySample:
    """Return a version of a gate, by default the one before the latest, with today's names."""
    log = load_versions(db)
    of_gate = [entry for entry in log if entry.name == name]
    usable = {entry.version: entry for entry in of_gate if entry.action != "drop"}
    if version is None:
        version = max(usable.keys() - {of_gate[-1].version}, default=None)
        if version is None:
            raise InputError(f"{name} has no earlier version")
    if version not in usable:
        raise InputError(f"{name} has no version {version}; it has {listed(usable)}")
    definitions = load_version(db, name, version)
    for entry in log:
        if entry.former_name and entry.position > usable[version].position:
            kind = current.kinds.get(entry.name)
            names = _renamed_columns(entry.former_name, entry.name, kind.classes if kind else None)
            definitions = {key: _renamed(gate, names) for key, gate in definitions.items()}
    for key, gate in definitions.items():
        if isinstance(gate, Labels) and gate != current.by_name.get(name, {}).get(key):
            raise InputError(f"earlier labels are not kept; import the file of {name} again")
    return _numbered(definitions, next_version(db, current, name))


def _edited(
    gate: Definition, changes: GateChanges, key: str | None, layout: SampleLayout
) -> Definition:
    parent = gate.parent if changes.parent is None else changes.parent or None
    if isinstance(gate, Condition) and changes.shape is None:
        return replace(gate, text=changes.condition or gate.text, parent=parent, key=key)
    if isinstance(gate, StoredShape) and changes.condition is None:
        shape = gate.gate.shape if changes.shape is None else shape_from_json(changes.shape)
        try:
            new = on_detectors(replace(gate.gate, shape=shape, parent=parent), layout)
        except MissingChannelError as error:
            raise InputError(f"{gate.name}: {error}") from None
        channels = () if key else (*gate.channels, *detectors_used([new], layout))
        return replace(
            gate,
            gate=new,
            key=key,
            channels=tuple(dict.fromkeys(channels)),
            stated_count=gate.stated_count if new == gate.gate else None,
        )
    ways = {
        Condition: "is a condition, and has no shape",
        StoredShape: "is a shape, and has no condition",
        Labels: "is labels; import them again to change them",
        TrainedGate: "is a trained gate; train it again to change it",
    }
    raise InputError(f"{gate.name} {ways[type(gate)]}")


def _content(gate: Definition) -> object:
    if isinstance(gate, StoredShape):
        return gate.gate.shape
    return gate.text if isinstance(gate, Condition) else gate


def _is_child(gate: Definition, populations: set[str]) -> bool:
    if isinstance(gate, StoredShape):
        return bool(columns_needed(gate) & populations)
    return (gate.parent or "").lower() in populations


def _without(definitions: BySample, keys: set[str] | None) -> BySample:
    return {key: gate for key, gate in definitions.items() if keys is not None and key not in keys}


def _numbered(definitions: BySample, version: int) -> BySample:
    """Only a trained gate holds its version's number."""
    return {
        key: replace(gate, version=version) if isinstance(gate, TrainedGate) else gate
        for key, gate in definitions.items()
    }


def _renamed_columns(old: str, new: str, classes: tuple[str, ...] | None) -> dict[str, str]:
    """Return the new names of a gate's columns and populations, by the old ones in lower case."""
    before, after = ([n, f"{n}_decision", *population_names(n, classes)] for n in (old, new))
    return dict(zip(map(str.lower, before), after, strict=True))


def _renamed(gate: Definition, names: Mapping[str, str]) -> Definition:
    def new(name: str) -> str:
        return names.get(name.lower(), name)

    name, parent = new(gate.name), gate.parent and new(gate.parent)
    if isinstance(gate, StoredShape):
        renamed = gate.gate.with_ids({old: new(old) for old in (gate.name, *gate.gate.needs)})
        return replace(gate, gate=renamed if name == gate.name else replace(renamed, name=name))
    if isinstance(gate, Condition):
        return replace(gate, name=name, parent=parent, text=with_columns_renamed(gate.text, names))
    if isinstance(gate, Labels):
        return replace(gate, name=name, parent=parent)
    spec = gate.training
    if spec:
        spec = replace(spec, labels=new(spec.labels), parent=spec.parent and new(spec.parent))
    return replace(gate, name=name, model=replace(gate.model, parent=parent), training=spec)
