"""The default search compares only a shortlist exactly, and must still find the nearest."""

import numpy as np
import pytest

from cytoarchive.methods.fine import neighbors
from cytoarchive.search import ranking
from tests.conftest import Lab

N_SAMPLES, N_SEARCHES = 200, 20


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    """Samples so alike that their estimates do not put them in the right order."""
    lab, rng = Lab(tmp_path_factory.mktemp("crowded")), np.random.default_rng(0)
    for n in range(N_SAMPLES):
        lab.tube(f"s{n}.fcs", values=lab.events(n=300) * 10 ** rng.normal(0, 0.03, 5).astype("f4"))
    lab.archive.add(lab.drive)
    return lab


def searches(lab, exact=False):
    return [
        lab.archive.similar(f"s{n}", exact=exact, reasons=False).neighbors
        for n in range(N_SEARCHES)
    ]


@pytest.fixture(scope="module")
def exact(crowded):
    return searches(crowded, exact=True)


def test_the_default_equals_exact_with_fewer_comparisons(crowded, exact, monkeypatch):
    sizes = []

    def counting(*arguments):
        shortlist = neighbors.compare_shortlist(*arguments)
        sizes.append(len(shortlist))
        return shortlist

    monkeypatch.setattr(ranking, "compare_shortlist", counting)
    assert searches(crowded) == exact
    assert np.mean(sizes) < 0.75 * N_SAMPLES


@pytest.mark.parametrize(
    "name, broken",
    [("MOST_ROUNDS", 1), ("MARGIN", 3)],
    ids=["too few rounds", "stops too early"],
)
def test_this_archive_shows_a_broken_shortlist(crowded, exact, monkeypatch, name, broken):
    monkeypatch.setattr(neighbors, name, broken)
    assert searches(crowded) != exact
