import pytest

from cytoarchive.formats import arriving
from tests.serving import Served, eventually


@pytest.fixture
def start(watcher):
    """Calling it restarts the watcher, and returns the function that takes in what is there."""

    def restart():
        watcher.restart()
        return watcher.take

    return restart


def test_the_service_takes_in_files_and_leaves_the_folder_alone(lab):
    lab.tube("before.fcs")
    with Served(lab.archive.path, "--watch", lab.drive) as served:
        lab.tube("day 2/after.fcs"), lab.tube("copying.fcs.part"), lab.file("drive/bad.fcs", "x")
        held = {path: path.stat().st_mtime_ns for path in lab.drive.rglob("*")}
        eventually(lambda: lab.one("SELECT count(*) FROM neighbors") == 2)
        [refused] = eventually(lambda: served.http.get("/api/watch").json()["refused"])
    assert refused["file"] == "bad.fcs" and "not an FCS file" in refused["cause"]
    assert held == {path: path.stat().st_mtime_ns for path in lab.drive.rglob("*")}


def test_a_cut_file_is_taken_once_it_is_whole(lab, start):
    take, whole = start(), lab.tube("a.fcs").read_bytes()
    lab.file("drive/a.fcs", whole[:-900])
    assert "early" in take()["a.fcs"]
    assert (
        arriving.settling_time(lab.file("drive/a.fcs", whole[:-900] + bytes(900))) == arriving.LONG
    )
    assert arriving.settling_time(lab.file("drive/a.fcs", whole)) == arriving.SHORT
    assert take() == {} and lab.one("SELECT n_events FROM samples") == 400


def test_a_sheet_waits_for_its_own_file(lab, start):
    take = start()
    lab.tube("monday/tube.fcs")
    lab.file("drive/tuesday/cases.csv", "file,diagnosis\ntube.fcs,AML\n")
    assert take() == {"tuesday/cases.csv": "row 2: waiting for tube.fcs"}
    lab.tube("tuesday/tube.fcs")
    assert take() == {}
    assert lab.rows("SELECT diagnosis FROM cohort ORDER BY sample_id") == [(None,), ("AML",)]


def test_the_first_sheet_of_an_archive_waits_for_its_sample(lab, watcher):
    lab.file("drive/cases.csv", "sample_id,case_id\nA01,C1\n")
    assert watcher.take() == {"cases.csv": "row 2: waiting for A01"}
    lab.tube("A01.fcs")
    assert watcher.take() == {} and lab.rows("SELECT case_id FROM cohort") == [("C1",)]


def test_a_row_waits_while_its_name_is_that_of_an_erased_file(lab, watcher):
    text = "file,case_id,patient_id\nt.fcs,C1,P1\n"
    lab.tube("t.fcs"), lab.file("drive/cases.csv", text)
    watcher.take()
    lab.archive.remove(patients="P1")
    lab.file("drive/cases.csv", text + "t.fcs,C2,P2\n")
    assert watcher.take() == {"cases.csv": "row 3: waiting for t.fcs"}
    lab.tube("t.fcs", n=500)
    assert watcher.take() == {} and lab.rows("SELECT case_id, n_events FROM cohort") == [
        ("C2", 500)
    ]


def test_a_restart_or_tidying_undoes_no_correction_and_no_removal(lab, start):
    lab.tube("a.fcs"), lab.tube("b.fcs")
    lab.file("drive/cases.csv", "file,diagnosis\na.fcs,AML\nb.fcs,AML\nc.fcs,CLL\n")
    start()()
    lab.archive.annotate(lab.sheet("case_id,diagnosis", "a,APL"))
    lab.archive.remove(cases="b")
    lab.tube("c.fcs")
    assert start()() == {}
    (lab.drive / "done").mkdir()
    for path in [*lab.drive.glob("*.*")]:
        path.rename(lab.drive / "done" / path.name)
    assert start()() == {}
    assert lab.rows("SELECT case_id, diagnosis FROM cases ORDER BY 1") == [
        ("a", "APL"),
        ("c", "CLL"),
    ]


def test_only_new_and_changed_rows_are_applied(lab, start):
    take = start()
    lab.tube("a.fcs"), lab.tube("b.fcs")
    for rows, corrected in (
        ("a.fcs,X", "X"),
        ("a.fcs,X\nb.fcs,X", "mine"),
        ("a.fcs,YY", "YY"),
        ("a.fcs,X", "X"),
    ):
        lab.file("drive/log.csv", f"file,diagnosis\n{rows}\n")
        assert (
            take() == {} and lab.one("SELECT diagnosis FROM cases WHERE case_id = 'a'") == corrected
        )
        lab.archive.annotate(lab.sheet("case_id,diagnosis", "a,mine"))


def test_no_row_gives_a_sample_or_a_case_to_another_patient(lab, start):
    take, header = start(), "file,case_id,patient_id\n"
    lab.tube("t.fcs"), lab.file("drive/today.csv", header + "t.fcs,C1,P1\n")
    take()
    lab.file("drive/today.csv", header + "t.fcs,C22,P22\n")  # the worklist comes before its tube
    assert "belongs to case C1" in take()["today.csv"]
    lab.tube("t.fcs", n=500)
    assert take() == {}
    lab.tube("u.fcs"), lab.file("drive/typo.csv", header + "u.fcs,C1,P3\n")
    assert "case C1 has patient_id 'P1'" in take()["typo.csv"]
    assert lab.rows("SELECT patient_id, n_events FROM cohort ORDER BY 1") == [
        ("P1", 400),
        ("P22", 500),
        ("u", 400),
    ]
