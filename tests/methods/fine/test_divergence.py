import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform
from sklearn.neighbors import KernelDensity

from cytoarchive.methods.fine import neighbors
from cytoarchive.methods.fine.density import Density, Space, maximal_smoothing, pooled_sd
from cytoarchive.methods.fine.divergence import divergence_matrix, divergences
from cytoarchive.methods.fine.embedding import Map, classical_mds, geodesics
from cytoarchive.methods.fine.signature import Signatures, fit_codebook, signature
from cytoarchive.methods.fine.sketch import sketch


def gaussian(mean, sd=1.0, d=4, n=20_000, seed=0):
    events = np.random.default_rng(seed).normal(0, sd, (n, d))
    events[:, 0] += mean
    return sketch(events, seed)


def between(first, second, bandwidth=1.0):
    space = Space(np.ones(len(first.residual), "f4"), bandwidth)
    return divergences(Density(first, space), [Density(second, space)])[0]


@pytest.mark.parametrize("shift, h", [(1, 1), (2, 1), (2, 2), (1, 0.5)])
def test_closed_form_for_shifted_gaussians(shift, h):
    found = between(gaussian(0), gaussian(shift, seed=1), h)
    assert found == pytest.approx(shift**2 / (1 + h**2), rel=0.06)


def test_closed_form_for_gaussians_of_two_widths():
    narrow, wide, d = 1, 1.5**2, 4  # events follow σ², and their KDE σ² + h²
    expected = d / 2 * (wide - narrow) * (1 / (narrow + 1) - 1 / (wide + 1))
    assert between(gaussian(0), gaussian(0, 1.5, seed=1)) == pytest.approx(expected, rel=0.08)


@pytest.mark.parametrize("bandwidth", [1.0, "maximal"])
def test_two_draws_of_one_gaussian_do_not_diverge(bandwidth):
    assert between(gaussian(0, d=10), gaussian(0, d=10, seed=1), bandwidth) < 0.1


def test_one_stray_event_cannot_dominate():
    events = np.random.default_rng(1).normal(size=(800, 4))
    events[:2] = 1e4
    assert between(gaussian(0), sketch(events, 0)) < 0.2


def test_density_matches_scikit_learn():
    small = gaussian(0, n=600)
    points = small.held_out.points
    theirs = KernelDensity(bandwidth=0.8).fit(small.centres.points).score_samples(points)
    ours = Density(small, Space(np.ones(4, "f4"), 0.8)).log_at(points) - 2 * np.log(2 * np.pi)
    np.testing.assert_allclose(ours, theirs, atol=1e-3)


def test_maximal_smoothing_is_terrells():
    assert maximal_smoothing(np.array([2.0]), 32)[0] == pytest.approx(1.144, abs=1e-3)


def test_the_matrix_has_the_same_bits_as_each_pair():
    densities = [
        Density(gaussian(n, n=3000, seed=n), Space(np.ones(4, "f4"), 1.0)) for n in range(4)
    ]
    rows = [divergences(density, densities) for density in densities]
    np.testing.assert_array_equal(divergence_matrix(densities), rows)


def test_a_sample_on_another_scale_does_not_set_the_unit():
    sketches = [gaussian(0, n=2000, seed=n) for n in range(4)] + [gaussian(0, 1e4, n=2000)]
    np.testing.assert_allclose(pooled_sd(sketches), 1, rtol=0.06)


def test_scaling_recovers_a_plane():
    points = np.random.default_rng(0).normal(size=(30, 2))
    np.testing.assert_allclose(pdist(classical_mds(squareform(pdist(points)))), pdist(points))


def test_geodesics_follow_a_curve_and_placing_agrees_with_scaling():
    angles = np.linspace(0, 5, 200)
    chords = squareform(pdist(np.c_[np.cos(angles), np.sin(angles)]))
    paths = geodesics(chords)
    assert paths[0, -1] == pytest.approx(5, rel=0.01)
    placed = Map.fit(chords**2).place(chords**2)
    np.testing.assert_allclose(placed[:, 0], classical_mds(paths)[:, 0], atol=1e-3)


def test_the_nearest_samples_are_among_the_candidates(monkeypatch):
    monkeypatch.setattr(neighbors, "CANDIDATES", 300)
    places, grid = (
        np.random.default_rng(0).uniform(size=(2000, 1, 2)),
        np.random.default_rng(1).uniform(size=(64, 2)),
    )
    logs = -((places - grid) ** 2).sum(axis=2) / 0.05
    signatures = Signatures(np.exp(logs) / np.exp(logs).sum(axis=1, keepdims=True), logs)
    cells = neighbors.CandidateFinder(signatures, np.arange(2000) < 100, 2000)
    for i in range(0, 2000, 100):
        others, _ = cells.candidates(i)
        nearest = signatures[i : i + 1].estimates(signatures)[0].argsort()[1:11]
        assert set(nearest) < set(others) and i not in others and len(others) < 500


def test_replicates_are_never_the_same_sample():
    rng = np.random.default_rng(0)
    sketches = [sketch(rng.normal(size=(600, 5)), seed) for seed in range(12)]
    space = Space(pooled_sd(sketches), 1.0)
    densities = [Density(one, space) for one in sketches]
    different = ~np.eye(12, dtype=bool)
    assert ((divergence_matrix(densities) > 0) == different).all()

    codebook = fit_codebook(sketches, space.unit)
    signatures = Signatures.stacked([signature(one, codebook, space)[0] for one in densities])
    assert (signatures.estimates(signatures)[different] == 0).any()
    estimates = signatures.map_estimates(signatures)
    assert len(np.unique(Map.fit(estimates).place(estimates).round(3), axis=0)) == 12
