"""What the nearest patients say of a case: its probable labels, unless none of them is close."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cytoarchive.fine.voting import VOTERS, WITNESSES, Calibration, isolation, patients_by_label
from cytoarchive.workflows.search.group import Group
from cytoarchive.workflows.search.library import Coded, Library
from cytoarchive.workflows.search.ranking import Ranking

CALIBRATED_ON = 600  # cases, the first by key, which is a random choice
MOST_LOOKED_AT = 16 * VOTERS  # entries, to find so many different patients


@dataclass(frozen=True)
class Verdict:
    probabilities: NDArray  # of each label; empty if nobody votes
    isolation: float  # NaN if there are too few patients to tell
    close: bool


@dataclass(frozen=True)
class Jury:
    library: Library
    labels: Coded
    eligible: NDArray  # the rows that meet the user's condition
    exact: bool

    def verdict(self, ranking: Ranking, own_patients: NDArray) -> Verdict:
        """Without any label, the other patients still say whether there is a close match."""
        patients, labels = self.library.patients.codes, self.labels.codes
        voting = self.eligible & ~np.isin(patients, own_patients)
        if labelled := bool((voting & (labels >= 0))[ranking.rows].any()):
            voting &= labels >= 0
        entries, near = self._voters(ranking, voting[ranking.rows])
        if not len(entries):
            return Verdict(np.empty(0), np.nan, True)
        voters = ranking.rows[entries]
        groups = [t.group_knowing(voting & (labels == labels[voters[0]])) for t in ranking.tubes]
        name = self.labels, labelled, self.eligible.tobytes(), *(group.name for group in groups)
        calibration = self.library.kept(name, lambda: self._calibration(groups, labelled))
        alone = self._isolation(groups, voting, voters)
        close = not alone > calibration.limit(own_patients)
        if not labelled:
            return Verdict(np.empty(0), alone, close)
        found = ranking.rows[voting[ranking.rows]]
        sizes = patients_by_label(patients[found], labels[found], len(self.labels.names))
        return Verdict(
            calibration.probabilities(near, labels[voters], sizes, own_patients), alone, close
        )

    def _voters(self, ranking: Ranking, allowed: NDArray) -> tuple[NDArray, NDArray]:
        """The nearest entry of each of the nearest patients, and its divergence."""
        k = VOTERS
        while True:
            entries, near = ranking.nearest(k, allowed, self.exact)
            first = _firsts(self.library.patients.codes[ranking.rows[entries]])[:VOTERS]
            if len(first) == VOTERS or len(entries) < k or k >= MOST_LOOKED_AT:
                return entries[first], near[first]
            k *= 2

    def _isolation(self, groups: list[Group], voting: NDArray, voters: NDArray) -> float:
        """On each tube's one scale: among the voters, and its own nearest where they lack it."""
        cases, patients = self.library.cases.codes, self.library.patients.codes
        nearest, among = [], []
        for group in groups:
            at = np.flatnonzero(voting[group.rows])
            rank = np.full(len(self.library.cases.names), VOTERS)
            rank[cases[voters]] = np.arange(len(voters))
            if len(at) > MOST_LOOKED_AT:
                least = np.partition(group.estimates[at], MOST_LOOKED_AT)[MOST_LOOKED_AT]
                at = at[(group.estimates[at] < least) | (rank[cases[group.rows[at]]] < VOTERS)]
            at = at[np.lexsort((group.estimates[at], rank[cases[group.rows[at]]]))]
            at = at[_firsts(patients[group.rows[at]])[:VOTERS]]
            if len(at) > WITNESSES:
                pairs = np.full((WITNESSES, VOTERS), np.nan)
                pairs[:, : len(at)] = group.among(group.rows[at], WITNESSES)
                np.fill_diagonal(pairs, np.nan)
                among.append(np.nan_to_num(pairs, nan=np.inf))
                nearest.append(group.exact(at[:1])[0])
        if not among:
            return np.nan
        return float(isolation(np.mean(nearest, keepdims=True), np.mean(among, axis=0)[None])[0])

    def _calibration(self, groups: list[Group], labelled: bool) -> Calibration:
        """From the signatures of cases in each tube's largest index, on the same markers."""
        library, labels = self.library, self.labels.codes
        usable = self.eligible & (labels >= 0) if labelled else self.eligible
        shelves = [max(g.shelves, key=lambda shelf: usable[shelf.rows].sum()) for g in groups]
        rows = [shelf.rows[usable[shelf.rows]] for shelf in shelves]
        everyone = np.concatenate(rows)
        chosen = everyone[_firsts(library.cases.codes[everyone])[:CALIBRATED_ON]]
        place = np.full(len(library.cases.names), -1)
        place[library.cases.codes[chosen]] = np.arange(len(chosen))
        total, tubes = np.zeros((2, len(chosen), len(chosen)))
        for group, shelf, own in zip(groups, shelves, rows, strict=True):
            own = own[_firsts(library.cases.codes[own])]
            own = own[place[library.cases.codes[own]] >= 0]
            signatures = group.ruler.signatures(shelf)[own - shelf.rows[0]]
            at = np.ix_(*[place[library.cases.codes[own]]] * 2)
            total[at] += signatures.estimates(signatures)
            tubes[at] += 1
        means = np.where(tubes > 0, total / tubes.clip(1), np.inf)
        return Calibration.fit(means, library.patients.codes[chosen], labels[chosen].clip(0))


def _firsts(values: NDArray) -> NDArray:
    """Where each value first occurs, in order."""
    return np.sort(np.unique(values, return_index=True)[1])
