"""No name, sheet or upload gives one person's events to another. A tube is known by its size."""

import pytest

from cytoarchive import InputError, PartlyRefused
from cytoarchive.results import Overwrite
from tests.serving import Served
from tests.ways_in import attempt, causes, owners


@pytest.fixture(params=["add", "add the folder above", "upload", "watch"])
def bring(request, lab, uploader, watcher):
    """Bring a tube and its sheet in one of the ways. Returns the causes of any refusals."""

    def by_its_way(tube, sheet):
        if request.param == "watch":
            return "; ".join(watcher.take().values())
        if request.param == "upload":
            return causes(uploader.send(tube, sheet=sheet))
        given = tube.parent if request.param == "add" else lab.drive
        return causes(attempt(lambda: lab.archive.add(given, cases=sheet)))

    return by_its_way


@pytest.mark.parametrize("one_sheet", [False, True])
@pytest.mark.parametrize("name", ["sample_id", "case_id"])
def test_a_recurring_name_goes_to_the_file_that_came_with_the_row(lab, bring, one_sheet, name):
    for day, n, row in (("mon", 30, "A01,P1,AML"), ("tue", 40, "A01,P2,normal")):
        place = "drive/cases.csv" if one_sheet else f"drive/{day}/cases.csv"
        sheet = lab.file(place, f"{name},patient_id,diagnosis\n{row}\n")
        assert bring(lab.tube(f"{day}/A01.fcs", n=n), sheet) == ""
    assert owners(lab) == {30: ("P1", "AML"), 40: ("P2", "normal")}


def test_a_recurring_name_needs_no_patient_to_find_its_file(lab, bring):
    for day, n, row in (("mon", 30, "A01,AML"), ("tue", 40, "A01,normal")):
        sheet = lab.file(f"drive/{day}/cases.csv", f"sample_id,diagnosis\n{row}\n")
        assert bring(lab.tube(f"{day}/A01.fcs", n=n), sheet) == ""
    assert owners(lab) == {30: (None, "AML"), 40: (None, "normal")}


def test_a_sheet_that_is_uploaded_before_its_file(lab, uploader):
    header = "file,case_id,patient_id,diagnosis\n"
    first = lab.file("mon/cases.csv", header + "Tube_001.fcs,C-100,P100,AML\n")
    second = lab.file("tue/cases.csv", header + "Tube_001.fcs,C-200,P200,CLL\n")
    uploader.send(lab.tube("mon/Tube_001.fcs", n=30), sheet=first)
    assert "belongs to case C-100 of patient P100" in causes(uploader.send(sheet=second))
    assert owners(lab) == {30: ("P100", "AML")}
    uploader.send(lab.tube("tue/Tube_001.fcs", n=40))
    assert [causes(uploader.send(sheet=sheet)) for sheet in (second, first, second)] == [""] * 3
    assert owners(lab) == {30: ("P100", "AML"), 40: ("P200", "CLL")}


@pytest.mark.parametrize(
    "header, row",
    [
        ("file,case_id,patient_id,diagnosis", "{}.fcs,C{},P{},AML"),
        ("file,patient_id,diagnosis", "{}.fcs,P{},AML"),
        ("sample_id,patient_id,diagnosis", "{},P{},AML"),
    ],
)
def test_an_overwritten_file_does_not_inherit_the_earlier_row(lab, bring, header, row):
    lines = [header, row.format("Tube_001", 1, 1)]

    def sheet():
        return lab.file("drive/day/cases.csv", "\n".join(lines) + "\n")

    bring(lab.tube("day/Tube_001.fcs", n=30), sheet())
    tube = lab.tube("day/Tube_001.fcs", n=40)
    lines.append(row.format("other", 9, 9))
    assert "other events" in bring(tube, sheet())
    assert owners(lab)[30] == ("P1", "AML") and owners(lab).get(40, (None, None)) == (None, None)
    lines[2] = row.format("Tube_001", 2, 2)
    assert bring(tube, sheet()) == ""
    assert owners(lab) == {30: ("P1", "AML"), 40: ("P2", "AML")}


def test_an_edit_of_the_sheet_undoes_no_correction_and_no_erasure(lab, bring):
    rows = ["a.fcs,C1,P1,AML,Abbott", "b.fcs,C2,P-Zebedee,CLL,Zebedee", ",C3,P-Zebedee,CLL,Zebedee"]

    def sheet(more_header="", more=""):
        lines = ["file,case_id,patient_id,diagnosis,name" + more_header, *(r + more for r in rows)]
        return lab.file("drive/day/cases.csv", "\n".join(lines) + "\n")

    tubes = lab.tube("day/a.fcs", n=30), lab.tube("day/b.fcs", n=40)
    for tube in tubes:
        bring(tube, sheet())
    lab.archive.annotate(lab.sheet("case_id,diagnosis", "C1,APL"))
    assert lab.archive.remove(patients="P-Zebedee").case_ids == ["C2", "C3"]
    for tube in tubes:
        assert bring(tube, sheet(",comment", ",")) == ""
        assert bring(tube, sheet(",age", ",7")) == ""
    assert lab.rows("SELECT case_id, diagnosis, age FROM cases") == [("C1", "APL", 7)]
    assert owners(lab) == {30: ("P1", "APL")}
    assert not any(b"zebedee" in content.lower() for content in lab.contents().values())
    rows[0] = rows[0].replace("AML", "MDS")
    bring(tubes[0], sheet())
    assert owners(lab) == {30: ("P1", "MDS")}


def test_a_copy_of_a_sheet_undoes_no_correction(lab):
    text = "file,diagnosis\na.fcs,AML\n"
    lab.archive.add(lab.tube("a.fcs", n=30), cases=lab.file("drive/cases.csv", text))
    lab.archive.annotate(lab.sheet("case_id,diagnosis", "a,APL"))
    report = lab.archive.add(lab.drive, cases=(copy := lab.file("drive/cases (2).csv", text)))
    assert (
        owners(lab) == {30: (None, "APL")} and "`annotate` can change it back" in report.warnings[0]
    )
    lab.archive.annotate(copy)
    assert owners(lab) == {30: (None, "AML")}


def test_an_erased_patient_comes_back_only_on_request(lab):
    sheet = lab.sheet("file,patient_id", "a.fcs,P1", "b.fcs,P1")
    attempt(lambda: lab.archive.add(lab.tube("a.fcs", n=30), cases=sheet))
    lab.archive.remove(patients="P1")
    lab.tube("b.fcs", n=40)
    report = attempt(lambda: lab.archive.add(lab.drive, cases=sheet))
    assert [outcome.status for outcome in report.outcomes] == ["skipped", "refused"]
    assert "--restore-erased" in causes(report) and owners(lab) == {}
    lab.archive.add(lab.drive, cases=sheet, restore_erased=True)
    lab.archive.annotate(lab.sheet("patient_id,diagnosis", "P1,AML"))
    assert owners(lab) == {30: ("P1", "AML"), 40: ("P1", "AML")}


def test_a_removed_sample_can_be_replaced(lab):
    sheet = lab.sheet("file,case_id,patient_id", "a.fcs,C1,P1")
    lab.archive.add(lab.tube("a.fcs", n=30), cases=sheet)
    lab.archive.remove(cases="C1")
    lab.archive.add(lab.tube("a.fcs", n=40), cases=sheet)
    assert owners(lab) == {40: ("P1", None)}


@pytest.mark.parametrize(
    "row, cause",
    [
        ("S1,C1,P2", "whose patient_id is 'P1', not 'P2'"),
        (",,P2", "whose patient_id is 'P1', not 'P2'"),
        (",C2,", "whose case_id is 'C1', not 'C2'"),
        ("S2,,", "whose sample_id is 'S1', not 'S2'"),
    ],
)
def test_a_file_that_is_uploaded_again_stays_with_its_patient(lab, uploader, row, cause):
    header, tube = "file,sample_id,case_id,patient_id", lab.tube("a.fcs", n=30)
    uploader.send(tube, sheet=lab.sheet(header, "a.fcs,S1,C1,P1"))
    copy = lab.file("b.fcs", tube.read_bytes())
    assert cause in causes(uploader.send(copy, sheet=lab.sheet(header, f"b.fcs,{row}")))
    assert lab.one("SELECT sample_id, case_id, patient_id FROM cohort") == ("S1", "C1", "P1")


def test_a_file_that_is_uploaded_again_can_get_its_first_id(lab, uploader):
    uploader.send(tube := lab.tube("a.fcs"))
    report = uploader.send(tube, sheet=lab.sheet("file,sample_id", "a.fcs,S1"))
    assert report.outcomes[0].sample_id == lab.one("SELECT sample_id FROM samples") == "S1"


def test_a_running_sheet_describes_the_earlier_uploads_too(lab, uploader):
    rows = ["file,case_id,patient_id,diagnosis", "a.fcs,C1,P1,AML", "b.fcs,C2,P2,CLL"]
    uploader.send(lab.tube("a.fcs", n=30))
    assert causes(uploader.send(lab.tube("b.fcs", n=40), sheet=lab.sheet(*rows))) == ""
    rows[1:] = "a.fcs,C1,P1,APL", rows[2], "a.fcs,C3,P3,normal"
    assert causes(uploader.send(lab.tube("a.fcs", n=50), sheet=lab.sheet(*rows))) == ""
    assert owners(lab) == {30: ("P1", "APL"), 40: ("P2", "CLL"), 50: ("P3", "normal")}


def test_two_new_rows_for_one_file_are_both_refused(lab, uploader):
    sheet = lab.sheet("file,patient_id", "a.fcs,P1", "a.fcs,P2")
    assert "rows 2, 3 name the same file" in causes(uploader.send(lab.tube("a.fcs"), sheet=sheet))
    assert owners(lab) == {}


def test_a_row_whose_file_is_missing_does_not_reach_another_days_file(lab):
    lab.archive.add(lab.tube("mon/a.fcs", n=30))
    sheet = lab.file("drive/tue/cases.csv", "file,patient_id\na.fcs,P2\nb.fcs,P3\n")
    with pytest.raises(PartlyRefused, match="no file 'a.fcs'"):
        lab.archive.add(lab.tube("tue/b.fcs", n=40), cases=sheet)
    assert owners(lab) == {30: (None, None), 40: ("P3", None)}


def test_an_id_is_not_taken_for_a_file_that_has_another_id(lab):
    lab.tube("1.fcs", n=30), lab.tube("2.fcs", n=40)
    lab.archive.add(lab.drive, cases=lab.sheet("file,sample_id", "1.fcs,2", "2.fcs,1"))
    lab.archive.annotate(lab.file("drive/more.csv", "sample_id,diagnosis\n1,AML\n"))
    assert owners(lab) == {30: (None, None), 40: (None, "AML")}


@pytest.fixture
def two_patients(lab):
    for name, n in (("a", 30), ("b", 40), ("c", 50)):
        lab.tube(f"{name}.fcs", n=n)
    rows = "a.fcs,C1,P001,AML", "b.fcs,C1,P001,AML", "c.fcs,007,000123,CLL"
    lab.archive.add(lab.drive, cases=lab.sheet("file,case_id,patient_id,diagnosis", *rows))
    return lab


@pytest.mark.parametrize(
    "lines, moved",
    [
        (["case_id,patient_id", "C1,P2"], {30: "P2", 40: "P2"}),
        (["sample_id,patient_id", "a,P2"], {30: "P2", 40: "P2"}),
        (["sample_id,case_id,patient_id", "a,C2,P2"], {30: "P2"}),
        (["sample_id,case_id", "a,007"], {30: "000123"}),
        (["file,case_id,patient_id", "drive/a.fcs,C2,P2"], {30: "P2"}),
        (["case_id,patient_id", "C1,NULL"], {30: None, 40: None}),
    ],
)
def test_a_patient_changes_only_on_request(two_patients, lines, moved):
    lab, sheet = two_patients, two_patients.sheet(*lines)
    before = lab.contents()
    with pytest.raises(PartlyRefused, match="has patient_id .* `annotate --reassign` moves"):
        lab.archive.annotate(sheet)
    planned = lab.archive.annotate(sheet, reassign=True, dry_run=True)
    assert lab.contents() == before
    assert lab.archive.annotate(sheet, reassign=True).overwritten == planned.overwritten
    shown = {
        v.sample_id: v.new for v in planned.overwritten if v.field == "patient_id" and v.sample_id
    }
    assert shown == {{30: "a", 40: "b"}[n]: patient for n, patient in moved.items()}
    patients = {n: patient for n, (patient, _) in owners(lab).items()}
    assert patients == {30: "P001", 40: "P001", 50: "000123"} | moved


def test_two_patients_tubes_cannot_meet_in_a_new_case(two_patients):
    with pytest.raises(InputError, match="patient"):
        two_patients.archive.annotate(two_patients.sheet("sample_id,case_id", "a,C9", "c,C9"))
    assert two_patients.rows("SELECT case_id FROM cases ORDER BY 1") == [("007",), ("C1",)]


def test_the_command_shows_what_would_move(two_patients):
    command = "annotate", "archive", two_patients.sheet("case_id,patient_id", "C1,P2"), "--reassign"
    asked = two_patients.run(*command)
    assert (
        asked.returncode
        and "case C1, sample b: patient_id changes from 'P001' to 'P2'" in asked.stderr
    )
    assert owners(two_patients)[30][0] == "P001"
    assert two_patients.run(*command, "--yes").returncode == 0
    assert owners(two_patients)[30][0] == "P2"


@pytest.mark.parametrize("ids", ["C2,p001", "C2,123", "c1,", "7,000123"])
def test_an_id_that_looks_like_an_archived_one_is_refused(two_patients, ids):
    sheet = two_patients.sheet("file,case_id,patient_id", f"d.fcs,{ids}")
    with pytest.raises(PartlyRefused, match="looks like the archive's"):
        two_patients.archive.add(two_patients.tube("d.fcs", n=60), cases=sheet)
    assert 60 not in owners(two_patients)


def test_every_overwritten_value_is_reported(two_patients):
    lab = two_patients
    lab.archive.annotate(lab.sheet("sample_id,case_id,age,tube", "a,C1,3,B", "b,C1,3,T"))
    sheet = lab.sheet("sample_id,diagnosis,age,tube", "a,APL,NULL,M", "c,CLL,9,")
    report = lab.archive.annotate(sheet)
    assert report.overwritten == [
        Overwrite("C1", None, "diagnosis", "AML", "APL"),
        Overwrite("C1", None, "age", "3", None),
        Overwrite("C1", "a", "tube", "B", "M"),
    ]
    assert "case C1: diagnosis changes from 'AML' to 'APL'" in report.warnings


def test_values_that_a_merge_drops_are_reported(lab):
    lab.tube("a.fcs"), lab.tube("b.fcs")
    lab.archive.add(lab.drive, cases=lab.sheet("file,age", "a.fcs,3", "b.fcs,4"))
    report = lab.archive.annotate(lab.sheet("sample_id,case_id,age", "a,C1,4", "b,C1,4"))
    assert report.overwritten == [Overwrite("a", None, "age", "3", "4")]


def test_a_dry_run_of_add_stores_nothing(lab):
    sheet = lab.sheet("file,diagnosis", "a.fcs,AML")
    assert lab.run("add", "archive", lab.tube("a.fcs"), "--dry-run").stdout == "1 added\n"
    assert not lab.archive.path.exists()
    lab.archive.add(lab.drive, cases=sheet)
    before, sheet = lab.contents(), lab.sheet("file,diagnosis", "a.fcs,APL", "b.fcs,CLL")
    lab.tube("b.fcs")
    planned = lab.archive.add(lab.drive, cases=sheet, dry_run=True)
    assert lab.contents() == before
    done = lab.archive.add(lab.drive, cases=sheet)
    assert (planned.outcomes, planned.overwritten) == (done.outcomes, done.overwritten)
    assert done.overwritten == [Overwrite("a", None, "diagnosis", "AML", "APL")]


def test_the_service_previews_an_upload_and_forgets_an_erased_name(lab):
    tube = lab.tube("Zebedee.fcs")
    files = {"files": (tube.name, tube.read_bytes())}
    files["cases"] = "cases.csv", "file,patient_id\nZebedee.fcs,P1\nZebedee 2.fcs,P1\n"
    with Served(lab.archive.path) as served:
        served.http.post("/api/add", files=files, data={"dry_run": "true"})
        assert owners(lab) == {}
        served.http.post("/api/add", files=files)
        assert "Zebedee" in served.http.get("/api/jobs").text
        lab.archive.remove(patients="P1")
        assert served.http.get("/api/jobs").json() == []
        assert served.http.get("/api/jobs/2").status_code == 404
