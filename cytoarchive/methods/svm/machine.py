"""A trained radial-basis SVM as plain numbers, applied with the shared kernel."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cytoarchive.methods.numerics.kernel import kernel_sum

ROUNDING = 2e-5  # bounds the error of a decision value, as a share of the weights' norm
AT_A_TIME = 500


@dataclass(frozen=True)
class Boundary:
    """Between two classes. Its decision value is positive on the side of `second`."""

    first: int
    second: int
    vectors: NDArray  # (m, d): the support vectors
    weights: NDArray  # (m,)
    intercept: float


@dataclass(frozen=True)
class SupportVectorMachine:
    gamma: float
    cost: float
    boundaries: tuple[Boundary, ...]  # one against one

    @classmethod
    def from_svc(cls, svc: Any) -> "SupportVectorMachine":
        """From scikit-learn's `SVC`, fitted on classes that count from 0."""
        owner = np.repeat(range(len(svc.classes_)), svc.n_support_)
        sign = 1 if len(svc.classes_) == 2 else -1  # it turns libsvm's sign round for two classes
        boundaries = []
        for (i, j), intercept in zip(
            np.transpose(np.triu_indices(len(svc.classes_), 1)), svc.intercept_, strict=True
        ):
            weights = svc.dual_coef_[j - 1] * (owner == i) + svc.dual_coef_[i] * (owner == j)
            used = weights != 0
            vectors, weights = svc.support_vectors_[used], sign * weights[used]
            first, second = svc.classes_[[i, j]].tolist()
            boundaries.append(Boundary(first, second, vectors, weights, float(sign * intercept)))
        return cls(svc.gamma, svc.C, tuple(boundaries))

    @property
    def n_classes(self) -> int:
        return 1 + max(boundary.second for boundary in self.boundaries)

    @property
    def n_vectors(self) -> int:
        return len(np.unique(np.vstack([boundary.vectors for boundary in self.boundaries]), axis=0))

    def decide(self, events: NDArray, boundary: Boundary) -> NDArray:
        """Σ αᵢ yᵢ exp(-γ‖x - xᵢ‖²) + b."""
        vectors, weights = boundary.vectors, boundary.weights
        values = kernel_sum(events, vectors, weights, (2 * self.gamma) ** -0.5)
        values += np.float32(boundary.intercept)
        # The few events that float32 cannot place on either side are worked out again.
        close = np.flatnonzero(np.abs(values) < ROUNDING * np.linalg.norm(weights))
        for rows in np.split(close, range(AT_A_TIME, len(close), AT_A_TIME)) if len(close) else ():
            x = events[rows].astype(float)
            squares = (x**2).sum(axis=1)[:, None] - 2 * x @ vectors.T + (vectors**2).sum(axis=1)
            values[rows] = np.exp(-self.gamma * squares) @ weights + boundary.intercept
        return values

    def tally(self, events: NDArray) -> tuple[NDArray, NDArray]:
        """Each class's votes, and its least decision value against another: classes by events."""
        events = np.ascontiguousarray(events, np.float32)
        votes = np.zeros((self.n_classes, len(events)), np.int16)
        least = np.full(votes.shape, np.inf, np.float32)
        for boundary in self.boundaries:
            value = self.decide(events, boundary)
            for own, signed, wins in (
                (boundary.second, value, value > 0),
                (boundary.first, -value, value <= 0),
            ):
                votes[own] += wins
                np.minimum(least[own], signed, out=least[own])
        return votes, least

    def call(self, events: NDArray) -> tuple[NDArray, NDArray]:
        """Each event's class and decision value: for class 1 of two, or else the winner's least."""
        if self.n_classes == 2:
            value = self.decide(events, self.boundaries[0])
            return (value > 0).astype(np.int16), value
        votes, least = self.tally(events)
        winner = votes.argmax(axis=0)
        return winner.astype(np.int16), least[winner, np.arange(len(winner))]
