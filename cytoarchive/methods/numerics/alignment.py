"""Align a sample's channels to reference samples, by the populations that they share.

The reference is a mixture of Gaussians. Each channel is stretched and shifted to fit it. The
mixture's weights may change, so the sizes of the populations do not matter, as they would in
matching percentiles. An event that resembles no component, such as a new kind of blast, is ignored.

The constants are our choices; `scripts/benchmark.py gating` measures the results.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from cytoarchive.methods.numerics.kmeans import quantise

COMPONENTS = 32  # at most
EVENTS_FOR_TWO_COMPONENTS = 100  # A small reference gets fewer components.
KMEANS_ROUNDS = 6  # for the components' first means
ROUNDS = 20  # of expectation and maximisation
LEAST_VARIANCE = 0.02  # of a component; variances are in the square of each channel's SD
# This variance is added to the components at first, so that a displaced population still matches.
BLUR, BLUR_DECAY = 0.3, 0.7  # It is multiplied by BLUR_DECAY in each round.
STIFFNESS = 0.4  # the precision (1 / variance) of the prior that an event should not move
UNFAMILIAR = 0.1  # the share of the reference's events that would be ignored as too remote
SAMPLE_WEIGHT, REFERENCE_WEIGHT = 0.8, 0.2  # in the mixture's weights while a sample is aligned


@dataclass(frozen=True)
class Alignment:
    """A stretch and a shift for each channel."""

    stretch: NDArray  # (d,)
    shift: NDArray  # (d,)

    def __call__(self, events: NDArray) -> NDArray:
        return events * self.stretch.astype(np.float32) + self.shift.astype(np.float32)


@dataclass(frozen=True)
class ReferenceMixture:
    means: NDArray  # (components, d)
    variances: NDArray  # (components, d)
    weights: NDArray  # (components,)
    remote: float  # the log density below which an event is unfamiliar

    @classmethod
    def fit(cls, events: NDArray, rng: Generator) -> "ReferenceMixture":
        """Fit the mixture to `events` (events by channels, in SDs)."""
        events = events.astype(float)
        size = min(COMPONENTS, 2 * (len(events) // EVENTS_FOR_TWO_COMPONENTS + 1))
        means = quantise(events, size, np.ones(events.shape[1]), rng, KMEANS_ROUNDS).points
        means = means.astype(float)
        variances, weights = np.full(means.shape, BLUR), np.ones(len(means))
        for _ in range(ROUNDS):
            shares = _shares(_log_densities(events, means, variances, weights), -np.inf) + 1e-9
            totals = shares.sum(axis=0)[:, None]
            means, weights = shares.T @ events / totals, totals[:, 0] / len(events)
            variances = shares.T @ events**2 / totals - means**2 + LEAST_VARIANCE
        density = np.logaddexp.reduce(_log_densities(events, means, variances, weights), axis=1)
        return cls(means, variances, weights, float(np.quantile(density, UNFAMILIAR)))

    def align(self, events: NDArray) -> Alignment:
        """Fit a stretch and a shift by expectation and maximisation, starting from no change."""
        centre = self.weights @ self.means
        x, weights = events - centre, self.weights
        stretch, level = np.ones(len(centre)), centre
        for n in range(ROUNDS):
            variances = self.variances + BLUR * BLUR_DECAY**n
            logs = _log_densities(stretch * x + level, self.means, variances, weights)
            shares = _shares(logs, self.remote)
            weights = SAMPLE_WEIGHT * shares.mean(axis=0) + REFERENCE_WEIGHT * self.weights
            # This is weighted least squares for each channel, plus the likelihood's Jacobian,
            # which keeps a channel from being squeezed onto one component. The stretch is then
            # the positive root of a·s² - b·s - jacobian.
            precision, target = shares @ (1 / variances), shares @ (self.means / variances)
            p, q = precision.mean(axis=0) + STIFFNESS, target.mean(axis=0) + STIFFNESS * centre
            px = (precision * x).mean(axis=0)
            a = (precision * x**2).mean(axis=0) + STIFFNESS - px**2 / p
            b = (target * x).mean(axis=0) + STIFFNESS - px * q / p
            jacobian = shares.mean(axis=0) @ (1 - LEAST_VARIANCE / variances).clip(0)
            stretch = (b + np.sqrt(b**2 + 4 * a * jacobian)) / (2 * a)
            level = (q - stretch * px) / p
        return Alignment(stretch, level - stretch * centre)

    def deviations(self, events: NDArray) -> NDArray:
        """Return each event's distance from its likeliest component by channel, in its SDs."""
        best = _log_densities(events, self.means, self.variances, self.weights).argmax(axis=1)
        return np.abs(events - self.means[best]) / np.sqrt(self.variances[best])


def _log_densities(
    events: NDArray, means: NDArray, variances: NDArray, weights: NDArray
) -> NDArray:
    constant = np.log(weights) - (means**2 / variances + np.log(variances)).sum(axis=1) / 2
    return events @ (means / variances).T - events**2 @ (0.5 / variances).T + constant


def _shares(logs: NDArray, remote: float) -> NDArray:
    """Return each component's share of each event. For an unfamiliar event they sum to about 0."""
    top = np.maximum(logs.max(axis=1, keepdims=True), remote)
    densities = np.exp(logs - top)
    return densities / (densities.sum(axis=1, keepdims=True) + np.exp(remote - top))
