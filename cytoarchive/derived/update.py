"""Carry out an edit, together with everything that it makes stale, in one transaction."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from cytoarchive.classify.refresh import record_missing_inputs, refresh_classifiers
from cytoarchive.derived.inputs import GATE, names_of
from cytoarchive.derived.plan import Plan
from cytoarchive.derived.retrain import retrain_gates
from cytoarchive.derived.sample import derive_sample
from cytoarchive.derived.scales import mixed_panel_warnings, rescaling_edit
from cytoarchive.errors import DamageError, listed, reading
from cytoarchive.index.batches import follow_batches
from cytoarchive.index.updates import plan_updates
from cytoarchive.methods.numerics.threads import serial_blas
from cytoarchive.preprocess.archived import ArchivedSample, load_archived
from cytoarchive.preprocess.options import SampleOptions
from cytoarchive.progress import Progress
from cytoarchive.results import Outcome, Report, grouped
from cytoarchive.store.change import Change
from cytoarchive.store.definitions import Definitions, load_definitions, save_definitions
from cytoarchive.store.derived import DerivedSample, SampleState, delete_derived, save_derived
from cytoarchive.store.diagnoses import update_meanings
from cytoarchive.store.edit import Edit
from cytoarchive.store.gate_versions import record_versions
from cytoarchive.store.staging import StagingArea
from cytoarchive.store.store import Store
from cytoarchive.workers import Workers


def run_edit(store: Store, make_edit: Callable[[Change], Edit], progress: Progress) -> Report:
    """Take the writer's lock, ask for the edit, and carry it out."""
    with store.writing() as change, serial_blas():
        report = apply_edit(store, change, make_edit(change), progress)
        return replace(report, warnings=report.warnings + follow_batches(store, change, progress))


def apply_edit(store: Store, change: Change, edit: Edit, progress: Progress) -> Report:
    """Return an outcome for each archived sample that was built again.

    The caller holds the writer's lock, and calls `follow_batches` after its last edit.
    """
    report = _apply_once(store, change, edit, progress)
    if not (edit.added or edit.removed or report.outcomes):
        return report
    warnings = list(report.warnings)
    while True:  # Samples that arrive, leave or change can move others to another range or scale.
        with store.reading() as db:
            rescaling = rescaling_edit(db)
            mixed = mixed_panel_warnings(db, [*(s.key for s in edit.added), *edit.options])
        if not rescaling:
            break
        moved = _apply_once(store, change, rescaling, progress)
        warnings += moved.warnings
        if damaged := [outcome for outcome in moved.outcomes if outcome.status == "refused"]:
            warnings += [
                f"a sample could not be moved to its panel's scale: {outcome.detail}"
                for outcome in damaged
            ]
            break
    return replace(report, warnings=list(dict.fromkeys(warnings + mixed)))


def _apply_once(store: Store, change: Change, edit: Edit, progress: Progress) -> Report:
    with store.reading() as db:
        plan = Plan.load(db, load_definitions(db), edit)
    definitions, warnings = edit.definitions or plan.before, list(edit.warnings)
    if plan.reaches_all:
        definitions, retrained = retrain_gates(change, plan, definitions, edit.erase, progress)
        definitions, warnings = definitions.without_unused_indexes(), warnings + retrained
    built, damaged = _build_stale(store, change, plan, definitions, edit, progress)
    samples = [*built.values(), *edit.added]

    for sample in samples:
        for name, path in sample.files.items():
            change.stage(path, name)
    change.release_files_of([*built, *edit.removed])
    leaving = {key: None if s.event_rows else s.replaced_sketches for key, s in built.items()}
    updates = plan_updates(
        change,
        arrivals=[arrival for sample in samples for arrival in sample.arrivals],
        leaving=leaving | dict.fromkeys(edit.removed),
        progress=progress,
        refit_with=edit.index_method,
    )
    _log(change, plan.before, definitions, n_built=len(built))
    with change.commit(erase=edit.erase) as db:
        record_missing_inputs(db)
        delete_derived(db, edit.removed)
        save_derived(db, samples, archived=built)
        save_definitions(db, plan.before, definitions)
        if plan.reaches_all:
            earlier = plan.before.without_samples(edit.removed)
            record_versions(db, earlier, definitions, edit.renamed, change.author)
        for update in updates:
            update.save(db)
        written = edit.write(db) if edit.write else []
        written += update_meanings(db)
        written += refresh_classifiers(change, db)

    ids = {key: plan.states[key].sample_id for key in [*built, *damaged]}
    warnings += _lost_gates(plan, definitions, built)
    warnings += grouped({ids[key]: sample.notes for key, sample in built.items()})
    outcomes = [Outcome(ids[key], "rebuilt", ids[key]) for key in built]
    outcomes += [Outcome(ids[k], "refused", ids[k], str(error)) for k, error in damaged.items()]
    return Report(outcomes, warnings + written)


def _build_stale(
    store: Store,
    change: Change,
    plan: Plan,
    definitions: Definitions,
    edit: Edit,
    progress: Progress,
) -> tuple[dict[str, DerivedSample], dict[str, DamageError]]:
    """Return what was built, and why each damaged sample of `edit.rebuilt` could not be."""
    stale = plan.stale_samples(definitions)
    if not stale and not edit.rebuilt:
        return {}, {}
    with store.reading() as db:
        samples = load_archived(db, stale | set(edit.rebuilt))
    work = [
        (
            replace(sample, options=SampleOptions.from_json(plan.options(sample.key))),
            None if sample.key in edit.rebuilt else plan.states[sample.key],
        )
        for sample in samples
    ]
    results = Workers(store.scheduler).each(
        "Updating samples", partial(_build, change, definitions), work, progress, [store.folder]
    )
    built, damaged = {}, {}
    for sample, result in zip(samples, results, strict=True):
        if isinstance(result, DerivedSample):
            built[sample.key] = result
        elif sample.key in edit.rebuilt:
            damaged[sample.key] = result
        else:
            raise result
    return built, damaged


def _build(
    staging: StagingArea, definitions: Definitions, work: tuple[ArchivedSample, SampleState | None]
) -> DerivedSample | DamageError:
    sample, previous = work
    try:
        with reading(f"sample {sample.sample_id}"):
            raw = sample.scan(staging.folder)
            return derive_sample(staging, raw, sample.options, definitions, previous)
    except DamageError as error:
        return error


def _log(change: Change, before: Definitions, after: Definitions, n_built: int) -> None:
    for name in sorted({*before.gates, *after.gates}):
        if (old := before.gates.get(name)) != (new := after.gates.get(name)):
            change.log("gate", field=name, old=old and old.version, new=new and new.version)
    if n_built:
        change.log("rebuild", field="samples", new=n_built)


def _lost_gates(
    plan: Plan, definitions: Definitions, built: Mapping[str, DerivedSample]
) -> list[str]:
    """Warn of the gates that still exist, but no longer find their columns in some samples."""
    lost = {item for key, new in built.items() for item in {*plan.recorded(key)} - {*new.inputs}}
    names = [name for name in names_of(GATE, lost) if name in definitions.kinds]
    return [f"{listed(names)}: no longer applies to some samples"] if names else []
