"""Give more weight to events where few samples have any, so that 1% of blasts can count."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cytoarchive.methods.fine.sketch import Sketch
from cytoarchive.methods.numerics.kernel import kernel_sum, nearest
from cytoarchive.methods.numerics.kmeans import WeightedPoints

BANDWIDTH = 0.5  # pooled SDs; events that are about this close count as similar
LEAST_FLOOR = 0.03  # With it, the rarest event has about thirty times the weight of a usual one.
# The floor is at least this over the number of events, so that a few stray ones cannot decide.
FLOOR_EVENTS = 100


@dataclass(frozen=True)
class Rarity:
    """An event's weight is 1 / (density + floor), where a usual event has a density of 1."""

    common: WeightedPoints  # where most samples have events
    unit: NDArray  # (d,): each channel's pooled SD
    floor: float

    @classmethod
    def fit(cls, sketches: Sequence[Sketch], codebook: NDArray, unit: NDArray) -> "Rarity":
        """Find where the samples usually have events.

        The square roots of their shares are averaged, so that a population that fills a few
        samples still counts as rare.
        """
        shares = [
            np.bincount(nearest(half.points, codebook, unit)[0], half.weights, len(codebook))
            for half in (sketch.held_out for sketch in sketches)
        ]
        weights = np.sqrt(shares).mean(axis=0) ** 2
        common = WeightedPoints(codebook, (weights / weights.sum()).astype(np.float32))
        floor = max(LEAST_FLOOR, FLOOR_EVENTS / float(np.median([s.n_events for s in sketches])))
        return cls(common, unit, floor)

    def marginal(self, channels: list[int]) -> "Rarity":
        """Return the rarity in only these channels."""
        return Rarity(self.common.marginal(channels), self.unit[channels], self.floor)

    def at(self, points: NDArray) -> NDArray:
        """Return the weight of an event at each point."""
        return 1 / (self._density(points) / self._usual_density + np.float32(self.floor))

    def reweight(self, sample: WeightedPoints) -> WeightedPoints:
        weights = sample.weights * self.at(sample.points)
        return WeightedPoints(sample.points, weights / weights.sum())

    @cached_property
    def _usual_density(self) -> np.float32:
        return self.common.weights @ self._density(self.common.points)

    def _density(self, points: NDArray) -> NDArray:
        return kernel_sum(points, self.common.points, self.common.weights, BANDWIDTH * self.unit)
