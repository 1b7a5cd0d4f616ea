import hashlib

import numpy as np
import pandas as pd
import pytest

from cytoarchive import InputError, PartlyRefused
from cytoarchive.derived import update
from cytoarchive.ingest import add
from cytoarchive.preprocess import raw
from tests.conftest import PANEL
from tests.fcs_bytes import floats
from tests.real import DATA, needs_data


def statuses(report):
    return [outcome.status for outcome in report.outcomes]


def test_adding_again_changes_nothing(lab):
    tube, sheet = lab.tube("a.fcs"), lab.sheet("file,diagnosis,age", "a.fcs,AML,3")
    assert statuses(lab.archive.add(lab.drive, cases=sheet)) == ["added"]
    before = lab.contents()
    digest = hashlib.sha256(tube.read_bytes()).hexdigest()
    assert before[f"originals/{digest[:2]}/{digest}"] == tube.read_bytes()
    assert statuses(lab.archive.add(lab.drive, cases=sheet)) == ["present"]
    assert lab.contents() == before


def test_identity_is_content(lab):
    values = lab.events()
    lab.tube("monday/Tube_001.fcs", values=values)
    lab.tube("tuesday/Tube_001.fcs")
    lab.tube(
        "wednesday/again.fcs", values=values[:, ::-1], names=PANEL[::-1], keywords={"$OP": "x"}
    )
    assert statuses(lab.archive.add(lab.drive)) == ["added", "added", "duplicate"]
    first, second = (id for (id,) in lab.rows("SELECT case_id FROM samples ORDER BY 1"))
    assert first == "Tube_001" and second.startswith("Tube_001-")


def test_good_files_are_added_and_refusals_leave_nothing(lab):
    lab.file("drive/cut.fcs", lab.tube("good").read_bytes()[:-9])
    lab.file("drive/letter.FCS", "Dear colleague")
    lab.file("drive/notes.txt", "Dear colleague")
    with pytest.raises(PartlyRefused, match="cut.fcs: DATA ends 9 bytes early") as refused:
        lab.archive.add(lab.drive, cases=lab.sheet("file,age", "good,1", "gone.fcs,2"))
    assert statuses(refused.value.report) == ["refused", "refused", "added", "refused", "skipped"]
    assert "row 3: there is no file 'gone.fcs'" in refused.value.report.outcomes[0].detail
    assert lab.rows("SELECT case_id, age FROM cases") == [("good", 1)]
    assert sum(name.count("/") == 2 for name in lab.contents()) == 3  # original, events, sketch


def test_a_failed_transaction_leaves_no_file(lab, monkeypatch):
    lab.archive.add(lab.tube("a.fcs"))
    before = lab.contents()
    monkeypatch.setattr(update, "save_derived", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        lab.archive.add(lab.tube("b.fcs"))
    assert lab.contents() == before


def test_sheets_match_by_relative_path(lab):
    lab.tube("2019/Tube.fcs")
    lab.tube("2020/Tube.fcs")
    with pytest.raises(InputError, match="row 2: 'tube.fcs' could be any of"):
        lab.archive.add(lab.drive, cases=lab.sheet("file,case_id", "tube.fcs,x"))
    sheet = lab.sheet(
        "File Name,case_id", r"D:\Flow\2020\Tube.fcs,new", r"D:\Flow\2019\TUBE.FCS,old"
    )
    lab.archive.add(lab.drive, cases=sheet)
    assert lab.one("SELECT case_id FROM samples WHERE sample_id = 'Tube'") == "old"
    with pytest.raises(PartlyRefused, match="not in the archive"):
        lab.archive.annotate(lab.sheet("file,diagnosis", "2021/Tube.fcs,AML", "2020/Tube,ALL"))
    assert lab.rows("SELECT case_id, diagnosis FROM cases ORDER BY 1") == [
        ("new", "ALL"),
        ("old", None),
    ]


def test_a_copy_of_a_file_cannot_overturn_its_case(lab):
    lab.file("drive/b.fcs", lab.tube("a.fcs").read_bytes())
    sheet = lab.sheet("file,patient_id,diagnosis", "a.fcs,P1,AML", "b.fcs,P2,ALL")
    for _ in range(2):
        with pytest.raises(PartlyRefused, match="b.fcs: it has the same events as sample a"):
            lab.archive.add(lab.drive, cases=sheet)
    assert lab.rows("SELECT patient_id, diagnosis FROM cases") == [("P1", "AML")]


def test_only_allowed_keywords_and_no_file_name_leave_the_original(lab):
    secrets = {"$SRC": "Zebedee", "$FIL": "Zebedee.fcs", "PATIENT ID": "Zebedee", "$CYT": "Canto"}
    lab.tube("Zebedee/Zebedee.fcs", keywords=secrets)
    lab.archive.add(lab.drive, cases=lab.sheet("file,sample_id", "Zebedee.fcs,s1"))
    holding = [name for name, data in lab.contents().items() if b"zebedee" in data.lower()]
    assert [name.split("/")[0] for name in holding] == ["originals"]
    assert lab.one("SELECT fcs_instrument FROM samples") == "Canto"


def test_a_keyword_groups_tubes(lab):
    for name, accession in (("a", "F-1"), ("b", "F-1"), ("c", "F-2")):
        lab.tube(f"{name}.fcs", keywords={"CASE NUMBER": accession})
    lab.archive.add(lab.drive / "a.fcs")
    lab.archive.add(lab.drive, group_by="case number")
    assert lab.rows("SELECT case_id, n_samples FROM case_cohort ORDER BY 1") == [
        ("F-1", 2),
        ("F-2", 1),
    ]


def test_each_data_set_is_a_sample(lab):
    first, second = lab.events(), lab.events()
    lab.archive.add(
        lab.file("plate.fcs", floats(first, PANEL, follows=True) + floats(second, PANEL))
    )
    np.testing.assert_array_equal(lab.values("plate-2", "CD45")[:, 0], second[:, 4])


def test_batches_and_chunks_do_not_change_the_result(lab, tmp_path_factory, monkeypatch):
    other = type(lab)(tmp_path_factory.mktemp("other"))
    for n in range(5):
        lab.tube(f"{n}.fcs", n / 5)
    sheet = lab.sheet("file,case_id,age", *(f"{n}.fcs,c{n // 3},{n // 3}" for n in range(5)))
    lab.archive.add(lab.drive, cases=sheet)
    monkeypatch.setattr(add, "FIRST_COMMIT", 2)
    monkeypatch.setattr(raw, "CHUNK_VALUES", 600)
    other.archive.add(lab.drive, cases=sheet)
    for query in ("FROM events ORDER BY ALL", "FROM case_cohort ORDER BY ALL"):
        assert lab.rows(query) == other.rows(query)


def test_tables_and_arrays(lab):
    frames = [
        pd.DataFrame(lab.events(), columns=["FSC-A", "SSC-A", "CD19", "cd10", "CD45"])
        for _ in range(3)
    ]
    lab.tube("fcs.fcs")
    frames[0].to_csv(lab.drive / "text.txt", sep="\t", index=False)
    frames[1].to_parquet(lab.drive / "columns.parquet")
    lab.archive.add(lab.drive)
    lab.archive.add_events('an "array"', frames[2])
    assert lab.one("SELECT count(*), count(DISTINCT (panel_id, transform)) FROM samples") == (4, 1)
    for id, frame in zip(("text", "columns", 'an "array"'), frames, strict=True):
        np.testing.assert_array_equal(lab.values(id, "CD10")[:, 0], frame["cd10"])
    assert statuses(lab.archive.reindex()) == ["rebuilt"] * 4


def test_correcting_a_marker_rebuilds_what_depends_on_it(lab):
    unnamed = [name.split("=")[0] for name in PANEL]
    lab.tube("named.fcs")
    lab.tube("unnamed.fcs", names=unnamed)
    assert any("by detector" in warning for warning in lab.archive.add(lab.drive).warnings)
    assert lab.rows("FROM neighbors") == []
    lab.archive.set_markers(
        {"FITC-A": "cd19", "PE-A": "CD10", "APC-A": "CD45"}, samples=["unnamed"]
    )
    assert lab.one("SELECT neighbor_id FROM neighbors WHERE sample_id = 'named'") == "unnamed"
    lab.archive.set_markers({"CD10 PE": "CD20"})
    lab.archive.add(lab.tube("later.fcs"))
    assert lab.one("SELECT count(CD20), count(CD10) FROM events") == (800, 400)
    assert sum(name.startswith("events/") for name in lab.contents()) == 4
    with pytest.raises(InputError, match="did you mean PE-A"):
        lab.archive.set_markers({"PE-B": "CD3"})


@needs_data
def test_the_instrument_files(lab):
    with pytest.raises(PartlyRefused) as refused:
        lab.archive.add(DATA / "fcs", DATA / "mrd")
    assert [o.source.split("/")[-1] for o in refused.value.report.having("refused")] == [
        "cytek_nl2000_truncated_header_only.fcs"
    ]
    assert lab.one("SELECT count(*) FROM events") == lab.one("SELECT sum(n_events) FROM samples")
    assert lab.one("SELECT count(*) FROM samples WHERE sample_id LIKE 'coulter%'") == 4
    assert lab.one("SELECT count(DISTINCT sample_id) FROM events WHERE SYTO41 IS NOT NULL") == 4
