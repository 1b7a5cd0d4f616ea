"""Choose a classifier's columns, their percentiles and the masks.

Valet starts with all the columns, and excludes those that do not raise the confusion matrix's
diagonal on the learning set. That overfits. So positions are added one by one, by a smooth
approximation of the diagonal, and resamples decide how many to keep. Valet's exclusion of single
columns and pairs comes last, and only where the resamples agree on it.

He does not publish such settings, so the constants are ours. `scripts/benchmark.py classif1`
measures their result.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from cytoarchive.methods.classif1.triple_matrix import (
    MISSING,
    percentiles,
    triple_matrix,
    winner,
    zero_unused_signs,
)

MOST_COLUMNS = 25  # that a classifier keeps, by default
MOST_SEARCHED = 400  # columns; of more, those that separate the classes best alone are searched
RESAMPLES = 20
RESAMPLE_SHARE = 0.75  # of each class's patients
LOG_ODDS_PER_VOTE = 0.45  # for each vote by which a case's true class leads another
EXCLUSION_AGREEMENT = 0.9  # the share of the resamples that an exclusion must improve
LEAST_GAIN = 1e-9  # A smaller rise of the diagonal is a rounding error.


@dataclass(frozen=True)
class PositionArrays:
    """Positions, each with a column, a pair of percentiles and a sign for each class."""

    columns: NDArray
    levels: NDArray  # the lower percentile of each pair
    masks: NDArray  # (classes, positions)

    def __getitem__(self, which: NDArray | list[int]) -> "PositionArrays":
        return PositionArrays(self.columns[which], self.levels[which], self.masks[:, which])


def sieve(
    values: NDArray,
    classes: NDArray,
    patients: NDArray,
    levels: Sequence[float],
    max_columns: int,
    seed: int,
) -> PositionArrays:
    """Return the positions of a classifier for `values`, which is cases by columns.

    `classes` numbers each case's class, with 0 for the reference. `levels` are the lower
    percentiles of the pairs to try.
    """
    candidates, signs = _candidates(values, classes, levels)
    resamples = _resamples(classes, patients, np.random.default_rng(seed))
    # The first row of weights is the whole learning set, and the others are the resamples.
    weights = _balanced_weights(np.vstack([np.ones(len(classes)), resamples]), classes)
    order, calls = _add_positions(candidates, signs, classes, weights, max_columns)
    left_out = _balanced_weights(~resamples, classes)
    diagonal_by_size = ((calls[:, 1:] == classes) * left_out).sum(axis=2).mean(axis=1)
    added = order[: _best_size(diagonal_by_size), 0]
    kept = exclude_columns(signs[:, added], candidates.masks[:, added], classes, weights[1:])
    return candidates[added[kept]]


def masks_for(signs: NDArray, classes: NDArray) -> NDArray:
    """Give each disease the sign that it shows most in excess of the reference.

    A disease gets 0 where its excess is at most half of the largest excess of any disease.
    """
    by_class = [signs[classes == number] for number in range(classes.max() + 1)]
    shares = np.array([[(part == sign).mean(axis=0) for sign in (-1, 1)] for part in by_class])
    excess = shares - shares[0]  # (classes, the two signs, positions)
    has_sign = excess.max(axis=1) > np.maximum(excess.max(axis=(0, 1)) / 2, 0)
    return np.where(has_sign, 2 * excess.argmax(axis=1) - 1, 0).astype(np.int8)


def exclude_columns(
    signs: NDArray, masks: NDArray, classes: NDArray, weights: NDArray
) -> list[int]:
    """Exclude single positions and pairs while that raises the diagonal, and return the rest.

    `weights` has a row for each resample.
    """
    agrees = (signs[:, None, :] == masks).astype(np.int8).transpose(2, 0, 1)
    kept = list(range(len(agrees)))
    while True:
        counts = agrees[kept].sum(axis=0, dtype=np.int16)
        exclusions = [list(some) for n in (1, 2) if n < len(kept) for some in combinations(kept, n)]
        right = [
            winner(counts - agrees[excluded].sum(axis=0, dtype=np.int16)) == classes
            for excluded in [[], *exclusions]
        ]
        diagonals = np.array(right) @ weights.T
        gains = diagonals[1:] - diagonals[0]
        agreed = (gains > LEAST_GAIN).mean(axis=1) >= EXCLUSION_AGREEMENT
        if not agreed.any():
            return kept
        best = exclusions[int(np.argmax(np.where(agreed, gains.mean(axis=1), 0)))]
        kept = [position for position in kept if position not in best]


def _candidates(
    values: NDArray, classes: NDArray, levels: Sequence[float]
) -> tuple[PositionArrays, NDArray]:
    """Return a position for each searched column and pair of percentiles, and the cases' signs."""
    lower = np.array(levels)[:, None]
    lows, highs = np.split(percentiles(values[classes == 0], np.vstack([lower, 100 - lower])), 2)
    columns = np.arange(values.shape[1])
    if len(columns) > MOST_SEARCHED:
        columns = _best_alone(triple_matrix(values, lows[-1], highs[-1]), classes)
    signs = np.hstack(
        [
            triple_matrix(values[:, columns], low[columns], high[columns])
            for low, high in zip(lows, highs, strict=True)
        ]
    )
    masks = masks_for(signs, classes)
    candidates = PositionArrays(
        columns=np.tile(columns, len(levels)), levels=np.repeat(levels, len(columns)), masks=masks
    )
    return candidates, zero_unused_signs(signs, masks)


def _best_alone(signs: NDArray, classes: NDArray) -> NDArray:
    """Return the columns in which some disease's mean sign differs most from the reference's."""
    known = signs * (signs != MISSING)
    means = np.array([known[classes == number].mean(axis=0) for number in np.unique(classes)])
    ranks = np.argsort(np.argsort(-np.abs(means[1:] - means[0]), axis=1), axis=1)
    return np.sort(np.argsort(ranks.min(axis=0), kind="stable")[:MOST_SEARCHED])


def _resamples(classes: NDArray, patients: NDArray, rng: np.random.Generator) -> NDArray:
    """Return whether each resample (rows) has each case. Whole patients are drawn, by class."""
    _, first_case, patient_of_case = np.unique(patients, return_index=True, return_inverse=True)
    drawn = np.zeros((RESAMPLES, len(first_case)), bool)
    for number in np.unique(classes[first_case]):
        members = np.flatnonzero(classes[first_case] == number)
        chosen = np.arange(len(members)) < max(int(RESAMPLE_SHARE * len(members)), 1)
        drawn[:, members] = rng.permuted(np.tile(chosen, (RESAMPLES, 1)), axis=1)
    return drawn[:, patient_of_case]


def _balanced_weights(drawn: NDArray, classes: NDArray) -> NDArray:
    """Weight the drawn cases so that each class counts equally, as it does in the diagonal."""
    totals = drawn @ np.eye(classes.max() + 1)[classes]
    return drawn / np.maximum(totals, 1)[:, classes] / totals.shape[1]


def _add_positions(
    candidates: PositionArrays, signs: NDArray, classes: NDArray, weights: NDArray, max_columns: int
) -> tuple[NDArray, NDArray]:
    """Add the best candidate at each step, for every row of `weights` at once.

    Returns the added candidates as (steps, rows), and the calls as (steps, rows, cases).
    """
    masks, n_classes = candidates.masks, len(candidates.masks)
    members = [np.flatnonzero(classes == number) for number in range(n_classes)]
    has_sign = [
        {s: (signs[cases] == s).astype(np.float32) for s in (-1, 0, 1)} for cases in members
    ]
    votes = np.zeros((*weights.shape, n_classes), np.float32)
    # A candidate with all masks 0 separates nothing, so it is used only if there is no other.
    unavailable = np.tile(~masks.any(axis=0) & masks.any(), (len(weights), 1))
    order, calls = list[NDArray](), list[NDArray]()
    while len(order) < max_columns and not unavailable.all(axis=1).any():
        change = np.zeros(unavailable.shape, np.float32)
        for number, cases in enumerate(members):
            _add_loss_change(
                change, number, votes[:, cases], weights[:, cases], has_sign[number], masks
            )
        best = np.where(unavailable, np.inf, change).argmin(axis=1)
        unavailable |= candidates.columns == candidates.columns[best, None]
        votes += signs[:, best].T[:, :, None] == masks[:, best].T[:, None, :]
        order.append(best)
        calls.append(winner(votes))
    return np.array(order), np.array(calls)


def _add_loss_change(
    change: NDArray,
    true_class: int,
    votes: NDArray,
    weights: NDArray,
    has_sign: dict[int, NDArray],
    masks: NDArray,
) -> None:
    """Add to `change` what each candidate would do to the loss of one class's cases.

    The loss is logistic in the lead of the true class over each other class. A position changes
    that lead by 1, 0 or -1, so the effects of all the candidates are a few matrix products.
    """
    others = np.arange(len(masks)) != true_class
    lead = (votes[:, :, true_class, None] - votes[:, :, others]).transpose(0, 2, 1)
    now, up, down = (np.logaddexp(0, -LOG_ODDS_PER_VOTE * (lead + step)) for step in (0, 1, -1))
    effects = (np.stack([up - now, down - now]) * weights[:, None, :]).astype(np.float32)
    for sign, cases_with_sign in has_sign.items():
        summed = effects.reshape(-1, len(cases_with_sign)) @ cases_with_sign
        if_up, if_down = summed.reshape(*effects.shape[:3], -1)
        for_true, for_other = masks[true_class] == sign, masks[others] == sign
        change += (if_up * (for_true & ~for_other) + if_down * (for_other & ~for_true)).sum(axis=1)


def _best_size(diagonal: NDArray) -> int:
    """Return the number of positions at which the left-out cases did best.

    Ties are commoner at even sizes, so each size is smoothed with those two steps away.
    """
    steps = np.arange(len(diagonal))
    before = np.where(steps < 2, steps, steps - 2)
    after = np.where(steps + 2 < len(steps), steps + 2, steps)
    return 1 + int(np.argmax(diagonal[before] + 2 * diagonal + diagonal[after]))
