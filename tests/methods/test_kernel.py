import numpy as np
import pytest
from scipy.spatial.distance import cdist

from cytoarchive.methods.numerics.kernel import kernel_sum, nearest


@pytest.mark.parametrize(
    "n, m, d", [(1, 1, 1), (255, 3, 2), (257, 130, 6), (3000, 700, 10), (40, 9, 41)]
)
def test_sum_matches_float64(n, m, d):
    rng = np.random.default_rng(n)
    points, centres = rng.normal(50, 1, (n, d)), rng.normal(50, 1, (m, d))
    weights, bandwidth = rng.random(m), rng.uniform(0.8, 2, d)
    expected = np.exp(-cdist(points / bandwidth, centres / bandwidth, "sqeuclidean") / 2) @ weights
    np.testing.assert_allclose(kernel_sum(points, centres, weights, bandwidth), expected, rtol=2e-4)


def test_far_points_add_nothing():
    assert kernel_sum([[1e9], [30.0]], [[0.0]], [1.0]).max() < 1e-29


def test_threads_do_not_change_the_result():
    rng = np.random.default_rng(0)
    points, centres, weights = (
        rng.normal(size=(4000, 5)),
        rng.normal(size=(600, 5)),
        rng.random(600),
    )
    in_parts = [kernel_sum(part, centres, weights) for part in np.split(points, 40)]
    np.testing.assert_array_equal(kernel_sum(points, centres, weights), np.concatenate(in_parts))


def test_nearest_matches_brute_force():
    rng = np.random.default_rng(1)
    points, centres = rng.normal(size=(700, 7)), rng.normal(size=(33, 7))
    found, squared = nearest(points, centres)
    distances = cdist(points, centres, "sqeuclidean")
    np.testing.assert_array_equal(found, distances.argmin(axis=1))
    np.testing.assert_allclose(squared, distances.min(axis=1), rtol=1e-5)


def test_mismatched_channels_are_refused():
    with pytest.raises(ValueError, match="same channels"):
        kernel_sum(np.zeros((2, 3)), np.zeros((2, 4)), [1, 1])
