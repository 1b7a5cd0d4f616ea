"""Divergence as an inner product, which gives a whole row of the matrix at once.

Over a codebook of centres, a signature is w, the share of a sample's events nearest each, and ℓ,
its log density at each. The symmetric divergence is about (wᵢ - wⱼ)·(ℓᵢ - ℓⱼ).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cytoarchive.methods.fine.density import Density, Space
from cytoarchive.methods.fine.sketch import Sketch
from cytoarchive.methods.numerics.kernel import nearest
from cytoarchive.methods.numerics.kmeans import quantise

CODEBOOK_SIZE = 256  # centres; a signature then takes 2 kB
CODEBOOK_POINTS = 30_000  # drawn from the sketches, to fit the codebook
CODEBOOK_ROUNDS = 8  # of k-means
MAP_RESOLUTION = 0.02  # nats; about the noise of an estimate between two replicates
LARGEST_SQUARE = 50  # in bandwidths squared; it keeps the kernel within the range of float32


@dataclass(frozen=True)
class Signatures:
    shares: NDArray  # (samples, centres)
    logs: NDArray  # (samples, centres)

    def __len__(self) -> int:
        return len(self.shares)

    def __getitem__(self, rows: slice | list[int] | NDArray) -> "Signatures":
        return Signatures(self.shares[rows], self.logs[rows])

    @cached_property
    def _self_products(self) -> NDArray:
        return np.einsum("ij,ij->i", self.shares, self.logs)

    def estimates(self, others: "Signatures") -> NDArray:
        """Estimate the divergence between each of these (rows) and each of the others."""
        return np.maximum(self._signed_estimates(others), 0)

    def map_estimates(self, others: "Signatures") -> NDArray:
        """Return estimates for the map of similar samples: zero only for identical samples.

        Noise makes some estimates between replicates negative. At zero, a chain of such pairs would
        become one point. So low estimates follow a curve that keeps their order and stays positive.
        """
        estimates = self._signed_estimates(others)
        low = estimates < MAP_RESOLUTION
        estimates[low] = MAP_RESOLUTION**2 / (2 * MAP_RESOLUTION - estimates[low])
        estimates[low & (self._self_products[:, None] == others._self_products)] = 0
        return estimates

    def _signed_estimates(self, others: "Signatures") -> NDArray:
        crossed = self.shares @ others.logs.T + self.logs @ others.shares.T
        return self._self_products[:, None] + others._self_products - crossed

    @classmethod
    def stacked(cls, parts: Sequence["Signatures"]) -> "Signatures":
        return cls(np.vstack([p.shares for p in parts]), np.vstack([p.logs for p in parts]))


def fit_codebook(sketches: Sequence[Sketch], unit: NDArray) -> NDArray:
    """Return k-means centres for all the samples. Weights are ignored, which favours rare cells."""
    rng = np.random.default_rng(0)
    points = np.concatenate([s.held_out.points[s.held_out.weights > 0] for s in sketches])
    points = points[rng.permutation(len(points))[:CODEBOOK_POINTS]]
    return quantise(points, CODEBOOK_SIZE, unit, rng, CODEBOOK_ROUNDS).points


def signature(density: Density, codebook: NDArray, space: Space) -> tuple[Signatures, float]:
    """Return a sample's signature, and its events' mean squared distance from the codebook."""
    centre, squared = nearest(density.held_out.points, codebook, space.unit)
    shares = np.bincount(centre, density.held_out.weights, len(codebook))
    logs = density.log_at(codebook) - np.log(space.floor)  # Small numbers lose less in float32.
    signatures = Signatures(np.array([shares], np.float32), np.array([logs], np.float32))
    return signatures, float(density.sketch.held_out.weights @ squared)


def approximate_signatures(shares: NDArray, codebook: NDArray, space: Space) -> Signatures:
    """Make rough signatures from shares alone, for use in another space or on fewer channels."""
    scaled = codebook / space.unit
    squares = ((scaled[:, None] - scaled) ** 2).sum(axis=2)
    kernel = np.exp(-0.5 * (squares / space.width**2).clip(max=LARGEST_SQUARE))
    kernel = kernel / space.width ** len(space.unit)
    shares = shares / shares.sum(axis=1, keepdims=True)
    return Signatures(shares, np.log1p(shares @ (kernel / space.floor).astype(np.float32)))
