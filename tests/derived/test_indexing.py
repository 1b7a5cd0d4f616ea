"""A population is indexed at its first search, and an index ignores the order of arrival."""

import numpy as np
import pytest

from cytoarchive import Archive
from cytoarchive.index import fitting
from tests.real import DATA, needs_data
from tests.serving import Served

INDEXED = "SELECT population, n_samples FROM indexes ORDER BY 1"
NEAREST = "SELECT neighbor_id FROM neighbors WHERE sample_id = 's0' AND rank = 1 AND population = "


def tube(lab, name, level):
    """Only a tenth of the events are CD45 bright, and only they differ between the tubes."""
    values = lab.events(n=600)
    values[:60, 4] *= 100
    values[:60, 2] *= 10**level
    return lab.tube(f"{name}.fcs", values=values)


@pytest.fixture
def gated(lab):
    lab.archive.add([tube(lab, f"s{n}", level) for n, level in enumerate([0, 1.5, 0.5])])
    lab.archive.gates.define("bright", "CD45 > 10000")
    assert lab.rows(INDEXED) == [("all", 3)]
    return lab


def test_the_first_search_makes_an_index_that_is_kept_current(gated):
    assert gated.archive.similar("s0", population="Bright").neighbors[0].sample_id == "s2"
    gated.archive.add(tube(gated, "twin", 0))
    assert gated.rows(INDEXED) == [("all", 4), ("bright", 4)]
    assert gated.one(NEAREST + "'bright'") == "twin"
    gated.archive.gates.define("bright", "CD45 > 10000 AND CD19 < 8000", replace=True)
    gated.archive.remove(samples=["twin"])
    assert gated.rows(INDEXED) == [("all", 3), ("bright", 2)]
    gated.archive.gates.drop("bright")
    gated.archive.gates.define("bright", "CD45 > 10000")
    assert gated.rows(INDEXED) == [("all", 3)] and gated.archive.verify().faults == []


@pytest.mark.parametrize("value, parameters", [("'bright'", []), ("?", ["bright"])])
def test_sql_on_neighbors_makes_the_index(gated, value, parameters):
    assert gated.one(NEAREST + value, *parameters) == "s2"


def test_a_report_on_neighbors_makes_the_index(gated):
    [section] = gated.archive.report(gated.file("nearest.sql", NEAREST + "'bright'")).sections
    assert [*map(tuple, section.rows)] == [("s2",)]


def test_a_search_over_http_makes_the_index(gated):
    gated.archive.gates.define("also", "CD45 > 20000")
    with Served(gated.archive.path) as served:
        viewer = served.client(served.viewer_token)
        found = viewer.get("/api/similar?id=s0&population=bright").json()
        assert found["neighbors"][0]["sample_id"] == "s2"
        assert "s2" in viewer.post("/api/sql", json={"query": NEAREST + "'also'"}).text


def added_in_two_orders(lab, files, n_first):
    """One archive gets the files together. The other gets some, and then the rest in threes."""
    lab.archive.add(files)
    other, backwards = Archive(lab.root / "other"), files[::-1]
    other.add(backwards[:n_first])
    for start in range(n_first, len(files), 3):
        other.add(backwards[start : start + 3])
    return lab.archive, other


@needs_data
def test_eighteen_real_samples_give_the_same_in_any_order(lab):
    first, second = added_in_two_orders(lab, sorted((DATA / "ball").glob("*.fcs"))[:18], 10)
    for view in ("neighbors", "embedding", "indexes"):
        assert first.sql(f"FROM {view} ORDER BY ALL") == second.sql(f"FROM {view} ORDER BY ALL")
    for phenotype in ("CD19+ CD10+", "CD34+ CD45dim", "CD20+"):
        assert first.find(phenotype, min_percent=0) == second.find(phenotype, min_percent=0)


def test_the_thresholds_of_a_large_index_are_the_same_in_any_order(lab, monkeypatch):
    monkeypatch.setattr(fitting, "LANDMARKS", 16)
    levels = np.random.default_rng(0).uniform(0, 1.5, 42)
    files = [tube(lab, f"s{n}", level) for n, level in enumerate(levels)]
    first, second = added_in_two_orders(lab, files, 33)
    assert first.sql("FROM indexes") != second.sql("FROM indexes")
    assert first.thresholds() == second.thresholds()
    query = "SELECT sample_id || ' ' || neighbor_id FROM neighbors"
    pairs = [set(archive.sql(query)[0].to_pylist()) for archive in (first, second)]
    assert len(pairs[0] & pairs[1]) >= 0.9 * len(pairs[0])
