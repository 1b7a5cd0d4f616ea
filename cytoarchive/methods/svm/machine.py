"""A trained radial-basis SVM as plain numbers, applied with the shared kernel."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cytoarchive.methods.numerics.kernel import kernel_sum

ROUNDING = 2e-5  # bounds the error of a decision value, as a share of the weights' norm
AT_A_TIME = 500  # events that are computed again in float64


@dataclass(frozen=True)
class Boundary:
    """The boundary between two classes. Its decision value is positive on the side of `second`."""

    first: int
    second: int
    vectors: NDArray  # (m, d): the support vectors
    weights: NDArray  # (m,)
    intercept: float


@dataclass(frozen=True)
class SupportVectorMachine:
    gamma: float
    cost: float
    boundaries: tuple[Boundary, ...]  # one for each pair of classes

    @classmethod
    def from_svc(cls, svc: Any) -> "SupportVectorMachine":
        """Copy the numbers from scikit-learn's `SVC`, fitted on classes numbered from 0."""
        n_classes = len(svc.classes_)
        vector_class = np.repeat(range(n_classes), svc.n_support_)
        sign = 1 if n_classes == 2 else -1  # `SVC` reverses libsvm's sign for two classes.
        boundaries = []
        for (i, j), intercept in zip(
            combinations(range(n_classes), 2), svc.intercept_, strict=True
        ):
            weights = svc.dual_coef_[j - 1] * (vector_class == i)
            weights += svc.dual_coef_[i] * (vector_class == j)
            boundary = Boundary(
                first=int(svc.classes_[i]),
                second=int(svc.classes_[j]),
                vectors=svc.support_vectors_[weights != 0],
                weights=sign * weights[weights != 0],
                intercept=float(sign * intercept),
            )
            boundaries.append(boundary)
        return cls(gamma=svc.gamma, cost=svc.C, boundaries=tuple(boundaries))

    @property
    def n_classes(self) -> int:
        return 1 + max(boundary.second for boundary in self.boundaries)

    @property
    def n_vectors(self) -> int:
        return len(np.unique(np.vstack([boundary.vectors for boundary in self.boundaries]), axis=0))

    def decide(self, events: NDArray, boundary: Boundary) -> NDArray:
        """Return each event's decision value, Σ αᵢ yᵢ exp(-γ‖x - xᵢ‖²) + b."""
        vectors, weights = boundary.vectors, boundary.weights
        values = kernel_sum(events, vectors, weights, (2 * self.gamma) ** -0.5)
        values += np.float32(boundary.intercept)
        # The few events that float32 cannot place on either side are computed again.
        close = np.flatnonzero(np.abs(values) < ROUNDING * np.linalg.norm(weights))
        for start in range(0, len(close), AT_A_TIME):
            rows = close[start : start + AT_A_TIME]
            x = events[rows].astype(float)
            squares = (x**2).sum(axis=1)[:, None] - 2 * x @ vectors.T + (vectors**2).sum(axis=1)
            values[rows] = np.exp(-self.gamma * squares) @ weights + boundary.intercept
        return values

    def tally(self, events: NDArray) -> tuple[NDArray, NDArray]:
        """Return each class's votes and its least decision value, both as classes by events."""
        events = np.ascontiguousarray(events, np.float32)
        votes = np.zeros((self.n_classes, len(events)), np.int16)
        least = np.full(votes.shape, np.inf, np.float32)
        for boundary in self.boundaries:
            value = self.decide(events, boundary)
            for number, signed, wins in (
                (boundary.second, value, value > 0),
                (boundary.first, -value, value <= 0),
            ):
                votes[number] += wins
                np.minimum(least[number], signed, out=least[number])
        return votes, least

    def call(self, events: NDArray) -> tuple[NDArray, NDArray]:
        """Return each event's class and decision value.

        With two classes, the value is positive for class 1. With more, it is the least of the
        winning class's values against the other classes.
        """
        if self.n_classes == 2:
            value = self.decide(events, self.boundaries[0])
            return (value > 0).astype(np.int16), value
        votes, least = self.tally(events)
        winner = votes.argmax(axis=0)
        return winner.astype(np.int16), least[winner, np.arange(len(winner))]
