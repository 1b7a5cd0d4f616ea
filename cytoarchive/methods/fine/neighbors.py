"""Shortlist by estimate, then rank exactly."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from cytoarchive.methods.fine.signature import Signatures

ROUND = 16  # samples compared at a time
MARGIN = 0.9
MOST_ROUNDS = 24
CANDIDATES = 8192  # estimates for each sample, where many need their neighbours at once

Exact = Callable[[list[int]], NDArray]  # positions -> their divergences


def compare_shortlist(estimates: NDArray, exact: Exact, k: int) -> dict[int, float]:
    """The exact divergences of all that may be among the k nearest, by position.

    Samples are compared in the order of their estimates, until the next could not reach the top k
    even if it were overestimated as much as any so far. Infinite estimates are left out.
    """
    most = min(2 * k + ROUND * MOST_ROUNDS, int(np.isfinite(estimates).sum()))
    if not most:
        return {}
    order = np.argpartition(estimates, most - 1)[:most]
    order = order[np.lexsort((order, estimates[order]))]
    found = exact(order[: k + ROUND].tolist())
    while len(found) < most:
        reach = np.partition(found, k - 1)[k - 1]
        if (
            estimates[order[len(found)]] * least_ratio(found, estimates[order[: len(found)]])
            > reach
        ):
            break
        found = np.concatenate([found, exact(order[len(found) : len(found) + ROUND].tolist())])
    return dict(zip(order.tolist(), found.tolist(), strict=False))


def least_ratio(exact: NDArray, estimates: NDArray) -> float:
    """What an estimate may have to be multiplied by. Near-copies say nothing about that."""
    telling = estimates > np.median(estimates) / 4
    return MARGIN * float(np.min(exact[telling] / estimates[telling])) if telling.any() else 0


class CandidateFinder:
    """Samples sorted by their nearest landmark, so that listing everyone's neighbours is linear.

    For a few samples, or among few, there is one cell: every other sample is a candidate.
    """

    def __init__(self, signatures: Signatures, landmark: NDArray, n_wanted: int) -> None:
        n, self._signatures = len(signatures), signatures
        self._landmarks = signatures[landmark]
        self._whole = n <= CANDIDATES or n_wanted <= len(self._landmarks)
        if not self._whole:
            parts = (signatures[i : i + CANDIDATES] for i in range(0, n, CANDIDATES))
            self._cell = np.concatenate([p.estimates(self._landmarks).argmin(1) for p in parts])
            self._members = [np.flatnonzero(self._cell == c) for c in range(len(self._landmarks))]
            self._parts = [signatures[members] for members in self._members]
            self._sizes = np.array([*map(len, self._members)])

    def in_order(self, positions: list[int]) -> list[int]:
        """Alike samples together, since they are compared with the same others."""
        return positions if self._whole else sorted(positions, key=self._cell.__getitem__)

    def candidates(self, position: int) -> tuple[NDArray, NDArray]:
        """The other samples that may be near one, and their estimates."""
        own = self._signatures[position : position + 1]
        if self._whole:
            others, estimates = np.arange(len(self._signatures)), own.estimates(self._signatures)[0]
        else:
            cells = np.argsort(own.estimates(self._landmarks)[0], kind="stable")
            cells = cells[: np.searchsorted(np.cumsum(self._sizes[cells]), CANDIDATES) + 1]
            others = np.concatenate([self._members[c] for c in cells])
            estimates = np.concatenate([own.estimates(self._parts[c])[0] for c in cells])
        return others[others != position], estimates[others != position]
