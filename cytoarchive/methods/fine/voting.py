"""Probable diagnoses from the nearest patients, and whether the nearest is close at all.

Both depend only on ratios of divergences, and both are calibrated on archived cases, each held
out from its own patient.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

VOTERS = 15
NOISE = 0.02  # nats, added before any ratio: two draws of one sample can differ by that, or by 0
# The rules that calibration chooses among: how fast a vote fades with divergence, how much the
# size of a diagnosis is discounted, and the share that is left to the diagnoses' frequencies.
FADING, DISCOUNT, DOUBT = np.array(
    list(product((0, 1, 2, 4, 6, 9, 14), (0, 0.5), (0.002, 0.02, 0.1, 0.4, 1)))
).T
NEAREST_VOTERS = 3  # the nearest voters, whose own surroundings say what is close
FALSE_ALARMS = 0.04  # the share of archived cases that would have no close match
LEAST_PATIENTS = 5


@dataclass(frozen=True)
class Calibration:
    patients: NDArray  # (cases,)
    losses: NDArray  # (rules, cases): minus the log of the probability of the case's own diagnosis
    isolations: NDArray  # (cases,)

    @classmethod
    def fit(cls, tubes: list[NDArray], patients: NDArray, labels: NDArray) -> "Calibration":
        """From each tube's divergences between every two of some cases."""
        tubes = [np.where(patients[:, None] == patients, np.inf, tube) for tube in tubes]
        voters, near = _nearest_patients(np.mean(tubes, axis=0), patients)
        usable = np.isfinite(near[:, 0])
        voters, near, own = voters[usable], near[usable], labels[usable]
        sizes = patients_by_label(patients, labels)
        agrees = labels[voters] == own[:, None]
        votes = _votes(near, np.maximum(sizes[labels[voters]] - agrees, 1))
        frequency = (sizes[own] - 1) / max(sizes.sum() - 1, 1)
        right = (1 - DOUBT[:, None]) * (votes * agrees).sum(axis=2) + DOUBT[:, None] * frequency
        isolations = np.fmax.reduce([_isolations(tube, patients) for tube in tubes])
        return cls(patients[usable], -np.log(right + 1e-9), isolations[usable])

    def probabilities(
        self, near: NDArray, labels: NDArray, sizes: NDArray, without: NDArray
    ) -> NDArray:
        """Of each label, from the voters' divergences and labels, over the likely rules."""
        losses = self.losses[:, ~np.isin(self.patients, without)].sum(axis=1)
        trust = np.exp(losses.min() - losses)
        trust /= trust.sum()
        votes = (trust * (1 - DOUBT)) @ _votes(near[None], sizes[labels][None])[:, 0]
        return np.bincount(labels, votes, len(sizes)) + trust @ DOUBT * sizes / sizes.sum()

    def limit(self, without: NDArray) -> float:
        """The isolation past which there is no close match. Few cases give a wider one."""
        known = self.isolations[~np.isin(self.patients, without) & np.isfinite(self.isolations)]
        if len(known) < LEAST_PATIENTS:
            return np.inf
        logs = np.log(known)
        highest = np.quantile(logs, min((1 - FALSE_ALARMS) * (1 + 1 / len(logs)), 1))
        centre = np.median(logs)
        usual = centre + 3.5 * 1.4826 * np.median(np.abs(logs - centre))  # failed tubes aside
        return float(max(np.exp(min(highest, usual)), 1.25) * (1 + 2 / len(logs)))


def isolation(nearest: NDArray, among: NDArray) -> NDArray:
    """The nearest voter's divergence, over the witnesses' from the voters nearest to them.

    `among` is (cases, witnesses, voters), and infinite where there is no such pair.
    """
    closest = np.sort(among, axis=2)[:, :, :NEAREST_VOTERS]
    known = np.isfinite(closest)
    logs = np.log(np.where(known, closest + NOISE, 1)).sum(axis=(1, 2))
    with np.errstate(invalid="ignore"):
        return (nearest + NOISE) / np.exp(logs / known.sum(axis=(1, 2)))


def patients_by_label(patients: NDArray, labels: NDArray, n_labels: int = 0) -> NDArray:
    base = labels.max(initial=0) + 1
    return np.bincount(np.unique(patients * base + labels) % base, minlength=n_labels)


def _votes(near: NDArray, sizes: NDArray) -> NDArray:
    """Each voter's share under each rule, as (rules, cases, voters)."""
    near, present = near + NOISE, np.isfinite(near)
    farther = np.log(np.where(present, near / near[:, :1], 1))
    logs = FADING[:, None, None] * farther + DISCOUNT[:, None, None] * np.log(sizes)
    weights = np.exp(-logs) * present
    return weights / weights.sum(axis=2, keepdims=True)


def _isolations(apart: NDArray, patients: NDArray) -> NDArray:
    voters, near = _nearest_patients(apart, patients)
    witnesses, others = voters[:, :NEAREST_VOTERS, None], voters[:, None, :]
    return isolation(
        near[:, 0], np.where((witnesses < 0) | (others < 0), np.inf, apart[witnesses, others])
    )


def _nearest_patients(apart: NDArray, patients: NDArray) -> tuple[NDArray, NDArray]:
    """For each case, the nearest patients' nearest cases (-1 past the last), and how far."""
    voters, of = np.full((len(apart), VOTERS), -1), patients.tolist()
    most = min(4 * VOTERS, len(apart))
    some = np.argpartition(apart, most - 1, axis=1)[:, :most]
    order = np.take_along_axis(some, np.take_along_axis(apart, some, 1).argsort(axis=1), 1)
    for own, cases in zip(voters, order.tolist(), strict=True):
        first = {of[case]: case for case in reversed(cases)}
        chosen = [case for case in cases if first[of[case]] == case][:VOTERS]
        own[: len(chosen)] = chosen
    return voters, np.where(voters < 0, np.inf, np.take_along_axis(apart, voters, axis=1))
