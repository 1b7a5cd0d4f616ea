"""Train gates again when the events or the labels that they learned from change."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from cytoarchive.derived.inputs import EVENTS, GATE
from cytoarchive.derived.plan import Plan
from cytoarchive.errors import InputError
from cytoarchive.populations.training import GateTrainer
from cytoarchive.preprocess.archived import load_archived
from cytoarchive.preprocess.options import SampleOptions
from cytoarchive.progress import Progress
from cytoarchive.store.change import Change
from cytoarchive.store.definitions import Definitions, TrainedGate, TrainingSpec
from cytoarchive.store.derived import Inputs


def retrain_gates(
    change: Change, plan: Plan, definitions: Definitions, is_erasure: bool, progress: Progress
) -> tuple[Definitions, list[str]]:
    """Return the definitions with each stale gate trained again, and a warning for each.

    A gate that can no longer be trained stops the edit. An erasure must succeed, so it drops it.
    """
    learned_from = {
        name: _sources(plan, plan.before, gate.training, plan.recorded)
        for name, gate in definitions.gates.items()
        if gate.training and gate == plan.before.gates.get(name)
    }
    warnings = []
    for _ in learned_from:  # A gate may learn from another, so this takes several rounds.
        at_start = definitions
        for name in [name for name in learned_from if name in definitions.gates]:
            gate, expected = (
                definitions.gates[name],
                partial(plan.expected, definitions=definitions),
            )
            assert gate.training
            sources = _sources(plan, definitions, gate.training, expected)
            if sources == learned_from[name] and len(sources) == len(gate.training.keys):
                continue
            learned_from[name] = sources
            try:
                new = _trained_again(change, plan, definitions, gate, progress)
            except InputError as error:
                cause = f"the gate {name} could not be trained again ({error})"
                if not is_erasure:
                    raise InputError(f"{cause}; `gate drop` it first") from None
                definitions = definitions.with_gate(name, None)
                warnings.append(f"{cause}, and was dropped")
                continue
            if new is not gate:
                definitions = definitions.with_gate(name, new)
                warnings.append(f"the gate {name} was trained again, as version {new.version}")
        if definitions is at_start:
            break
    return definitions, warnings


def _sources(
    plan: Plan, definitions: Definitions, spec: TrainingSpec, inputs_of: Callable[[str], Inputs]
) -> list[list[str | None]]:
    """Return the digests of the events, the labels and the parent in each training sample."""
    gates = [definitions.gate_of.get(name.lower()) for name in (spec.labels, spec.parent) if name]
    items = [EVENTS, *(GATE + gate for gate in gates if gate)]
    return [list(map(inputs_of(key).get, items)) for key in spec.keys if key in plan.states]


def _trained_again(
    change: Change, plan: Plan, definitions: Definitions, gate: TrainedGate, progress: Progress
) -> TrainedGate:
    """Return the gate's next version, or the gate itself if it would learn the same events."""
    assert gate.training
    spec = replace(gate.training, keys=tuple(k for k in gate.training.keys if k in plan.states))
    with change.catalog.opened() as db:
        samples = [
            replace(sample, options=SampleOptions.from_json(plan.options(sample.key)))
            for sample in load_archived(db, spec.keys)
        ]
    trainer = GateTrainer(change.folder, change.path, definitions, spec)
    return trainer.trained_gate(gate.name, samples, progress, previous=gate)
