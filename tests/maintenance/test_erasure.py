"""`remove` erases that person, all of that person, and nobody else."""

import pytest

from cytoarchive import Archive, InputError
from cytoarchive.store.masking import Masker


def holding(folder, text):
    files = (path for path in folder.rglob("*") if path.is_file())
    return [path.name for path in files if text.lower().encode() in path.read_bytes().lower()]


def in_catalog(lab, statement):
    with lab.archive._store().catalog.opened(write=True) as db:
        db.execute(statement)


@pytest.fixture
def clinic(lab):
    rows = []
    for n, name in enumerate(["Abbott", "Zebedee", "Clarke", "Dunn", "Evans", "Finch"]):
        lab.tube(f"s{n}.fcs", n / 10, n=60)
        rows.append(f"s{n}.fcs,{n},MRN90{n}0{n},AML,{name},{'AB'[n % 2]}")
    lab.archive.add(
        lab.drive, cases=lab.sheet("file,case_id,patient_id,diagnosis,name,site", *rows)
    )
    return lab


def test_a_case_without_a_patient_is_not_the_patient_with_its_number(lab):
    lab.tube("a.fcs"), lab.tube("b.fcs")
    lab.archive.add(
        lab.drive, cases=lab.sheet("file,case_id,patient_id", "a.fcs,101,-", "b.fcs,205,101")
    )
    assert lab.archive.info().patients == 2
    lab.archive.annotate(lab.sheet("patient_id,name", "101,Zebedee"))
    assert lab.archive.remove(patients="101").case_ids == ["205"]
    with pytest.raises(InputError, match="no stated patient '101'"):
        lab.archive.remove(patients="101")
    assert lab.rows("SELECT case_id, name FROM cases") == [("101", None)]
    with pytest.raises(InputError, match="may be another person's"):
        lab.archive.annotate(lab.sheet("patient_id,name", "101,Zebedee"), restore_erased=True)


def test_two_spellings_from_an_earlier_format_are_not_half_erased(clinic):
    in_catalog(clinic, "UPDATE stored.cases SET patient_id = 'mrn90101' WHERE case_id = '2'")
    with pytest.raises(InputError, match="'MRN90101' and 'mrn90101' may be one person"):
        clinic.archive.remove(patients="MRN90101")
    assert clinic.archive.remove(patients=["MRN90101", "mrn90101"]).case_ids == ["1", "2"]


def test_no_name_survives_in_typed_sql_or_in_a_backup(clinic):
    archive, backup = clinic.archive, clinic.root / "backup"
    archive.report("summary", where="name = 'Zebedee' -- for Zebedee", output=clinic.root / "r.csv")
    archive.record_download("csv", "FROM cohort WHERE lower(name) LIKE '%zebedee%'")
    archive.batch.correct("site", reference="name <> 'Zebedee' AND patient_id <> 'MRN90101'")
    archive.backup(backup)
    archive.remove(patients="MRN90101")
    archive.backup(backup)
    for folder in (archive.path, backup):
        assert holding(folder, "Zebedee") == holding(folder, "MRN90101") == []
    assert clinic.one("SELECT count(*) FROM stored.batched WHERE is_reference") == 5
    assert Archive(backup).verify().faults == []


def test_the_log_of_an_earlier_format_loses_only_that_person(clinic):
    lines = ["html {''where'': \"name = ''Zebedee'' or age > 1\"}", "select 1 from cases -- Abbott"]
    for line in lines:
        in_catalog(
            clinic,
            "INSERT INTO stored.audit (logged_at, action, new_value) "
            f"VALUES (now(), 'report', '{line}')",
        )
    clinic.archive.remove(cases="1")
    assert clinic.rows("SELECT new_value FROM audit WHERE action = 'report' ORDER BY 1") == [
        ("html {'where': \"name = '(erased)' or age > 1\"}",),
        ("select 1 from cases -- Abbott",),
    ]


def test_removing_case_1_leaves_the_lines_about_others(clinic):
    clinic.archive.record_download("csv", "SELECT 1 FROM cohort WHERE diagnosis = 'AML' LIMIT 10")
    clinic.archive.annotate(clinic.sheet("case_id,score", "2,1"))
    clinic.archive.annotate(clinic.sheet("case_id,score", "2,11"))
    about_others = """SELECT action, field, old_value, new_value FROM audit
        WHERE case_id IS DISTINCT FROM '1' AND sample_id IS DISTINCT FROM 's1'
        AND action <> 'remove' ORDER BY ALL"""
    before = clinic.rows(about_others)
    clinic.archive.remove(cases="1")
    assert clinic.rows(about_others) == before
    assert (
        "download",
        "csv",
        None,
        "SELECT 1 FROM cohort WHERE diagnosis = 'AML' LIMIT 10",
    ) in before


def test_a_former_patient_of_another_case_is_erased_from_its_log(clinic):
    for patient in ("MRN90101", "MRN90202"):
        clinic.archive.annotate(clinic.sheet("case_id,patient_id", f"2,{patient}"), reassign=True)
    clinic.archive.remove(patients="MRN90101")
    assert holding(clinic.archive.path, "MRN90101") == []
    assert (
        clinic.one("SELECT count(*) FROM audit WHERE case_id = '2' AND field = 'patient_id'") == 3
    )


@pytest.mark.parametrize(
    "typed, logged",
    [
        ("name = 'Zebedee' /* Zebedee */ AND age > 60", "name = ? AND age > 60"),
        ("name = $$Zebedee$$ OR name = e'Zebed\\'ee'", "name = ? OR name = ?"),
        ("patient_id IN (7, 8) AND mrn = 90101", "patient_id IN (?, ?) AND mrn = ?"),
        (
            "diagnosis = 'aml' AND \"Zebedee\" AND \"site\" = 'A'",
            "diagnosis = 'aml' AND ? AND \"site\" = 'A'",
        ),
    ],
)
def test_what_the_log_keeps_of_a_condition(clinic, typed, logged):
    with clinic.archive._store().reading() as db:
        assert Masker(db).sql(typed) == logged


@pytest.mark.parametrize("kind", ["fcs", "parquet", "csv", "anndata"])
def test_a_deidentified_export_has_no_name_of_a_gate(clinic, kind):
    labels = clinic.file("s1.csv", "Zebedee blasts,kind\n" + "1,Zebedee\n0,other\n" * 30)
    clinic.archive.gates.import_(labels)
    for identified in (False, True):
        folder = clinic.root / f"out-{identified}"
        clinic.archive.export(
            folder, format=kind, population="Zebedee blasts", identified=identified
        )
        assert bool(holding(folder, "Zebedee")) == identified
