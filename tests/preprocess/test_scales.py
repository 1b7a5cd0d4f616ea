"""A panel's scale is settled whatever the order of arrival, and numbers hold on one scale only."""

from itertools import permutations

import duckdb
import numpy as np
import pytest

from cytoarchive import Archive, InputError
from tests.conftest import Lab
from tests.scales import as_fcs, as_table, blood, transformed

SCALES = "SELECT sample_id, scale, top FROM scales ORDER BY 1"
RESULTS = """SELECT sample_id, round(percent), mrd_status, warning FROM populations
    WHERE population = ? ORDER BY 1"""


def scales_in_each_order(lab, files):
    results = set()
    for number, order in enumerate([[files], *permutations([file] for file in files)]):
        lab.archive = Archive(lab.root / f"archive {number}")
        for together in order:
            lab.archive.add(*together)
        tops = lab.rows("SELECT sample_id, top FROM channels WHERE name = 'CD4' ORDER BY 1")
        results.add((tuple(lab.rows(SCALES)), tuple(tops)))
    assert lab.archive.verify().faults == []
    [(scales, _)] = results
    return list(scales)


def test_tubes_that_state_no_range_get_one(lab):
    gains = {"a": 1, "b": 4, "c": 16}
    files = [as_table(lab, name, blood(gain, 400) * gain) for name, gain in gains.items()]
    assert scales_in_each_order(lab, files) == [(name, "arcsinh", 2**22) for name in gains]

    new = as_table(lab, "new", blood(7, 400))
    assert "4,194,304 is assumed" in " ".join(lab.archive.lookup(new).warnings)
    lab.archive.remove(samples=["c"])
    assert lab.rows(SCALES) == [("a", "arcsinh", 2**20), ("b", "arcsinh", 2**20)]


def test_a_table_gets_the_range_that_its_panel_states(lab):
    ranges = {f"$P{n}R": str(2**20) for n in range(1, 8)}
    files = [as_table(lab, "a", blood(0, 400)), as_fcs(lab, "b", blood(1, 400), ranges)]
    assert scales_in_each_order(lab, files) == [("a", "arcsinh", 2**20), ("b", "arcsinh", None)]


def test_a_scale_that_is_several_times_another_is_kept_apart(lab):
    tops = {"a": 1, "b": 1, "c": 4.5}
    files = [as_fcs(lab, n, transformed(blood(ord(n), 400), top)) for n, top in tops.items()]
    assert scales_in_each_order(lab, files) == [("a", "0-1", 1), ("b", "0-1", 1), ("c", "0-6", 6)]
    assert lab.rows("SELECT sample_id, neighbor_id FROM neighbors ORDER BY 1") == [
        ("a", "b"),
        ("b", "a"),
    ]
    matches = lab.archive.lookup(as_fcs(lab, "d", transformed(blood(0, 400), 4.5)))
    assert [neighbor.sample_id for neighbor in matches.neighbors] == ["c"]
    assert [(group.cause, group.n_cases) for group in matches.not_compared] == [("other scale", 2)]
    far = as_fcs(lab, "e", transformed(blood(0, 400), 20))
    with pytest.raises(InputError, match="scale 0-16"):
        lab.archive.lookup(far)
    assert "different scales" in " ".join(lab.archive.add(far).warnings)


def test_a_cohort_between_two_usual_scales_stays_together(lab):
    tops = {"a": 2.0, "b": 2.8, "c": 3.2}
    files = [as_fcs(lab, n, transformed(blood(ord(n), 400), top)) for n, top in tops.items()]
    assert {scale for _, scale, _ in scales_in_each_order(lab, files)} == {"0-6"}


@pytest.fixture
def mixed(tmp_path):
    """The same kind of blood, with 10% B cells, on three scales."""
    lab = Lab(tmp_path)
    as_fcs(lab, "raw", blood(0))
    as_fcs(lab, "unit", transformed(blood(1), 1))
    as_fcs(lab, "wide", transformed(blood(2), 4096))
    lab.archive.add(lab.drive)
    return lab


def measured(lab, population):
    results = lab.rows(RESULTS, population)
    assert len(results) == 3
    for _, percent, status, warning in results:
        assert (percent is None) == (status is None) == ("was made for" in (warning or ""))
    return {sample_id: percent for sample_id, percent, *_ in results if percent is not None}


def test_a_condition_holds_on_one_scale(mixed):
    gates = mixed.archive.gates
    assert "no result" in " ".join(gates.define("b", "CD19 > 2000").warnings)
    gates.define("small", "CD19 BETWEEN 0.5 AND 100")
    gates.define("chosen", "CD19 > 2000", scale_of="wide")
    gates.define("child", "event >= 0", parent="b")
    gates.define("early", "event < 200")
    assert measured(mixed, "b") == {"raw": 10} and measured(mixed, "child") == {"raw": 100}
    assert measured(mixed, "small") == {"unit": 10} and measured(mixed, "chosen") == {"wide": 10}
    assert measured(mixed, "early") == {"raw": 10, "unit": 10, "wide": 10}
    assert mixed.one("SELECT count(b), count(*) FROM events") == (2000, 6000)
    assert mixed.one("SELECT count(b_pct) FROM cohort") == 1
    assert ["was made for" in hit.reason for hit in mixed.archive.find("b").not_measured] == [1, 1]

    later = as_fcs(mixed, "later", transformed(blood(3), 1))
    looked_up = {row["population"]: row for row in mixed.archive.lookup(later).populations}
    assert looked_up["b"]["percent"] is None and "was made for" in looked_up["b"]["warning"]
    mixed.archive.add(later)
    assert mixed.one("SELECT b_pct, round(small_pct) FROM cohort WHERE case_id = 'later'") == (
        None,
        10,
    )
    gates.drop("chosen")
    assert mixed.rows(RESULTS, "chosen") == [] and mixed.archive.verify().faults == []


def test_a_condition_beyond_the_only_scale_has_no_result(lab):
    lab.archive.add(as_fcs(lab, "unit", transformed(blood(1), 1)))
    lab.archive.gates.define("b", "CD19 > 2000 AND CD45 > 3000")
    assert lab.one("SELECT b_pct FROM cohort") is None
    assert lab.archive.find("CD19>500").below == []
    lab.archive.add(as_fcs(lab, "raw", blood(0)))
    assert lab.one("SELECT b_pct FROM cohort WHERE sample_id = 'raw'") == pytest.approx(10)


def test_drawn_and_trained_gates_hold_on_one_scale(mixed):
    gates, square = mixed.archive.gates, [(0.45, -1), (2, -1), (2, 1.2), (0.45, 1.2)]
    gates.draw("on_raw", ("CD19", "CD45"), square)
    gates.draw("on_unit", ("CD19", "CD45"), square, scale_of="unit")
    gates.train("learned", labels="on_unit", gammas=[0.1], costs=[1])
    assert measured(mixed, "on_raw") == {"raw": 10}
    assert measured(mixed, "on_unit") == measured(mixed, "learned") == {"unit": 10}


def test_bounds_and_thresholds_hold_on_one_scale(mixed):
    def found(phenotype, **options):
        result = mixed.archive.find(phenotype, min_percent=0, **options)
        assert all("the numbers are for" in hit.reason for hit in result.not_measured)
        assert all(hit.percent is None for hit in result.not_measured)
        return {hit.sample_id: round(hit.percent) for hit in result.hits}

    assert found("CD19>2000") == found("CD19+", thresholds={"CD19": 2000}) == {"raw": 10}
    assert found("CD19>0.5") == {"unit": 10}
    assert found("CD19>2000", where="sample_id = 'wide'") == {"wide": 10}
    mixed.archive.set_thresholds({"CD19": 1e6})
    assert found("CD19+") == {"raw": 0, "unit": 10, "wide": 10}
    mixed.archive.set_thresholds({"CD19": 1.4})
    assert found("CD19+") == {"raw": 0, "unit": 0, "wide": 10}
    mixed.archive.set_thresholds({"CD19": None})
    assert np.array_equal(list(found("CD19+").values()), [10, 10, 10])


def test_a_sample_that_an_earlier_version_read_as_raw_is_found_and_corrected(lab):
    lab.archive.add(as_table(lab, "a", transformed(blood(0), 4096)), transform="arcsinh")
    with duckdb.connect(lab.archive.path / "catalog.duckdb") as db:  # as the migration leaves it
        db.execute("""
            UPDATE stored.scales SET shape = NULL, size = NULL, reach = NULL, top = NULL,
                is_form_stated = false, stated_top = 262144;
            UPDATE stored.derived SET doubtful_scale = false,
                recipe = json_merge_patch(recipe, '{"transform": "auto", "form": "raw"}');
            DELETE FROM stored.inputs""")
    assert "`reindex` corrects that" in " ".join(lab.archive.find("CD4+").warnings)
    assert ["look transformed" in fault.cause for fault in lab.archive.verify().faults] == [True]

    lab.archive.gates.define("all_of_them", "event >= 0")
    assert lab.one("SELECT transform, quality_flags FROM samples") == (
        "arcsinh",
        ["doubtful_scale"],
    )
    assert "now read as transformed" in " ".join(lab.archive.reindex().warnings)
    assert lab.rows(SCALES) == [("a", "0-4096", 4096)] and lab.archive.verify().faults == []
    assert lab.archive.find("CD4+").hits[0].percent == pytest.approx(25, abs=1)
