"""Erase samples, cases or patients, leaving no byte of them in the folder."""

import shutil
from dataclasses import replace
from pathlib import Path

from cytoarchive.derived.rebuild import Rebuild, rebuilding
from cytoarchive.errors import InputError, listed
from cytoarchive.formats.fcs import FileBytes, parse_fcs
from cytoarchive.formats.fcs_writer import blank_data_set
from cytoarchive.progress import Progress
from cytoarchive.results import Removal
from cytoarchive.store import files
from cytoarchive.store.change import Change
from cytoarchive.store.selection import Selection
from cytoarchive.store.sql import Db, column, literal, sql_list
from cytoarchive.store.store import Store

ID_FIELDS = "('sample_id', 'case_id', 'patient_id')"


def remove(store: Store, which: Selection, progress: Progress, dry_run: bool) -> Removal:
    if which.everything:
        raise InputError("say what to remove: a sample, a case or a patient")
    with rebuilding(store, progress) as rebuild:
        samples = {key: id for key, id, _ in which.rows(store) if key and id}
        cases = _cases(store, which, samples)
        with store.reading() as db:
            all_gone = f"bool_and(key IN {sql_list(set(samples))})"
            emptied = column(db, f"SELECT case_id FROM stored.samples GROUP BY 1 HAVING {all_gone}")
        if left := sorted(set(emptied) - cases):
            rebuild.warnings.append(f"these cases stay, without tubes: {listed(left)}")
        if not dry_run:
            _erase(rebuild, samples, cases)
    return Removal(
        sorted(samples.values()), sorted(cases), rebuild.warnings + rebuild.change.warnings
    )


def _cases(store: Store, which: Selection, samples: dict[str, str]) -> set[str]:
    """Those named, and those that bear a removed sample's id and have no other tube."""
    whole = Selection(cases=which.cases, patients=which.patients)
    named = set() if whole.everything else {case for _, _, case in whole.rows(store)}
    with store.reading() as db:
        query = f"""SELECT case_id FROM stored.samples
            WHERE case_id IN {sql_list(set(samples.values()))}
            GROUP BY case_id HAVING bool_and(key IN {sql_list(set(samples))})"""
        return named | set(column(db, query))


def _erase(rebuild: Rebuild, samples: dict[str, str], cases: set[str]) -> None:
    change, definitions, keys = rebuild.change, rebuild.definitions, set(samples)
    labels = {key: own for key, own in definitions.labels.items() if key not in keys}
    conditions = tuple(own for own in definitions.conditions if own.key not in keys)
    rebuild.definitions, rebuild.leaving = (
        replace(definitions, labels=labels, conditions=conditions),
        keys,
    )
    with change.catalog.opened() as db:
        originals = db.execute(f"""
            SELECT original, list(position) FILTER (key IN {sql_list(keys)}) AS gone,
                bool_or(key NOT IN {sql_list(keys)})
            FROM stored.sources GROUP BY original HAVING gone IS NOT NULL
        """).fetchall()
    change.release(original for original, _, _ in originals)
    redacted = {name: _without(change, name, gone) for name, gone, shared in originals if shared}

    def delete(db: Db) -> None:
        _forget(db, samples, cases)
        for table in ("samples", "sources", "tubes", "batched"):
            db.execute(f"DELETE FROM stored.{table} WHERE key IN {sql_list(keys)}")
        for table in ("cases", "learned"):
            db.execute(f"DELETE FROM stored.{table} WHERE case_id IN {sql_list(cases)}")
        for old, new in redacted.items():
            db.execute(
                f"UPDATE stored.sources SET original = '{new}' WHERE original = {literal(old)}"
            )
        change.log("remove", new=f"{len(keys)} samples, {len(cases)} cases")

    rebuild.commit(delete, erase=True)


def _forget(db: Db, samples: dict[str, str], cases: set[str]) -> None:
    """Delete the log's entries about them, and those that name them by a present or former id."""
    about = f"(key IN {sql_list(set(samples))} OR case_id IN {sql_list(cases)})"
    ids = {*samples.values(), *cases}
    ids |= set(column(db, f"SELECT patient_id FROM cases WHERE case_id IN {sql_list(cases)}"))
    ids |= set(
        column(db, f"SELECT old_value FROM stored.audit WHERE {about} AND field IN {ID_FIELDS}")
    )
    others = f"FROM cases WHERE case_id NOT IN {sql_list(cases)}"
    in_use = set(column(db, f"SELECT case_id {others} UNION SELECT patient_id {others}"))
    gone = sql_list(ids - in_use - {None})
    db.execute(f"""
        DELETE FROM stored.audit WHERE {about} OR case_id IN {gone}
            OR (field IN {ID_FIELDS} AND (old_value IN {gone} OR new_value IN {gone}));
        UPDATE stored.audit SET new_value = '(erased)' WHERE action IN ('download', 'report')
            AND EXISTS (FROM {gone} AS ids(id) WHERE contains(lower(new_value), lower(id)))
    """)


def _without(change: Change, original: str, positions: list[int]) -> str:
    """A copy of a file of several data sets, with some of them blanked."""
    copy: Path = shutil.copyfile(files.intact(change.folder, original), change.scratch())
    starts = [data_set.offset for data_set in parse_fcs(FileBytes(copy))]
    ends = [*starts[1:], copy.stat().st_size]
    with copy.open("r+b") as file:
        for i in positions:
            file.seek(starts[i])
            file.write(blank_data_set(ends[i] - starts[i], last=i + 1 == len(starts)))
    return change.stage(copy, files.original_name(files.sha256(copy)))
