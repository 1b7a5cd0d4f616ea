"""The Gaussian kernel sum: both a kernel density estimate and an SVM's decision function."""

from collections.abc import Sequence
from types import ModuleType

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cytoarchive.methods.numerics.threads import CORES, parallel_map

THREADED_FROM = 1_000_000  # pairs; below it, waking a thread costs more than it saves
HALF_LOG2_E_ROOT = (0.5 / np.log(2)) ** 0.5  # exp(-d²/2) = 2^-(d × this)²


def _loops() -> ModuleType:
    """Import the compiled loops when they are first needed, since Numba is slow to import."""
    from cytoarchive.methods.numerics import kernel_loops

    return kernel_loops


def _float32(values: ArrayLike) -> NDArray:
    """Convert to the one array type that the compiled code takes, so that it is compiled once."""
    array = np.ascontiguousarray(values, np.float32)
    return array if array.flags.writeable else array.copy()


def _checked(points: ArrayLike, centres: ArrayLike, unit: ArrayLike) -> tuple[NDArray, ...]:
    """The compiled loops check no bounds, so shapes are checked here."""
    x, s = _float32(points), _float32(centres)
    if x.ndim != 2 or s.ndim != 2 or x.shape[1] != s.shape[1] or not x.shape[1]:
        raise ValueError(f"points {x.shape} and centres {s.shape} need the same channels")
    return x, s, np.ones(x.shape[1], np.float32) / _float32(unit)


def kernel_sum(
    points: ArrayLike, centres: ArrayLike, weights: ArrayLike, bandwidth: ArrayLike = 1.0
) -> NDArray:
    """Return Σⱼ wⱼ exp(-½‖(x - sⱼ) / h‖²) at each point x, in float32.

    `points` is (n, d), `centres` (m, d), `weights` (m,), and `bandwidth` h a number or (d,).
    Values must be finite. The result does not depend on the number of threads.
    """
    x, s, scale = _checked(points, centres, bandwidth)
    w = _float32(weights).reshape(len(s))
    scale *= HALF_LOG2_E_ROOT
    if len(x) * len(s) < THREADED_FROM:
        return _loops().kernel_sum(x, s, w, scale)
    block = _loops().BLOCK
    step = -(-len(x) // (block * CORES * 2)) * block
    parts = (x[start : start + step] for start in range(0, len(x), step))
    return np.concatenate(parallel_map(lambda part: _loops().kernel_sum(part, s, w, scale), parts))


def kernel_sums(
    points: NDArray, centres: Sequence[NDArray], weights: Sequence[NDArray], bandwidths: NDArray
) -> NDArray:
    """Return a row of `kernel_sum` for each of several sets of centres."""
    x, s, scales = _checked(points, np.concatenate(centres), bandwidths)
    scales *= HALF_LOG2_E_ROOT
    w, ends = _float32(np.concatenate(weights)).reshape(len(s)), np.cumsum([*map(len, centres)])
    return _loops().kernel_sums(x, s, w, ends, scales.reshape(len(ends), -1))


def nearest(
    points: ArrayLike, centres: ArrayLike, unit: ArrayLike = 1.0
) -> tuple[NDArray, NDArray]:
    """Return each point's nearest centre and squared distance, with channels divided by `unit`."""
    return _loops().nearest(*_checked(points, centres, unit))
