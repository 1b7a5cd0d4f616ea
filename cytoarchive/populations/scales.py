"""Which scale a gate was made for, and why it has no result in a sample on another."""

from collections.abc import Collection

from cytoarchive.methods.cytometry.cleanup import POPULATIONS as CLEANUP_RULES
from cytoarchive.methods.cytometry.detectors import parse_detector
from cytoarchive.methods.cytometry.transforms import holds_on
from cytoarchive.populations.condition_syntax import columns_in
from cytoarchive.populations.shapes import drawn_columns, missing_detectors
from cytoarchive.preprocess.numbers import other_scale_reason
from cytoarchive.store.definitions import (
    ComputedGate,
    Condition,
    Definitions,
    StoredShape,
    TrainedGate,
)
from cytoarchive.store.derived import SampleLayout


def suits_scale(gate: ComputedGate, layout: SampleLayout) -> bool:
    """A condition that reads no measured value, as on time or populations, suits every scale."""
    if isinstance(gate, StoredShape):
        return holds_on(gate.scale, layout.scale) or not gate.gate.dimensions
    return holds_on(gate.scale, layout.scale) or not any(
        channel.column.lower() in names_read_by(gate)
        or (channel.marker or "").lower() in names_read_by(gate)
        for channel in layout.channels
        if channel.marker or parse_detector(channel.detector).kind not in ("time", "bookkeeping")
    )


def withheld_gates(
    definitions: Definitions, key: str, layout: SampleLayout, applied: Collection[str]
) -> list[tuple[ComputedGate, str]]:
    """Return the gates that a sample has the channels for but not the scale, each with the reason.

    A gate that needs such a gate is withheld too, and so is a trained gate that lacks only its
    parent. `applied` names the gates that do apply.
    """
    known = {"event", *CLEANUP_RULES, *definitions.gate_of}
    known |= {name.lower() for c in layout.channels for name in (c.column, c.marker) if name}
    waiting = [
        gate
        for gate in definitions.computed_gates(key)
        if gate.name not in applied
        and names_read_by(gate) <= known
        and (layout.is_specimen or not isinstance(gate, TrainedGate))
        and not (isinstance(gate, StoredShape) and missing_detectors(gate, layout))
    ]
    reasons = {
        gate.name: other_scale_reason(f"{gate.name} was made", gate.scale, layout.scale)
        for gate in waiting
        if not suits_scale(gate, layout)
    }
    for _ in waiting:  # Each round reaches the gates one step further from the cause.
        for gate in waiting:
            needs = (definitions.gate_of.get(name) for name in sorted(names_read_by(gate)))
            if reason := next((reasons[name] for name in needs if name in reasons), None):
                reasons.setdefault(gate.name, reason)
    for gate in waiting:
        if isinstance(gate, TrainedGate):  # It has the channels and the scale.
            reasons.setdefault(
                gate.name, f"{gate.name} needs {gate.parent}, which the sample lacks"
            )
    return [(gate, reasons[gate.name]) for gate in waiting if gate.name in reasons]


def names_read_by(gate: ComputedGate) -> frozenset[str]:
    """Return the channels and populations that a gate reads, in lower case."""
    parent = {gate.parent.lower()} if gate.parent else set()
    if isinstance(gate, Condition):
        return columns_in(gate.text) | parent
    if isinstance(gate, StoredShape):
        return frozenset(map(str.lower, (*gate.gate.needs, *drawn_columns(gate))))
    if learned := gate.model.learned_parent:  # With it, the sample does not need the parent.
        return frozenset(map(str.lower, gate.model.channels + learned.channels))
    return frozenset(map(str.lower, gate.model.channels)) | parent
