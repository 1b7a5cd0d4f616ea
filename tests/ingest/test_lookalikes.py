"""Rows, files and ids that only look like earlier ones, and earlier ones that look new."""

import pytest

from cytoarchive import PartlyRefused
from tests.conftest import PANEL
from tests.fcs_bytes import floats
from tests.ways_in import attempt, causes, owners

HEADER = "file,case_id,patient_id,diagnosis"


def as_format_2(lab, watcher):
    """Forget what that format did not record."""
    with lab.archive._store().catalog.opened(write=True) as db:
        db.execute("DELETE FROM stored.sheet_rows; DELETE FROM stored.removed")
    watcher.inbox._taken.remember({("rows", "cases.csv"): None})
    watcher.restart()


def test_moving_a_watched_folder_does_not_rebind_a_row(lab, watcher):
    lab.tube("day/A.fcs", n=30), lab.file("drive/day/cases.csv", f"{HEADER}\nA.fcs,C1,P1,AML\n")
    watcher.take()
    lab.tube("day/A.fcs", n=40)
    watcher.take()
    (lab.drive / "day").rename(lab.drive / "done")
    assert "other events" in watcher.take()["done/cases.csv"]
    assert owners(lab) == {30: ("P1", "AML"), 40: (None, None)}


def test_moving_an_added_folder_does_not_rebind_a_row(lab, uploader):
    def add(name):
        folder = lab.drive / name
        return causes(attempt(lambda: lab.archive.add(folder, cases=folder / "cases.csv")))

    lab.tube("day/A.fcs", n=30), lab.file("drive/day/cases.csv", f"{HEADER}\nA.fcs,C1,P1,AML\n")
    add("day")
    lab.tube("day/A.fcs", n=40)
    assert "other events" in add("day")
    (lab.drive / "day").rename(lab.drive / "done")
    assert "other events" in add("done")
    sheet = lab.drive / "done/cases.csv"
    assert "other events" in causes(uploader.send(lab.tube("new/A.fcs", n=50), sheet=sheet))
    assert owners(lab) == {30: ("P1", "AML")}


@pytest.mark.parametrize("text", ["file,diagnosis\nT.fcs,normal\n", "file,patient_id\nT.fcs,P1\n"])
def test_each_days_sheet_may_have_the_same_row(lab, uploader, text):
    for n, day in enumerate(["mon", "tue", "wed", "thu"], 30):
        tube, sheet = lab.tube(f"{day}/T.fcs", n=n), lab.file(f"{day}.csv", text)
        report = lab.archive.add(tube, cases=sheet) if n < 32 else uploader.send(tube, sheet=sheet)
        assert causes(report) == ""
    assert len(owners(lab)) == 4 and len(set(owners(lab).values())) == 1


def test_an_edited_row_without_a_case_stays_with_its_events(lab, uploader):
    def sheet(diagnosis):
        return lab.sheet("file,patient_id,diagnosis", f"T.fcs,P1,{diagnosis}")

    uploader.send(lab.tube("T.fcs", n=30), sheet=sheet("AML"))
    uploader.send(lab.tube("T.fcs", n=40))
    assert causes(uploader.send(sheet=sheet("APL"))) == ""
    assert "other events" in causes(uploader.send(lab.tube("T.fcs", n=50), sheet=sheet("APL")))
    assert owners(lab) == {30: ("P1", "APL"), 40: (None, None)}


def test_a_tube_that_changes_its_patient_takes_no_values_along(lab):
    lab.tube("a.fcs", n=30), lab.tube("b.fcs", n=40)
    sheet = lab.sheet(f"{HEADER},name", "a.fcs,C1,P1,AML,Zebedee", "b.fcs,C2,P2,,")
    lab.archive.add(lab.drive, cases=sheet)
    lab.archive.annotate(lab.sheet("sample_id,case_id,patient_id", "a,C2,P2"), reassign=True)
    assert owners(lab) == {30: ("P2", None), 40: ("P2", None)}
    assert lab.archive.remove(patients="P1").case_ids == ["C1"]
    assert not any(b"Zebedee" in content for content in lab.contents().values())


def test_the_data_sets_of_a_recurring_file_get_their_own_rows(lab):
    for day, n, diagnosis in (("mon", 30, "AML"), ("tue", 40, "normal")):
        first, second = lab.events(n=n), lab.events(n=n + 1)
        file = lab.file(f"{day}/x.fcs", floats(first, PANEL, follows=True) + floats(second, PANEL))
        text = f"sample_id,diagnosis\nx-1,{diagnosis}\nx-2,{diagnosis}\n"
        lab.archive.add(file, cases=lab.file(f"{day}/cases.csv", text))
    diagnoses = {n: diagnosis for n, (_, diagnosis) in owners(lab).items()}
    assert diagnoses == {30: "AML", 31: "AML", 40: "normal", 41: "normal"}


@pytest.mark.parametrize(
    "lines", [[HEADER, "K.fcs,C2,P2,normal"], ["sample_id,case_id,diagnosis", "K,C2,normal"]]
)
def test_new_ids_with_another_diagnosis_are_another_persons(lab, uploader, lines):
    uploader.send(lab.tube("K.fcs", n=30), sheet=lab.file("1.csv", "file,diagnosis\nK.fcs,AML\n"))
    assert "belongs to case K with AML" in causes(uploader.send(sheet=lab.sheet(*lines)))
    assert causes(uploader.send(lab.tube("K.fcs", n=40), sheet=lab.sheet(*lines))) == ""
    assert (owners(lab)[30], owners(lab)[40][1]) == ((None, "AML"), "normal")


def test_an_id_whose_file_is_missing_does_not_reach_another_days_sample(lab):
    header = "sample_id,diagnosis\n"
    lab.archive.add(lab.tube("mon/A01.fcs", n=30), cases=lab.file("mon.csv", header + "A01,AML\n"))
    sheet = lab.file("tue.csv", header + "A01,normal\nA02,normal\n")
    with pytest.raises(PartlyRefused, match="no file 'A01'"):
        lab.archive.add(lab.tube("tue/A02.fcs", n=40), cases=sheet)
    assert owners(lab) == {30: (None, "AML"), 40: (None, "normal")}


def test_a_files_name_is_not_a_stated_patient_or_case(lab):
    lab.archive.add(lab.tube("1.fcs", n=30))
    lab.archive.add(lab.tube("x.fcs", n=40), cases=lab.sheet(HEADER, "x.fcs,C9,1,CLL"))
    lab.archive.annotate(lab.sheet("patient_id,name", "1,Smith"))
    with pytest.raises(PartlyRefused, match="only has the name of its file"):
        lab.archive.add(lab.tube("y.fcs", n=50), cases=lab.sheet(HEADER, "y.fcs,1,P2,CLL"))
    assert owners(lab) == {30: (None, None), 40: ("1", "CLL")}
    lab.archive.add(lab.drive, cases=lab.sheet(HEADER, "y.fcs,1,P2,CLL", "1.fcs,1,P2,CLL"))
    assert owners(lab)[30] == owners(lab)[50] == ("P2", "CLL")


def test_a_keyword_undoes_no_correction_and_overrules_no_sheet(lab):
    def add(name, n, sheet=None):
        tube = lab.tube(name, n=n, keywords={"CASE": "C1"}) if n else lab.drive
        return attempt(lambda: lab.archive.add(tube, cases=sheet, group_by="CASE"))

    add("a.fcs", 30), add("b.fcs", 40, lab.sheet("case_id,patient_id,diagnosis", "C1,P1,AML"))
    lab.archive.annotate(lab.sheet("sample_id,case_id,diagnosis", "a,a,CLL"))
    add("all", None)
    assert "the sheet says 'P2'" in causes(
        add("c.fcs", 50, lab.sheet("case_id,patient_id", "C1,P2"))
    )
    assert owners(lab) == {30: ("P1", "CLL"), 40: ("P1", "AML")}
    lab.archive.remove(patients="P1")
    assert "case was erased" in add("d.fcs", 60).outcomes[0].detail
    assert "no sample 'b'" in causes(
        attempt(lambda: lab.archive.annotate(lab.sheet("sample_id,name", "b,Smith")))
    )
    assert lab.rows("FROM cases") == []


def test_letter_case_is_not_a_change_of_a_corrected_value(lab, watcher):
    def with_diagnosis(text):
        lab.file("drive/cases.csv", f"file,diagnosis\na.fcs,{text}\n")
        watcher.take()
        return owners(lab)[30][1]

    lab.tube("a.fcs", n=30)
    assert [with_diagnosis("Aml"), with_diagnosis("AML ")] == ["Aml", "AML"]
    lab.archive.annotate(lab.sheet("case_id,diagnosis", "a,MDS"))
    assert with_diagnosis("aml") == "MDS"


def test_a_sheet_that_format_2_has_watched_brings_nobody_back(lab, watcher):
    lab.file("drive/cases.csv", "case_id,patient_id\nC1,P1\nC2,Smith\n")
    watcher.take()
    lab.archive.remove(patients="Smith")
    as_format_2(lab, watcher)
    watcher.take()
    lab.file("drive/cases.csv", "case_id,patient_id,age\nC1,P1,50\nC2,Smith,60\n")
    assert watcher.take() == {}
    assert lab.rows("SELECT case_id, age FROM cases") == [("C1", 50)]


@pytest.mark.parametrize(
    "header, row", [(HEADER, "U.fcs,C1,P1,AML"), ("file,diagnosis", "U.fcs,AML")]
)
def test_a_row_that_format_2_has_applied_does_not_go_to_a_later_file(lab, watcher, header, row):
    lab.tube("U.fcs", n=30), lab.file("drive/cases.csv", f"{header}\n{row}\n")
    watcher.take()
    lab.tube("U.fcs", n=40)
    watcher.take()
    as_format_2(lab, watcher)
    lab.file("drive/cases.csv", f"{header},age\n{row},7\n")
    watcher.take()
    assert owners(lab)[40] == (None, None)


def test_a_remark_in_brackets_is_not_a_case(lab):
    lab.archive.annotate(lab.sheet("case_id,diagnosis", "C1,AML", "(provisional),"))
    assert lab.rows("SELECT case_id FROM cases") == [("C1",)]
