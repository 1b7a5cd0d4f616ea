"""Which gates apply to a sample, and which other gates each of them needs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from cytoarchive.errors import InputError, listed
from cytoarchive.methods.cytometry.cleanup import POPULATIONS as CLEANUP_RULES
from cytoarchive.methods.cytometry.membership import population_names
from cytoarchive.populations.condition_syntax import columns_in
from cytoarchive.populations.scales import suits_scale
from cytoarchive.populations.shapes import drawn_columns, missing_detectors
from cytoarchive.preprocess.sample import PreprocessedSample
from cytoarchive.store.definitions import (
    ComputedGate,
    Condition,
    Definition,
    Definitions,
    StoredShape,
    TrainedGate,
)
from cytoarchive.store.derived import ChannelNames, SampleLayout, SampleState


@dataclass(frozen=True)
class ApplicableGate:
    definition: Definition
    classes: tuple[str, ...] | None
    needs: frozenset[str]  # the gates that it reads, as its parent or in its condition


def layout_of(sample: PreprocessedSample, cleanup_rules: Iterable[str]) -> SampleLayout:
    """The layout of a specimen that is not in the catalog yet."""
    channels = tuple(
        ChannelNames(channel.name, channel.label or "", name.column, name.compared_as)
        for channel, name in zip(sample.channels, sample.naming.names, strict=True)
    )
    return SampleLayout(channels, sample.scale, True, frozenset(cleanup_rules))


def applicable_gates(
    definitions: Definitions, key: str, layout: SampleLayout
) -> dict[str, ApplicableGate]:
    """The sample's gates by name, each after the gates whose populations select its events."""
    columns = {"event", *(channel.column.lower() for channel in layout.channels)}
    markers = {channel.marker.lower() for channel in layout.channels if channel.marker}
    channels = columns | markers
    waiting = definitions.computed_gates(key)
    suitable_shapes = {
        gate.name.lower()
        for gate in waiting
        if isinstance(gate, StoredShape) and holds_for_panel(gate, layout)
    }
    # Where an imported gate replaces a cleanup rule, the gates that read it wait for that gate.
    populations = set(layout.cleanup_rules - suitable_shapes)
    columns |= populations
    gates: dict[str, ApplicableGate] = {}

    def applies(gate: ComputedGate) -> bool:
        if gate.parent and gate.parent.lower() not in populations:
            return False
        if isinstance(gate, Condition):
            return columns_in(gate.text) <= columns and suits_scale(gate, layout)
        if isinstance(gate, StoredShape):
            return gate.name.lower() in suitable_shapes and columns_needed(gate) <= populations
        return suits(gate, gate.model.channels)

    def can_find_parent(gate: ComputedGate) -> bool:
        if isinstance(gate, TrainedGate) and (parent := gate.model.learned_parent):
            return suits(gate, gate.model.channels + parent.channels)
        return False

    def suits(gate: TrainedGate, used: Iterable[str]) -> bool:
        has_channels = {name.lower() for name in used} <= channels
        return layout.is_specimen and has_channels and suits_scale(gate, layout)

    def add(gate: Definition) -> None:
        needs = {definitions.gate_of.get(name) for name in columns_needed(gate)} & available
        classes = definitions.kinds[gate.name].classes
        gates[gate.name] = ApplicableGate(gate, classes, frozenset(filter(None, needs)))
        available.add(gate.name)
        populations.update(name.lower() for name in population_names(gate.name, classes))
        columns.add(gate.name.lower())
        if isinstance(gate, TrainedGate):
            columns.add(f"{gate.name.lower()}_decision")

    imported = definitions.labels.get(key, ())
    available: set[str | None] = {labels.name for labels in imported}
    for labels in imported:
        add(labels)
    # A learned parent is the last choice, since another gate may yet make the real one.
    while ready := [*filter(applies, waiting)] or [*filter(can_find_parent, waiting)][:1]:
        for gate in ready:
            add(gate)
        waiting = [gate for gate in waiting if gate.name not in gates]
    for labels in imported:
        if labels.parent:  # It may be one of the gates that came after them.
            add(labels)
    return gates


def holds_for_panel(shape: StoredShape, layout: SampleLayout) -> bool:
    """Tell whether a sample has a shape's detectors, markers and scale."""
    columns = {"event", *(channel.column.lower() for channel in layout.channels)}
    return (
        not missing_detectors(shape, layout)
        and set(map(str.lower, drawn_columns(shape))) <= columns
        and suits_scale(shape, layout)
    )


def columns_needed(gate: Definition) -> set[str]:
    """Return the populations that a gate reads, and all columns of a condition, in lower case."""
    if isinstance(gate, StoredShape):
        return set(map(str.lower, gate.gate.needs))
    parent = {gate.parent.lower()} if gate.parent else set()
    return parent | columns_in(gate.text) if isinstance(gate, Condition) else parent


def is_made_for_new_samples(definitions: Definitions, population: str) -> bool:
    """Return False if a population rests on labels, or on a gate for chosen samples only."""
    gates = {gate.name: gate for gate in definitions.computed_gates(key="")}

    def is_made(column: str, visited: frozenset[str]) -> bool:
        if (name := definitions.gate_of.get(column.lower())) is None:
            return True  # It is a channel or a cleanup rule.
        if (gate := gates.get(name)) is None or name in visited:
            return False
        if isinstance(gate, TrainedGate) and gate.model.learned_parent:
            return True
        return all(is_made(other, visited | {name}) for other in columns_needed(gate))

    return is_made(population, frozenset())


def check_others_still_apply(
    before: Definitions, after: Definitions, states: Mapping[str, SampleState], *changed: str
) -> None:
    """Refuse a change to some gates that would take another gate away from some sample."""
    lost, seen = set[str](), set[SampleLayout]()
    for key, state in states.items():
        if not any(d.has_gates_for(key) for d in (before, after)):
            if state.layout in seen:
                continue
            seen.add(state.layout)
        # A cleanup rule that labels have replaced comes back when they are dropped.
        rules = state.layout.cleanup_rules | (set(map(str.lower, changed)) & set(CLEANUP_RULES))
        remaining = applicable_gates(after, key, replace(state.layout, cleanup_rules=rules))
        lost |= applicable_gates(before, key, state.layout).keys() - remaining.keys()
    if others := sorted(lost - set(changed)):
        raise InputError(f"{listed(others)} would no longer apply; drop or change that first")


def with_needs(gates: dict[str, ApplicableGate], names: Iterable[str]) -> set[str]:
    """Those of the names that are gates, and all the gates that they need in turn."""
    found, waiting = set(), [name for name in names if name in gates]
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += gates[name].needs
    return found
