"""Rank samples by one tube, or cases by the mean divergence of several."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cytoarchive.methods.fine.neighbors import compare_shortlist
from cytoarchive.search.comparison import STAND_INS, Comparison
from cytoarchive.search.library import Library


class Ranking:
    """Its arrays have a value for each entry, which is a sample or a case.

    Where a case lacks a tube, the cases that are nearest on the tubes it has stand in for it.
    """

    def __init__(self, library: Library, tubes: Sequence[Comparison], by_case: bool) -> None:
        self.tubes = tubes
        owners = [library.cases.codes[t.rows] if by_case else t.rows for t in tubes]
        entries = np.unique(np.concatenate([np.empty(0, int), *owners]))
        self.at = np.full((len(tubes), len(entries)), -1)  # its nearest sample, in each tube's rows
        self.rows = np.zeros(len(entries), int)  # the sample that stands for it
        estimates = np.zeros(self.at.shape)
        for n, tube in reversed([*enumerate(tubes)]):
            farthest_first = np.argsort(-tube.estimates) if by_case else np.arange(len(tube.rows))
            self.at[n, np.searchsorted(entries, owners[n][farthest_first])] = farthest_first
            has = self.at[n] >= 0
            estimates[n, has] = tube.estimates[self.at[n, has]]
            self.rows[has] = tube.rows[self.at[n, has]]
        self._lacking = self._stand_ins(estimates)
        self.estimates = (estimates.sum(axis=0) + self._lacking) / max(len(tubes), 1)

    def exact(self, entries: NDArray) -> NDArray:
        total = self._lacking[entries]
        for tube, at in zip(self.tubes, self.at[:, entries], strict=True):
            total[at >= 0] += tube.exact(at[at >= 0])
        return total / max(len(self.tubes), 1)

    def nearest(self, k: int, allowed: NDArray, exact: bool) -> tuple[NDArray, NDArray]:
        """The first entries among those allowed, and their divergences."""
        entries = np.flatnonzero(allowed)
        if not exact and len(entries) > k:
            found = compare_shortlist(
                self.estimates[entries], lambda at: self.exact(entries[at]), k
            )
            entries = entries[sorted(found)]
        values = self.exact(entries)
        order = np.argsort(values, kind="stable")[:k]
        return entries[order], values[order]

    def _stand_ins(self, estimates: NDArray) -> NDArray:
        """For each entry, the sum of what stands in for the tubes that it lacks."""
        has, lacking = self.at >= 0, np.zeros(self.at.shape[1])
        incomplete = np.flatnonzero(~has.all(axis=0))
        if not len(incomplete):
            return lacking
        patterns, which = np.unique(has[:, incomplete].T, axis=0, return_inverse=True)
        for n, pattern in enumerate(patterns):
            distance = np.where(has[pattern].all(axis=0), estimates[pattern].sum(axis=0), np.inf)
            for tube in np.flatnonzero(~pattern).tolist():
                having = np.flatnonzero(has[tube])
                near = having[np.argsort(distance[having], kind="stable")[:STAND_INS]]
                stand_in = self.tubes[tube].exact(self.at[tube, near]).mean()
                lacking[incomplete[which.ravel() == n]] += stand_in
        return lacking
