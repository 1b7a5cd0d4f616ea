"""Shortlist by estimate, then rank exactly."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

ROUND = 16  # samples compared at a time
MARGIN = 0.9
MOST_ROUNDS = 24

Exact = Callable[[list[int]], NDArray]  # positions -> their divergences


def shortlisted(estimates: NDArray, exact: Exact, k: int) -> dict[int, float]:
    """The exact divergences of all that may be among the k nearest, by position.

    Samples are compared in the order of their estimates, until the next could not reach the top k
    even if it were overestimated as much as any so far. Infinite estimates are left out.
    """
    most = min(2 * k + ROUND * MOST_ROUNDS, int(np.isfinite(estimates).sum()))
    if not most:
        return {}
    order = np.argpartition(estimates, most - 1)[:most]
    order = order[np.lexsort((order, estimates[order]))]
    found = exact(order[: k + ROUND].tolist())
    while len(found) < most:
        reach = np.partition(found, k - 1)[k - 1]
        if (
            estimates[order[len(found)]] * least_ratio(found, estimates[order[: len(found)]])
            > reach
        ):
            break
        found = np.concatenate([found, exact(order[len(found) : len(found) + ROUND].tolist())])
    return dict(zip(order.tolist(), found.tolist(), strict=False))


def least_ratio(exact: NDArray, estimates: NDArray) -> float:
    """What an estimate may have to be multiplied by. Near-copies say nothing about that."""
    telling = estimates > np.median(estimates) / 4
    return MARGIN * float(np.min(exact[telling] / estimates[telling])) if telling.any() else 0
