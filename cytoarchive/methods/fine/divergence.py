"""The symmetric Kullback-Leibler divergence, KL(f‖g) + KL(g‖f), in nats."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cytoarchive.methods.fine.density import Density
from cytoarchive.methods.numerics.threads import parallel_map


def divergences(one: Density, others: Sequence[Density]) -> NDArray:
    """From one sample to each of the others. A pair gives the same bits in either order."""
    if not others:
        return np.empty(0)
    own = np.array([other.own_mean_log for other in others])
    towards = own - one.mean_logs([other.held_out for other in others])
    away = one.own_mean_log - Density.mean_logs_over(one.held_out, others)
    return np.maximum(towards + away, 0) + (one.doubt + np.array([o.doubt for o in others]))


def divergence_matrix(densities: Sequence[Density], first: int | None = None) -> NDArray:
    """Between every two samples, or from each of the first few to every one."""
    held_out, n = [density.held_out for density in densities], first or len(densities)
    rows = parallel_map(
        lambda i: densities[i].mean_logs(held_out[: None if i < n else n]), range(len(held_out))
    )
    own = np.array([density.own_mean_log for density in densities])
    towards, away = own - np.array(rows[:n]), own[:n] - np.array([row[:n] for row in rows])
    doubts = np.array([density.doubt for density in densities])
    return np.maximum(towards + away.T, 0) + (doubts[:n, None] + doubts)
