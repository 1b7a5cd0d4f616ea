"""The symmetric Kullback-Leibler divergence, KL(f‖g) + KL(g‖f), in nats."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cytoarchive.fine.density import Density
from cytoarchive.threads import spread


def divergences(one: Density, others: Sequence[Density]) -> NDArray:
    """From one sample to each of the others. A pair gives the same bits in either order."""
    if not others:
        return np.empty(0)
    own = np.array([other.own_mean_log for other in others])
    towards = own - one.mean_logs([other.probes for other in others])
    away = one.own_mean_log - np.concatenate([other.mean_logs([one.probes]) for other in others])
    return np.maximum(towards + away, 0)


def divergence_matrix(densities: Sequence[Density]) -> NDArray:
    """Between every two samples."""
    probes = [density.probes for density in densities]
    mean_logs = np.array(spread(lambda density: density.mean_logs(probes), densities))
    directed = np.diag(mean_logs) - mean_logs
    return np.maximum(directed + directed.T, 0)
