import numpy as np
import pytest

from cytoarchive import InputError
from cytoarchive.formats.gate_trees import GatedSample
from cytoarchive.results import PartlyRefused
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


def test_add_says_what_a_gate_file_is_when_it_is_named(lab):
    with pytest.raises(PartlyRefused, match="it is a FACSDiva experiment"):
        lab.archive.add(GATES / "diva" / "PE_2.xml")


def gating_ml(lab, detector, minimum):
    gate = f"""<Gating-ML><RectangleGate id="P1">
        <dimension min="{minimum}" compensation-ref="uncompensated">
        <fcs-dimension name="{detector}"/></dimension></RectangleGate></Gating-ML>"""
    return lab.file(f"{detector}_{minimum}.xml", gate)


def gate_counts(lab):
    query = "SELECT sample_id, population, count FROM populations WHERE population LIKE 'P1%'"
    return {(sample, name): count for sample, name, count in lab.rows(query)}


def test_a_name_that_only_other_samples_have_needs_no_option(lab):
    line = GATES / "flowkit_line"
    lab.archive.add([GATES / "diva" / "124500.fcs", GATES / "gatingml2_compliance" / "data1.fcs"])
    lab.archive.add(line / "data_set_simple_line_100.fcs")
    lab.archive.gates.import_(gating_ml(lab, "channel_A", -1e9))
    lab.archive.gates.import_(GATES / "diva" / "PE_2.xml")
    lab.archive.gates.import_(gating_ml(lab, "FL1-H", -1))
    expected = {
        ("data_set_simple_line_100", "P1"): 100,
        ("124500", "P1"): pytest.approx(17902, rel=0.005),
        ("data1", "P1_gate"): 13367,
    }
    assert gate_counts(lab) == expected
    lab.archive.gates.export("P5", lab.root / "diva.xml")
    assert b"channel_A" not in (lab.root / "diva.xml").read_bytes()

    with pytest.raises(InputError, match="there is a gate 'P1_gate' already"):
        lab.archive.gates.import_(gating_ml(lab, "FL1-H", 1e9))
    lab.archive.gates.import_(gating_ml(lab, "FL1-H", 1e9), replace=True)
    lab.archive.gates.import_(gating_ml(lab, "channel_A", 1e9), replace=True)
    emptied = {("data1", "P1_gate"): 0, ("data_set_simple_line_100", "P1"): 0}
    assert gate_counts(lab) == expected | emptied


def diva_experiment(lab, tubes):
    """Tubes without gates or counts, and the worksheets T and B with a gate for all events."""
    gate = """<gates><gate fullname="P1" type="Region_Classifier">
        <region type="INTERVAL_REGION" xparm="FSC-A"><point x="0"/><point x="262143"/></region>
        </gate></gates>"""
    text = "".join(f'<worksheet_template name="{n}">{gate}</worksheet_template>' for n in "TB")
    for name, (file, marker) in tubes.items():
        text += f"""<specimen><tube name="{name}"><data_filename>{file}</data_filename>
            <labels><fl name="PE"><label>{marker}</label></fl></labels></tube></specimen>"""
    return lab.file("experiment.xml", f"<bdfacs><experiment>{text}</experiment></bdfacs>")


def test_a_diva_tube_gets_only_the_worksheet_of_its_panel(lab):
    lab.archive.add([lab.tube(name, i) for i, name in enumerate(["t.fcs", "b.fcs", "x.fcs"])])
    tubes = {"T_001": ("t.fcs", "CD3"), "B": ("b.fcs", "CD19"), "X": ("x.fcs", "CD33")}
    report = lab.archive.gates.import_(diva_experiment(lab, tubes))
    query = "SELECT sample_id, population FROM populations WHERE source = 'FACSDiva'"
    assert sorted(lab.rows(query)) == [("b", "B/P1"), ("t", "T/P1")]
    assert any(w.startswith("x: ") and "no global worksheet" in w for w in report.warnings)
    assert any("matched by file name" in warning for warning in report.warnings)


def test_a_file_of_the_same_name_from_another_specimen_is_not_the_gated_one():
    gated = GatedSample(("Tube_001.fcs",), n_events=10000, keywords={"$SRC": "Smith"})
    assert gated.is_same_acquisition({"$SRC": "Jones"}, 10000) is False
    assert gated.is_same_acquisition({"$SRC": "Smith"}, 10000) is None


@pytest.mark.parametrize("samples", [None, ["a", "b"]])
def test_a_tailored_gate_holds_for_its_file_and_the_general_one_for_others(lab, samples):
    def gate(gate_id, minimum, file=""):
        return f"""<RectangleGate id="{gate_id}"><custom_info><cytobank><name>P1</name>
            <gate_id>1</gate_id><fcs_file_filename>{file}</fcs_file_filename></cytobank>
            </custom_info><dimension min="{minimum}" compensation-ref="uncompensated">
            <fcs-dimension name="FITC-A"/></dimension></RectangleGate>"""

    lab.archive.add([lab.tube("a.fcs"), lab.tube("b.fcs")])
    gates = gate("all", 0) + gate("a", 1e9, "a.fcs") + gate("c", 1e9, "c.fcs")
    path = lab.file("gates.xml", f"<Gating-ML>{gates}</Gating-ML>")
    lab.archive.gates.import_(path, samples=samples)
    assert gate_counts(lab) == {("a", "P1"): 0, ("b", "P1"): 400}
