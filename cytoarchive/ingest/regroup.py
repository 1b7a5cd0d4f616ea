"""Rename samples, and move them between cases."""

from cytoarchive.errors import InputError, listed
from cytoarchive.formats.columns import CLEAR, Column
from cytoarchive.store.change import Change
from cytoarchive.store.metadata import CASES, ensure_rows, update
from cytoarchive.store.sql import Db, column, records, registered, sql_list, types


def rename(change: Change, db: Db, ids: dict[str, str]) -> dict[str, str]:
    """From keys to new sample ids. Returns those whose case bore the old id, and should follow."""
    before = _set(db, "sample_id", ids)
    db.execute(f"UPDATE stored.samples SET file_name = NULL WHERE key IN {sql_list(set(before))}")
    twice = column(db, "SELECT sample_id FROM stored.samples GROUP BY ALL HAVING count(*) > 1")
    if twice:
        raise InputError(f"sample_id {listed(twice)} belongs to another sample")
    for key, old in before.items():
        change.log("set", key=key, field="sample_id", old=old, new=ids[key])
    alone = db.execute(
        "SELECT min(key), case_id FROM stored.samples GROUP BY 2 HAVING count(*) = 1"
    )
    following = {key for key, case in alone.fetchall() if before.get(key) == case}
    taken = set(column(db, "SELECT case_id FROM stored.cases"))
    return {key: ids[key] for key in following if ids[key] not in taken}


def regroup(
    change: Change, db: Db, cases: dict[str, str], settled: dict[str, set[str]]
) -> list[str]:
    """From keys to case ids. A case whose tubes all go to one other case is merged into that.

    `settled` has the fields that the sheet gives for each case. Returns any warnings.
    """
    before = _set(db, "case_id", cases)
    destinations: dict[str, set[str]] = {}
    for key, old in before.items():
        destinations.setdefault(old, set()).add(cases[key])
        change.log("set", key=key, case_id=cases[key], field="case_id", old=old, new=cases[key])
    if not before:
        return []
    created = set(ensure_rows(db, CASES, list(cases.values())))
    in_use = set(column(db, "SELECT DISTINCT case_id FROM stored.samples")) | set(settled)
    merges = {old: min(new) for old, new in destinations.items() if len(new) == 1}
    merges = {old: new for old, new in merges.items() if old not in in_use}
    warnings = _merge_values(change, db, merges, settled)
    parted = {old: new & created for old, new in destinations.items() if old not in merges}
    warnings += _keep_patients(change, db, parted)
    with registered(db, "merges", {"old": ["", *merges], "new": ["", *merges.values()]}):
        db.execute("""
            UPDATE stored.audit SET case_id = merges.new FROM merges WHERE case_id = merges.old;
            UPDATE stored.learned SET case_id = merges.new FROM merges WHERE case_id = merges.old;
            DELETE FROM stored.cases WHERE case_id IN (SELECT old FROM merges)
        """)
    if split := sorted(set(destinations) - in_use - set(merges)):
        warnings.append(
            f"these cases were split, and keep their values but no tube: {listed(split)}"
        )
    return warnings


def _keep_patients(change: Change, db: Db, parted: dict[str, set[str]]) -> list[str]:
    """A case that is split from another is still the same person's."""
    query = f"SELECT case_id, patient_id FROM stored.cases WHERE case_id IN {sql_list(set(parted))}"
    patients = {new: p for old, p in db.execute(query).fetchall() for new in parted[old] if p}
    values = list(patients.values())
    update(change, db, CASES, list(patients), {"patient_id": Column("VARCHAR", values, values)})
    note = (
        f"{listed(sorted(patients))}: split from another case, with its patient but no other value"
    )
    return [note] if patients else []


def _set(db: Db, field: str, values: dict[str, str]) -> dict[str, str]:
    """Set a field of samples by key, and return the old values of those that changed."""
    query = (
        f"SELECT key, {field} FROM stored.samples WHERE key IN {sql_list(set(values))} ORDER BY key"
    )
    before = {key: old for key, old in db.execute(query).fetchall() if old != values[key]}
    if before:
        with registered(db, "wanted", {"k": list(before), "value": [values[k] for k in before]}):
            db.execute(f"UPDATE stored.samples SET {field} = value FROM wanted WHERE key = k")
    return before


def _merge_values(
    change: Change, db: Db, merges: dict[str, str], settled: dict[str, set[str]]
) -> list[str]:
    """Carry over what the merged cases agree on. The rest is logged, and left empty."""
    groups = {new: [new] for new in sorted(merges.values())}
    for old, new in merges.items():
        groups[new].append(old)
    rows = records(db, f"FROM stored.cases WHERE case_id IN {sql_list({*merges, *groups})}")
    stored = {row["case_id"]: row for row in rows}
    columns, dropped = {}, set()
    for name, kind in list(types(db, CASES.name).items())[1:]:
        columns[name] = Column(kind, [], [])
        for new, group in groups.items():
            values = {stored[case][name] for case in group} - {None}
            if len(values) > 1:
                given = name.lower() in settled.get(new, ())
                if name in ("diagnosis", "patient_id") and not given:
                    raise InputError(
                        f"case {new} would join tubes that differ in {name} "
                        f"({listed(sorted(values))}); give its {name} in the sheet"
                    )
                dropped |= set() if given else {name}
                for old in group[1:]:
                    change.log("merge", case_id=new, field=name, old=stored[old][name])
            columns[name].values.append(min(values) if len(values) == 1 else None)
            columns[name].texts.append(CLEAR if len(values) > 1 else "")
    update(change, db, CASES, list(groups), columns)
    note = f"merged cases differed in {listed(sorted(dropped))}; the old values are in `audit`"
    return [note] if dropped else []
