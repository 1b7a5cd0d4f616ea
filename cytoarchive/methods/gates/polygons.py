"""The geometry of polygons: FlowJo's bins, and outlines that select the same events."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

FARTHEST_VERTEX = 1000  # lengths of the axis


def bin_numbers(scaled: NDArray, resolution: int) -> NDArray:
    """Return the nearest bin. Bin 0 is centred on 0, and bin `resolution` on 1."""
    return np.floor(scaled * resolution + 0.5).astype(np.int64)


@lru_cache(maxsize=128)
def bins_inside(vertices: tuple[tuple[float, ...], ...], resolution: int) -> NDArray:
    """Return whether each bin is in a polygon, as x by y.

    FlowJo moves each vertex to its nearest bin, and includes the bins that lie on an edge. This
    rule was found from the counts in FlowJo's own workspaces.
    """
    from flowutils.gating import points_in_polygon

    corners = bin_numbers(np.clip(vertices, -FARTHEST_VERTEX, FARTHEST_VERTEX), resolution)
    size = resolution + 1
    bins = np.indices((size, size), float).reshape(2, -1).T.copy()
    inside = points_in_polygon(corners.astype(float), bins).reshape(size, size)
    for start, end in zip(corners, np.roll(corners, -1, axis=0), strict=True):
        n_steps = max(np.gcd(*(end - start)), 1)
        on_edge = start + np.outer(np.arange(n_steps + 1), (end - start) // n_steps)
        on_plot = on_edge[((on_edge >= 0) & (on_edge < size)).all(axis=1)]
        inside[on_plot[:, 0], on_plot[:, 1]] = True
    return inside
