"""Replace many points by a few weighted ones."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cytoarchive.methods.numerics.kernel import nearest

ROUNDS = 2  # of Lloyd's algorithm; with more, divergences were no more accurate
LIMIT = 1e12  # Larger values are unusable, since their squares could overflow float32.


@dataclass(frozen=True)
class WeightedPoints:
    points: NDArray  # (n, d)
    weights: NDArray  # (n,), summing to 1

    def marginal(self, channels: list[int]) -> "WeightedPoints":
        """Return the points with only these channels."""
        return WeightedPoints(self.points[:, channels], self.weights)

    def variance(self) -> NDArray:
        deviations = self.points - self.weights.astype(float) @ self.points
        return self.weights @ deviations**2

    def magnitude(self) -> NDArray:
        """Return each channel's mean absolute value, or a tiny number in place of zero."""
        return np.maximum(self.weights.astype(float) @ np.abs(self.points), 1 / LIMIT)


def quantise(
    points: NDArray, size: int, unit: NDArray, rng: np.random.Generator, rounds: int = ROUNDS
) -> WeightedPoints:
    """Return `size` k-means centres, each weighted by its share of the points.

    Half of the first centres are drawn far from the others, so that small populations get some.
    """
    if len(points) <= size:
        return WeightedPoints(points, np.full(len(points), 1 / len(points)))
    centres = points[rng.choice(len(points), size // 2, replace=False)]
    remoteness = nearest(points, centres, unit)[1] / rng.exponential(size=len(points))
    centres = np.vstack([centres, points[np.argsort(-remoteness)[: size // 2]]])
    channels = np.ascontiguousarray(points.T, float)
    for _ in range(rounds):
        member = nearest(points, centres, unit)[0].astype(np.intp)
        counts = np.bincount(member, minlength=size)
        sums = np.column_stack([np.bincount(member, values, size) for values in channels])
        centres = np.where(counts[:, None], sums / np.maximum(counts, 1)[:, None], centres)
    return WeightedPoints(centres.astype(np.float32), counts / len(points))
