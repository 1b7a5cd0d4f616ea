"""What each of a sample's derived items is made from, as a digest that changes when that does.

The items are its events, the result of each gate, and the sketch of each indexed population.
"""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import astuple
from functools import lru_cache

from cytoarchive.methods.cytometry.channels import Channel
from cytoarchive.methods.cytometry.markers import rule_keys
from cytoarchive.methods.cytometry.membership import population_names
from cytoarchive.methods.gates.serialization import to_json
from cytoarchive.populations.dependencies import ApplicableGate, applicable_gates
from cytoarchive.populations.scales import withheld_gates
from cytoarchive.preprocess.sample import VERSION as PREPROCESSING_VERSION
from cytoarchive.store.definitions import Condition, Definitions, Labels, StoredShape
from cytoarchive.store.derived import ChannelNames, Inputs, SampleLayout

# The prefixes of the items' names.
EVENTS, GATE, SKETCH, WITHHELD = "events", "gate:", "sketch:", "withheld:"


def expected_inputs(
    definitions: Definitions, key: str, options_json: str, layout: SampleLayout
) -> Inputs:
    """Return the digest of each item that a sample should have, by the item's name."""
    spellings = _spellings(layout.channels) & definitions.rules.keys()
    rules = sorted((spelling, definitions.rules[spelling]) for spelling in spellings)
    inputs = {EVENTS: _digest(PREPROCESSING_VERSION, options_json, rules)}
    gates = applicable_gates(definitions, key, layout)
    described = {name: _described(gate) for name, gate in gates.items()}
    for name, gate in gates.items():
        # Labels need not come after their parent. They depend on no other gate, though.
        needs = [inputs.get(GATE + other) or described[other] for other in sorted(gate.needs)]
        inputs[GATE + name] = _digest(inputs[EVENTS], described[name], needs)
        for population in population_names(name, gate.classes):
            if layout.is_specimen and population.lower() in definitions.indexed:
                inputs[SKETCH + population] = inputs[GATE + name]
    for withheld, reason in withheld_gates(definitions, key, layout, gates):
        classes = definitions.kinds[withheld.name].classes
        inputs[WITHHELD + withheld.name] = _digest(reason, withheld.parent, classes)
    return inputs


def changed_items(old: Inputs, new: Inputs) -> set[str]:
    """Return the items that are new, gone or made from something else."""
    return {item for item in {*old, *new} if old.get(item) != new.get(item)}


def names_of(kind: str, items: Iterable[str]) -> list[str]:
    """Return the names of the gates, or of the sketched populations, among some items."""
    return sorted(item.removeprefix(kind) for item in items if item.startswith(kind))


def _described(gate: ApplicableGate) -> str:
    definition, classes = gate.definition, gate.classes and sorted(gate.classes)
    if isinstance(definition, Labels):
        return _digest(*astuple(definition), classes)
    if isinstance(definition, Condition):
        return _digest(definition.text, definition.scaled, definition.parent)
    if isinstance(definition, StoredShape):
        as_stored = json.dumps(to_json(definition.gate))
        return _digest(as_stored, definition.source, definition.stated_count)
    return _digest(definition.version, definition.inputs)


@lru_cache(1024)
def _spellings(channels: tuple[ChannelNames, ...]) -> frozenset[str]:
    """Return everything that a marker rule could call one of these channels."""
    return frozenset(
        spelling
        for channel in channels
        for spelling in rule_keys(Channel(channel.detector, channel.label), shared=True)
    )


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
