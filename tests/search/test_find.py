import numpy as np
import pytest

from cytoarchive import InputError
from cytoarchive.methods.cytometry.phenotype import PhenotypeTerm, parse_phenotype
from tests.conftest import PANEL, Lab

MARKERS = ["CD3", "CD19", "CD10", "CD45", "HLA-DR", "CD16+CD56"]
BLASTS = {"a": 600, "b": 40, "c": 0}  # of 2,000 events


@pytest.fixture(scope="module")
def marrows(tmp_path_factory):
    """CD19, CD10 and CD45 of blasts, B cells, T cells and red cells."""
    lab, rng = Lab(tmp_path_factory.mktemp("marrows")), np.random.default_rng(0)
    kinds = np.array([[4, 4.3, 3.2], [4, 2, 4.6], [2, 2, 4.6], [2, 2, 1.8]])
    for name, n in BLASTS.items():
        logs = np.c_[np.full((2000, 2), 4.5), kinds.repeat([n, 200, 1500 - n, 300], axis=0)]
        lab.tube(f"{name}.fcs", values=(10 ** rng.normal(logs, 0.08)).astype("f4"))
    lab.tube("other.fcs", names=PANEL[:3])
    lab.archive.add(lab.drive)
    return lab


@pytest.mark.parametrize(
    "text",
    [
        "CD19+ CD3- CD45dim",
        "CD19(+), CD3-negative, dim CD45",
        "CD19+ve CD3-ve CD45-dim",
        "cd19+cd3-CD45 dim",
        "CD19 pos, CD3 neg and CD45dim+",
        "CD19⁺/CD3−/CD45weak",
    ],
)
def test_spellings_of_a_phenotype(text):
    assert parse_phenotype(text, MARKERS, []) == [
        PhenotypeTerm("CD19", "+"),
        PhenotypeTerm("CD3", "-"),
        PhenotypeTerm("CD45", "dim"),
    ]


def test_names_with_signs_and_bounds():
    terms = parse_phenotype(
        "HLA-DR-CD16+CD56++ 1e2<=CD10<500 CD45dim/- debris-", MARKERS, ["debris"]
    )
    assert [(t.name, t.level or t.bounds[0]) for t in terms] == [
        ("HLA-DR", "-"),
        ("CD16+CD56", "bright"),
        ("CD10", (">=", 100)),
        ("CD10", ("<", 500)),
        ("CD45", "low"),
        ("debris", "-"),
    ]


@pytest.mark.parametrize(
    "text, cause",
    [
        ("CD19+ CD46dim", "no marker 'CD46'; did you mean CD45"),
        ("CD19", "is not a marker with"),
        ("", "give a phenotype"),
        ("CD19+/-", "dim or partial"),
        ("CD19>1,000", "is not a marker"),
    ],
)
def test_what_cannot_be_read(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_phenotype(text, MARKERS, [])


def test_planted_populations_are_counted(marrows):
    found = marrows.archive.find("CD19+ CD10+ CD45dim")
    assert [(hit.sample_id, hit.count, hit.percent) for hit in found.hits] == [
        ("a", 600, 30),
        ("b", 40, 2),
    ]
    assert [hit.sample_id for hit in found.below + found.not_measured] == ["c", "other"]
    assert "not measured, for lack of CD10, CD45: other" in found.warnings[0]
    assert marrows.one(f"SELECT count(*) FROM sample_events('a') WHERE {found.hits[0].gate}") == 600
    assert {hit.count for hit in marrows.archive.find("CD19+ CD45bright").hits} == {200}
    assert {hit.count for hit in marrows.archive.find("CD45-").hits} == {300}
    [hit] = marrows.archive.find("CD10>5000", of="CD19+", min_percent=50).hits
    assert (hit.percent, hit.denominator, hit.denominator_count) == (75, "CD19+", 800)


def test_thresholds_can_be_overridden(marrows):
    assert marrows.archive.find("CD10+", thresholds={"cd10": 1e5}).hits == []
    marrows.archive.set_thresholds({"CD10": 1e5})
    [row] = (row for row in marrows.archive.thresholds() if row["set_by_user"])
    assert (row["marker"], row["positive_from"]) == ("CD10", 1e5)
    assert marrows.archive.find("CD10+").hits == []
    marrows.archive.set_thresholds({"CD10": None})
    assert len(marrows.archive.find("CD10+").hits) == 2
