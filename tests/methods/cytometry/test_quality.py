import numpy as np
import pytest

from cytoarchive.methods.cytometry.quality import role_named, unstable_flow


def test_flow_rate():
    steady = np.cumsum(np.random.default_rng(0).exponential(0.001, 20_000))
    assert unstable_flow(steady) is False
    assert unstable_flow(np.floor(steady)) is False
    assert unstable_flow(np.where(steady > 10, steady + 3, steady)) is True
    assert unstable_flow(np.zeros(5000)) is None


@pytest.mark.parametrize(
    "name, role",
    [
        ("Compensation Controls_FITC Stained Control", "compensation"),
        ("P12_Unstained", "unstained"),
        ("rainbow8", "beads"),
        ("P12_compensated", None),
        ("Beadle_B-tube", None),
    ],
)
def test_roles(name, role):
    assert role_named([name]) == role


def test_flags_and_cleanup_populations(lab):
    rng = np.random.default_rng(0)
    kind = rng.choice(["cell", "debris", "doublets", "dead"], 8000, p=[0.7, 0.15, 0.05, 0.1])
    height = np.where(kind == "debris", 8e3, 8e4) * rng.lognormal(0, 0.12, 8000)
    area = height * np.where(kind == "doublets", 1.9, 1) * rng.normal(1, 0.03, 8000)
    dye = np.where(kind == "dead", 3e4, 200) * rng.lognormal(0, 0.4, 8000)
    marker = np.minimum(rng.lognormal(12, 1, 8000), 262143)
    marker[3] = np.inf
    names = ["FSC-A", "FSC-H", "PerCP-A=7-AAD", "PE-A=CD3"]
    lab.archive.add(lab.tube("a.fcs", values=np.c_[area, height, dye, marker], names=names))
    assert lab.one("SELECT quality_flags FROM samples") == [
        "saturated",
        "uncompensated",
        "non_finite",
    ]
    assert lab.one("SELECT count(*), count(CD3) FROM events") == (8000, 7999)
    for name in ("debris", "doublets", "dead"):
        assert np.mean(lab.values("a", name)[:, 0] == (kind == name)) > 0.995
        assert lab.one(f"SELECT {name}_pct FROM cohort") == pytest.approx(
            100 * np.mean(kind == name), abs=0.5
        )


def test_controls_are_archived_but_are_nobodys_neighbour(lab):
    for name in ("a", "b", "b unstained"):
        lab.tube(f"{name}.fcs")
    lab.tube("c.fcs", keywords={"TUBE NAME": "PE Stained Control"})
    lab.archive.add(lab.drive)
    assert lab.one("SELECT count(*) FROM samples") == 4
    assert [n.sample_id for n in lab.archive.similar("a").neighbors] == ["b"]
    lab.archive.correct(samples=["c"], role="specimen")
    assert {n.sample_id for n in lab.archive.similar("a").neighbors} == {"b", "c"}
