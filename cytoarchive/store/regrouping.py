"""Rename samples, and move them between cases."""

from collections.abc import Collection, Mapping
from typing import Any

from cytoarchive.errors import InputError, listed
from cytoarchive.formats.columns import CLEAR, Column
from cytoarchive.results import Overwrite
from cytoarchive.store.metadata import CASES, MetadataWriter
from cytoarchive.store.sql import Db, column, records, registered, sql_list, types

StatedValues = Mapping[str, Mapping[str, Any]]  # a sheet's values, by case and lower-case column


def rename_samples(writer: MetadataWriter, ids: Mapping[str, str]) -> dict[str, str]:
    """Give samples new ids, by key.

    Returns the samples whose case had the sample's old id, and should get the new id too.
    """
    db, before = writer.db, _set(writer.db, "sample_id", ids)
    if not before:
        return {}
    twice = column(db, "SELECT sample_id FROM stored.samples GROUP BY ALL HAVING count(*) > 1")
    if twice:
        raise InputError(
            f"sample_id {listed(twice)} belongs to another sample; choose a sample_id that is not "
            "in use"
        )
    db.execute(f"UPDATE stored.samples SET file_name = NULL WHERE key IN {sql_list(before)}")
    for key, old in before.items():
        writer.change.log("set", key=key, field="sample_id", old=old["sample_id"], new=ids[key])
        if not old["file_name"]:
            writer.report(old["case_id"], None, "sample_id", old["sample_id"], ids[key])
    alone = set(
        column(db, "SELECT min(key) FROM stored.samples GROUP BY case_id HAVING count(*) = 1")
    )
    in_use = set(column(db, "SELECT case_id FROM stored.cases"))
    return {
        key: ids[key]
        for key, old in before.items()
        if key in alone and old["case_id"] == old["sample_id"] and ids[key] not in in_use
    }


def move_samples(writer: MetadataWriter, cases: Mapping[str, str], stated: StatedValues) -> None:
    """Give samples new cases, by key. A case whose samples all go to one other is merged into it.

    `stated` has every case that the sheet describes, with the values of those that samples join.
    """
    db, before = writer.db, _set(writer.db, "case_id", cases)
    if not before:
        return
    destinations: dict[str, set[str]] = {}
    for key, old in before.items():
        left, new = old["case_id"], cases[key]
        destinations.setdefault(left, set()).add(new)
        writer.change.log("set", key=key, case_id=new, field="case_id", old=left, new=new)
        if old["sample_id"] not in (left, new):  # It did not only bear the sample's id.
            writer.report(left, old["sample_id"], "case_id", left, new)
    writer.ensure_rows(CASES, list(cases.values()))
    in_use = set(column(db, "SELECT DISTINCT case_id FROM stored.samples")) | set(stated)
    patients = _patients(db, {*destinations, *cases.values()})

    def keeps_patient(old: str, new: str) -> bool:
        patient = stated.get(new, {}).get("patient_id", patients.get(new, patients.get(old)))
        return patients.get(old, patient) == patient

    # A person's values do not follow a tube to another patient.
    merges = {
        old: min(new)
        for old, new in destinations.items()
        if len(new) == 1 and old not in in_use and keeps_patient(old, min(new))
    }
    splits = {old: new for old, new in destinations.items() if old not in merges}
    _merge_values(writer, merges, stated)
    _keep_patients(
        writer,
        {new: patients[old] for old in splits.keys() & patients for new in splits[old]},
        stated,
    )
    with registered(db, "merges", {"old": ["", *merges], "new": ["", *merges.values()]}):
        db.execute("""
            UPDATE stored.audit SET case_id = merges.new FROM merges WHERE case_id = merges.old;
            UPDATE stored.learned SET case_id = merges.new FROM merges WHERE case_id = merges.old;
            DELETE FROM stored.cases WHERE case_id IN (SELECT old FROM merges)
        """)
    if emptied := sorted(splits.keys() - in_use):
        writer.warnings.append(
            f"these cases keep their values, but have no tube now: {listed(emptied)}"
        )


def sample_cases(db: Db) -> dict[str, str]:
    """Return each sample's case, by its key."""
    return dict(db.execute("SELECT key, case_id FROM stored.samples").fetchall())


def remember_patients(db: Db) -> None:
    """Note whose each sample is, for `reassigned_samples` later in the same transaction."""
    db.execute("""CREATE OR REPLACE TEMP TABLE owners AS
        SELECT key, case_id, patient_id FROM stored.samples JOIN stored.cases USING (case_id)
        WHERE patient_id IS NOT NULL""")


def reassigned_samples(db: Db) -> list[Overwrite]:
    """Return the samples that have lost their stated patient since `remember_patients`."""
    rows = db.execute("""
        SELECT s.case_id, sample_id, old.patient_id, c.patient_id
        FROM owners old JOIN stored.samples s USING (key)
        JOIN stored.cases c ON c.case_id = s.case_id
        WHERE old.patient_id IS DISTINCT FROM c.patient_id ORDER BY 1, 2
    """).fetchall()
    db.execute("DROP TABLE owners")
    return [Overwrite(case, sample, "patient_id", old, new) for case, sample, old, new in rows]


def _set(db: Db, field: str, values: Mapping[str, str]) -> dict[str, dict[str, Any]]:
    """Set a field of samples by key. Returns the earlier rows of those that changed."""
    if not values:
        return {}
    rows = records(db, f"FROM stored.samples WHERE key IN {sql_list(values)} ORDER BY key")
    before = {row["key"]: row for row in rows if row[field] != values[row["key"]]}
    if before:
        with registered(db, "wanted", {"k": list(before), "value": [values[k] for k in before]}):
            db.execute(f"UPDATE stored.samples SET {field} = value FROM wanted WHERE key = k")
    return before


def _patients(db: Db, cases: Collection[str]) -> dict[str, str]:
    query = f"""SELECT case_id, patient_id FROM stored.cases
        WHERE case_id IN {sql_list(cases)} AND patient_id IS NOT NULL"""
    return dict(db.execute(query).fetchall())


def _keep_patients(writer: MetadataWriter, patients: dict[str, str], stated: StatedValues) -> None:
    """A sample that leaves its case takes its patient along, unless its new case has one."""
    known = _patients(writer.db, patients)
    patients = {
        case: patient
        for case, patient in patients.items()
        if case not in known and "patient_id" not in stated.get(case, ())
    }
    if values := list(patients.values()):
        writer.update(CASES, list(patients), {"patient_id": Column("VARCHAR", values, values)})
        writer.warnings.append(
            f"{listed(sorted(patients))}: the patient_id came with a tube from another case; that "
            "case's other values were not copied"
        )


def _merge_values(writer: MetadataWriter, merges: dict[str, str], stated: StatedValues) -> None:
    """Carry over the values that the merged cases agree on. The others are logged and reported."""
    groups = {new: [new] for new in sorted(merges.values())}
    for old, new in merges.items():
        groups[new].append(old)
    rows = records(writer.db, f"FROM stored.cases WHERE case_id IN {sql_list({*merges, *groups})}")
    stored = {row["case_id"]: row for row in rows}
    columns = {}
    for name, kind in list(types(writer.db, CASES.name).items())[1:]:
        merged = columns[name] = Column(kind, [], [])
        for new, group in groups.items():
            values = {stored[case][name] for case in group} - {None}
            is_stated, text = name.lower() in stated.get(new, ()), ""
            if len(values) > 1:
                if name in ("diagnosis", "patient_id") and not is_stated:
                    raise InputError(
                        f"case {new} would join tubes that differ in {name} "
                        f"({listed(sorted(values))}); give its {name} in the sheet"
                    )
                final = stated[new][name.lower()] if is_stated else None
                text = "" if is_stated else CLEAR
                for old in group[1:]:
                    if (value := stored[old][name]) not in (None, final):
                        writer.change.log("merge", case_id=new, field=name, old=value)
                        writer.report(old, None, name, value, final)
            merged.values.append(min(values) if len(values) == 1 else None)
            merged.texts.append(text)
    writer.update(CASES, list(groups), columns)
