"""Move one batch's samples onto another's, by the populations that the two have in common.

First each channel is stretched and shifted, whatever the populations' sizes. Then each region is
moved onto its counterpart, but only as far as both batches have a like share of events there: a
disease that fills one batch has no counterpart, and stays where it is.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from cytoarchive.methods.fine.sketch import Sketch
from cytoarchive.methods.numerics.alignment import ReferenceMixture
from cytoarchive.methods.numerics.kmeans import WeightedPoints, quantise

EVENTS = 12_000  # drawn from each batch
REGIONS = 128
REACH = 0.5  # pooled SDs: a region's radius
REMOTE = 3  # pooled SDs from every region, past which an event is not moved
STEPS = 8
LONGEST_STEP = 0.25  # pooled SDs
BALANCE = 0.35, 0.65  # the smaller share over the larger: from no move at all, to the whole move
LEAST_SAMPLES = 5  # in each batch; with fewer, a patient's own traits would be moved away


@dataclass(frozen=True)
class Correction:
    """In pooled SDs."""

    unit: NDArray  # (d,)
    stretch: NDArray  # (d,)
    shift: NDArray  # (d,)
    regions: NDArray  # (steps, regions, d)
    moves: NDArray  # (steps, regions, d)

    @classmethod
    def fit(cls, batch: Sequence[Sketch], target: Sequence[Sketch], unit: NDArray) -> "Correction":
        rng = np.random.default_rng(0)
        ours, theirs = (draw_events(sketches, EVENTS, rng) / unit for sketches in (batch, target))
        alignment = ReferenceMixture.fit(theirs, rng).align(ours)
        ours, regions, moves = alignment(ours), [], []
        for _ in range(STEPS if min(len(batch), len(target)) >= LEAST_SAMPLES else 0):
            both = np.vstack([ours, theirs])
            regions.append(quantise(both, REGIONS, np.ones(len(unit)), rng, rounds=4).points)
            inside = _memberships(ours, regions[-1])
            sizes, means = _summary(ours, inside)
            their_sizes, their_means = _summary(theirs, _memberships(theirs, regions[-1]))
            balance = np.minimum(sizes, their_sizes) / np.maximum(sizes, their_sizes)
            gaps = their_means - means
            gaps /= np.maximum(np.linalg.norm(gaps, axis=1, keepdims=True) / LONGEST_STEP, 1)
            moves.append(gaps * np.interp(balance, BALANCE, (0, 1))[:, None])
            ours = ours + inside @ moves[-1]
        steps = (np.reshape(part, (-1, REGIONS, len(unit))) for part in (regions, moves))
        return cls(
            *(np.asarray(a, "f4") for a in (unit, alignment.stretch, alignment.shift, *steps))
        )

    def __call__(self, sketch: Sketch) -> Sketch:
        centres, held_out = (
            WeightedPoints(self.moved(c.points), c.weights)
            for c in (sketch.centres, sketch.held_out)
        )
        residual = sketch.residual * self.stretch**2
        return replace(sketch, centres=centres, held_out=held_out, residual=residual)

    def moved(self, points: NDArray) -> NDArray:
        points = points / self.unit * self.stretch + self.shift
        for regions, moves in zip(self.regions, self.moves, strict=True):
            points = points + _memberships(points, regions) @ moves
        return points * self.unit

    def marginal(self, channels: list[int]) -> "Correction":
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
    """Events as the sketches describe them, with each sample counting equally."""
    parts = []
    for sketch in sketches:
        cloud, size = sketch.centres, -(-n_events // len(sketches))
        at = np.searchsorted(np.cumsum(cloud.weights)[:-1], rng.random(size))
        noise = rng.standard_normal((size, len(sketch.residual)), np.float32)
        parts.append(cloud.points[at] + noise * np.sqrt(sketch.residual))
    return np.vstack(parts)


def _memberships(points: NDArray, regions: NDArray) -> NDArray:
    """Each region's share of each point. A remote point's shares sum to nearly nothing."""
    origin = regions.mean(axis=0)
    x, centres = (points - origin).astype(np.float32), regions - origin
    squares = (x**2).sum(axis=1)[:, None] - 2 * x @ centres.T + (centres**2).sum(axis=1)
    near = np.exp(squares.clip(0, 30) * np.float32(-0.5 / REACH**2))
    return near / (
        near.sum(axis=1, keepdims=True) + np.float32(np.exp(-0.5 * (REMOTE / REACH) ** 2))
    )


def _summary(points: NDArray, memberships: NDArray) -> tuple[NDArray, NDArray]:
    """Each region's share of the points, and their mean."""
    totals = memberships.sum(axis=0) + 1e-9
    return totals / len(points), memberships.T @ points / totals[:, None]
