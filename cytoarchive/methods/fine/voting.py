"""Estimate a case's diagnosis from the nearest patients, and tell whether any of them is close.

The voters are the nearest patients, each by their nearest case. Both answers depend only on ratios
of divergences. Both are calibrated on archived cases, with each case's patient left out.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from cytoarchive.methods.numerics.robust import MAD_TO_SD

VOTERS = 15
NOISE = 0.02  # nats, added before any ratio: two draws of one sample can differ by that, or by 0
# A voting rule has three settings, and calibration weighs every combination of their values.
# A vote's weight is divergence ** -DISTANCE_POWER * (patients with that label) ** -SIZE_POWER.
# PRIOR_SHARE of the probability is not voted on, but follows the labels' frequencies.
DISTANCE_POWER, SIZE_POWER, PRIOR_SHARE = np.array(
    list(product((0, 1, 2, 4, 6, 9, 14), (0, 0.5), (0.002, 0.02, 0.1, 0.4, 1)))
).T
NEAREST_VOTERS = 3  # The distances from these to their nearest voters show what is usual here.
FALSE_ALARMS = 0.04  # the share of archived cases that would have no close match
LEAST_PATIENTS = 5  # With fewer, it cannot be told whether a match is close.
OUTLIER_SDS = 3.5  # A log isolation this far above the median is an outlier, such as a failed tube.
LEAST_LIMIT = 1.25  # An isolation below this is always a close match.
CASES_PER_VOTER = 4  # So many of the nearest cases are searched for each different patient.


@dataclass(frozen=True)
class Calibration:
    """How well each voting rule did on archived cases, and how isolated those cases were."""

    patients: NDArray  # (cases,)
    losses: NDArray  # (rules, cases): minus the log of the probability of the case's true label
    isolations: NDArray  # (cases,)

    @classmethod
    def fit(cls, tubes: list[NDArray], patients: NDArray, labels: NDArray) -> "Calibration":
        """Calibrate on some cases. `tubes` has a matrix of their divergences for each tube."""
        tubes = [np.where(patients[:, None] == patients, np.inf, tube) for tube in tubes]
        voters, divergences = _nearest_patients(np.mean(tubes, axis=0), patients)
        usable = np.isfinite(divergences[:, 0])
        voters, divergences, true = voters[usable], divergences[usable], labels[usable]
        sizes = patients_by_label(patients, labels)
        agrees = labels[voters] == true[:, None]
        votes = _vote_shares(divergences, np.maximum(sizes[labels[voters]] - agrees, 1))
        frequency = (sizes[true] - 1) / max(sizes.sum() - 1, 1)
        prior_share = PRIOR_SHARE[:, None]
        probability = (1 - prior_share) * (votes * agrees).sum(axis=2) + prior_share * frequency
        isolations = np.fmax.reduce([_isolations(tube, patients) for tube in tubes])
        return cls(patients[usable], -np.log(probability + 1e-9), isolations[usable])

    def probabilities(
        self, near: NDArray, labels: NDArray, sizes: NDArray, without: NDArray
    ) -> NDArray:
        """Return each label's probability, averaged over the rules by their likelihood.

        `near` and `labels` are the voters' divergences and labels, nearest first. `sizes` counts
        the patients with each label. The patients in `without` are left out of the calibration.
        """
        losses = self.losses[:, ~np.isin(self.patients, without)].sum(axis=1)
        rule_weights = np.exp(losses.min() - losses)
        rule_weights /= rule_weights.sum()
        shares = _vote_shares(near[None], sizes[labels][None])[:, 0]
        voted = np.bincount(labels, (rule_weights * (1 - PRIOR_SHARE)) @ shares, len(sizes))
        return voted + rule_weights @ PRIOR_SHARE * sizes / sizes.sum()

    def limit(self, without: NDArray) -> float:
        """Return the isolation above which there is no close match. Few cases give a higher one.

        The patients in `without` are left out of the calibration.
        """
        known = self.isolations[~np.isin(self.patients, without) & np.isfinite(self.isolations)]
        if len(known) < LEAST_PATIENTS:
            return np.inf
        logs = np.log(known)
        highest = np.quantile(logs, min((1 - FALSE_ALARMS) * (1 + 1 / len(logs)), 1))
        median = np.median(logs)
        outlier_from = median + OUTLIER_SDS * MAD_TO_SD * np.median(np.abs(logs - median))
        return float(max(np.exp(min(highest, outlier_from)), LEAST_LIMIT) * (1 + 2 / len(logs)))


def isolation(nearest: NDArray, between_voters: NDArray) -> NDArray:
    """Return how many times farther each case is from its nearest voter than is usual there.

    The usual divergence is the geometric mean from the NEAREST_VOTERS to the voters nearest to
    them. `between_voters` is (cases, NEAREST_VOTERS, voters), and infinite where a pair is absent.
    """
    closest = np.sort(between_voters, axis=2)[:, :, :NEAREST_VOTERS]
    known = np.isfinite(closest)
    logs = np.log(np.where(known, closest + NOISE, 1)).sum(axis=(1, 2))
    with np.errstate(invalid="ignore"):
        return (nearest + NOISE) / np.exp(logs / known.sum(axis=(1, 2)))


def patients_by_label(patients: NDArray, labels: NDArray, n_labels: int = 0) -> NDArray:
    """Count the different patients with each label."""
    base = labels.max(initial=0) + 1
    return np.bincount(np.unique(patients * base + labels) % base, minlength=n_labels)


def _vote_shares(divergences: NDArray, sizes: NDArray) -> NDArray:
    """Return each voter's share of the vote under each rule, as (rules, cases, voters)."""
    divergences, present = divergences + NOISE, np.isfinite(divergences)
    farther = np.log(np.where(present, divergences / divergences[:, :1], 1))
    logs = DISTANCE_POWER[:, None, None] * farther + SIZE_POWER[:, None, None] * np.log(sizes)
    weights = np.exp(-logs) * present
    return weights / weights.sum(axis=2, keepdims=True)


def _isolations(matrix: NDArray, patients: NDArray) -> NDArray:
    voters, divergences = _nearest_patients(matrix, patients)
    nearest, others = voters[:, :NEAREST_VOTERS, None], voters[:, None, :]
    between_voters = np.where((nearest < 0) | (others < 0), np.inf, matrix[nearest, others])
    return isolation(divergences[:, 0], between_voters)


def _nearest_patients(matrix: NDArray, patients: NDArray) -> tuple[NDArray, NDArray]:
    """Return each case's voters and their divergences, padded with -1 and infinity."""
    voters, patient_of = np.full((len(matrix), VOTERS), -1), patients.tolist()
    most = min(CASES_PER_VOTER * VOTERS, len(matrix))
    nearest = np.argpartition(matrix, most - 1, axis=1)[:, :most]
    order = np.take_along_axis(nearest, np.take_along_axis(matrix, nearest, 1).argsort(axis=1), 1)
    for row, cases in zip(voters, order.tolist(), strict=True):
        first_case = {patient_of[case]: case for case in reversed(cases)}
        chosen = [case for case in cases if first_case[patient_of[case]] == case][:VOTERS]
        row[: len(chosen)] = chosen
    return voters, np.where(voters < 0, np.inf, np.take_along_axis(matrix, voters, axis=1))
