from datetime import date

import pytest

from cytoarchive import InputError


@pytest.fixture
def tubes(lab):
    for name in "abc":
        lab.tube(f"{name}.fcs")
    lab.archive.add(
        lab.drive, cases=lab.sheet("file,diagnosis,age", "a.fcs,AML,3", "b.fcs,AML,", "c.fcs,ALL,9")
    )
    return lab


def annotate(lab, *lines):
    return lab.archive.annotate(lab.sheet(*lines))


def test_a_sheet_without_files_makes_cases_without_events(lab):
    annotate(lab, "Case ID,Collected,CD34+,CD34-", "007,2024-01-31,1.5,2")
    assert lab.rows(
        'SELECT case_id, patient_id, sample_id, collected, "CD34+", "CD34-" FROM cohort'
    ) == [("007", "007", None, date(2024, 1, 31), 1.5, 2)]


def test_updates_are_logged_and_empty_cells_change_nothing(tubes):
    annotate(tubes, "case_id,diagnosis,AGE", "a,APL,", "b,,4.5", "c,,NULL")
    assert tubes.rows("SELECT diagnosis, age FROM cases ORDER BY case_id") == [
        ("APL", 3),
        ("AML", 4.5),
        ("ALL", None),
    ]
    logged = (
        "SELECT case_id, field, old_value, new_value FROM audit WHERE old_value > '' ORDER BY 1"
    )
    assert tubes.rows(logged) == [("a", "diagnosis", "AML", "APL"), ("c", "age", "9.0", None)]


def test_regrouping_carries_the_values(tubes):
    annotate(tubes, "sample_id,case_id,patient_id", "a,F1,P1", "b,F1,P1", "c,F2,P1")
    assert tubes.rows(
        "SELECT case_id, patient_id, diagnosis, age, n_samples FROM case_cohort ORDER BY 1"
    ) == [
        ("F1", "P1", "AML", 3, 2),
        ("F2", "P1", "ALL", 9, 1),
    ]
    annotate(tubes, "patient_id,sex", "P1,F")
    assert tubes.one("SELECT count(*) FROM cases WHERE sex = 'F'") == 2


def test_a_column_that_differs_between_tubes_describes_the_samples(tubes):
    report = annotate(tubes, "file,sample_id,case_id,tube", "a.fcs,F1-B,F1,B", "b.fcs,F1-T,F1,T")
    assert "tube: the tubes of a case have different values" in report.warnings[0]
    assert tubes.rows("SELECT sample_id, tube FROM cohort WHERE case_id = 'F1' ORDER BY 1") == [
        ("F1-B", "B"),
        ("F1-T", "T"),
    ]
    assert tubes.one("SELECT count(*) FROM sample_events('F1-B')") == 400


@pytest.mark.parametrize(
    "lines, cause",
    [
        (["sample_id,case_id", "a,F1", "c,F1"], "would join tubes that differ in diagnosis"),
        (["case_id,diagnosis", "a,x", "a,y"], "rows 2 and 3 give case a two values of diagnosis"),
        (["file,sample_id", "a.fcs,b"], "belongs to another sample"),
        (["case_id,N_Events", "a,1"], "built-in column 'n_events'"),
        (["case_id,dead_pct", "a,1"], "built-in column 'dead_pct'"),
        (["sample_id,age", "a,3", "typo,1"], "row 3: there is no sample 'typo'"),
    ],
)
def test_a_refusal_changes_nothing(tubes, lines, cause):
    before = tubes.rows("FROM cohort ORDER BY ALL")
    with pytest.raises(InputError, match=f"sheet.csv: .*{cause}"):
        annotate(tubes, *lines)
    assert tubes.rows("FROM cohort ORDER BY ALL") == before


def test_users_text_stays_text(tubes):
    header, text = 'x"); DROP TABLE stored.cases; --${y}', "x'); --"
    annotate(tubes, "case_id\t" + header, f"{text}\t{text}")
    row = tubes.archive.sql("FROM case_cohort WHERE n_samples = 0").to_pylist()[0]
    assert row["case_id"] == row[header] == text


def test_a_sheet_beside_another_file_of_the_same_name_is_not_applied(tubes):
    tubes.tube("../later/a.fcs")
    with pytest.raises(InputError, match="not in the archive"):
        tubes.archive.annotate(tubes.file("later/c.csv", "file,diagnosis\na.fcs,normal\n"))
    tubes.file("later/b.fcs", (tubes.drive / "b.fcs").read_bytes())
    tubes.archive.annotate(tubes.file("later/c.csv", "file,diagnosis\nb.fcs,APL\n"))
    assert tubes.rows("SELECT diagnosis FROM cases ORDER BY case_id") == [
        ("AML",),
        ("APL",),
        ("ALL",),
    ]


def test_a_new_tube_cannot_overturn_its_case(tubes):
    with pytest.raises(InputError, match="its case a has diagnosis 'AML', not 'normal'"):
        tubes.archive.add(
            tubes.tube("d.fcs"), cases=tubes.sheet("file,case_id,diagnosis", "d.fcs,a,normal")
        )


def test_a_tube_that_leaves_its_case_keeps_its_patient(tubes):
    annotate(tubes, "sample_id,case_id,patient_id", "a,F1,P1", "b,F1,P1")
    annotate(tubes, "sample_id,case_id", "b,F2")
    assert tubes.archive.remove(patients="P1").sample_ids == ["a", "b"]


def test_a_renamed_sample_takes_its_default_case_along(tubes):
    annotate(tubes, "file,sample_id", "c.fcs,S1")
    assert tubes.one("SELECT case_id, diagnosis FROM cohort WHERE sample_id = 'S1'") == (
        "S1",
        "ALL",
    )
