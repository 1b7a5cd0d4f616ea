"""Say why a gate has no result in some samples."""

from cytoarchive.errors import listed, one_of
from cytoarchive.methods.cytometry.membership import population_names
from cytoarchive.populations.dependencies import applicable_gates
from cytoarchive.populations.scales import names_read_by, withheld_gates
from cytoarchive.populations.shapes import drawn_columns, missing_detectors
from cytoarchive.store.definitions import (
    ComputedGate,
    Condition,
    Definitions,
    StoredShape,
    TrainedGate,
    load_definitions,
)
from cytoarchive.store.derived import SampleLayout, load_states
from cytoarchive.store.store import Store


def missing_results(store: Store, name: str) -> list[dict[str, str]]:
    """Return a row, with the reason, for each sample that a gate does not apply to."""
    with store.reading() as db:
        definitions, states = load_definitions(db), load_states(db)
    name = one_of("gate, labels or condition", name, definitions.kinds)
    return [
        {"sample_id": state.sample_id, "reason": reason}
        for key, state in states.items()
        if (reason := reason_for_no_result(definitions, name, key, state.layout))
    ]


def reason_for_no_result(
    definitions: Definitions, name: str, key: str, layout: SampleLayout
) -> str | None:
    """Return why the gate `name` does not apply to a sample, or None if it does."""
    applied = applicable_gates(definitions, key, layout)
    if name in applied:
        return None
    if definitions.kinds[name].made_by == "labels":
        return f"no labels for {name} were imported for it"
    gate = next((gate for gate in definitions.computed_gates(key) if gate.name == name), None)
    if gate is None:
        return f"{name} was defined for other samples only"
    if isinstance(gate, TrainedGate) and not layout.is_specimen:
        return "it is a control, and trained gates apply to specimens only"
    if isinstance(gate, StoredShape) and (missing := missing_detectors(gate, layout)):
        return f"it lacks {listed(missing)}"
    for withheld, reason in withheld_gates(definitions, key, layout, applied):
        if withheld.name == name:
            return reason
    present = {"event", *layout.cleanup_rules, *(channel.column for channel in layout.channels)}
    if isinstance(gate, TrainedGate):
        present |= {channel.marker for channel in layout.channels if channel.marker}
    for other, found in applied.items():
        present |= {other, f"{other}_decision", *population_names(other, found.classes)}
    lacking = names_read_by(gate) - set(map(str.lower, present))
    return f"it lacks {listed(sorted(_as_written(gate, column) for column in lacking))}"


def _as_written(gate: ComputedGate, column: str) -> str:
    """Return a lower-case name with the capitals that it has in the gate."""
    if isinstance(gate, Condition):
        text = f"{gate.parent or ''} {gate.text}"
    elif isinstance(gate, StoredShape):
        text = " ".join([*gate.gate.needs, *drawn_columns(gate)])
    else:
        models = filter(None, (gate.model, gate.model.learned_parent))
        text = " ".join([gate.parent or "", *(name for m in models for name in m.channels)])
    start = text.lower().find(column)
    return text[start : start + len(column)] if start >= 0 else column
