"""Rank samples by their divergence from one tube, or cases by their mean over several tubes."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from cytoarchive.methods.fine.neighbors import compare_shortlist
from cytoarchive.search.distances import N_SUBSTITUTES, TubeDistances, compare
from cytoarchive.search.samples import IndexedSamples
from cytoarchive.search.tubes import SearchedTube


def rank(samples: IndexedSamples, tubes: Sequence[SearchedTube], candidates: NDArray) -> "Ranking":
    """Compare the tubes of one case with the candidates, given as a mask over the rows."""
    return Ranking(samples, [compare(samples, tube, candidates) for tube in tubes])


class Ranking:
    """Has an entry for each compared sample or, with several tubes, for each compared case.

    Callers know an entry by one row, which for a case is its first compared sample.
    """

    def __init__(self, samples: IndexedSamples, tubes: list[TubeDistances]) -> None:
        self.samples, self.tubes = samples, tubes
        self.compared_tubes = [tube for tube in tubes if tube.parts]
        by_case = len(tubes) > 1
        owner = samples.cases.codes if by_case else np.arange(len(samples))

        # For each tube and entry, the row that the tube is compared with; -1 if there is none.
        matched = np.full((len(self.compared_tubes), len(samples)), -1)
        for matched_rows, tube in zip(matched, self.compared_tubes, strict=True):
            rows = tube.rows
            if by_case:  # Of a case's repeated tubes the nearest is written last, and so is kept.
                rows = rows[np.argsort(-tube.estimates[rows])]
            matched_rows[owner[rows]] = rows
        self._matched = matched[:, (matched >= 0).any(axis=0)]

        self.rows = np.zeros(self._matched.shape[1], int)
        estimates = np.zeros(self._matched.shape)
        for number, tube in reversed(list(enumerate(self.compared_tubes))):
            has_tube = self._matched[number] >= 0
            self.rows[has_tube] = self._matched[number, has_tube]
            estimates[number, has_tube] = tube.estimates[self.rows[has_tube]]
        self._substituted = self._substitute_missing_tubes(estimates)
        self._n_tubes = max(len(self.compared_tubes), 1)
        self.estimates = (estimates.sum(axis=0) + self._substituted) / self._n_tubes

    def nearest(
        self, k: int, *, exact: bool, within: NDArray | None = None
    ) -> tuple[NDArray, NDArray]:
        """Return the rows of the k nearest entries, and their exact divergences.

        With `exact`, every entry is compared, not only a shortlist. `within` is a mask of the rows
        that may be returned.
        """
        entries = np.arange(len(self.rows)) if within is None else np.flatnonzero(within[self.rows])
        if not exact and len(entries) > k:
            shortlist = compare_shortlist(
                self.estimates[entries], lambda at: self._exact(entries[at]), k
            )
            entries = entries[sorted(shortlist)]
        divergences = self._exact(entries)
        order = np.argsort(divergences, kind="stable")[:k]
        return self.rows[entries[order]], divergences[order]

    def matched_tubes(self, row: int) -> Iterator[tuple[TubeDistances, int]]:
        """Yield each searched tube that an entry has a match for, with the row of that match."""
        matched_rows = self._matched[:, np.argmax(self.rows == row)].tolist()
        for tube, matched_row in zip(self.compared_tubes, matched_rows, strict=True):
            if matched_row >= 0:
                yield tube, matched_row

    def _exact(self, entries: NDArray) -> NDArray:
        total = self._substituted[entries]
        for tube, rows in zip(self.compared_tubes, self._matched[:, entries], strict=True):
            total[rows >= 0] += tube.exact(rows[rows >= 0])
        return total / self._n_tubes

    def _substitute_missing_tubes(self, estimates: NDArray) -> NDArray:
        """Return, for each entry, the sum of the divergences that replace its missing tubes.

        A missing tube gets the mean divergence of the cases that are nearest on the other tubes.
        """
        has_tube = self._matched >= 0
        substituted = np.zeros(len(self.rows))
        incomplete = np.flatnonzero(~has_tube.all(axis=0))
        if not len(incomplete):
            return substituted
        patterns, pattern_of = np.unique(has_tube[:, incomplete].T, axis=0, return_inverse=True)
        for number, present in enumerate(patterns):
            has_present = has_tube[present].all(axis=0)
            on_present = np.where(has_present, estimates[present].sum(axis=0), np.inf)
            for missing in np.flatnonzero(~present).tolist():
                donors = np.flatnonzero(has_tube[missing])
                donors = donors[np.argsort(on_present[donors], kind="stable")[:N_SUBSTITUTES]]
                divergences = self.compared_tubes[missing].exact(self._matched[missing, donors])
                substituted[incomplete[pattern_of.ravel() == number]] += divergences.mean()
        return substituted
