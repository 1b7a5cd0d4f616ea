"""Score the agreement between true and called classes."""

from dataclasses import astuple, dataclass

import numpy as np
from numpy.typing import NDArray

NEGLIGIBLE = 2e-4  # of a sample's events: 20 in 100,000, a usual limit of detection


@dataclass(frozen=True)
class Scores:
    """A score is None where its denominator is 0."""

    sensitivity: float | None
    specificity: float | None
    precision: float | None
    f1: float | None


def confusion(
    true: NDArray, called: NDArray, n_classes: int, weights: NDArray | None = None
) -> NDArray:
    """Count the events by true class (rows) and called class (columns)."""
    cells = true.astype(np.intp) * n_classes + called
    return np.bincount(cells, weights, n_classes**2).reshape(n_classes, n_classes)


def scores_of(matrix: NDArray, number: int) -> Scores:
    """Score the class with this number against all the others together."""
    right, true, called = matrix[number, number], matrix[number].sum(), matrix[:, number].sum()
    others = matrix.sum() - true
    return Scores(
        sensitivity=_ratio(right, true),
        specificity=_ratio(others - called + right, others),
        precision=_ratio(right, called),
        f1=_ratio(2 * right, true + called),
    )


def weighted_scores(matrix: NDArray) -> Scores:
    """Average the classes' scores, weighted by their true counts."""
    counts = matrix.sum(axis=1)
    by_class = [[score or 0 for score in astuple(scores_of(matrix, n))] for n in range(len(matrix))]
    return Scores(*(counts @ np.array(by_class) / max(counts.sum(), 1)).tolist())


def smoothed_f1(matrix: NDArray) -> float:
    """Return the F1 of class 1 or, of more than two classes, their mean.

    A negligible count is added, so a class that is absent and is never called scores 1.
    """
    added = NEGLIGIBLE * matrix.sum()
    by_class = (2 * np.diag(matrix) + added) / (matrix.sum(axis=0) + matrix.sum(axis=1) + added)
    return float(by_class[1] if len(by_class) == 2 else by_class.mean())


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
