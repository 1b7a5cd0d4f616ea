import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn import metrics

from cytoarchive.methods.fine import scores
from cytoarchive.methods.fine.clusters import silhouette
from cytoarchive.methods.fine.voting import VOTERS, Calibration


def test_average_precision_equals_that_of_scikit_learn():
    from sklearn.metrics import average_precision_score

    rng = np.random.default_rng(0)
    for n in range(2, 60):
        right = rng.permutation(n) <= rng.integers(n)
        expected = average_precision_score(right, -np.arange(n))
        assert scores.average_precision(right) == pytest.approx(expected)


def test_average_precision_is_the_mean_precision_at_each_hit():
    assert scores.average_precision(np.array([1, 0, 0, 1, 1, 0], bool)) == pytest.approx(
        (1 / 1 + 2 / 4 + 3 / 5) / 3
    )
    assert scores.average_precision(np.ones(1, bool)) == 1
    assert np.isnan(scores.average_precision(np.zeros(3, bool)))


@pytest.mark.parametrize("seed", range(5))
def test_scores_agree_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    labels, calls, points = rng.integers(3, size=40), rng.integers(3, size=40), rng.random((40, 2))
    assert scores.balanced_accuracy(labels, labels == calls) == pytest.approx(
        metrics.balanced_accuracy_score(labels, calls)
    )
    assert silhouette(cdist(points, points), labels) == pytest.approx(
        metrics.silhouette_score(points, labels)
    )


@pytest.mark.parametrize("apart", [0, 1.5, 4])
def test_probabilities_come_true(apart):
    """Two Gaussian classes, one four times the other, from no signal to a clear one."""
    rng = np.random.default_rng(0)
    labels = (rng.random(1200) < 0.2).astype(int)
    points = rng.normal(size=(1200, 4)) + np.outer(labels, [apart, 0, 0, 0])
    squares = cdist(points, points[:400], "sqeuclidean")
    calibration = Calibration.fit([squares[:400]], np.arange(400), labels[:400])
    stated = np.array(
        [
            calibration.probabilities(
                row[near], labels[near], np.bincount(labels[:400]), np.empty(0)
            )
            for row, near in zip(squares[400:], squares[400:].argsort()[:, :VOTERS], strict=True)
        ]
    )
    bins = scores.reliability(stated.max(axis=1), stated.argmax(axis=1) == labels[400:])
    assert scores.calibration_error(bins) < 0.05
