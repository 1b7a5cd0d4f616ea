import csv

import anndata
import flowio
import numpy as np
import pyarrow.parquet as pq
import pytest

from cytoarchive import Archive, InputError
from tests.conftest import PANEL
from tests.fcs_bytes import floats

COLUMNS = ("FSC-A", "SSC-A", "CD19", "CD10", "CD45")
KEYWORDS = {"$SRC": "Zebedee", "$DATE": "03-FEB-2021", "SPILL": "2,FITC-A,PE-A,1,0.2,0.1,1"}


@pytest.fixture
def clinic(lab):
    for n, name in enumerate(("Zebedee-1", "Zebedee-2", "other-1", "other-2")):
        lab.tube(f"{name}.fcs", n / 4, keywords=KEYWORDS | {"$SRC": name})
    sheet = lab.sheet(
        "file,patient_id,diagnosis,surname",
        "Zebedee-1.fcs,MRN-Zebedee,=1+1,Zebedee",
        "Zebedee-2.fcs,MRN-Zebedee,AML,Zebedee",
        "other-1.fcs,P2,AML,Other",
        "other-2.fcs,P3,AML,Other",
    )
    lab.archive.add(lab.drive, cases=sheet)
    return lab


def exported(lab, **options):
    report = lab.archive.export(lab.root / "out", **options)
    return {outcome.sample_id: outcome.source for outcome in report.outcomes}


def test_fcs_is_deidentified_and_reads_back(clinic):
    files = exported(clinic)
    theirs = flowio.FlowData(files["Zebedee-1"])
    np.testing.assert_array_equal(
        theirs.as_array(preprocess=False), clinic.values("Zebedee-1", *COLUMNS)
    )
    for path in (clinic.root / "out").iterdir():
        assert (
            b"Zebedee" not in path.name.encode() + path.read_bytes()
            and b"2021" not in path.read_bytes()[:600]
        )
    with (clinic.root / "out" / "samples.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len({row["patient_id"] for row in rows}) == 3
    assert "'=1+1" in {row["diagnosis"] for row in rows}
    again = Archive(clinic.root / "again")
    again.add(clinic.root / "out", cases=clinic.root / "out" / "samples.csv")
    for view in ("events", "scaled_events"):
        query = f"SELECT CD19, CD10 FROM {view} ORDER BY ALL"
        assert again.sql(query) == clinic.archive.sql(query)


@pytest.mark.parametrize("format", ["parquet", "csv", "anndata"])
def test_tables(clinic, format):
    path = exported(clinic, format=format, where="patient_id = 'P2'", scaled=True)["other-1"]
    if format == "anndata":
        read = anndata.read_h5ad(path)
        assert set(read.obs["diagnosis"]) == {"AML"}
        values = read[:, "CD19"].X[:, 0]
    else:
        values = (
            pq.read_table(path)
            if format == "parquet"
            else np.genfromtxt(path, delimiter=",", names=True)
        )["CD19"]
    np.testing.assert_allclose(
        values, clinic.values("other-1", "CD19", view="scaled_events")[:, 0], atol=1e-6
    )


def test_a_population(clinic):
    values = clinic.events(n=1000)
    values[:200, 0] /= 30
    clinic.archive.add(clinic.tube("dirty.fcs", values=values))
    path = exported(clinic, samples=["dirty"], population="debris")["dirty"]
    np.testing.assert_array_equal(flowio.FlowData(path).as_array(preprocess=False), values[:200])


def test_originals_leave_byte_for_byte_and_ids_are_not_paths(clinic):
    clinic.archive.annotate(clinic.sheet("file,sample_id", "other-1.fcs,../../x"))
    path = clinic.root / exported(clinic, format="original")["../../x"]
    assert path.parent == clinic.root / "out"
    assert path.read_bytes() == (clinic.drive / "other-1.fcs").read_bytes()
    with pytest.raises(InputError, match="is not empty"):
        exported(clinic)


def test_removing_a_patient_leaves_no_byte(clinic):
    clinic.archive.annotate(
        clinic.sheet("sample_id,case_id,surname", "Zebedee-1,Zebedee-case,Zebedee-Smith")
    )
    clinic.archive.annotate(
        clinic.sheet("case_id,patient_id", "other-1,MRN-Zebedee"), reassign=True
    )
    clinic.archive.annotate(clinic.sheet("case_id,patient_id", "other-1,P2"), reassign=True)
    exported(clinic)
    removal = clinic.archive.remove(patients=["MRN-Zebedee"])
    assert removal.sample_ids == ["Zebedee-1", "Zebedee-2"]
    assert not [name for name, data in clinic.contents().items() if b"Zebedee" in data]
    assert "Zebedee" not in str(clinic.rows("FROM stored.audit"))
    assert sum(name.count("/") == 2 for name in clinic.contents()) == 2 * 3
    assert clinic.rows("SELECT sample_id, neighbor_id FROM neighbors ORDER BY 1") == [
        ("other-1", "other-2"),
        ("other-2", "other-1"),
    ]
    clinic.archive.remove(samples=["other-1", "other-2"])
    assert (
        clinic.rows("FROM cohort")
        == clinic.rows("FROM events")
        == clinic.rows("FROM indexes")
        == []
    )


def test_removing_one_data_set_keeps_the_others_of_its_file(lab):
    sets = [
        floats(lab.events(), PANEL, {"$SRC": name}, follows=name != "c")
        for name in ("a", "Zebedee", "c")
    ]
    lab.archive.add(lab.file("plate.fcs", b"".join(sets)))
    before = lab.values("plate-3", *COLUMNS)
    lab.archive.remove(samples=["plate-2"])
    assert not [
        data for data in lab.contents().values() if b"Zebedee" in data or sets[1][-40:] in data
    ]
    lab.archive.reindex()
    np.testing.assert_array_equal(lab.values("plate-3", *COLUMNS), before)


def test_an_unknown_id_removes_nothing(clinic):
    with pytest.raises(InputError, match="no sample 'other-3'; did you mean"):
        clinic.archive.remove(samples=["other-1", "other-3"])
    with pytest.raises(InputError, match="say what to remove"):
        clinic.archive.remove()
    assert clinic.archive.info().samples == 4


@pytest.mark.parametrize("format", ["fcs", "parquet", "csv"])
def test_the_archive_knows_its_own_export(clinic, format):
    path = exported(clinic, samples="other-1", format=format)["other-1"]
    assert clinic.archive.lookup(path).neighbors[0].archived
    assert clinic.archive.add(path).outcomes[0].status == "duplicate"


@pytest.mark.parametrize("format", ["fcs", "parquet"])
def test_another_archive_reads_an_export_as_it_was(lab, format):
    names = ["FSC-A", "FSC-H", "FSC-H", "FITC-A=CD3", "PE-A=CD3", "APC-A=-"]
    keywords = {"$P1G": 3, "SPILL": "2,FITC-A,PE-A,1,0,0,1", "TUBE NAME": "Unstained"}
    lab.archive.add(lab.tube("a.fcs", names=names, keywords=keywords, top=2**20))
    again = Archive(lab.root / "again")
    again.add(exported(lab, format=format)["a"])
    for query in (
        "SELECT panel_id, tube_role, uncompensated FROM samples",
        "SELECT name, compared_as, ceil(top) FROM channels ORDER BY position",
    ):
        assert again.sql(query) == lab.archive.sql(query)


def test_an_empty_selection_is_not_everything(clinic):
    with pytest.raises(InputError, match="no sample is selected"):
        exported(clinic, samples=[])
