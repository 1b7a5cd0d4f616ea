"""FlowKit and our own reader must find the same events in what is written."""

import io
from dataclasses import replace

import flowkit
import numpy as np
import pytest

from cytoarchive.formats.gate_files import read_gate_file
from cytoarchive.formats.gating_ml_writer import write_gating_ml
from cytoarchive.formats.sources import open_samples
from cytoarchive.methods.cytometry.channels import linearise
from cytoarchive.methods.gates import scales
from cytoarchive.methods.gates.dimensions import Dimension
from cytoarchive.methods.gates.engine import GateEngine
from cytoarchive.methods.gates.model import (
    Boolean,
    Ellipsoid,
    Operand,
    Polygon,
    Rectangle,
    ShapeGate,
)
from cytoarchive.methods.gates.sample_channels import SampleChannels
from cytoarchive.preprocess.options import SampleOptions
from cytoarchive.preprocess.raw import scan
from cytoarchive.preprocess.sample import preprocess
from tests.fcs_bytes import floats
from tests.real import DATA, needs_data

REAL_FILES = {
    "gates/gatingml2_compliance/gml/gml_all_gates.xml": "../data1.fcs",
    "gates/flowsom_mouse_spleen/gating.wsp": "68983.fcs",
    "gates/flowsom_mouse_spleen/manualGating.xml": "68983.fcs",
    "gates/omip021/OMIP021_samples_FlowJo.wsp": "Donor1.fcs",
    "gates/flowkit_line/single_ellipse_51_events.wsp": "data_set_simple_line_100.fcs",
    "gates/diva/PE_2.xml": "124500.fcs",
    **{f"faults/{name}.xml": f"{name}.fcs" for name in ("g_inverted", "g_bound")},
    **{
        f"faults/{name}.wsp": f"{name}.fcs"
        for name in ("w_time", "w_gain", "w_comp_scale", "w_ellipse_min", "w_slash_bool")
    },
}


def load(path):
    sample = preprocess(scan(open_samples(path)[0]), SampleOptions(), {})
    linear = np.hstack([linearise(chunk, sample.channels) for chunk in sample.raw.chunks()])
    return SampleChannels(sample.channels, sample.compensation, sample.scales), linear


def check_same_events(gates, fcs, sample, linear, folder):
    expected = GateEngine(sample, linear).masks(gates)
    written = write_gating_ml(gates, sample)
    assert not written.skipped
    unstained = [channel.name for channel in sample.channels if channel.name == "Original_ID"]
    peer_sample = flowkit.Sample(fcs, null_channel_list=unstained)
    peer = flowkit.parse_gating_xml(io.BytesIO(written.xml)).gate_sample(peer_sample)
    (folder / "written.xml").write_bytes(written.xml)
    [tree] = read_gate_file(folder / "written.xml").trees
    masks = GateEngine(sample, linear).masks(tree.gates)
    read_back = {gate.name: masks[gate.id] for gate in tree.gates}
    for gate in gates:
        in_peer = peer.get_gate_membership(written.ids[gate.id])
        np.testing.assert_array_equal(in_peer, expected[gate.id], gate.id)
        np.testing.assert_array_equal(read_back[gate.name], expected[gate.id], gate.id)
    return expected


@needs_data
@pytest.mark.parametrize("name", REAL_FILES)
def test_imported_gates(name, tmp_path):
    fcs = (DATA / name).parent / REAL_FILES[name]
    sample, linear = load(fcs)
    tree = read_gate_file(DATA / name).tree_for(open_samples(fcs)[0], fcs.name)
    check_same_events(tree.for_sample(sample).gates, fcs, sample, linear, tmp_path)


@pytest.mark.parametrize(
    "scale",
    [
        scales.CommonScale(),
        scales.LogScale(10_000, 3),
        scales.BiexScale(10_000, 3, -10),
        scales.LogicleScale(10_000, 3, 0.5),
    ],
)
@pytest.mark.parametrize("state", ["from file", "supplied"])
def test_random_shapes_that_cross_the_ends_of_their_axes(scale, state, tmp_path):
    rng = np.random.default_rng(0)
    values = (np.sinh(rng.uniform(-4, 8, (2000, 2))) * 30).astype("f4")
    keywords = {"$SPILLOVER": "2,FITC-A,PE-A,1,0.2,0.1,1"}
    (fcs := tmp_path / "a.fcs").write_bytes(floats(values, ["FITC-A", "PE-A"], keywords))
    sample, linear = load(fcs)
    if state == "supplied":
        matrix = np.array([[1, 0.5], [0, 1]])
        supplied = replace(sample.compensation, state=state, spillover=matrix)
        sample = replace(sample, compensation=supplied)
    axes = tuple(Dimension(name, scale, lowest=0, highest=1) for name in ("FITC-A", "PE-A"))
    shapes = [
        Ellipsoid(axes, (0.2, 0.5), ((0.1, 0.03), (0.03, 0.05))),
        Rectangle(axes, (0, -1), (0.5, 2)),
    ]
    for resolution in (None, None, 32, 32):
        vertices = tuple(map(tuple, rng.uniform(-0.3, 1.3, (7, 2)).tolist()))
        shapes.append(Polygon(axes, vertices, resolution))
    gates = [ShapeGate(f"{i}+ <a>", f"{i}+ <a>", shape) for i, shape in enumerate(shapes)]
    gates.append(ShapeGate("out", "out", shapes[0], parent=gates[1].id, outside=True))
    gates.append(ShapeGate("same", "same", Boolean("or", (Operand("out"),))))
    masks = check_same_events(gates, fcs, sample, linear, tmp_path)
    assert all(0 < mask.sum() < len(mask) for mask in masks.values())


@needs_data
def test_divas_rounded_matrix_is_written_as_the_files():
    fcs = DATA / "gates/diva/124500.fcs"
    sample = load(fcs)[0]
    tree = read_gate_file(fcs.with_name("PE_2.xml")).tree_for(open_samples(fcs)[0])
    xml = write_gating_ml(tree.for_sample(sample).gates, sample).xml
    assert b'compensation-ref="FCS"' in xml and b"spectrumMatrix" not in xml


def test_a_gate_is_left_out_with_its_children(tmp_path):
    (fcs := tmp_path / "a.fcs").write_bytes(floats(np.ones((9, 2), "f4"), ["FITC-A", "PE-A"], None))
    shape = Rectangle((Dimension("PE-A"),), (1,), (None,))
    gates = [ShapeGate("a", "a", shape, parent="trained"), ShapeGate("b", "b", shape, parent="a")]
    written = write_gating_ml([*gates, ShapeGate("c", "c", shape)], load(fcs)[0])
    assert ([gate.name for gate in written.skipped], written.ids) == (["a", "b"], {"c": "c"})
