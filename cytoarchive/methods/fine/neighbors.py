"""Find a sample's nearest neighbours: shortlist by estimated divergence, then compare exactly."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from cytoarchive.methods.fine.divergence import LEAST_DIVERGENCE
from cytoarchive.methods.fine.signature import Signatures

ROUND = 16  # samples that are compared exactly at a time
MOST_ROUNDS = 24
MARGIN = 0.9  # It allows for a somewhat worse estimate than any that has been seen.
NEAR_COPY = 0.25  # of the median estimate; a smaller estimate is that of a near-copy
CANDIDATES = 8192  # estimates for each sample, where many samples need their neighbours at once

Exact = Callable[
    [list[int]], NDArray
]  # It gives the exact divergences of the samples at positions.


def compare_shortlist(estimates: NDArray, exact: Exact, k: int) -> dict[int, float]:
    """Return the exact divergence of each sample that may be among the k nearest, by position.

    Samples are compared in the order of their estimates, until the next could not reach the top k
    even if it were overestimated as much as any so far. Infinite estimates are left out.
    """
    most = min(2 * k + ROUND * MOST_ROUNDS, int(np.isfinite(estimates).sum()))
    if not most:
        return {}
    order = np.argpartition(estimates, most - 1)[:most]
    order = order[np.lexsort((order, estimates[order]))]
    found = exact(order[: k + ROUND].tolist())
    while (done := len(found)) < most:
        kth_nearest = np.partition(found, k - 1)[k - 1]
        if estimates[order[done]] * least_ratio(found, estimates[order[:done]]) > kth_nearest:
            break
        found = np.concatenate([found, exact(order[done : done + ROUND].tolist())])
    return dict(zip(order.tolist(), found.tolist(), strict=False))


def least_ratio(exact: NDArray, estimates: NDArray) -> float:
    """Return a lower bound on exact divergence over estimate, from the pairs seen so far.

    Near-copies are ignored, since their ratios are mostly noise.
    """
    exact = np.where(exact > LEAST_DIVERGENCE, exact, 0)  # That value stands for any lower one.
    usable = estimates > np.median(estimates) * NEAR_COPY
    return MARGIN * float(np.min(exact[usable] / estimates[usable])) if usable.any() else 0


class CandidateFinder:
    """Finds the samples that may be near a sample, without an estimate for every pair.

    Samples are grouped by their nearest landmark, and a sample's candidates are those in the
    nearest groups. If the index is small, or few samples need neighbours, all are candidates.
    """

    def __init__(self, signatures: Signatures, landmark: NDArray, n_wanted: int) -> None:
        """`landmark` marks the landmarks. `n_wanted` is how many samples need their neighbours."""
        n, self._signatures = len(signatures), signatures
        self._landmarks = signatures[landmark]
        self._use_all = n <= CANDIDATES or n_wanted <= len(self._landmarks)
        if not self._use_all:
            parts = (signatures[i : i + CANDIDATES] for i in range(0, n, CANDIDATES))
            self._group = np.concatenate([p.estimates(self._landmarks).argmin(1) for p in parts])
            self._members = [np.flatnonzero(self._group == g) for g in range(len(self._landmarks))]
            self._group_signatures = [signatures[members] for members in self._members]
            self._sizes = np.array([*map(len, self._members)])

    def in_order(self, positions: list[int]) -> list[int]:
        """Put similar samples together. They have the same candidates, which then stay cached."""
        return positions if self._use_all else sorted(positions, key=self._group.__getitem__)

    def candidates(self, position: int) -> tuple[NDArray, NDArray]:
        """Return the positions of the other samples that may be near one, and their estimates."""
        sample = self._signatures[position : position + 1]
        if self._use_all:
            others = np.arange(len(self._signatures))
            estimates = sample.estimates(self._signatures)[0]
        else:
            groups = np.argsort(sample.estimates(self._landmarks)[0], kind="stable")
            groups = groups[: np.searchsorted(np.cumsum(self._sizes[groups]), CANDIDATES) + 1]
            others = np.concatenate([self._members[g] for g in groups])
            estimates = np.hstack([sample.estimates(self._group_signatures[g])[0] for g in groups])
        return others[others != position], estimates[others != position]
