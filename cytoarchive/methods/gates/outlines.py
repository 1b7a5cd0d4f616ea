"""Plain polygons that select the same events as shapes which Gating-ML cannot state."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from cytoarchive.methods.gates.model import Ellipsoid

ELLIPSE_VERTICES = 720  # The outline is then within 0.00001 of the ellipse's radius.
STEPS_PER_AXIS = 1024


def ellipse_outline(ellipse: Ellipsoid) -> NDArray:
    angles = np.linspace(0, 2 * np.pi, ELLIPSE_VERTICES, endpoint=False)
    variances, directions = np.linalg.eigh(np.array(ellipse.covariance) * ellipse.distance_square)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    return ellipse.mean + (circle * np.sqrt(np.abs(variances))) @ directions.T


def outline_of_bins(inside: NDArray) -> NDArray:
    """Return the stepped outline of the marked bins. Bin i reaches from i - 0.5 to i + 0.5.

    Separate parts are joined by edges that are passed twice, and so enclose nothing.
    """
    # A strip is a list of (y, left, right) for adjacent rows, whose ranges overlap.
    strips: list[list[tuple[int, int, int]]] = []
    for y, row in enumerate(inside.T):
        changes = np.flatnonzero(np.diff(row, prepend=False, append=False))
        for left, right in changes.reshape(-1, 2).tolist():
            for strip in strips:
                last_y, last_left, last_right = strip[-1]
                if last_y == y - 1 and left < last_right and last_left < right:
                    strip.append((y, left, right))
                    break
            else:
                strips.append([(y, left, right)])
    points: list[tuple[int, int]] = []
    for strip in strips:
        up = [(left, y + step) for y, left, _ in strip for step in (0, 1)]
        down = [(right, y + step) for y, _, right in reversed(strip) for step in (1, 0)]
        points += [*up, *down, up[0], points[0] if points else up[0]]
    corners = np.array(points or [(0, 0)] * 3, float)
    for axis in (0, 1):  # Leave out points in the middle of a straight edge.
        column = corners[:, axis]
        is_corner = (column != np.roll(column, 1)) | (column != np.roll(column, -1))
        corners = corners[is_corner] if is_corner.sum() >= 3 else corners
    return corners - 0.5


def extended(vertices: NDArray, axis: int, bound: float, far: float) -> NDArray:
    """Cut a polygon at `bound`, and stretch the cut out to `far`.

    The result holds the events that the polygon would hold if they were moved to `bound`.
    """
    side = np.sign(far - bound)
    points = []
    for start, end in pairwise([*vertices, vertices[0]]):
        starts_within, ends_within = ((point[axis] - bound) * side < 0 for point in (start, end))
        if starts_within:
            points.append(start)
        if starts_within != ends_within:
            crossing = start + (end - start) * (bound - start[axis]) / (end[axis] - start[axis])
            beyond = crossing.copy()
            crossing[axis], beyond[axis] = bound, far
            points += [crossing, beyond] if starts_within else [beyond, crossing]
    return np.array(points or [vertices[0]] * 3)


def subdivided(vertices: NDArray, axes: list[int]) -> NDArray:
    """Cut each slanted edge into short ones, so that it keeps its course if `axes` are rescaled."""
    points = []
    for start, end in pairwise([*vertices, vertices[0]]):
        lengths = np.abs(end - start)
        n_steps = int(np.ceil(min(lengths[axes].max(), 2) * STEPS_PER_AXIS)) if lengths.all() else 1
        points.append(np.linspace(start, end, n_steps, endpoint=False))
    return np.vstack(points)
