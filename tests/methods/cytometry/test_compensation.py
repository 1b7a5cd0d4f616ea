import numpy as np
import pytest

from cytoarchive import InputError, read_fcs
from tests.fcs_bytes import data_set, described
from tests.real import DATA, needs_data

NAMES = ["FSC-A", "SSC-A", "FL1-A=CD3", "FL2-A=CD4", "FL3-A=CD8"]
SPILL = np.array([[1, 0.2, 0.05], [0.03, 1, 0.3], [0, 0.1, 1]])
WIDER = np.r_[np.c_[SPILL, [0.1] * 3], [[0, 0, 0.1, 1]]]


def listed(matrix):
    return ",".join(map(str, np.ravel(matrix)))


def spilled(lab, name="a.fcs", **options):
    true = lab.events()
    lab.tube(name, values=np.c_[true[:, :2], true[:, 2:] @ SPILL], **{"names": NAMES} | options)
    return true[:, 2:]


@pytest.mark.parametrize(
    "keywords",
    [
        {"$SPILLOVER": f"3,FL1-A,FL2-A,FL3-A,{listed(SPILL)}"},
        {"SPILL": f"3,FL3-A,FL2-A,FL1-A,{listed(SPILL[::-1, ::-1])}"},
        {"$SPILLOVER": f"3,3,4,5,{listed(SPILL)}"},
        {"$SPILLOVER": f"4,FL1-A,FL2-A,FL3-A,FL9-A,{listed(WIDER)}"},
        {"$COMP": f"3,{listed(SPILL)}"},
        {"$COMP": f"3,{listed(np.linalg.inv(SPILL))}"},
        {f"$DFC{i + 1}TO{j + 1}": 100 * SPILL[i, j] for i in range(3) for j in range(3) if i != j},
    ],
    ids=range(7),
)
def test_each_way_of_stating_the_matrix(lab, keywords):
    true = spilled(lab, keywords=keywords)
    lab.archive.add(lab.drive)
    np.testing.assert_allclose(lab.values("a", "CD3", "CD4", "CD8"), true, rtol=1e-5)


@pytest.mark.parametrize("matrix", ["3,FL1-A,FL2-A,FL3-A", f"3,3,4,5,{listed(np.ones(9))}"])
def test_an_unusable_matrix_is_flagged_and_can_be_corrected(lab, matrix):
    true = spilled(lab, keywords={"$SPILLOVER": matrix})
    lab.archive.add(lab.drive)
    assert lab.one("SELECT compensation, uncompensated FROM samples") == ("unusable", True)
    rows = (f"FL{i + 1}-A;{listed(100 * SPILL[i]).replace(',', ';')}" for i in (2, 0, 1))
    for _ in range(2):
        lab.archive.correct(
            where="uncompensated", spillover=lab.sheet(";FL1-A;FL2-A;FL3-A", *(rows := list(rows)))
        )
    assert lab.one("SELECT compensation, uncompensated FROM samples") == ("supplied", False)
    np.testing.assert_allclose(lab.values("a", "CD3", "CD4", "CD8"), true, rtol=1e-5)


def test_a_misspelled_matrix_is_refused(lab):
    spilled(lab)
    matrix = lab.sheet("FL1-A,FL2-A,F3-A", *map(listed, SPILL))
    with pytest.raises(InputError, match="a.fcs: the spillover matrix names F3-A"):
        lab.archive.add(lab.drive, spillover=matrix)


def test_never_twice(lab):
    values = lab.events()
    names = [name.replace("FL", "FJComp-FL") for name in NAMES]
    lab.tube("a.fcs", values=values, names=names, keywords={"SPILL": f"3,3,4,5,{listed(SPILL)}"})
    lab.archive.add(lab.drive, spillover=lab.sheet("FL1-A,FL2-A,FL3-A", *map(listed, SPILL)))
    assert lab.one("SELECT compensation FROM samples") == "already"
    np.testing.assert_array_equal(lab.values("a", "CD3", "CD4", "CD8"), values[:, 2:])


def test_linearising(lab):
    keywords = described(["FSC-H", "FL1-H=CD3", "Time"], 2, "I", 16, 1024)
    keywords |= {"$P1G": 2, "$P2E": "4,0", "$P2G": 8, "$P3G": 0.01, "$TIMESTEP": 0.5}
    data = np.array([[100, 256, 3], [50, 768, 4]], "<u2").tobytes()
    lab.archive.add(lab.file("a.fcs", data_set(data, keywords)))
    assert lab.values("a", "FSC-H", "CD3", "Time").tolist() == [[50, 10, 1.5], [25, 1000, 2]]


@pytest.mark.parametrize("transform", ["arcsinh", "logicle"])
def test_ranges_share_one_scale(lab, transform):
    from flowutils.transforms import logicle

    values = lab.events() - 1200
    lab.tube("a.fcs", values=values)
    lab.tube("b.fcs", values=values * 4, top=2**20)
    lab.archive.add(lab.drive, transform=transform)
    stain = values[:, 2].astype(float)
    expected = (
        np.arcsinh(stain / 149.7966) / np.arcsinh(1750)
        if transform == "arcsinh"
        else logicle(stain, None)
    )
    for sample in "ab":
        scaled = lab.values(sample, "FSC-A", "CD19", view="scaled_events")
        np.testing.assert_allclose(scaled, np.c_[values[:, 0] / 2**18, expected], atol=1e-6)
    assert lab.archive.similar("a").neighbors[0].divergence < 0.2


@needs_data
def test_against_flowkit(lab):
    import flowkit

    folder = DATA / "gates" / "compensation_and_biex_truth"
    file, matrix = folder / "test_comp_example.fcs", folder / "comp_complete_example.csv"
    theirs = flowkit.Sample(str(file), compensation=str(matrix), ignore_offset_error=True)
    lab.archive.add(file, spillover=matrix)
    names = [name for (name,) in lab.rows("SELECT name FROM channels ORDER BY position")]
    expected = theirs.get_events("comp").astype("f4")
    np.testing.assert_allclose(lab.values(file.stem, *names)[:, :-1], expected[:, :-1], rtol=2e-7)


@needs_data
@pytest.mark.parametrize(
    "name, channel",
    [("mrd/navios_1.lmd", "FL2 INT LOG"), ("fcs/coulter_fc500_cxp1_pnb10.lmd", "FL2 Log")],
)
def test_an_lmd_agrees_with_the_instruments_own_compensation(lab, name, channel):
    lab.archive.add(DATA / name)
    first = read_fcs(DATA / name)[0]
    at = first.channels.index(channel)
    marker = lab.one("SELECT name FROM channels WHERE label = ?", first.keywords[f"$P{at + 1}S"])
    shown = first.values[:, at]
    ours = lab.values(lab.one("SELECT sample_id FROM samples"), marker)[:, 0]
    on_scale = (shown > 500) & (shown < 1000)
    expected = 2**20 * 10 ** (4 * shown[on_scale] / 1024 - 4)
    assert np.percentile(np.abs(ours[on_scale] / expected - 1), 95) < 0.02
