import json

import numpy as np
import pytest
from flowutils.transforms import hyperlog, logicle
from matplotlib.path import Path as Outline

from cytoarchive import InputError
from cytoarchive.methods.cytometry.channels import Channel
from cytoarchive.methods.cytometry.compensation import Compensation
from cytoarchive.methods.cytometry.transforms import Scale
from cytoarchive.methods.gates import scales
from cytoarchive.methods.gates.dimensions import Dimension, Ratio, SpectrumMatrix
from cytoarchive.methods.gates.engine import GateEngine
from cytoarchive.methods.gates.model import (
    Boolean,
    Ellipsoid,
    Operand,
    Polygon,
    Quadrant,
    Rectangle,
    ShapeGate,
    in_order,
)
from cytoarchive.methods.gates.sample_channels import MissingChannelError, SampleChannels
from cytoarchive.methods.gates.serialization import gate_from_json, shape_from_json, to_json
from tests.real import DATA, needs_data

SPILLOVER = np.array([[1, 0.25], [0.05, 1]])
MATRIX = SpectrumMatrix(("F", "P"), ("FITC-A", "PE-A"), ((1, 0.25), (0.05, 1)))
TRUE = np.sinh(np.random.default_rng(0).uniform(-2, 7, (2, 5000))) * 150
MEASURED = (SPILLOVER.T @ TRUE).astype(np.float32)
COMMON = [Scale("arcsinh", 262144), Scale("logicle", 262144)]
SAMPLE = SampleChannels(
    channels=[Channel("FITC-A", "CD3"), Channel("PE-A", "CD19")],
    compensation=Compensation("from file", (0, 1), SPILLOVER),
    common_scales=COMMON,
    markers={"cd3": 0, "cd19": 1},
)
SCALES = [
    scales.LinearScale(100_000, 500),
    scales.LogScale(262144, 5),
    scales.ArcsinhScale(262144, 4, 1),
    scales.LogicleScale(262144, 4.5, 0.5),
    scales.HyperlogScale(262144, 4.5, 1),
    scales.BiexScale(262144, 4.41854, -100),
    scales.diva_biexponential(440),
]
TRIANGLE = ((0.1, 0.2), (0.9, 0.3), (0.4, 0.8))
FITC, PE = Dimension("FITC-A"), Dimension("PE-A")


def inside(shape):
    return GateEngine(SAMPLE, MEASURED).mask(ShapeGate("g", "g", shape), {})


def above(dimension, minimum):
    return Rectangle((dimension,), (minimum,), (None,))


@pytest.mark.parametrize("scale", SCALES)
def test_shapes_on_every_scale(scale):
    dimensions = Dimension("FITC-A", scale), Dimension("P", scale, MATRIX)
    x, y = np.maximum(scale.scaled(TRUE), -9)
    box = Rectangle(dimensions, (0.3, None), (0.7, 0.5))
    assert (inside(box) == ((x >= 0.3) & (x < 0.7) & (y < 0.5))).all()
    expected = Outline(TRIANGLE).contains_points(np.c_[x, y])
    assert expected.any() and (inside(Polygon(dimensions, TRIANGLE)) == expected).all()
    ellipse = Ellipsoid(dimensions, (0.5, 0.4), ((0.04, 0), (0, 0.09)))
    assert (inside(ellipse) == (np.hypot((x - 0.5) / 0.2, (y - 0.4) / 0.3) <= 1)).all()
    gate = ShapeGate("a", "A", ellipse, parent="b", outside=True, stated_count=3)
    assert gate_from_json(json.loads(json.dumps(to_json(gate)))) == gate


@pytest.mark.parametrize("width", [0.01, 0.5, 1, 2.2])
def test_tables_against_flowutils(width):
    values = np.r_[TRUE[0], -TRUE[1], TRUE[0] / 1000, 0, 1e9, -1e9]
    for scale, exact in ((scales.LogicleScale, logicle), (scales.HyperlogScale, hyperlog)):
        expected = exact(values, None, t=262144, m=4.5, w=width, a=0)
        np.testing.assert_allclose(scale(262144, 4.5, width).scaled(values), expected, atol=1e-7)


def test_the_common_scale_is_that_of_the_plots():
    dimensions = tuple(Dimension(marker, scales.CommonScale()) for marker in ("CD3", "CD19"))
    points = np.c_[COMMON[0](TRUE[0]), COMMON[1](TRUE[1])]
    assert (
        inside(Polygon(dimensions, TRIANGLE)) == Outline(TRIANGLE).contains_points(points)
    ).all()


def test_uncompensated_ratio_and_bounded_dimensions():
    assert (
        inside(above(Dimension("PE-A", compensation="none"), 900)) == (MEASURED[1] >= 900)
    ).all()
    ratio = Dimension(Ratio("PE-A", "FITC-A", factor=2, numerator_offset=5))
    assert (inside(above(ratio, 3)) == (2 * (TRUE[1] - 5) / TRUE[0] >= 3)).all()
    assert inside(above(Dimension("PE-A", lowest=10), 10)).all()
    assert not inside(above(Dimension("PE-A", highest=10), 11)).any()


def test_a_tree_in_any_order():
    either = Boolean("or", (Operand("t"), Operand("q", complement=True)))
    tree = [
        ShapeGate("either", "either", either),
        ShapeGate("q", "q", Quadrant((FITC, PE), ((500,), (100, 900)), (0, 100))),
        ShapeGate("t", "t", above(PE, 300), parent="q", outside=True),
    ]
    masks = GateEngine(SAMPLE, MEASURED).masks(tree)
    quadrant = (TRUE[0] < 500) & (TRUE[1] >= 100) & (TRUE[1] < 900)
    assert (masks["either"] == (~quadrant | (TRUE[1] < 300))).all()
    assert [gate_from_json(to_json(gate)) for gate in tree] == tree
    assert tree[0].with_ids({"t": "u"}).needs == ("u", "q")
    with pytest.raises(InputError, match="need each other"):
        in_order([*tree, ShapeGate("q", "q", above(PE, 0), parent="t")])


def test_only_the_samples_matrix_is_followed():
    gate = ShapeGate("g", "g", above(Dimension("P", compensation=MATRIX), 0))
    assert SAMPLE.following_sample_matrix(gate).dimensions == (PE,)
    other = SampleChannels(SAMPLE.channels, Compensation("off"))
    assert other.following_sample_matrix(gate) == gate


def test_a_missing_channel_is_named():
    with pytest.raises(MissingChannelError, match="APC-A"):
        inside(above(Dimension("APC-A"), 0))


@pytest.mark.parametrize(
    "change",
    [{"type": "star"}, {"vertices": [[0, 0]]}, {"vertices": "abc"}, {"x": 1}, {"dimensions": [{}]}],
)
def test_wrong_json_is_refused(change):
    with pytest.raises(InputError):
        shape_from_json(to_json(Polygon((FITC, PE), TRIANGLE)) | change)


@needs_data
def test_biex_against_flowjos_table():
    [path] = (DATA / "gates/compensation_and_biex_truth").glob("tr_biex*.csv")
    steps, values = np.loadtxt(path, delimiter=",", skiprows=1).T
    scale = scales.BiexScale(262144.000029, 4.418540, -7.943282, negative=1)
    np.testing.assert_allclose(scale.linear(steps / 4096), values, rtol=1e-4, atol=1e-3)
