"""Turn values into -, 0 and + by the reference group's percentiles, and match them with masks.

A position is one column of a classifier. A mask is the sign that a class has at each position.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

# The lower percentile of each pair: 5 means 5 and 95. Valet names 5, 10, 15 "etc."
PERCENTILES = (1, 5, 10, 15, 20, 25, 30)
MISSING = 2  # the sign of a missing value; the other signs are -1, 0 and 1
SYMBOLS = {-1: "-", 0: "0", 1: "+", MISSING: None}
UNCLASSIFIED = -1


def percentiles(values: NDArray, levels: ArrayLike) -> NDArray:
    """Return percentiles of each column, as `np.nanpercentile` does but without a loop.

    `levels` is broadcast against a row, so each column can have different levels.
    """
    ordered, last = np.sort(values, axis=0), np.maximum(np.isfinite(values).sum(axis=0) - 1, 0)
    rank = np.atleast_2d(np.asarray(levels) / 100 * last)
    below = np.take_along_axis(ordered, np.floor(rank).astype(int), axis=0)
    above = np.take_along_axis(ordered, np.ceil(rank).astype(int), axis=0)
    return below + (above - below) * (rank % 1)


def triple_matrix(values: NDArray, low: NDArray, high: NDArray) -> NDArray:
    """Return -1 for a value below `low`, 1 above `high`, 0 between them, and MISSING for NaN."""
    signs = (values > high).view(np.int8) - (values < low).view(np.int8)
    return np.where(np.isnan(values), np.int8(MISSING), signs)


def zero_unused_signs(signs: NDArray, masks: NDArray) -> NDArray:
    """Set to 0 each sign that no mask has at its position, so that it counts for the reference."""
    used = ((signs == 1) & (masks == 1).any(axis=0)) | ((signs == -1) & (masks == -1).any(axis=0))
    return signs * (used | (signs == MISSING))


def matches(signs: NDArray, masks: NDArray) -> NDArray:
    """Return whether each sign agrees with each mask, as (cases, classes, positions).

    The first mask is the reference's, and is all zeros.
    """
    return zero_unused_signs(signs, masks)[:, None, :] == masks


def winner(counts: NDArray) -> NDArray:
    """Return the class with the most matches along the last axis, or UNCLASSIFIED for a tie."""
    best = counts == counts.max(axis=-1, keepdims=True)
    return np.where(best.sum(axis=-1) == 1, best.argmax(axis=-1), UNCLASSIFIED)


def least_votes(n_positions: int) -> int:
    """Return how many positions need a value for a call: more than half of them.

    With fewer, the missing positions could overturn even a unanimous vote.
    """
    return n_positions // 2 + 1


def classify(signs: NDArray, masks: NDArray) -> tuple[NDArray, NDArray]:
    """Return each case's class and coincidence factor, which is the share of votes for that class.

    Each position with a value has one vote. A case with too few gets UNCLASSIFIED and NaN.
    """
    counts, votes = matches(signs, masks).sum(axis=2), (signs != MISSING).sum(axis=1)
    enough = votes >= least_votes(signs.shape[1])
    coincidence = counts.max(axis=1) / np.where(enough, votes, np.nan)
    return np.where(enough, winner(counts), UNCLASSIFIED), coincidence


def confusion_matrix(true: NDArray, called: NDArray, n_classes: int) -> NDArray:
    """Count the cases by true class (rows) and called class. The last column is UNCLASSIFIED."""
    cells = true * (n_classes + 1) + called % (n_classes + 1)
    return np.bincount(cells, minlength=n_classes * (n_classes + 1)).reshape(n_classes, -1)
