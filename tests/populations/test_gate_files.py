import numpy as np
import pytest

from cytoarchive import InputError
from tests.real import DATA, needs_data, rows

pytestmark = needs_data
GATES = DATA / "gates"
COUNTS = rows("gates/expected_counts.csv")


def test_gating_ml_truth_for_every_event(lab):
    suite = GATES / "gatingml2_compliance"
    lab.archive.add(suite / "data1.fcs")
    more = "all_gates", "parent_quadrant_rect_gate", "ellipsoid3d_gate"
    lab.archive.gates.import_(*(suite / "gml" / f"gml_{name}.xml" for name in more))
    events = lab.archive.sql("FROM events ORDER BY event")
    for truth in sorted(suite.glob("truth/Results_*.txt")):
        name = truth.stem.removeprefix("Results_")
        name = {"ParQuadRect": "ParRectangle1"}.get(name, name)
        np.testing.assert_array_equal(events[name].to_numpy(), np.loadtxt(truth), name)


@pytest.mark.parametrize("workspace", sorted({row["workspace"] for row in COUNTS}))
def test_flowjo_counts_are_met(lab, workspace):
    lab.archive.add(sorted((GATES / workspace).parent.glob("*.fcs")))
    lab.archive.gates.import_(GATES / workspace)
    assert lab.archive.gates.import_(GATES / workspace).outcomes == []
    for row in (row for row in COUNTS if row["workspace"] == workspace):
        *ancestors, name = row["population"].split(" > ")
        query = (
            "SELECT count, parent, warning FROM populations WHERE sample_id = ? AND population = ?"
        )
        count, parent, warning = lab.one(query, row["sample"].removesuffix(".fcs"), name)
        assert [parent] == (ancestors[-1:] or [None])
        stated = int(row["flowjo_count"])
        assert stated < 0 or abs(count - stated) <= 0.005 * stated
        assert warning is None


def test_imported_gates_are_not_computed_again_for_another_gate(lab):
    lab.archive.add([GATES / "omip021" / "Donor1.fcs", lab.tube("a.fcs")])
    lab.archive.gates.import_(GATES / "omip021" / "OMIP021_samples_FlowJo.wsp")
    report = lab.archive.gates.define("early", "event < 9", samples="a")
    assert [outcome.source for outcome in report.outcomes] == ["a"]


def test_a_gate_on_a_missing_channel_is_refused(lab):
    lab.archive.add(lab.tube("a.fcs"))
    with pytest.raises(InputError, match="gate.xml: sample a: a gate or matrix is on FSC-H"):
        lab.archive.gates.import_(GATES / "gatingml2_compliance" / "gml" / "gml_range_gate.xml")


FAULTS = {
    "g_inverted.xml": [300],
    "g_mixed.xml": [1000],
    "g_bound.xml": [1000],
    "g_ratio.xml": [700],
    "g_fcs_extra.xml": [300],
    "w_uncompensated.wsp": [1000],
    "w_time.wsp": [501],
    "w_gain.wsp": [985],
    "w_comp_scale.wsp": [699],
    "w_ellipse_min.wsp": [782],
    "w_curly.wsp": [300],
    "w_slash_bool.wsp": [300, 700],
}


def counts(lab, source):
    return dict(lab.rows("SELECT population, count FROM populations WHERE source = ?", source))


@pytest.mark.parametrize("name", FAULTS)
def test_constructed_files_with_known_counts(lab, name):
    path = DATA / "faults" / name
    lab.archive.add(path.with_suffix(".fcs"))
    lab.archive.gates.import_(path)
    program = "FlowJo" if name.endswith(".wsp") else "Gating-ML"
    assert sorted(counts(lab, program).values()) == FAULTS[name]


def test_diva_counts_are_met(lab):
    lab.archive.add(GATES / "diva" / "124500.fcs")
    lab.archive.gates.import_(GATES / "diva" / "PE_2.xml")
    in_diva = {"P1": 17902, "P2": 17543, "P3": 12334, "P4": 1160, "P5": 1100}
    assert counts(lab, "FACSDiva") == pytest.approx(in_diva, rel=0.005)


def test_the_matrix_of_a_coulter_file(lab):
    [path] = DATA.glob("mrd/**/navios_1.lmd")
    lab.archive.add(path)
    gate = """<Gating-ML><RectangleGate id="bright"><dimension min="5000" compensation-ref="FCS">
        <fcs-dimension name="FL2-A"/></dimension></RectangleGate></Gating-ML>"""
    lab.archive.gates.import_(lab.file("gate.xml", gate))
    assert lab.one("SELECT bool_and(bright = (CD10 >= 5000)), bool_or(bright) FROM events") == (
        1,
        1,
    )


def test_add_says_what_a_gate_file_is(lab):
    lab.tube("a.fcs")
    lab.file("drive/gates.xml", (DATA / "faults" / "g_bound.xml").read_bytes())
    run = lab.run("add", lab.archive.path, lab.drive, "--format", "json")
    assert "it is a Gating-ML file" in run.stdout + run.stderr
