"""Reduce a sample's events to a sketch: the few weighted points that a divergence needs.

The events are split in two. One half gives the kernels' centres. The other is held out, and gives
the points where densities are evaluated, so that no density is evaluated at its own centres. Each
half is replaced by weighted k-means centres, which represent it better than as many random events.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cytoarchive.methods.numerics.kmeans import LIMIT, WeightedPoints, quantise

SIZE = 512  # weighted points for each half
MIN_EVENTS = 20  # A sample with fewer gets no sketch.


@dataclass(frozen=True)
class Sketch:
    centres: WeightedPoints
    held_out: WeightedPoints
    residual: NDArray  # (d,): the variance of the events about their centres
    n_events: int  # in each half

    def marginal(self, channels: list[int]) -> "Sketch":
        """Return the sketch of only these channels."""
        centres, held_out = self.centres.marginal(channels), self.held_out.marginal(channels)
        return Sketch(centres, held_out, self.residual[channels], self.n_events)

    def to_array(self) -> NDArray:
        """Return a row with the residual and `n_events`, then a row for each point and weight."""
        rows = [np.column_stack([h.points, h.weights]) for h in (self.centres, self.held_out)]
        return np.vstack([[*self.residual, self.n_events], *rows]).astype(np.float32)

    @classmethod
    def from_array(cls, array: NDArray) -> "Sketch":
        centres, held_out = (
            WeightedPoints(h[:, :-1].copy(), h[:, -1].copy()) for h in np.split(array[1:], 2)
        )
        return cls(centres, held_out, residual=array[0, :-1], n_events=int(array[0, -1]))


def sketch(events: NDArray, seed: int) -> Sketch | None:
    """Return the sketch of `events` (events by channels), or None if too few are finite."""
    events = events[(np.abs(events) < LIMIT).all(axis=1)].astype(np.float32, copy=False)
    half = len(events) // 2
    if len(events) < MIN_EVENTS or not events.shape[1]:
        return None
    rng = np.random.default_rng(seed)
    order = rng.permutation(len(events))
    first, second = events[order[:half]], events[order[half : 2 * half]]
    variance = WeightedPoints(first, np.full(half, 1 / half)).variance()
    unit = np.sqrt(np.where(variance > 0, variance, 1))
    centres, held_out = (quantise(part, SIZE, unit, rng) for part in (first, second))
    residual = np.maximum(variance - centres.variance(), 0)
    # It is rounded as a stored sketch is, so that both give the same divergences.
    return Sketch.from_array(Sketch(centres, held_out, residual, n_events=half).to_array())
