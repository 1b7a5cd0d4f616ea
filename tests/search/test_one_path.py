"""A file gives the same result whether it is looked up, or added and then searched with."""

import base64
from contextlib import contextmanager

import numpy as np
import pytest

from cytoarchive import from_array
from cytoarchive.index import fitting
from cytoarchive.search import new_files
from cytoarchive.store.catalog import Catalog
from tests.conftest import PANEL, Lab
from tests.real import DATA, needs_data
from tests.serving import Served

T_TUBE = ["FSC-A", "SSC-A", "PE-A=CD3"]
WIDE = [*PANEL, "V450-A=CD20", "V500-A=CD34"]


def others(matches):
    """What a search says about the other samples, without the names of the searched tubes."""
    neighbors = [
        (n.sample_id, n.divergence, [(t.sample_id, t.markers, t.added, t.reasons) for t in n.tubes])
        for n in matches.neighbors
        if not n.archived
    ]
    return neighbors, matches.diagnoses, matches.close_match, matches.markers, matches.not_compared


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Panels that contain each other, one with a single sample; some cases have a second tube."""
    lab, rng = Lab(tmp_path_factory.mktemp("mixed")), np.random.default_rng(0)
    panels = [WIDE] + [WIDE[:6]] * 2 + [PANEL] * 7 + [PANEL[:4]] * 4
    rows = []
    for n, names in enumerate(panels):
        tubes = [lab.tube(f"b{n}.fcs", rng.uniform(0, 0.6), names=names, n=1500)]
        if n % 3 != 2:
            tubes.append(lab.tube(f"t{n}.fcs", rng.uniform(0, 0.6), names=T_TUBE))
        rows += [f"{tube.name},c{n},{'AB'[n % 2]}" for tube in tubes]
    lab.archive.add(lab.drive, cases=lab.sheet("file,case_id,diagnosis", *rows))
    lab.archive.gates.define("large", '"FSC-A" > 60000')
    return lab


@pytest.mark.parametrize("options", [{}, {"population": "large"}, {"where": "case_id <> 'c1'"}])
def test_every_archived_file_gives_the_result_of_its_sample(mixed, options):
    for file in sorted(mixed.drive.iterdir()):
        by_id = mixed.archive.similar(file.stem, k=30, **options)
        assert by_id.neighbors
        assert others(mixed.archive.lookup(file, k=30, **options)) == others(by_id)


def test_the_files_of_a_case_give_the_result_of_that_case(mixed):
    for n in (0, 1, 3, 10):
        by_files = mixed.archive.lookup(*sorted(mixed.drive.glob(f"?{n}.fcs")), k=30)
        first = by_files.neighbors[0]
        assert (first.case_id, first.archived, first.divergence) == (f"c{n}", True, 0)
        assert others(by_files) == others(mixed.archive.similar(f"c{n}", k=30))


def test_an_export_gives_the_result_of_its_sample(lab):
    matrix = lab.file("matrix.csv", "FITC-A,PE-A,APC-A\n1,0.1,0\n0,1,0\n0,0,1\n")
    lab.archive.add([lab.tube(f"s{n}.fcs", n / 10) for n in range(4)], spillover=matrix)
    lab.archive.export(lab.root / "out", samples=["s1"])
    [export] = (lab.root / "out").rglob("*.fcs")
    assert others(lab.archive.lookup(export)) == others(lab.archive.similar("s1"))


def test_a_new_file_gives_the_same_distances_once_it_is_added(lab, monkeypatch):
    monkeypatch.setattr(fitting, "LANDMARKS", 4)  # A smaller index would be fitted again.
    lab.archive.add([lab.tube(f"s{n}.fcs", n / 10) for n in range(6)])
    new = lab.tube("new.fcs", 0.25)
    # The reasons use the panel's thresholds, which the new sample moves.
    before = lab.archive.lookup(new, reasons=False)
    lab.archive.add(new)
    assert others(before)[0] == others(lab.archive.similar("new", reasons=False))[0]


@needs_data
def test_real_files_of_three_panels(lab):
    files = [*sorted((DATA / "mrd").glob("*.fcs")), DATA / "mrd" / "navios_1.lmd"]
    lab.archive.add(files)
    for file in files:
        assert others(lab.archive.lookup(file)) == others(lab.archive.similar(file.stem))


def test_a_lookup_preprocesses_each_file_once_and_opens_the_catalog_once(lab, monkeypatch):
    lab.archive.add(lab.tube("b.fcs"), lab.tube("t.fcs", names=T_TUBE))
    files = lab.tube("../b.fcs"), lab.tube("../t.fcs", names=T_TUBE)
    lab.archive.lookup(*files)  # This one also reads the indexes.
    calls, opened, preprocess = [], Catalog.opened, new_files.preprocess

    @contextmanager
    def counted_open(catalog, **options):
        calls.append("open")
        with opened(catalog, **options) as db:
            yield db

    def counted_preprocess(*arguments):
        calls.append("preprocess")
        return preprocess(*arguments)

    monkeypatch.setattr(Catalog, "opened", counted_open)
    monkeypatch.setattr(new_files, "preprocess", counted_preprocess)
    lab.archive.lookup(*files)
    assert calls == ["open", "preprocess", "preprocess"]


def n_plotted(dots):
    return len(base64.b64decode(dots["values"])) // 4 // len(dots["axes"])


def test_each_array_is_plotted_with_its_own_events(mixed):
    b_tube = from_array(mixed.events(n=300), ["FSC-A", "SSC-A", "CD19", "CD10", "CD45"])
    t_tube = from_array(mixed.events(n=500, channels=3), ["FSC-A", "SSC-A", "CD3"])
    matches = mixed.archive.lookup(b_tube, t_tube, dots=True, k=30)
    tubes = next(n.tubes for n in matches.neighbors if len(n.tubes) == 2)
    assert [tube.searched for tube in tubes] == ["the events", "the events (2)"]
    assert [n_plotted(matches.dots[tube.searched]) for tube in tubes] == [300, 500]


def test_uploads_of_one_name_are_plotted_with_their_own_events(mixed):
    paths = mixed.tube("../b.fcs", n=300), mixed.tube("../t.fcs", n=500, names=T_TUBE)
    files = [("files", ("Tube.fcs", path.read_bytes())) for path in paths]
    with Served(mixed.archive.path) as served:
        matches = served.http.post("/api/lookup", files=files, data={"dots": True}).json()
    tubes = next(n["tubes"] for n in matches["neighbors"] if len(n["tubes"]) == 2)
    assert [tube["searched"] for tube in tubes] == ["Tube.fcs", "Tube.fcs (2)"]
    assert [n_plotted(matches["dots"][tube["searched"]]) for tube in tubes] == [300, 500]
