"""Turn values into -, 0 and + by the reference group's percentiles, and match them with masks."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

PERCENTILES = (1, 5, 10, 15, 20, 25, 30)  # each with 100 less itself
MISSING = 2  # beside -1, 0 and 1
SYMBOLS = {-1: "-", 0: "0", 1: "+", MISSING: None}
UNCLASSIFIED = -1


def percentiles(values: NDArray, levels: ArrayLike) -> NDArray:
    """As `np.nanpercentile` down each column, but at once. `levels` broadcasts against a row."""
    ordered, last = np.sort(values, axis=0), np.maximum(np.isfinite(values).sum(axis=0) - 1, 0)
    rank = np.atleast_2d(np.asarray(levels) / 100 * last)
    below, above = (
        np.take_along_axis(ordered, f(rank).astype(int), 0) for f in (np.floor, np.ceil)
    )
    return below + (above - below) * (rank % 1)


def triple_matrix(values: NDArray, low: NDArray, high: NDArray) -> NDArray:
    signs = (values > high).view(np.int8) - (values < low).view(np.int8)
    return np.where(np.isnan(values), np.int8(MISSING), signs)


def as_held(signs: NDArray, masks: NDArray) -> NDArray:
    """A sign that no mask holds at its position counts as 0, and so for the reference."""
    held = (
        (signs == MISSING)
        | ((signs == 1) & (masks == 1).any(0))
        | ((signs == -1) & (masks == -1).any(0))
    )
    return signs * held


def matches(signs: NDArray, masks: NDArray) -> NDArray:
    """Cases by classes by positions. The reference's mask is the first, and is all zeros."""
    return as_held(signs, masks)[:, None, :] == masks


def winner(counts: NDArray) -> NDArray:
    """The class with the most matches, along the last axis. A tie stays unclassified."""
    best = counts == counts.max(axis=-1, keepdims=True)
    return np.where(best.sum(axis=-1) == 1, best.argmax(axis=-1), UNCLASSIFIED)


def classify(signs: NDArray, masks: NDArray) -> tuple[NDArray, NDArray]:
    """Each case's class and its coincidence factor. A missing value is no vote."""
    counts, votes = matches(signs, masks).sum(axis=2), (signs != MISSING).sum(axis=1)
    return winner(counts), counts.max(axis=1) / np.where(votes, votes, np.nan)


def confusion_matrix(true: NDArray, called: NDArray, n_classes: int) -> NDArray:
    """Counts of true by called classes, with the unclassified in a last column."""
    cells = true * (n_classes + 1) + called % (n_classes + 1)
    return np.bincount(cells, minlength=n_classes * (n_classes + 1)).reshape(n_classes, -1)
