"""Unsupervised clusters of samples: Ward's method over √KL, cut where the silhouette is best."""

import numpy as np
from numpy.typing import NDArray

MOST = 12
NOISE = 0.05  # nats between two draws of one sample; less than that tells nothing apart
LEAST_SILHOUETTE = 0.15  # below it, the samples are one cluster


def clusters(divergences: NDArray) -> NDArray:
    """Each sample's cluster, from 1 for the largest."""
    from scipy.cluster.hierarchy import fcluster, linkage

    distances, n = np.sqrt(divergences.astype(float) + NOISE), len(divergences)
    np.fill_diagonal(distances, 0)
    best, found = LEAST_SILHOUETTE, np.ones(n, int)
    tree = linkage(distances[np.triu_indices(n, 1)], "ward") if n > 3 else None
    for k in range(2, min(MOST, n // 2) + 1):
        cut = fcluster(tree, k, "maxclust")
        if cut.max() > 1 and (score := silhouette(distances, cut - 1)) > best:
            best, found = score, cut
    return np.argsort(np.argsort(-np.bincount(found), kind="stable"))[found] + 1


def silhouette(distances: NDArray, cluster: NDArray) -> float:
    """Rousseeuw's mean silhouette, for clusters numbered from 0."""
    inside = np.eye(cluster.max() + 1)[cluster]
    sizes, sums = inside.sum(axis=0), distances @ inside
    own = (sums * inside).sum(axis=1) / np.maximum(sizes[cluster] - 1, 1)
    other = np.where(inside, np.inf, sums / sizes).min(axis=1)
    return float(np.mean((sizes[cluster] > 1) * (other - own) / np.maximum(own, other).clip(1e-12)))
