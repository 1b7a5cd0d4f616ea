"""Find the samples that an edit makes stale."""

from collections.abc import Mapping
from dataclasses import dataclass

from cytoarchive.derived.inputs import expected_inputs
from cytoarchive.store.definitions import Definitions
from cytoarchive.store.derived import Inputs, SampleLayout, SampleState, load_states
from cytoarchive.store.edit import Edit
from cytoarchive.store.sql import Db


@dataclass(frozen=True)
class Plan:
    """The samples that an edit can reach, and what each is and should be made from."""

    before: Definitions
    states: Mapping[str, SampleState]  # by key, without the samples that are removed
    new_options: Mapping[str, str]
    reaches_all: bool  # If not, `states` has only the samples that the edit names.

    @classmethod
    def load(cls, db: Db, before: Definitions, edit: Edit) -> "Plan":
        """Load the state of the samples that an edit can affect.

        New definitions can affect every sample, and so can a gate that is trained again.
        """
        reaches_all = edit.definitions is not None or any(
            key in edit.options or key in edit.removed
            for gate in before.gates.values()
            for key in (gate.training.keys if gate.training else ())
        )
        named = {*edit.options, *edit.rebuilt}
        states = load_states(db, None if reaches_all else named) if reaches_all or named else {}
        remaining = {key: state for key, state in states.items() if key not in edit.removed}
        return cls(before, remaining, edit.options, reaches_all)

    def options(self, key: str) -> str:
        return self.new_options.get(key, self.states[key].options)

    def recorded(self, key: str) -> Inputs:
        """Return the inputs that a sample's data was made from.

        An older release recorded no inputs, so those from before this edit are assumed.
        """
        state = self.states[key]
        return state.inputs or expected_inputs(self.before, key, state.options, state.layout)

    def expected(self, key: str, definitions: Definitions) -> Inputs:
        return expected_inputs(definitions, key, self.options(key), self.states[key].layout)

    def stale_samples(self, definitions: Definitions) -> set[str]:
        """Return the keys of the samples that have a stale item, given these definitions."""
        shared: dict[tuple[str, SampleLayout], Inputs] = {}  # Most samples are alike.
        stale = set()
        for key, state in self.states.items():
            if definitions.has_gates_for(key):
                expected = self.expected(key, definitions)
            else:
                kind = self.options(key), state.layout
                expected = shared[kind] = shared.get(kind) or self.expected(key, definitions)
            if expected != self.recorded(key):
                stale.add(key)
        return stale
