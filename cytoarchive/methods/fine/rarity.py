"""Weigh events by how rare their like is in the archive, so that 1% of blasts can count."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cytoarchive.methods.fine.sketch import Sketch
from cytoarchive.methods.numerics.kernel import kernel_sum, nearest
from cytoarchive.methods.numerics.kmeans import WeightedPoints

REACH = 0.5  # pooled SDs: the events within about this are alike
LEAST_FLOOR = 0.03  # so the rarest event weighs some thirty times a usual one
FLOOR_EVENTS = 100  # small samples get a higher floor, or their stray events would decide


@dataclass(frozen=True)
class Rarity:
    common: WeightedPoints  # where most samples have events
    unit: NDArray
    floor: float

    @classmethod
    def fit(cls, sketches: Sequence[Sketch], codebook: NDArray, unit: NDArray) -> "Rarity":
        """Roots of shares are averaged, so that what fills a few samples is still rare."""
        shares = [
            np.bincount(
                nearest(s.held_out.points, codebook, unit)[0], s.held_out.weights, len(codebook)
            )
            for s in sketches
        ]
        weights = np.sqrt(shares).mean(axis=0) ** 2
        floor = max(LEAST_FLOOR, FLOOR_EVENTS / float(np.median([s.n_events for s in sketches])))
        return cls(
            WeightedPoints(codebook, (weights / weights.sum()).astype(np.float32)), unit, floor
        )

    def marginal(self, channels: list[int]) -> "Rarity":
        return Rarity(self.common.marginal(channels), self.unit[channels], self.floor)

    def at(self, points: NDArray) -> NDArray:
        return 1 / (self._density(points) / self._usual + np.float32(self.floor))

    def reweight(self, cloud: WeightedPoints) -> WeightedPoints:
        weights = cloud.weights * self.at(cloud.points)
        return WeightedPoints(cloud.points, weights / weights.sum())

    @cached_property
    def _usual(self) -> np.float32:
        return self.common.weights @ self._density(self.common.points)

    def _density(self, points: NDArray) -> NDArray:
        return kernel_sum(points, self.common.points, self.common.weights, REACH * self.unit)
