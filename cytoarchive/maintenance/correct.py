"""Correct samples' options and markers' names, and rebuild everything that is derived."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

from cytoarchive.derived.update import apply_edit
from cytoarchive.errors import InputError, listed, one_of, unknown
from cytoarchive.index.batches import follow_batches
from cytoarchive.methods.cytometry.channels import Channel
from cytoarchive.methods.cytometry.detectors import fold
from cytoarchive.methods.cytometry.markers import Rules, rule_keys
from cytoarchive.methods.cytometry.transforms import describe_scale, holds_on
from cytoarchive.methods.numerics.threads import serial_blas
from cytoarchive.populations.shapes import with_sample_matrices
from cytoarchive.preprocess.options import GivenOptions, SampleOptions, marker_rules
from cytoarchive.progress import Progress
from cytoarchive.results import Outcome, Report, grouped
from cytoarchive.store.change import Change
from cytoarchive.store.definitions import load_definitions
from cytoarchive.store.derived import SampleState, load_states
from cytoarchive.store.edit import Edit
from cytoarchive.store.indexes import AUTO, WEIGHTINGS, Method
from cytoarchive.store.populations import detectors_and_labels
from cytoarchive.store.scales import samples_to_check_again
from cytoarchive.store.selection import Selection
from cytoarchive.store.sql import Db
from cytoarchive.store.store import Store
from cytoarchive.store.views import write_no_events

SAMPLES_PER_COMMIT = 5_000  # that `reindex` holds in memory
LEAST_BANDWIDTH, MOST_BANDWIDTH = 0.05, 10


def correct(store: Store, change: Change, which: Selection, given: GivenOptions) -> Edit:
    if given == GivenOptions():
        raise InputError("say what to correct: the transform, spillover, range or role")
    if which.everything:
        raise InputError("say which samples to correct; the condition `true` selects them all")
    keys = which.keys(store)
    with store.reading() as db:
        states, before = load_states(db, keys), load_definitions(db)
    after = before if given.spillover is None else with_sample_matrices(before, states)
    options = _new_options(change, states, given.applied_to)
    warnings = []
    labels = (one for key in options for one in before.labels.get(key, ()))
    fixed = {one.name for one in labels if one.source in ("Gating-ML", "FlowJo")}
    if fixed and given.spillover is not None:
        warnings.append(
            f"{listed(sorted(fixed))}: an older version kept only the events of these gates, so "
            "they cannot follow the new matrix; import their file again with --replace"
        )
    return Edit(None if after is before else after, options=options, warnings=warnings)


def set_markers(store: Store, change: Change, names: Mapping[str, str], which: Selection) -> Edit:
    """With no selection the rules hold for later files too. An empty marker drops its rule."""
    wanted, keys = marker_rules(names), which.keys(store)

    def with_wanted(rules: Rules) -> dict[str, str]:
        return {spelling: marker for spelling, marker in {**rules, **wanted}.items() if marker}

    with store.reading() as db:
        _check_spellings(list(names), detectors_and_labels(db, keys), shared=which.everything)
        before = load_definitions(db)
        states = {} if which.everything else load_states(db, keys)
    if which.everything:
        for spelling, marker in wanted.items():
            old = before.rules.get(spelling)
            change.log("marker rule", field=spelling, old=old, new=marker or None)
        return Edit(replace(before, rules=with_wanted(before.rules)))
    affected = {
        key: state
        for key, state in states.items()
        for channel in state.layout.channels
        if wanted.keys() & rule_keys(Channel(channel.detector, channel.label), shared=False)
    }
    options = _new_options(change, affected, lambda o: replace(o, markers=with_wanted(o.markers)))
    return Edit(options=options)


def reindex(
    store: Store, bandwidth: float | str | None, weighting: str | None, progress: Progress
) -> Report:
    outcomes, warnings = list[Outcome](), list[str]()
    with store.writing() as change, serial_blas():
        with store.reading() as db:
            before, unchecked = Method.load(db), load_states(db, samples_to_check_again(db))
        method = Method(
            before.bandwidth if bandwidth is None else _checked_bandwidth(bandwidth),
            one_of("weighting", weighting or before.weighting, WEIGHTINGS),
        )

        def save_method(db: Db) -> list[str]:
            for name, value in vars(method).items():
                change.set(db, name, value)
            return []

        write_no_events(change.scratch(), store.folder)
        keys = Selection().keys(store)
        for start in range(0, max(len(keys), 1), SAMPLES_PER_COMMIT):
            rebuilt = set(keys[start : start + SAMPLES_PER_COMMIT])
            options = {
                key: SampleOptions.from_json(unchecked[key].options)
                .without_chosen_scale()
                .to_json()
                for key in rebuilt & unchecked.keys()
            }
            edit = Edit(options=options, rebuilt=rebuilt)
            if start + SAMPLES_PER_COMMIT >= len(keys):
                edit = replace(edit, index_method=method, write=save_method)
            report = apply_edit(store, change, edit, progress)
            outcomes += report.outcomes
            warnings += report.warnings
        warnings += follow_batches(store, change, progress)
        with store.reading() as db:
            warnings += _changed_forms(unchecked, load_states(db, unchecked))
    return Report(outcomes, list(dict.fromkeys(warnings)))


def _changed_forms(
    before: Mapping[str, SampleState], after: Mapping[str, SampleState]
) -> list[str]:
    """Name the samples that were raw and are now transformed, or the other way round."""
    changed = {
        state.sample_id: [
            f"archived as {describe_scale(old)}, and now read as {describe_scale(new)}"
        ]
        for key, state in after.items()
        if not holds_on(old := before[key].layout.scale, new := state.layout.scale)
    }
    return grouped(changed)


def _new_options(
    change: Change,
    states: Mapping[str, SampleState],
    revise: Callable[[SampleOptions], SampleOptions],
) -> dict[str, str]:
    """Return the revised options, as JSON, of the samples in which they differ, and log them."""
    options = {}
    for key, state in states.items():
        old = SampleOptions.from_json(state.options)
        if (new := revise(old)) != old:
            change.log("correct", key=key, old=old.to_json(), new=new.to_json())
            options[key] = new.to_json()
    return options


def _check_spellings(spellings: list[str], channels: list[tuple[str, str]], shared: bool) -> None:
    """Refuse a label or detector that means none of the channels."""
    known = {key for channel in channels for key in rule_keys(Channel(*channel), shared)}
    for spelling in spellings:
        if fold(spelling) in known:
            continue
        if any(fold(spelling) == fold(detector) for detector, _ in channels):
            raise InputError(f"{spelling} is labelled; name its label, or select the samples")
        raise unknown("label or detector", spelling, (t for pair in channels for t in pair if t))


def _checked_bandwidth(bandwidth: float | str) -> str:
    with suppress(ValueError):
        if bandwidth in (AUTO, "maximal") or LEAST_BANDWIDTH <= float(bandwidth) <= MOST_BANDWIDTH:
            return str(bandwidth)
    raise InputError(
        f"the bandwidth must be auto, maximal, or a number from {LEAST_BANDWIDTH} to "
        f"{MOST_BANDWIDTH} standard deviations, not '{bandwidth}'"
    )
