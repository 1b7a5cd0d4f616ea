"""Simulated marrows of several diagnoses, on the markers and scales of `simulation.marrow`."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from cytoarchive.simulation.marrow import B_ALL, HEMATOGONES, LOOSE, Lineage, case, marrow

NORMAL = "Normal"
USUAL_HEMATOGONES = 0.02  # the largest share in a marrow without hyperplasia
# The least and greatest centre of each clone, by marker, and its share of the marrow.
CLONES = {
    "AML": ((0.42, 0.12, 3.3, 2.0, 2.0, 3.3), (0.6, 0.24, 3.9, 2.3, 2.4, 4.2), (0.2, 0.9)),
    "CLL": ((0.24, 0.05, 4.3, 1.9, 3.5, 2.1), (0.31, 0.08, 4.6, 2.1, 3.9, 3.4), (0.3, 0.9)),
    "Myeloma": ((0.45, 0.15, 2.1, 2.0, 2.0, 4.6), (0.62, 0.26, 3.1, 2.4, 2.4, 5.1), (0.05, 0.5)),
    "T-ALL": ((0.3, 0.07, 3.6, 3.0, 1.9, 4.2), (0.42, 0.11, 4.2, 4.0, 2.1, 4.7), (0.3, 0.9)),
}


def diagnosed(diagnosis: str, n_events: int, rng: Generator) -> NDArray:
    """Return the events of a marrow. `diagnosis` is B_ALL, HEMATOGONES, NORMAL or in CLONES."""
    if diagnosis in (B_ALL, HEMATOGONES):
        return case(diagnosis, n_events, rng)[0]
    if diagnosis == NORMAL:
        return with_clone(None, 0, n_events, rng)
    least, greatest, shares = CLONES[diagnosis]
    clone = Lineage(np.array([rng.uniform(least, greatest)]), np.array(LOOSE))
    return with_clone(clone, rng.uniform(*shares), n_events, rng)


def with_clone(clone: Lineage | None, share: float, n_events: int, rng: Generator) -> NDArray:
    """Return the events of a marrow in which the clone has this share."""
    return marrow(n_events, clone, share, rng.uniform(0, USUAL_HEMATOGONES), rng)[0]


def coexpressing(together: bool, n_events: int, rng: Generator) -> NDArray:
    """Return a B-ALL with CD10 on half its blasts and CD38 on half; the same half if `together`."""
    size, cd45, cd19 = rng.uniform((0.3, 2.4, 3.5), (0.45, 3.6, 4.2))
    cd10, cd38 = rng.uniform((2.3, 3.8), (2.9, 4.6)), rng.uniform((2.4, 3.7), (3.0, 4.3))
    share = rng.uniform(0.1, 0.7)
    clones = (
        Lineage(np.array([[size, size / 4, cd45, a, cd19, b]]), np.array(LOOSE))
        for a, b in zip(cd10, cd38 if together else cd38[::-1], strict=True)
    )
    n = int(share * n_events / 2)
    parts = [clone.cells(n, rng) for clone in clones]
    return rng.permutation(np.vstack([*parts, with_clone(None, 0, n_events - 2 * n, rng)]))
