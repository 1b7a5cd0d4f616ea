"""Gaussian kernel density estimates (Finn et al., Cytometry B 76:1, 2009)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from cytoarchive.methods.fine.rarity import Rarity
from cytoarchive.methods.fine.sketch import Sketch
from cytoarchive.methods.numerics.kernel import kernel_sum, kernel_sums
from cytoarchive.methods.numerics.kmeans import WeightedPoints

Bandwidth = float | Literal["maximal"]  # in pooled SDs, or the paper's rule for each sample

WIDEST_UP_TO, NARROWING = 250, 0.08  # of the usual bandwidth; see `scripts/benchmark.py retrieval`
# With fewer events in a half, a weighed sample can seem like any other by chance: nats are added.
FEW_EVENTS, DOUBT = 100, 60
FLOOR = 1e-6  # of a typical density, so that one stray event cannot dominate a divergence
NARROWEST = 0.02  # pooled SDs; maximal smoothing gives a constant channel no width at all
OTHER_SCALE_FACTOR = 20  # times the usual size of values
OUTLYING = 0.001  # the share at each end of a channel that does not widen its SD


@dataclass(frozen=True)
class Space:
    """What makes the densities of several samples comparable."""

    unit: NDArray  # (d,): each channel's pooled SD
    bandwidth: Bandwidth
    rarity: Rarity | None = None  # None: every event weighs the same

    def marginal(self, channels: list[int]) -> "Space":
        rarity = self.rarity and self.rarity.marginal(channels)
        return Space(self.unit[channels], self.bandwidth, rarity)

    def reweight(self, cloud: WeightedPoints) -> WeightedPoints:
        return self.rarity.reweight(cloud) if self.rarity else cloud

    def weights_at(self, points: NDArray) -> NDArray:
        return self.rarity.at(points) if self.rarity else np.ones(len(points), np.float32)

    @property
    def width(self) -> float:
        """In pooled SDs; about that, where each sample has its own."""
        return 0.5 if self.bandwidth == "maximal" else self.bandwidth

    @cached_property
    def floor(self) -> float:
        """FLOOR times the typical density of smoothed standard normal events."""
        spread = 1 + self.width**2
        return FLOOR * math.exp(-len(self.unit) / 2 * (math.log(spread) + 1 / spread))


class Density:
    """A sample's KDE, over channels in pooled SDs and without the common factor (2π)^(-d/2)."""

    def __init__(self, sketch: Sketch, space: Space) -> None:
        self.sketch, self._floor = sketch, space.floor
        self.held_out, self._centres = (
            space.reweight(sketch.held_out),
            space.reweight(sketch.centres),
        )
        if space.bandwidth == "maximal":
            spread = np.sqrt(sketch.centres.variance() + sketch.residual)
            width = np.maximum(maximal_smoothing(spread, sketch.n_events), NARROWEST * space.unit)
        else:
            width = space.bandwidth * space.unit
        self._width = np.sqrt(width**2 + sketch.residual).astype(np.float32)
        self.doubt = DOUBT * max(1 / sketch.n_events - 1 / FEW_EVENTS, 0) if space.rarity else 0
        self._height = float(np.prod(space.unit / self._width, dtype=float))

    def log_at(self, points: NDArray) -> NDArray:
        sums = kernel_sum(points, self._centres.points, self._centres.weights, self._width)
        return np.log(sums.astype(float) * self._height + self._floor)

    def mean_logs(self, clouds: Sequence[WeightedPoints]) -> NDArray:
        """The mean log density over each cloud: minus its cross-entropy."""
        logs = self.log_at(np.concatenate([cloud.points for cloud in clouds]))
        logs *= np.concatenate([cloud.weights for cloud in clouds])
        starts = np.cumsum([0, *(len(cloud.points) for cloud in clouds[:-1])])
        return np.add.reduceat(logs, starts)

    @staticmethod
    def mean_logs_over(cloud: WeightedPoints, densities: Sequence["Density"]) -> NDArray:
        """Each density's mean log over one cloud, to the same bits as `mean_logs`."""
        centres, weights, widths, heights, floors = zip(
            *(
                (d._centres.points, d._centres.weights, d._width, d._height, d._floor)
                for d in densities
            ),
            strict=True,
        )
        sums = kernel_sums(cloud.points, centres, weights, np.array(widths)).astype(float)
        logs = np.log(sums * np.array(heights)[:, None] + np.array(floors)[:, None]) * cloud.weights
        return np.add.reduceat(logs.ravel(), np.arange(0, logs.size, len(cloud.weights)))

    @cached_property
    def own_mean_log(self) -> float:
        return float(self.mean_logs([self.held_out])[0])


def usual_bandwidth(sketches: Sequence[Sketch]) -> float:
    """1 SD for small samples, and down to three quarters for those with events enough."""
    n_events = float(np.median([sketch.n_events for sketch in sketches]))
    return round(min((n_events / WIDEST_UP_TO) ** -NARROWING, 1), 2)


def maximal_smoothing(spread: NDArray, n_events: int) -> NDArray:
    """Terrell's bandwidth for each channel, from its SD: hⱼ = c σⱼ n^(-1/(d+4))."""
    d = len(spread)
    log_c = (d + 6) / 2 * math.log(d + 8) - d * math.log(2)
    log_c -= math.log(16 * (d + 2)) + math.lgamma(d / 2 + 4)
    return math.exp((log_c - math.log(n_events)) / (d + 4)) * spread


def pooled_sd(sketches: Sequence[Sketch]) -> NDArray:
    """Each channel's SD over the samples together, with each sample counting equally.

    A sample on quite another scale than most, which would set the SD alone, is left out.
    """
    sizes = np.array([sketch.centres.magnitude() for sketch in sketches])
    usual = np.percentile(sizes, 50, axis=0, method="lower")
    wildness = np.median(sizes / usual, axis=1)
    sketches = [
        sketches[i]
        for i in np.flatnonzero(wildness < OTHER_SCALE_FACTOR * wildness.min().clip(1)).tolist()
    ]
    points = np.concatenate([sketch.centres.points for sketch in sketches])
    weights = np.concatenate([sketch.centres.weights for sketch in sketches]) / len(sketches)
    for values in points.T:
        order = np.argsort(values)
        ends = np.searchsorted(np.cumsum(weights[order], dtype=float), [OUTLYING, 1 - OUTLYING])
        np.clip(values, *values[order[ends]], out=values)
    variance = WeightedPoints(points, weights).variance() + np.median(
        [s.residual for s in sketches], axis=0
    )
    constant = variance <= (1e-5 * np.abs(points).max(axis=0)) ** 2
    return np.sqrt(np.where(constant, 1, variance)).astype(np.float32)
