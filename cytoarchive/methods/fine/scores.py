"""Score how well a search finds the labels of held-out cases."""

import numpy as np
from numpy.typing import NDArray

from cytoarchive.result_rows import CalibrationRow

BINS = 10  # for a reliability diagram; each holds a tenth of the range of probabilities


def average_precision(right: NDArray) -> float:
    """Score a ranking, from whether each case in it has the label. NaN if no case has it."""
    ranks = 1 + np.flatnonzero(right)
    if not len(ranks):
        return np.nan
    return float(np.mean(np.arange(1, len(ranks) + 1) / ranks))


def balanced_accuracy(labels: NDArray, right: NDArray) -> float:
    """Return the share of right answers, averaged over the labels."""
    return float(np.mean([right[labels == label].mean() for label in np.unique(labels)]))


def reliability(probabilities: NDArray, right: NDArray) -> list[CalibrationRow]:
    """Compare the mean stated probability with the share of right answers, in each bin."""
    bins = np.minimum((probabilities * BINS).astype(int), BINS - 1)
    return [
        {
            "from": n / BINS,
            "to": (n + 1) / BINS,
            "cases": int(np.count_nonzero(bins == n)),
            "stated": float(probabilities[bins == n].mean()),
            "right": float(right[bins == n].mean()),
        }
        for n in np.unique(bins).tolist()
    ]


def calibration_error(bins: list[CalibrationRow]) -> float:
    """Return the mean gap between the stated probability and the share of right answers.

    Each bin is weighted by its number of cases.
    """
    gaps = [abs(row["stated"] - row["right"]) for row in bins]
    return float(np.average(gaps, weights=[row["cases"] for row in bins]))
