"""Make the map: geodesics over √KL (Carter et al. 2009), then classical multidimensional scaling.

Both are computed on a subset of the samples, the landmarks. Any sample is then placed from its
divergences to them (de Silva and Tenenbaum 2004). That puts a landmark where classical scaling
does, and placing one sample moves no other.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

LINKS = 10  # A path may step from a sample to this many nearest neighbours.
THINNEST = 0.05  # of the first axis's variance; a smaller one would put new samples far out
SHORTEST = 1e-6  # SciPy reads a distance of zero as no link.


@dataclass(frozen=True)
class Map:
    paths: NDArray  # (landmarks, landmarks): the geodesic distances
    projection: NDArray  # (landmarks, 2)

    @classmethod
    def fit(cls, divergences: NDArray) -> "Map":
        """Lay out the landmarks, from the divergences between every two of them."""
        paths = geodesics(np.sqrt(divergences.astype(float)))
        coordinates = classical_mds(paths)
        extents = (coordinates**2).sum(axis=0)
        return cls(paths, coordinates / extents.clip(max(THINNEST * extents[0], SHORTEST)))

    def place(self, divergences: NDArray) -> NDArray:
        """Return (samples, 2) coordinates, from each sample's divergences to the landmarks."""
        steps = np.sqrt(divergences.astype(float))
        paths = np.full(steps.shape, np.inf)
        for via in np.argsort(steps, axis=1, kind="stable")[:, : LINKS + 1].T:
            paths = np.minimum(paths, steps[np.arange(len(steps)), via, None] + self.paths[via])
        return ((self.paths**2).mean(axis=0) - paths**2) @ self.projection / 2


def geodesics(distances: NDArray) -> NDArray:
    """Return the shortest paths through near neighbours. A spanning tree joins distant groups."""
    from scipy.sparse.csgraph import minimum_spanning_tree, shortest_path

    lengths = np.maximum(distances, SHORTEST)
    linked = minimum_spanning_tree(lengths).toarray() > 0
    near = np.argsort(lengths, axis=1, kind="stable")[:, : LINKS + 1]
    np.put_along_axis(linked, near, True, axis=1)
    return shortest_path(np.where(linked, lengths, 0), directed=False)


def classical_mds(distances: NDArray) -> NDArray:
    """Return two coordinates for each sample, with signs fixed so that two runs agree."""
    squares = distances**2
    centred = squares - squares.mean(axis=0) - squares.mean(axis=1)[:, None] + squares.mean()
    values, vectors = np.linalg.eigh(-centred / 2)
    axes = (vectors * np.sqrt(np.maximum(values, 0)))[:, ::-1][:, :2]
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), range(axes.shape[1])])
    return np.pad(axes, ((0, 0), (0, 2 - axes.shape[1])))
