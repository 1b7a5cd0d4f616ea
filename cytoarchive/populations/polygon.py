"""Turn a drawn polygon into a SQL condition."""

import math
from collections.abc import Sequence
from itertools import pairwise

from cytoarchive.errors import InputError
from cytoarchive.store.sql import quoted

MAX_CORNERS = 200
MAX_COORDINATE = 1e12


def inside(channels: tuple[str, str], polygon: Sequence[tuple[float, float]]) -> str:
    """Return the condition that an event is inside the polygon.

    An event is inside if a line from it to the right crosses an odd number of edges.
    """
    corners = [(float(x), float(y)) for x, y in polygon]
    if not 3 <= len(corners) <= MAX_CORNERS:
        raise InputError(f"a polygon needs 3 to {MAX_CORNERS} corners")
    if not all(abs(value) < MAX_COORDINATE for corner in corners for value in corner):
        raise InputError("a polygon's corners must be finite numbers")
    x, y = map(quoted, channels)
    crossings = [
        f"(({y} < {y0:.8e}) <> ({y} < {y1:.8e})"
        f" AND {x} < {x0:.8e} + ({y} - {y0:.8e}) * {slope:.8e})"
        for (x0, y0), (x1, y1) in pairwise([*corners, corners[0]])
        if y0 != y1 and math.isfinite(slope := (x1 - x0) / (y1 - y0))
    ]
    if not crossings:
        raise InputError("the polygon has no area")
    return f"({' + '.join(f'{crossing}::INT' for crossing in crossings)}) % 2 = 1"
