"""Gaussian kernel density estimates (Finn et al., Cytometry B 76:1, 2009)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from cytoarchive.methods.fine.rarity import Rarity
from cytoarchive.methods.fine.sketch import Sketch
from cytoarchive.methods.numerics.kernel import kernel_sum, kernel_sums
from cytoarchive.methods.numerics.kmeans import WeightedPoints

Bandwidth = float | Literal["maximal"]  # in pooled SDs, or the paper's rule for each sample

# The default bandwidth is 1 SD up to this many events in a half, and then falls with this power.
WIDEST_UP_TO, NARROWING = 250, 0.08
# A sample with few events can resemble any other by chance, once rare events have more weight.
FEW_EVENTS = 100  # in a half; below it, a penalty is added to the sample's divergences
FEW_EVENTS_PENALTY = 60  # nats, to be multiplied by 1 / n - 1 / FEW_EVENTS
FLOOR = 1e-6  # of a typical density, so that one stray event cannot dominate a divergence
NARROWEST = 0.02  # pooled SDs; maximal smoothing gives a constant channel no width at all
TYPICAL_MAXIMAL_WIDTH = 0.5  # pooled SDs; about what maximal smoothing gives
OTHER_SCALE_FACTOR = 20  # Values that are this many times the usual size are on another scale.
OUTLYING = 0.001  # the share at each end of a channel that does not widen its SD
CONSTANT_BELOW = 1e-5  # of a channel's largest value; a smaller SD is a rounding error


@dataclass(frozen=True)
class Space:
    """The units, bandwidth and weights that samples must share for their densities to compare."""

    unit: NDArray  # (d,): each channel's pooled SD
    bandwidth: Bandwidth
    rarity: Rarity | None = None  # None gives every event the same weight.

    def marginal(self, channels: list[int]) -> "Space":
        """Return the space of only these channels."""
        rarity = self.rarity and self.rarity.marginal(channels)
        return Space(self.unit[channels], self.bandwidth, rarity)

    def reweight(self, points: WeightedPoints) -> WeightedPoints:
        """Give rare points more weight, if this space does so."""
        return self.rarity.reweight(points) if self.rarity else points

    def weights_at(self, points: NDArray) -> NDArray:
        """Return the factor by which each point's weight is multiplied."""
        return self.rarity.at(points) if self.rarity else np.ones(len(points), np.float32)

    @property
    def width(self) -> float:
        """The bandwidth in pooled SDs, or a typical one if it differs between samples."""
        return TYPICAL_MAXIMAL_WIDTH if self.bandwidth == "maximal" else self.bandwidth

    @cached_property
    def floor(self) -> float:
        """The least density: FLOOR times the typical density of smoothed standard normal events."""
        variance = 1 + self.width**2
        return FLOOR * math.exp(-len(self.unit) / 2 * (math.log(variance) + 1 / variance))


class Density:
    """A sample's kernel density estimate.

    Its channels are in pooled SDs, and it leaves out the constant factor (2π)^(-d/2).
    """

    def __init__(self, sketch: Sketch, space: Space) -> None:
        self.sketch, self._floor = sketch, space.floor
        self.held_out = space.reweight(sketch.held_out)
        self._centres = space.reweight(sketch.centres)
        if space.bandwidth == "maximal":
            sd = np.sqrt(sketch.centres.variance() + sketch.residual)
            width = np.maximum(maximal_smoothing(sd, sketch.n_events), NARROWEST * space.unit)
        else:
            width = space.bandwidth * space.unit
        self._width = np.sqrt(width**2 + sketch.residual).astype(np.float32)
        self._height = float(np.prod(space.unit / self._width, dtype=float))
        self.few_events_penalty = 0.0
        if space.rarity and sketch.n_events < FEW_EVENTS:
            self.few_events_penalty = FEW_EVENTS_PENALTY * (1 / sketch.n_events - 1 / FEW_EVENTS)

    def log_at(self, points: NDArray) -> NDArray:
        """Return the log density at each point."""
        sums = kernel_sum(points, self._centres.points, self._centres.weights, self._width)
        return np.log(sums.astype(float) * self._height + self._floor)

    def mean_logs(self, samples: Sequence[WeightedPoints]) -> NDArray:
        """Return the mean log density over each set of points, which is minus its cross-entropy."""
        logs = self.log_at(np.concatenate([sample.points for sample in samples]))
        logs *= np.concatenate([sample.weights for sample in samples])
        starts = np.cumsum([0, *(len(sample.points) for sample in samples[:-1])])
        return np.add.reduceat(logs, starts)

    @staticmethod
    def mean_logs_over(sample: WeightedPoints, densities: Sequence["Density"]) -> NDArray:
        """Return each density's mean log over one set of points, exactly as `mean_logs` would."""
        sums = kernel_sums(
            sample.points,
            centres=[density._centres.points for density in densities],
            weights=[density._centres.weights for density in densities],
            bandwidths=np.array([density._width for density in densities]),
        ).astype(float)
        heights = np.array([density._height for density in densities])[:, None]
        floors = np.array([density._floor for density in densities])[:, None]
        logs = np.log(sums * heights + floors) * sample.weights
        return np.add.reduceat(logs.ravel(), np.arange(0, logs.size, len(sample.weights)))

    @cached_property
    def negative_entropy(self) -> float:
        """The mean log density over the sample's held-out points."""
        return float(self.mean_logs([self.held_out])[0])


def usual_bandwidth(sketches: Sequence[Sketch]) -> float:
    """Return the default bandwidth: 1 SD for small samples, and about 0.75 for the largest."""
    n_events = float(np.median([sketch.n_events for sketch in sketches]))
    return round(min((n_events / WIDEST_UP_TO) ** -NARROWING, 1), 2)


def maximal_smoothing(sd: NDArray, n_events: int) -> NDArray:
    """Return Terrell's bandwidth for each channel, from its SD: hⱼ = c σⱼ n^(-1/(d+4))."""
    d = len(sd)
    log_c = (d + 6) / 2 * math.log(d + 8) - d * math.log(2)
    log_c -= math.log(16 * (d + 2)) + math.lgamma(d / 2 + 4)
    return math.exp((log_c - math.log(n_events)) / (d + 4)) * sd


def pooled_sd(sketches: Sequence[Sketch]) -> NDArray:
    """Return each channel's SD over the samples together, with each sample counting equally.

    A sample with far larger values than most is left out, since it alone would set the SD.
    """
    sizes = np.array([sketch.centres.magnitude() for sketch in sketches])
    relative = np.median(sizes / np.percentile(sizes, 50, axis=0, method="lower"), axis=1)
    same_scale = relative < OTHER_SCALE_FACTOR * relative.min().clip(1)
    sketches = list(compress(sketches, same_scale))
    points = np.concatenate([sketch.centres.points for sketch in sketches])
    weights = np.concatenate([sketch.centres.weights for sketch in sketches]) / len(sketches)
    for values in points.T:
        order = np.argsort(values)
        ends = np.searchsorted(np.cumsum(weights[order], dtype=float), [OUTLYING, 1 - OUTLYING])
        np.clip(values, *values[order[ends]], out=values)
    residual = np.median([sketch.residual for sketch in sketches], axis=0)
    variance = WeightedPoints(points, weights).variance() + residual
    constant = variance <= (CONSTANT_BELOW * np.abs(points).max(axis=0)) ** 2
    return np.sqrt(np.where(constant, 1, variance)).astype(np.float32)
