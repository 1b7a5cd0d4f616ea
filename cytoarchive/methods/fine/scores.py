"""How well held-out cases find their own label."""

import numpy as np
from numpy.typing import NDArray

BINS = 10


def average_precision(right: NDArray) -> float:
    """From whether each of the ranked cases has the label; NaN if none has."""
    ranks = np.flatnonzero(right) + 1
    return float(np.mean(np.arange(1, len(ranks) + 1) / ranks)) if len(ranks) else np.nan


def balanced_accuracy(labels: NDArray, right: NDArray) -> float:
    return float(np.mean([right[labels == label].mean() for label in np.unique(labels)]))


def reliability(probabilities: NDArray, right: NDArray) -> list[dict[str, float]]:
    """For each tenth of the scale that is used: what was promised, and what came true."""
    bins = np.minimum((probabilities * BINS).astype(int), BINS - 1)
    return [
        {"from": int(n) / BINS, "to": int(n + 1) / BINS, "cases": int((inside := bins == n).sum())}
        | {"stated": float(probabilities[inside].mean()), "right": float(right[inside].mean())}
        for n in np.unique(bins)
    ]


def calibration_error(bins: list[dict[str, float]]) -> float:
    gaps = [abs(row["stated"] - row["right"]) for row in bins]
    return float(np.average(gaps, weights=[row["cases"] for row in bins]))
