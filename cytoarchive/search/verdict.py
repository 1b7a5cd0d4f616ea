"""What the nearest patients say of a case: its probable labels, unless none of them is close."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cytoarchive.methods.fine.voting import (
    NEAREST_VOTERS,
    NOISE,
    VOTERS,
    Calibration,
    isolation,
    patients_by_label,
)
from cytoarchive.search.group import Group
from cytoarchive.search.library import Coded, Library
from cytoarchive.search.ranking import Ranking

CALIBRATED_ON = 600  # cases, the first by key, which is a random choice
OUTSHONE = 5, 2  # so many patients without a label, so many times nearer than the first voter
LEAST_COMPLETE = 10  # cases with every tube; with so many, calibration needs no others
MOST_LOOKED_AT = 16 * VOTERS  # entries, to find so many different patients


@dataclass(frozen=True)
class Verdict:
    probabilities: NDArray  # of each label; empty if nobody votes
    close: bool | None = None  # None: there are too few patients to tell
    isolation: float = np.nan
    outshone: bool = False  # patients without a label are far nearer than any voter


@dataclass(frozen=True)
class Jury:
    library: Library
    labels: Coded
    eligible: NDArray  # the rows that meet the user's condition
    exact: bool

    def verdict(self, ranking: Ranking, own_patients: NDArray) -> Verdict:
        """Without any label, the other patients still say whether there is a close match."""
        patients, labels = self.library.patients.codes, self.labels.codes
        voting = others = self.eligible & ~np.isin(patients, own_patients)
        if labelled := bool((voting & (labels >= 0))[ranking.rows].any()):
            voting = others & (labels >= 0)
        entries, near = self._voters(ranking, voting[ranking.rows])
        if not len(entries):
            return Verdict(np.empty(0))
        voters = ranking.rows[entries]
        groups = [t.group_knowing(voting & (labels == labels[voters[0]])) for t in ranking.tubes]
        name = self.labels, labelled, self.eligible.tobytes(), *(group.name for group in groups)
        calibration = self.library.kept(name, lambda: self._calibration(groups, labelled))
        alone = float(np.fmax.reduce([self._isolation(group, voting) for group in groups]))
        limit = calibration.limit(own_patients)
        close = alone <= limit if np.isfinite([alone, limit]).all() else None
        if not labelled:
            return Verdict(np.empty(0), close, alone)
        found = ranking.rows[voting[ranking.rows]]
        sizes = patients_by_label(patients[found], labels[found], len(self.labels.names))
        silent = ranking.nearest(OUTSHONE[0], (others & ~voting)[ranking.rows], self.exact)[1]
        outshone = len(silent) == OUTSHONE[0] and near[0] > OUTSHONE[1] * (silent[-1] + NOISE)
        shares = calibration.probabilities(near, labels[voters], sizes, own_patients)
        return Verdict(shares, close, alone, outshone)

    def _voters(self, ranking: Ranking, allowed: NDArray) -> tuple[NDArray, NDArray]:
        """The nearest entry of each of the nearest patients, and its divergence."""
        k = VOTERS
        while True:
            entries, near = ranking.nearest(k, allowed, self.exact)
            first = _firsts(self.library.patients.codes[ranking.rows[entries]])[:VOTERS]
            if len(first) == VOTERS or len(entries) < k or k >= MOST_LOOKED_AT:
                return entries[first], near[first]
            k *= 2

    def _isolation(self, group: Group, voting: NDArray) -> float:
        """Of one tube, on its one scale: an ordinary tube must not hide an odd one."""
        at = np.flatnonzero(voting[group.rows])
        if len(at) > MOST_LOOKED_AT:
            at = at[np.argpartition(group.estimates[at], MOST_LOOKED_AT)[:MOST_LOOKED_AT]]
        at = at[np.argsort(group.estimates[at], kind="stable")]
        at = at[_firsts(self.library.patients.codes[group.rows[at]])[:VOTERS]]
        if len(at) <= NEAREST_VOTERS:
            return np.nan
        at = at[np.argsort(group.exact(at), kind="stable")]
        among = group.divergences_between(group.rows[at], NEAREST_VOTERS)
        np.fill_diagonal(among, np.inf)
        return float(isolation(group.exact(at[:1]), among[None])[0])

    def _calibration(self, groups: list[Group], labelled: bool) -> Calibration:
        """From the signatures of cases in each tube's largest index, on the same markers."""
        library, labels = self.library, self.labels.codes
        usable = self.eligible & (labels >= 0) if labelled else self.eligible
        shelves = [max(g.shelves, key=lambda shelf: usable[shelf.rows].sum()) for g in groups]
        cases, tubes = library.cases.codes, []
        row_of = np.full((len(groups), len(library.cases.names)), -1)
        for own, shelf in zip(row_of, shelves, strict=True):
            rows = shelf.rows[usable[shelf.rows]]
            own[cases[rows]] = rows
        complete = (row_of >= 0).all(axis=0)
        chosen = row_of[:, complete if complete.sum() >= LEAST_COMPLETE else row_of.max(0) >= 0]
        chosen = chosen[:, np.argsort(chosen.max(axis=0))[:CALIBRATED_ON]]
        for group, shelf, rows in zip(groups, shelves, chosen, strict=True):
            signatures = group.ruler.signatures(shelf)[rows[rows >= 0] - shelf.rows[0]]
            known = signatures.estimates(signatures)
            tubes.append(np.full((len(rows),) * 2, np.median(known) if known.size else 0, "f4"))
            tubes[-1][np.ix_(rows >= 0, rows >= 0)] = known
        rows = chosen.max(axis=0)
        return Calibration.fit(tubes, library.patients.codes[rows], labels[rows].clip(0))


def _firsts(values: NDArray) -> NDArray:
    """Where each value first occurs, in order."""
    return np.sort(np.unique(values, return_index=True)[1])
