"""Cluster samples by Ward's method over √KL, and cut the tree where the silhouette is best."""

import numpy as np
from numpy.typing import NDArray

MOST_CLUSTERS = 12
NOISE = 0.05  # nats; two draws from one sample can differ by this, so less is no real difference
LEAST_SILHOUETTE = 0.15  # If no cut scores higher, the samples are one cluster.


def clusters(divergences: NDArray) -> NDArray:
    """Return each sample's cluster. They are numbered from 1, with the largest first."""
    from scipy.cluster.hierarchy import fcluster, linkage

    distances, n = np.sqrt(divergences.astype(float) + NOISE), len(divergences)
    np.fill_diagonal(distances, 0)
    best_score, best_cut = LEAST_SILHOUETTE, np.ones(n, int)
    tree = linkage(distances[np.triu_indices(n, 1)], "ward") if n > 3 else None
    for k in range(2, min(MOST_CLUSTERS, n // 2) + 1):
        cut = fcluster(tree, k, "maxclust")
        if cut.max() > 1 and (score := silhouette(distances, cut - 1)) > best_score:
            best_score, best_cut = score, cut
    rank_by_size = np.argsort(np.argsort(-np.bincount(best_cut), kind="stable"))
    return rank_by_size[best_cut] + 1


def silhouette(distances: NDArray, cluster: NDArray) -> float:
    """Return Rousseeuw's mean silhouette, for clusters that are numbered from 0.

    It equals scikit-learn's `silhouette_score`. But every `add` needs it, and importing
    scikit-learn would make adding one sample a third slower.
    """
    inside = np.eye(cluster.max() + 1)[cluster]
    sizes, sums = inside.sum(axis=0), distances @ inside
    within = (sums * inside).sum(axis=1) / np.maximum(sizes[cluster] - 1, 1)
    to_next = np.where(inside, np.inf, sums / sizes).min(axis=1)
    scores = (to_next - within) / np.maximum(within, to_next).clip(1e-12)
    return float(np.mean(np.where(sizes[cluster] > 1, scores, 0)))
