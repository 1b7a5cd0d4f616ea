"""Correct a batch effect: move one batch's samples to match the populations of another batch.

First each channel is stretched and shifted, whatever the populations' sizes. Then, in small steps,
the events in each region move towards the other batch's events there. They move only where both
batches have a similar share of events, so a disease that only one batch has stays where it is.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from cytoarchive.methods.fine.sketch import Sketch
from cytoarchive.methods.numerics.alignment import ReferenceMixture
from cytoarchive.methods.numerics.kmeans import quantise

EVENTS = 12_000  # drawn from each batch
REGIONS = 128
REGION_ROUNDS = 4  # of k-means
RADIUS = 0.5  # of a region, in pooled SDs
REMOTE = 3  # pooled SDs; an event that is farther from every region is not moved
LARGEST_SQUARE = 30  # in pooled SDs squared; it keeps a membership within the range of float32
STEPS = 8
LONGEST_STEP = 0.25  # pooled SDs
# The smaller batch's share of a region over the larger's: from no move at all, to the whole move.
BALANCE = 0.35, 0.65
LEAST_SAMPLES = 5  # in each batch; with fewer, moving regions would remove patients' differences


@dataclass(frozen=True)
class Correction:
    """A stretch and shift of each channel, and then steps that move regions. All in pooled SDs."""

    unit: NDArray  # (d,)
    stretch: NDArray  # (d,)
    shift: NDArray  # (d,)
    regions: NDArray  # (steps, regions, d)
    moves: NDArray  # (steps, regions, d)

    @classmethod
    def fit(cls, batch: Sequence[Sketch], target: Sequence[Sketch], unit: NDArray) -> "Correction":
        """Find the correction that makes the samples in `batch` resemble those in `target`."""
        rng = np.random.default_rng(0)
        events = draw_events(batch, EVENTS, rng) / unit
        target_events = draw_events(target, EVENTS, rng) / unit
        alignment = ReferenceMixture.fit(target_events, rng).align(events)
        events, regions, moves = alignment(events), [], []
        for _ in range(STEPS if min(len(batch), len(target)) >= LEAST_SAMPLES else 0):
            both = np.vstack([events, target_events])
            centres = quantise(both, REGIONS, np.ones(len(unit)), rng, REGION_ROUNDS).points
            inside, target_inside = (_memberships(e, centres) for e in (events, target_events))
            shares, means = _shares_and_means(events, inside)
            target_shares, target_means = _shares_and_means(target_events, target_inside)
            balance = np.minimum(shares, target_shares) / np.maximum(shares, target_shares)
            gaps = target_means - means
            gaps /= np.maximum(np.linalg.norm(gaps, axis=1, keepdims=True) / LONGEST_STEP, 1)
            regions.append(centres)
            moves.append(gaps * np.interp(balance, BALANCE, (0, 1))[:, None])
            events = events + inside @ moves[-1]
        return cls(
            unit=np.asarray(unit, np.float32),
            stretch=alignment.stretch.astype(np.float32),
            shift=alignment.shift.astype(np.float32),
            regions=np.array(regions, np.float32).reshape(-1, REGIONS, len(unit)),
            moves=np.array(moves, np.float32).reshape(-1, REGIONS, len(unit)),
        )

    def __call__(self, sketch: Sketch) -> Sketch:
        """Return the corrected sketch."""
        return replace(
            sketch,
            centres=replace(sketch.centres, points=self.moved(sketch.centres.points)),
            held_out=replace(sketch.held_out, points=self.moved(sketch.held_out.points)),
            residual=sketch.residual * self.stretch**2,
        )

    def moved(self, points: NDArray) -> NDArray:
        """Return the corrected points."""
        points = points / self.unit * self.stretch + self.shift
        for regions, moves in zip(self.regions, self.moves, strict=True):
            points = points + _memberships(points, regions) @ moves
        return points * self.unit

    def marginal(self, channels: list[int]) -> "Correction":
        """Return the correction of only these channels."""
        return Correction(*(part[..., channels] for part in vars(self).values()))

    def to_array(self) -> NDArray:
        parts = self.unit, self.stretch, self.shift, self.regions, self.moves
        return np.concatenate([part.ravel() for part in parts])

    @classmethod
    def from_array(cls, array: NDArray, n_channels: int) -> "Correction":
        rows = array.reshape(-1, n_channels)
        regions, moves = rows[3:].reshape(2, -1, REGIONS, n_channels)
        return cls(rows[0], rows[1], rows[2], regions, moves)


def draw_events(sketches: Sequence[Sketch], n_events: int, rng: Generator) -> NDArray:
    """Draw events from the distributions that the sketches describe, equally many from each."""
    parts = []
    for sketch in sketches:
        centres, size = sketch.centres, math.ceil(n_events / len(sketches))
        at = np.searchsorted(np.cumsum(centres.weights)[:-1], rng.random(size))
        noise = rng.standard_normal((size, len(sketch.residual)), np.float32)
        parts.append(centres.points[at] + noise * np.sqrt(sketch.residual))
    return np.vstack(parts)


def _memberships(points: NDArray, regions: NDArray) -> NDArray:
    """Return how much each point is in each region. For a remote point, that sums to nearly 0."""
    origin = regions.mean(axis=0)
    x, centres = (points - origin).astype(np.float32), regions - origin
    squares = (x**2).sum(axis=1)[:, None] - 2 * x @ centres.T + (centres**2).sum(axis=1)
    near = np.exp(squares.clip(0, LARGEST_SQUARE) * np.float32(-0.5 / RADIUS**2))
    outside = np.float32(np.exp(-0.5 * (REMOTE / RADIUS) ** 2))
    return near / (near.sum(axis=1, keepdims=True) + outside)


def _shares_and_means(points: NDArray, memberships: NDArray) -> tuple[NDArray, NDArray]:
    """Return each region's share of the points, and their mean."""
    totals = memberships.sum(axis=0) + 1e-9
    return totals / len(points), memberships.T @ points / totals[:, None]
