"""Choose the columns, their percentiles and the masks.

Sieving backwards by the learning set's diagonal overfits it. So positions are added one by one, by
a smooth stand-in for the diagonal; resamples decide when to stop; and the paper's exclusion of
single columns and pairs is applied last, where the resamples agree on it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from cytoarchive.methods.classif1.triple_matrix import as_held, percentiles, triple_matrix, winner

MOST_COLUMNS = 25
SCREENED = 400  # columns that go on to the search
RESAMPLES = 20
IN_RESAMPLE = 0.75  # of the patients
SLOPE = 0.45  # log odds for each position by which a class leads
AGREEMENT = 0.9  # of the resamples, for an exclusion


@dataclass(frozen=True)
class Positions:
    """A column, a percentile pair and a sign for each class, for each position."""

    columns: NDArray
    levels: NDArray
    masks: NDArray  # (classes, positions)

    def __getitem__(self, at: NDArray | list[int]) -> "Positions":
        return Positions(self.columns[at], self.levels[at], self.masks[:, at])


def sieve(
    values: NDArray,
    classes: NDArray,
    patients: NDArray,
    levels: Sequence[float],
    most: int,
    seed: int,
) -> Positions:
    """`classes` counts from 0, which is the reference."""
    candidates, signs = _candidates(values, classes, levels)
    drawn = _resamples(classes, patients, np.random.default_rng(seed))
    weights = _balanced(np.vstack([np.ones(len(classes)), drawn]), classes)
    order, calls = _add_positions(candidates, signs, classes, weights, most)
    left_out = _balanced(~drawn, classes)
    diagonal = ((calls[:, 1:] == classes) * left_out).sum(axis=2).mean(axis=1)
    kept = order[: _size(diagonal), 0]
    return candidates[
        kept[_exclude(signs[:, kept], candidates.masks[:, kept], classes, weights[1:])]
    ]


def masks_for(signs: NDArray, classes: NDArray) -> NDArray:
    """A disease takes the sign that it shows most in excess of the reference.

    With several, those that show it less than half as much as the foremost take 0.
    """
    shares = np.array(
        [[(signs[classes == c] == s).mean(0) for s in (-1, 1)] for c in range(classes.max() + 1)]
    )
    excess = shares - shares[0]
    marked = excess.max(axis=1) > np.maximum(excess.max(axis=(0, 1)) / 2, 0)
    return np.where(marked, 2 * excess.argmax(axis=1) - 1, 0).astype(np.int8)


def _candidates(
    values: NDArray, classes: NDArray, levels: Sequence[float]
) -> tuple[Positions, NDArray]:
    """Every percentile pair of the columns that tell most by themselves."""
    pairs = np.array(levels)[:, None]
    low, high = np.split(percentiles(values[classes == 0], np.vstack([pairs, 100 - pairs])), 2)
    columns = np.arange(values.shape[1])
    if len(columns) > SCREENED:
        signs = triple_matrix(values, low[-1], high[-1])
        means = np.array(
            [
                np.mean(signs[classes == c] * (signs[classes == c] < 2), 0)
                for c in np.unique(classes)
            ]
        )
        ranks = np.argsort(np.argsort(-np.abs(means[1:] - means[0]), axis=1), axis=1).min(axis=0)
        columns = np.sort(np.argsort(ranks, kind="stable")[:SCREENED])
    signs = np.hstack(
        [
            triple_matrix(values[:, columns], a[columns], b[columns])
            for a, b in zip(low, high, strict=True)
        ]
    )
    masks = masks_for(signs, classes)
    return Positions(
        np.tile(columns, len(levels)), np.repeat(levels, len(columns)), masks
    ), as_held(signs, masks)


def _resamples(classes: NDArray, patients: NDArray, rng: np.random.Generator) -> NDArray:
    """Resamples by cases: whether each is drawn. Patients are drawn whole, and class by class."""
    _, first, patient = np.unique(patients, return_index=True, return_inverse=True)
    drawn = np.zeros((RESAMPLES, len(first)), bool)
    for c in np.unique(classes[first]):
        own = np.flatnonzero(classes[first] == c)
        chosen = np.arange(len(own)) < max(int(IN_RESAMPLE * len(own)), 1)
        drawn[:, own] = rng.permuted(np.tile(chosen, (RESAMPLES, 1)), axis=1)
    return drawn[:, patient]


def _balanced(drawn: NDArray, classes: NDArray) -> NDArray:
    """Weights under which each class counts equally, as on the percentage diagonal."""
    totals = drawn @ np.eye(classes.max() + 1)[classes]
    return drawn / np.maximum(totals, 1)[:, classes] / totals.shape[1]


def _add_positions(
    candidates: Positions, signs: NDArray, classes: NDArray, weights: NDArray, most: int
) -> tuple[NDArray, NDArray]:
    """For every row of weights at once: the position added at each step, and the calls after it.

    The loss is logistic in the lead of a case's own class over each rival. A position changes
    that lead by 1, 0 or -1, so all candidates' effects are a few matrix products.
    """
    masks, n_classes = candidates.masks, len(candidates.masks)
    members = [np.flatnonzero(classes == c) for c in range(n_classes)]
    shows = [{s: (signs[rows] == s).astype(np.float32) for s in (-1, 0, 1)} for rows in members]
    counts = np.zeros((*weights.shape, n_classes), np.float32)
    barred = np.tile(~masks.any(axis=0) & masks.any(), (len(weights), 1))
    order, calls = list[NDArray](), list[NDArray]()
    while len(order) < most and not barred.all(axis=1).any():
        change = np.zeros(barred.shape, np.float32)
        for own, rows in enumerate(members):
            rivals = np.arange(n_classes) != own
            lead = (counts[:, rows, own, None] - counts[:, rows][:, :, rivals]).transpose(0, 2, 1)
            now, up, down = (np.logaddexp(0, -SLOPE * (lead + step)) for step in (0, 1, -1))
            effects = (np.stack([up - now, down - now]) * weights[:, None, rows]).astype(np.float32)
            for sign, shown in shows[own].items():
                gain, loss = (effects.reshape(-1, len(rows)) @ shown).reshape(
                    *effects.shape[:3], -1
                )
                mine, theirs = masks[own] == sign, masks[rivals] == sign
                change += (gain * (mine & ~theirs) + loss * (theirs & ~mine)).sum(axis=1)
        best = np.where(barred, np.inf, change).argmin(axis=1)
        barred |= candidates.columns == candidates.columns[best, None]
        counts += signs[:, best].T[:, :, None] == masks[:, best].T[:, None, :]
        order.append(best)
        calls.append(winner(counts))
    return np.array(order), np.array(calls)


def _size(diagonal: NDArray) -> int:
    """Where the left-out cases did best, smoothed over sizes that can tie equally often."""
    at = np.arange(len(diagonal))
    before, after = np.where(at < 2, at, at - 2), np.where(at + 2 < len(at), at + 2, at)
    return 1 + int(np.argmax(diagonal[before] + 2 * diagonal + diagonal[after]))


def _exclude(signs: NDArray, masks: NDArray, classes: NDArray, weights: NDArray) -> list[int]:
    """The positions left once no single one or pair, taken out, raises the diagonal."""
    agrees = (signs[:, None, :] == masks).astype(np.int8).transpose(2, 0, 1)
    kept = list(range(len(agrees)))
    while True:
        counts = agrees[kept].sum(axis=0, dtype=np.int16)
        outs = [list(out) for n in (1, 2) if n < len(kept) for out in combinations(kept, n)]
        right = [
            winner(counts - agrees[out].sum(axis=0, dtype=np.int16)) == classes
            for out in [[], *outs]
        ]
        diagonals = np.array(right) @ weights.T
        gains = diagonals[1:] - diagonals[0]
        agreed = (gains > 1e-9).mean(axis=1) >= AGREEMENT
        if not agreed.any():
            return kept
        out = outs[int(np.argmax(np.where(agreed, gains.mean(axis=1), 0)))]
        kept = [position for position in kept if position not in out]
