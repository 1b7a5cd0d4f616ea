"""Turn the nearest patients' labels into probabilities, and tell whether any patient is close."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from cytoarchive.methods.fine.divergence import divergence_matrix
from cytoarchive.methods.fine.voting import (
    NEAREST_VOTERS,
    NOISE,
    VOTERS,
    Calibration,
    isolation,
    patients_by_label,
)
from cytoarchive.search.distances import MarkerDistances, TubeDistances
from cytoarchive.search.ranking import Ranking
from cytoarchive.search.samples import Categories, IndexedPanel, IndexedSamples
from cytoarchive.search.spaces import MarkerSpace

MAX_CALIBRATION_CASES = 600  # the first by key, which is a random choice
MIN_COMPLETE_CASES = 10  # If so many cases have every tube, calibration uses no others.
MAX_ENTRIES = 16 * VOTERS  # that are looked at to find enough different patients
MIN_SAMPLES_OF_LABEL = 3  # A marker set with so many can judge closeness to that label.
# The voters are too far away if this many cases without a label are this many times nearer.
N_UNLABELLED, UNLABELLED_RATIO = 5, 2


@dataclass(frozen=True)
class Vote:
    probabilities: NDArray = field(default_factory=lambda: np.empty(0))  # empty if nobody votes
    n_labels: int = 0  # the number of different labels that could have won
    close: bool | None = None  # None if there are too few patients to tell
    isolation: float = np.nan  # the nearest voter's divergence over the usual one near that voter
    unlabelled_are_nearer: bool = False


def vote(
    ranking: Ranking, labels: Categories, *, selected: NDArray, patients: NDArray, exact: bool
) -> Vote:
    """Let the nearest patients vote, once each.

    `selected` is a mask of the rows that meet the user's condition, and `patients` holds the codes
    of the searched tubes' patients, who do not vote. If nobody has a label, the result only tells
    whether there is a close match.
    """
    samples = ranking.samples
    others = selected & ~np.isin(samples.patients.codes, patients)
    labelled = others & (labels.codes >= 0)
    has_labels = bool(labelled[ranking.rows].any())
    can_vote = labelled if has_labels else others
    voters, divergences = _nearest_patients(ranking, can_vote, exact)
    if not len(voters):
        return Vote()

    like_first_voter = can_vote & (labels.codes == labels.codes[voters[0]])
    parts = [_part_for_label(tube, like_first_voter) for tube in ranking.compared_tubes]
    usable = selected & (labels.codes >= 0) if has_labels else selected
    calibration = _calibration(samples, parts, labels, usable)
    # The most isolated tube decides, so that an ordinary tube cannot hide an unusual one.
    ratio = float(np.fmax.reduce([_isolation(samples, part, can_vote) for part in parts]))
    limit = calibration.limit(patients)
    close = ratio <= limit if np.isfinite([ratio, limit]).all() else None
    if not has_labels:
        return Vote(close=close, isolation=ratio)

    rows = ranking.rows[can_vote[ranking.rows]]
    sizes = patients_by_label(samples.patients.codes[rows], labels.codes[rows], len(labels.names))
    _, unlabelled = ranking.nearest(N_UNLABELLED, exact=exact, within=others & ~labelled)
    return Vote(
        probabilities=calibration.probabilities(divergences, labels.codes[voters], sizes, patients),
        n_labels=int(np.count_nonzero(sizes)),
        close=close,
        isolation=ratio,
        unlabelled_are_nearer=len(unlabelled) == N_UNLABELLED
        and divergences[0] > UNLABELLED_RATIO * (unlabelled[-1] + NOISE),
    )


def _nearest_patients(ranking: Ranking, can_vote: NDArray, exact: bool) -> tuple[NDArray, NDArray]:
    """Return the nearest row of each of the nearest patients, and its divergence."""
    k = VOTERS
    while True:
        rows, divergences = ranking.nearest(k, exact=exact, within=can_vote)
        first = _first_occurrences(ranking.samples.patients.codes[rows])[:VOTERS]
        if len(first) == VOTERS or len(rows) < k or k >= MAX_ENTRIES:
            return rows[first], divergences[first]
        k *= 2


def _part_for_label(tube: TubeDistances, has_label: NDArray) -> MarkerDistances:
    """Choose the marker set on which closeness to the nearest voter's label is judged.

    It is the widest set that has several samples of that label, or else the one that has the most.
    """
    rows = tube.rows
    counts = np.bincount(tube.part_of[rows], has_label[rows]).clip(max=MIN_SAMPLES_OF_LABEL)
    if counts.max() < MIN_SAMPLES_OF_LABEL:
        counts += np.bincount(tube.part_of[rows]) / (len(rows) + 1)  # The larger set wins a tie.
    return tube.parts[int(counts.argmax())]


def _isolation(samples: IndexedSamples, part: MarkerDistances, can_vote: NDArray) -> float:
    """Divide one tube's divergence from its nearest voter by those between the voters."""
    rows = part.rows[can_vote[part.rows]]
    if len(rows) > MAX_ENTRIES:
        rows = rows[np.argpartition(part.estimates[rows], MAX_ENTRIES)[:MAX_ENTRIES]]
    rows = rows[np.argsort(part.estimates[rows], kind="stable")]
    rows = rows[_first_occurrences(samples.patients.codes[rows])[:VOTERS]]
    if len(rows) <= NEAREST_VOTERS:
        return np.nan
    rows = rows[np.argsort(part.exact(rows), kind="stable")]
    between = divergence_matrix([part.space.density(row) for row in rows.tolist()], NEAREST_VOTERS)
    np.fill_diagonal(between, np.inf)
    return float(isolation(part.exact(rows[:1]), between[None])[0])


def _calibration(
    samples: IndexedSamples, parts: list[MarkerDistances], labels: Categories, usable: NDArray
) -> Calibration:
    """Calibrate on the usable cases of each tube's largest panel, on the compared markers."""
    panels = [max(part.panels, key=lambda panel: usable[panel.rows].sum()) for part in parts]
    tubes = tuple((part.space, panel) for part, panel in zip(parts, panels, strict=True))
    key = "calibration", tubes, labels, usable.tobytes()
    return samples.cached(key, lambda: _fit_calibration(samples, tubes, labels, usable))


def _fit_calibration(
    samples: IndexedSamples,
    tubes: tuple[tuple[MarkerSpace, IndexedPanel], ...],
    labels: Categories,
    usable: NDArray,
) -> Calibration:
    table = np.full((len(tubes), len(samples.cases.names)), -1)  # rows, as tubes by cases
    for row_of_case, (_, panel) in zip(table, tubes, strict=True):
        rows = panel.rows[usable[panel.rows]]
        row_of_case[samples.cases.codes[rows]] = rows
    complete = (table >= 0).all(axis=0)
    table = table[:, complete if complete.sum() >= MIN_COMPLETE_CASES else (table >= 0).any(axis=0)]
    table = table[:, np.argsort(table.max(axis=0))[:MAX_CALIBRATION_CASES]]

    matrices = []
    for rows, (space, panel) in zip(table, tubes, strict=True):
        has_tube = rows >= 0
        signatures = space.signatures(panel)[rows[has_tube] - panel.rows[0]]
        estimates = signatures.estimates(signatures)
        typical = np.median(estimates) if estimates.size else 0  # for the cases without this tube
        matrix = np.full((len(rows), len(rows)), typical, np.float32)
        matrix[np.ix_(has_tube, has_tube)] = estimates
        matrices.append(matrix)
    rows = table.max(axis=0)
    return Calibration.fit(matrices, samples.patients.codes[rows], labels.codes[rows].clip(0))


def _first_occurrences(values: NDArray) -> NDArray:
    """Return the position where each value first occurs, in ascending order."""
    return np.sort(np.unique(values, return_index=True)[1])
