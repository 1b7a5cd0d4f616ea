"""Erase samples, cases or patients, and leave no byte of them in the archive's folder."""

import shutil
from dataclasses import replace

from cytoarchive.derived.update import run_edit
from cytoarchive.errors import InputError, listed, unknown
from cytoarchive.formats.fcs import FileBytes, parse_fcs
from cytoarchive.formats.fcs_writer import blank_data_set
from cytoarchive.formats.ids import id_key
from cytoarchive.progress import Progress
from cytoarchive.results import Removal
from cytoarchive.store import files
from cytoarchive.store.change import Change
from cytoarchive.store.definitions import load_definitions
from cytoarchive.store.edit import Edit
from cytoarchive.store.erasure import (
    Erasure,
    emptied_cases,
    erase_rows,
    replace_original,
    shared_originals,
    stated_patients,
)
from cytoarchive.store.selection import Selection, as_list
from cytoarchive.store.sql import Db
from cytoarchive.store.store import Store
from cytoarchive.store.uploads import clear_uploads


def remove(store: Store, which: Selection, progress: Progress, dry_run: bool) -> Removal:
    if which.everything:
        raise InputError("say what to remove: a sample, a case or a patient")
    if dry_run:
        return _plan(store, which)[1]
    planned = []

    def make_edit(change: Change) -> Edit:
        erasure, removal = _plan(store, which)
        planned.append(removal)
        return _edit(store, change, erasure)

    warnings = run_edit(store, make_edit, progress).warnings
    clear_uploads(store.folder)
    return replace(planned[0], warnings=planned[0].warnings + warnings)


def _plan(store: Store, which: Selection) -> tuple[Erasure, Removal]:
    patients = as_list(which.patients)
    cases = {*as_list(which.cases), *_cases_of_patients(store, patients)}
    rows = Selection(samples=as_list(which.samples), cases=sorted(cases)).rows(store)
    sample_ids = {key: sample_id for key, sample_id, _ in rows if key and sample_id}
    with store.reading() as db:
        emptied = emptied_cases(db, sample_ids)
    cases |= emptied.intersection(sample_ids.values())  # Such a case only bore its sample's id.
    warnings = []
    if left := sorted(emptied - cases):
        warnings.append(f"these cases stay, without tubes: {listed(left)}")
    removal = Removal(sorted(sample_ids.values()), sorted(cases), warnings)
    return Erasure(set(sample_ids), cases, patients), removal


def _cases_of_patients(store: Store, patients: list[str]) -> list[str]:
    """Return the cases of the named patients. Only a stated patient_id counts."""
    with store.reading() as db:
        cases_of = stated_patients(db) if patients else {}
    for patient in patients:
        if patient not in cases_of:
            error = unknown("stated patient", patient, sorted(cases_of))
            raise InputError(f"{error} (to remove a case that has no patient_id, name the case)")
    wanted = {id_key(patient): patient for patient in patients}
    for other in sorted(cases_of.keys() - set(patients)):
        if named := wanted.get(id_key(other)):
            raise InputError(
                f"the patients '{named}' and '{other}' may be one person. If so, name both; "
                f"if not, remove the cases of '{named}': {listed(sorted(cases_of[named]))}"
            )
    return [case for patient in patients for case in cases_of[patient]]


def _edit(store: Store, change: Change, erasure: Erasure) -> Edit:
    keys = erasure.keys
    with store.reading() as db:
        before, shared = load_definitions(db), shared_originals(db, keys)
    after = before.without_samples(keys)
    blanked = {name: _blanked_copy(change, name, positions) for name, positions in shared.items()}
    change.log("remove", new=f"{len(keys)} samples, {len(erasure.cases)} cases")

    def delete(db: Db) -> list[str]:
        erase_rows(db, erasure)
        for old, new in blanked.items():
            replace_original(db, old, new)
        return []

    return Edit(None if after == before else after, removed=keys, write=delete, erase=True)


def _blanked_copy(change: Change, original: str, positions: list[int]) -> str:
    """Stage a copy of a file of several data sets, with some of them blanked. Returns its name."""
    copy = shutil.copyfile(files.intact(change.folder, original), change.scratch())
    starts = [data_set.offset for data_set in parse_fcs(FileBytes(copy))]
    ends = [*starts[1:], copy.stat().st_size]
    with copy.open("r+b") as file:
        for i in positions:
            file.seek(starts[i])
            file.write(blank_data_set(ends[i] - starts[i], last=i + 1 == len(starts)))
    return change.stage(copy, files.original_name(files.sha256(copy)))
