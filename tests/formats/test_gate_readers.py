"""Constructed gate files, applied to a few events whose places are known."""

import numpy as np
import pytest

from cytoarchive import InputError
from cytoarchive.formats.dataset import DataSet
from cytoarchive.formats.gate_files import describe_gate_file, read_gate_file
from cytoarchive.formats.sources import open_samples
from cytoarchive.methods.cytometry.channels import Channel
from cytoarchive.methods.cytometry.compensation import Compensation
from cytoarchive.methods.gates.engine import GateEngine
from cytoarchive.methods.gates.sample_channels import SampleChannels
from cytoarchive.preprocess.raw import scan
from tests.real import DATA, needs_data

SAMPLE = SampleChannels([Channel("FITC-A"), Channel("PE-A")], Compensation("identity"))
# Events 0 to 3 are in one quadrant each. Events 4 and 5 are far beyond the ends of any axis.
EVENTS = np.array([[10, 9e3, 10, 9e3, -5e4, 9e5], [10, 10, 9e3, 9e3, -5e4, 9e5]], "f4")


@pytest.fixture
def read(tmp_path):
    def read(text):
        (path := tmp_path / "gates.xml").write_text(text)
        return read_gate_file(path)

    return read


def members(tree):
    masks = GateEngine(SAMPLE, EVENTS).masks(tree.for_sample(SAMPLE).gates)
    return {name: np.flatnonzero(mask).tolist() for name, mask in masks.items()}


def axis(channel, limits):
    return f'<g:dimension {limits}><d:fcs-dimension d:name="{channel}"/></g:dimension>'


def above(channel, attributes="", info="", minimum=1000):
    limits = f'g:min="{minimum}"'
    return f"<g:RectangleGate {attributes}>{info}{axis(channel, limits)}</g:RectangleGate>"


def population(name, gate, children="", attributes=""):
    return (
        f'<Population name="{name}" {attributes}><Gate>{gate}</Gate>'
        f"<Subpopulations>{children}</Subpopulations></Population>"
    )


def boolean_node(tag, name, *paths):
    dependents = "".join(f'<Dependent name="{path}"/>' for path in paths)
    return f'<{tag} name="{name}"><Dependents>{dependents}</Dependents></{tag}>'


def flowjo_sample(populations, number=1, more=""):
    return (
        f'<Sample>{more}<SampleNode name="{number}.fcs" count="6" sampleID="{number}">'
        f"<Subpopulations>{populations}</Subpopulations></SampleNode></Sample>"
    )


def workspace(*samples, groups=""):
    return f"<Workspace>{groups}<SampleList>{''.join(samples)}</SampleList></Workspace>"


def test_flowjo_boolean_nodes_and_repeated_names(read):
    children = population("x", above("PE-A")) + boolean_node("NotNode", "not x", "a/b/x")
    populations = [
        population("a/b", above("FITC-A"), children),
        population("low", above("FITC-A", 'eventsInside="0"'), population("X", above("PE-A"))),
        boolean_node("OrNode", "either", "a/b/x", "low/X"),
        boolean_node("AndNode", "both", "either", "low"),
    ]
    [tree] = read(workspace(flowjo_sample("".join(populations)))).trees
    assert members(tree) == {
        "a/b": [1, 3, 5],
        "a/b/x": [3, 5],
        "not x": [1],
        "low": [0, 2, 4],
        "low/X": [2],
        "either": [2, 3, 5],
        "both": [2],
    }


def test_flowjo_gates_at_the_end_of_an_axis_take_the_events_beyond(read):
    log = '<t:log t:offset="1" t:decades="5"><d:parameter d:name="{}"/></t:log>'
    scales = f"<Transformations>{log.format('FITC-A')}{log.format('PE-A')}</Transformations>"
    vertices = "".join(
        f'<g:vertex><g:coordinate d:value="{x}"/><g:coordinate d:value="{y}"/></g:vertex>'
        for x, y in [(1, 1), (1e5, 1), (1, 1e5)]
    )
    triangle = f"<g:PolygonGate gateResolution='256'>{axis('FITC-A', '')}{axis('PE-A', '')}"
    limits = 'min="1000" max="100000"'
    gates = population("top", f"<RectangleGate>{axis('PE-A', limits)}</RectangleGate>")
    gates += population("triangle", f"{triangle}{vertices}</g:PolygonGate>")
    [tree] = read(workspace(flowjo_sample(gates, more=scales))).trees
    assert members(tree) == {"top": [2, 3, 5], "triangle": [0, 1, 2, 4]}


def test_an_unusable_gate_is_skipped_with_those_that_need_it(read):
    gates = population("curly", "<CurlyQuad/>", population("child", above("PE-A")))
    gates += population("APC", above("APC-A")) + boolean_node("NotNode", "not APC", "APC")
    gates += population("plain", above("PE-A")) + boolean_node("NotNode", "loop", "loop")
    tree = read(workspace(flowjo_sample(gates))).trees[0].for_sample(SAMPLE)
    assert [gate.id for gate in tree.gates] == ["plain"]
    reasons = {gate.name: gate.reason for gate in tree.skipped}
    assert reasons.keys() == {"curly", "child", "APC", "not APC", "loop"}
    assert "'curly'" in reasons["child"] and "APC-A" in reasons["APC"]


def test_a_groups_gates_and_a_renamed_sample(read):
    group = f"""<Groups><GroupNode name="T"><Subpopulations>{population("a", above("PE-A"))}
        </Subpopulations><Group><SampleRefs><SampleRef sampleID="1"/><SampleRef sampleID="2"/>
        </SampleRefs></Group></GroupNode></Groups>"""
    start = """<Keywords><Keyword name="$DATE" value="01-MAY-2020"/>
        <Keyword name="$BTIM" value="{}"/></Keywords>"""
    unchanged = population("a", above("PE-A"), attributes='owningGroup="T" count="3"')
    changed = population("a", above("PE-A", minimum=5), attributes='owningGroup="" count="5"')
    samples = (
        flowjo_sample(unchanged, 1, start.format("10:00:00")),
        flowjo_sample(changed, 2, start.format("11:00:00")),
    )
    file = read(workspace(*samples, groups=group))
    assert [(t.shared, t.adjusted) for t in file.trees] == [({"a"}, set()), (set(), {"a"})]

    def started_at(time):
        return DataSet({"$DATE": "01-May-2020", "$BTIM": time}, 6, lambda *_: EVENTS.T)

    assert file.tree_for(started_at("11:00:00")).gates[0].stated_count == 5
    with pytest.raises(InputError, match="several of its samples"):
        file.tree_for(started_at("12:00:00"))
    template = read(workspace(samples[0])).tree_for(started_at("12:00:00"))
    assert template.gates[0].stated_count is None
    assert members(read(workspace(groups=group)).trees[0]) == {"a": [2, 3, 5]}


def diva_gate(name, kind, content):
    return (
        f'<gate fullname="All Events\\{name}" type="{kind}_Classifier"><name>{name}</name>'
        f"<num_events>99</num_events><parent>All Events</parent>{content}</gate>"
    )


def diva_region(name, points, scaled):
    points = "".join(f'<point x="{x}" y="{y}"/>' for x, y in points)
    axes = "".join(
        f"<is_{a}_parameter_scaled>{scaled}</is_{a}_parameter_scaled>"
        f"<is_{a}_parameter_log>true</is_{a}_parameter_log>"
        f"<{a}_parameter_scale_value>200</{a}_parameter_scale_value>"
        for a in "xy"
    )
    region = f'<region xparm="FITC-A" yparm="PE-A" type="POLYGON_REGION"><points>{points}</points>'
    return diva_gate(name, "Region", f"{region}</region>{axes}")


@pytest.mark.parametrize(
    ("scaled", "start", "middle", "end"), [("true", 0, 2000, 4095), ("false", 0.4185, 3, 5.4185)]
)
def test_diva_quadrants_and_booleans_on_a_global_worksheet(read, scaled, start, middle, end):
    corners = {"Q1": (start, end), "Q2": (end, end), "Q3": (start, start), "Q4": (end, start)}
    gates = diva_gate("$1", "Composite", "<bin>All Events\\Q1</bin>")
    for name, (x, y) in corners.items():
        gates += diva_region(name, [(middle, middle), (x, middle), (x, y), (middle, y)], scaled)
    inputs = "<input>All Events\\Q1</input><input>All Events\\Q2</input>"
    gates += diva_gate("either", "OR", inputs) + diva_gate("rest", "RestOf", inputs)
    [tree] = read(
        f"""<bdfacs><experiment><acquisition_worksheets><worksheet_template name="Sheet">
        <gates>{gates}</gates></worksheet_template></acquisition_worksheets><specimen name="s">
        <tube name="t"><data_filename>1.fcs</data_filename></tube></specimen>
        </experiment></bdfacs>"""
    ).trees
    quadrants = {"Q1": [2], "Q2": [3, 5], "Q3": [0, 4], "Q4": [1]}
    assert members(tree) == quadrants | {"either": [2, 3, 5], "rest": [0, 1, 4]}
    assert {gate.stated_count for gate in tree.gates} == {None}


def cytobank(name, **fields):
    elements = "".join(f"<{tag}>{value}</{tag}>" for tag, value in fields.items())
    return f"<d:custom_info><cytobank><name>{name}</name>{elements}</cytobank></d:custom_info>"


def test_cytobanks_populations_and_tailored_gates(read):
    def gate_set(number, name, *gates):
        references = "".join(f'<g:gateReference g:ref="{gate}"/>' for gate in gates)
        info = cytobank(name, gate_set_id=number)
        return f'<BooleanGate id="set{number}">{info}<and>{references}</and></BooleanGate>'

    tailored = cytobank("T", gate_id=1, fcs_file_filename="a.fcs")
    for_a, for_all = read(
        "<g:Gating-ML><vendor:layout/>"
        + above("FITC-A", 'g:id="g1"', cytobank("T", gate_id=1))
        + above("FITC-A", 'g:id="g1a"', tailored, minimum=5)
        + above("PE-A", 'g:id="g2"', cytobank("CD4", gate_id=2))
        + gate_set(2, "CD4", "g2", "g1")
        + gate_set(1, "T", "g1", "g1")
        + "</g:Gating-ML>"
    ).trees
    assert members(for_all) == {"T": [1, 3, 5], "CD4": [3, 5]}
    assert [gate.parent for gate in for_all.gates] == [None, "T"]
    assert members(for_a) == {"T": [0, 1, 2, 3, 5], "CD4": [2, 3, 5]}
    assert (for_a.sample.file_names, for_a.adjusted) == (("a.fcs",), {"T"})


def test_cytobanks_quadrant_names_and_plot_edges(read):
    plot = cytobank("all", definition='{"scale": {"min": 1, "max": 10000}}')
    [tree] = read(
        f"""<Gating-ML>{above("PE-A", 'id="a"', plot, minimum=1)}
        <QuadrantGate id="q">{cytobank("tsub")}<divider id="d" compensation-ref="FCS">
        <fcs-dimension name="PE-A"/><value>100</value></divider>
        <Quadrant id="Gate_59485_dHN1YiBVUg.."><position divider_ref="d" location="101"/></Quadrant>
        </QuadrantGate></Gating-ML>"""
    ).trees
    assert members(tree) == {"all": [0, 1, 2, 3, 4, 5], "tsub UR": [2, 3, 5]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('<!DOCTYPE a [<!ENTITY b "c">]><Gating-ML>&b;</Gating-ML>', "DOCTYPE"),
        ("<Workspace>" + "<a>" * 300, "200 levels"),
        ("<Workspace><SampleList>", "not well-formed"),
        ("<html/>", "not Gating-ML 2.0"),
        ("<bdfacs/>", "no gates"),
        ("<Gating-ML><PolytopeGate id='p'/></Gating-ML>", "'p' is skipped: a PolytopeGate"),
    ],
)
def test_unusable_files_are_refused(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


@needs_data
def test_a_diva_tubes_matrix_gives_way_to_a_correction_and_to_another_sample():
    [data_set] = open_samples(DATA / "gates/diva/124500.fcs")
    tree = read_gate_file(DATA / "gates/diva/PE_2.xml").tree_for(data_set)
    assert tree.sample.is_same_acquisition(data_set.keywords, data_set.n_events)
    corrected = Compensation("supplied", (7, 8), np.array([[1, 0.5], [0, 1]]))
    sample = SampleChannels(scan(data_set).channels, corrected)

    def follows(tree):
        return all(d.compensation == "sample" for gate in tree.gates for d in gate.dimensions)

    assert not follows(tree.for_sample(sample))
    assert follows(tree.for_sample(sample, data_set)) and follows(tree.as_template())


@needs_data
def test_kinds_of_file():
    kinds = {
        "gates/diva/PE_2.xml": "a FACSDiva experiment",
        "faults/w_time.wsp": "a FlowJo workspace",
        "faults/g_bound.xml": "a Gating-ML file",
        "faults/w_time.fcs": None,
        "ball/cases.csv": None,
        "tables/cmv_immunophenotypes.csv": None,
    }
    kinds |= {
        next(DATA.glob(f"{name}/labels/*")): "a labels file" for name in ("mrd", "hipc", "lst")
    }
    assert {name: describe_gate_file(DATA / name) for name in kinds} == kinds


@needs_data
def test_damaged_files_raise_only_input_errors(read):
    rng = np.random.default_rng(0)
    paths = [*DATA.glob("faults/*.wsp"), DATA / "gates/gatingml2_compliance/gml/gml_all_gates.xml"]
    n_read = 0
    for path in sorted(paths):
        parts = path.read_text().split('"')
        for _ in range(60):
            damaged = parts.copy()
            for position in rng.integers(2, len(parts) // 2, 1 + len(parts) // 200):
                damaged[2 * position + 1] = rng.choice(["", "0", "-1", "1e308", "NaN", "PE-A"])
            try:
                n_read += len(members(read('"'.join(damaged)).trees[0])) > 0
            except InputError:
                continue
    assert n_read > 100
