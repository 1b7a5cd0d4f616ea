"""Move a sample's channels onto the training samples', by the populations that they share.

The reference is a mixture of Gaussians. Each channel is stretched and shifted to fit it, while the
mixture's weights are free, so how many cells there are of each kind does not matter, as it would
for percentiles. An event that resembles no component, such as a new kind of blast, has no pull.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from cytoarchive.methods.numerics.kmeans import quantise

COMPONENTS = 32
LEAST_VARIANCE = 0.02  # in the square of each channel's SD, as are the two below
BLUR = 0.3  # added at first and then withdrawn, so that a displaced population is still reached
STIFFNESS = 0.4  # the precision with which each event is held where it was measured
UNFAMILIAR = 0.1  # the share of the reference's own events that are too remote to pull
ROUNDS = 20


@dataclass(frozen=True)
class Alignment:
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
        events = events.astype(float)
        size = min(COMPONENTS, 2 * (len(events) // 100 + 1))
        means = quantise(events, size, np.ones(events.shape[1]), rng, rounds=6).points.astype(float)
        variances, weights = np.full(means.shape, BLUR), np.ones(len(means))
        for _ in range(ROUNDS):
            shares = _shares(_log_densities(events, means, variances, weights), -np.inf) + 1e-9
            totals = shares.sum(axis=0)[:, None]
            means, weights = shares.T @ events / totals, totals[:, 0] / len(events)
            variances = shares.T @ events**2 / totals - means**2 + LEAST_VARIANCE
        density = np.logaddexp.reduce(_log_densities(events, means, variances, weights), axis=1)
        return cls(means, variances, weights, float(np.quantile(density, UNFAMILIAR)))

    def align(self, events: NDArray) -> Alignment:
        """By expectation and maximisation, from no change at all."""
        centre = self.weights @ self.means
        x, weights = events - centre, self.weights
        stretch, level = np.ones(len(centre)), centre
        for n in range(ROUNDS):
            variances = self.variances + BLUR * 0.7**n
            logs = _log_densities(stretch * x + level, self.means, variances, weights)
            shares = _shares(logs, self.remote)
            weights = 0.8 * shares.mean(axis=0) + 0.2 * self.weights
            # Weighted least squares for each channel. The likelihood's Jacobian, which keeps a
            # channel from being squeezed onto one component, makes the stretch a quadratic's root.
            precision, pull = shares @ (1 / variances), shares @ (self.means / variances)
            p, q = precision.mean(axis=0) + STIFFNESS, pull.mean(axis=0) + STIFFNESS * centre
            px = (precision * x).mean(axis=0)
            a = (precision * x**2).mean(axis=0) + STIFFNESS - px**2 / p
            b = (pull * x).mean(axis=0) + STIFFNESS - px * q / p
            jacobian = shares.mean(axis=0) @ (1 - LEAST_VARIANCE / variances).clip(0)
            stretch = (b + np.sqrt(b**2 + 4 * a * jacobian)) / (2 * a)
            level = (q - stretch * px) / p
        return Alignment(stretch, level - stretch * centre)

    def deviations(self, events: NDArray) -> NDArray:
        """Each event's distance from its likeliest component, in that one's SDs, by channel."""
        best = _log_densities(events, self.means, self.variances, self.weights).argmax(axis=1)
        return np.abs(events - self.means[best]) / np.sqrt(self.variances[best])


def _log_densities(
    events: NDArray, means: NDArray, variances: NDArray, weights: NDArray
) -> NDArray:
    constant = np.log(weights) - (means**2 / variances + np.log(variances)).sum(axis=1) / 2
    return events @ (means / variances).T - events**2 @ (0.5 / variances).T + constant


def _shares(logs: NDArray, remote: float) -> NDArray:
    """Each component's share of each event. What is left of 1 is the event's unfamiliarity."""
    top = np.maximum(logs.max(axis=1, keepdims=True), remote)
    densities = np.exp(logs - top)
    return densities / (densities.sum(axis=1, keepdims=True) + np.exp(remote - top))
