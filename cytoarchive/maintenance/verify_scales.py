"""Check the scales of the samples that an earlier version archived, against their originals."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from cytoarchive.errors import CytoarchiveError
from cytoarchive.methods.cytometry.markers import Rules
from cytoarchive.populations.dependencies import applicable_gates
from cytoarchive.populations.scales import withheld_gates
from cytoarchive.preprocess.archived import ArchivedSample, load_archived
from cytoarchive.preprocess.panel_scale import ChosenScale, choose_scales
from cytoarchive.preprocess.sample import preprocess
from cytoarchive.progress import Progress, tracked
from cytoarchive.results import Fault
from cytoarchive.store.definitions import Definitions, load_definitions
from cytoarchive.store.derived import SampleState, load_states
from cytoarchive.store.populations import keys_having
from cytoarchive.store.scales import ScaleFacts, samples_by_scale_facts, samples_to_check_again
from cytoarchive.store.sql import Db
from cytoarchive.store.store import Store

REINDEX = "`reindex` corrects it"


def scale_faults(store: Store, progress: Progress) -> list[Fault]:
    with store.reading() as db:
        if not (keys := samples_to_check_again(db)):
            return []
        definitions, samples = load_definitions(db), load_archived(db, keys)
        states, panels = load_states(db, keys), samples_by_scale_facts(db)
        causes = dict(_gates_on_other_scales(db, definitions, states))

    def measure(sample: ArchivedSample) -> ScaleFacts | None:
        return _measure_again(store, sample, definitions.rules)

    measured = tracked("Checking scales", measure, samples, progress)
    today = {sample.key: one for sample, one in zip(samples, measured, strict=True) if one}
    for groups in panels.values():
        stored = {key: group.scale_facts for group in groups for key in group.keys}
        chosen = choose_scales(Counter(today.get(key, one) for key, one in stored.items()))
        checked = {key: chosen[today[key]] for key in stored.keys() & today.keys()}
        n_scales = len({one for one in checked.values() if one.form == "transformed"})
        for key, result in checked.items():
            if cause := _wrong_scale(stored[key], result, is_mixed=n_scales > 1):
                causes[key] = cause
    return [
        Fault(f"sample {sample.sample_id}", sample.sample_id, f"{causes[sample.key]}; {REINDEX}")
        for sample in samples
        if sample.key in causes
    ]


def _measure_again(store: Store, sample: ArchivedSample, rules: Rules) -> ScaleFacts | None:
    """Measure a sample's scale facts from its original file.

    Returns None if the original cannot be read, which the check of the files reports.
    """
    try:
        options = replace(sample.options, form=None)
        return preprocess(sample.scan(store.folder), options, rules).scale_facts
    except CytoarchiveError:
        return None


def _wrong_scale(stored: ScaleFacts, chosen: ChosenScale, *, is_mixed: bool) -> str | None:
    if chosen.form != stored.form:
        return f"it was archived as {stored.form}, but its values look {chosen.form}"
    if chosen.form == "transformed":
        return "it is compared with samples on another scale" if is_mixed else None
    if chosen.top and stored.stated_top and chosen.top != stored.stated_top:
        return (
            f"its range was guessed to be {stored.stated_top:,.0f}, but its panel's is "
            f"{chosen.top:,.0f}"
        )
    return None


def _gates_on_other_scales(
    db: Db, definitions: Definitions, states: dict[str, SampleState]
) -> Iterator[tuple[str, str]]:
    """Yield the key of each sample that has a count which would be withheld now, and the cause."""
    names = {condition.name for condition in definitions.conditions}
    counted = {name: keys_having(db, name) for name in names}
    for key, state in states.items() if counted else ():
        applied = applicable_gates(definitions, key, state.layout)
        for gate, reason in withheld_gates(definitions, key, state.layout, applied):
            if key in counted.get(gate.name, ()):
                yield key, f"it has a count for {gate.name}, although {reason}"
