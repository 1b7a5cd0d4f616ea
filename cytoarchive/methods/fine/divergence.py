"""The symmetric Kullback-Leibler divergence, KL(f‖g) + KL(g‖f), in nats."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cytoarchive.methods.fine.density import Density
from cytoarchive.methods.numerics.threads import parallel_map

# Sampling noise can make the estimate for two very similar samples negative. They are then given
# this divergence, in nats, since zero would say that they are the same.
LEAST_DIVERGENCE = 0.001


def divergences(one: Density, others: Sequence[Density]) -> NDArray:
    """Return the divergence between one sample and each of the others.

    A pair gives exactly the same number in either order.
    """
    if not others:
        return np.empty(0)
    negative_entropies = np.array([other.negative_entropy for other in others])
    others_to_one = negative_entropies - one.mean_logs([other.held_out for other in others])
    one_to_others = one.negative_entropy - Density.mean_logs_over(one.held_out, others)
    penalties = one.few_events_penalty + np.array([other.few_events_penalty for other in others])
    least = np.where(negative_entropies == one.negative_entropy, 0, LEAST_DIVERGENCE)
    return np.maximum(others_to_one + one_to_others, least) + penalties


def divergence_matrix(densities: Sequence[Density], first: int | None = None) -> NDArray:
    """Return the divergences between every two samples, or only the `first` few rows of that."""
    held_out, n_rows = [density.held_out for density in densities], first or len(densities)

    def mean_logs(i: int) -> NDArray:
        return densities[i].mean_logs(held_out if i < n_rows else held_out[:n_rows])

    logs = parallel_map(mean_logs, range(len(densities)))
    negative_entropies = np.array([density.negative_entropy for density in densities])
    column_to_row = negative_entropies - np.array(logs[:n_rows])
    row_to_column = (negative_entropies[:n_rows] - np.array([row[:n_rows] for row in logs])).T
    penalties = np.array([density.few_events_penalty for density in densities])
    least = np.where(negative_entropies[:n_rows, None] == negative_entropies, 0, LEAST_DIVERGENCE)
    return np.maximum(column_to_row + row_to_column, least) + (penalties[:n_rows, None] + penalties)
