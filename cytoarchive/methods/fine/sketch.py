"""A sample's events, condensed to what a divergence needs.

The events are split in two. One half gives the kernels' centres and the other the points where
densities are evaluated, so no KDE is ever evaluated at its own points. Each half is then replaced
by weighted k-means centres, which stand for it far better than as many random events would.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cytoarchive.methods.numerics.kmeans import LIMIT, WeightedPoints, quantise

SIZE = 512  # centres, and points
MIN_EVENTS = 20


@dataclass(frozen=True)
class Sketch:
    centres: WeightedPoints
    held_out: WeightedPoints
    residual: NDArray  # (d,): the variance of the events about their centres
    n_events: int  # behind the centres

    def marginal(self, channels: list[int]) -> "Sketch":
        centres, held_out = self.centres.marginal(channels), self.held_out.marginal(channels)
        return Sketch(centres, held_out, self.residual[channels], self.n_events)

    def to_array(self) -> NDArray:
        """The residual and `n_events`; then each centre and its weight; then each probe and its."""
        rows = [np.column_stack([c.points, c.weights]) for c in (self.centres, self.held_out)]
        return np.vstack([[*self.residual, self.n_events], *rows]).astype(np.float32)

    @classmethod
    def from_array(cls, array: NDArray) -> "Sketch":
        centres, held_out = (
            WeightedPoints(h[:, :-1].copy(), h[:, -1].copy()) for h in np.split(array[1:], 2)
        )
        return cls(centres, held_out, array[0, :-1], int(array[0, -1]))


def sketch(events: NDArray, seed: int) -> Sketch | None:
    """From events by channels; None if too few of them are finite."""
    events = events[(np.abs(events) < LIMIT).all(axis=1)].astype(np.float32, copy=False)
    half = len(events) // 2
    if len(events) < MIN_EVENTS or not events.shape[1]:
        return None
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(events))
    first, second = events[order[:half]], events[order[half : 2 * half]]
    own = WeightedPoints(first, np.full(half, 1 / half)).variance()
    unit = np.sqrt(np.where(own > 0, own, 1))
    centres, held_out = (quantise(part, SIZE, unit, rng) for part in (first, second))
    residual = np.maximum(own - centres.variance(), 0)
    return Sketch.from_array(Sketch(centres, held_out, residual, half).to_array())
