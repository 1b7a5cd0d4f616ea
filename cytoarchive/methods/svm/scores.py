"""Agreement between true and called classes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

NEGLIGIBLE = 2e-4  # of a sample's events: 20 in 100,000, a usual limit of detection


@dataclass(frozen=True)
class Scores:
    """None where there is nothing to divide by."""

    sensitivity: float | None
    specificity: float | None
    precision: float | None
    f1: float | None


def confusion(
    true: NDArray, called: NDArray, n_classes: int, weights: NDArray | None = None
) -> NDArray:
    """True classes by called classes."""
    cells = true.astype(np.intp) * n_classes + called
    return np.bincount(cells, weights, n_classes**2).reshape(n_classes, n_classes)


def scores_of(matrix: NDArray, own: int) -> Scores:
    """One class against the rest."""
    right, true, called = matrix[own, own], matrix[own].sum(), matrix[:, own].sum()
    others = matrix.sum() - true
    pairs = (
        (right, true),
        (others - called + right, others),
        (right, called),
        (2 * right, true + called),
    )
    return Scores(*(float(part / whole) if whole else None for part, whole in pairs))


def weighted_scores(matrix: NDArray) -> Scores:
    """The mean over the classes, by their true counts."""
    counts = matrix.sum(axis=1)
    each = [
        [value or 0 for value in vars(scores_of(matrix, c)).values()] for c in range(len(matrix))
    ]
    return Scores(*(counts @ np.array(each) / max(counts.sum(), 1)).tolist())


def steady_f1(matrix: NDArray) -> float:
    """For choosing a setting: class 1's F1, or the classes' mean. An absent class can score too."""
    slack = NEGLIGIBLE * matrix.sum()
    each = (2 * np.diag(matrix) + slack) / (matrix.sum(axis=0) + matrix.sum(axis=1) + slack)
    return float(each[1] if len(each) == 2 else each.mean())
