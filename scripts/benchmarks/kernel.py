"""A KDE of 5,000 centres at 5,000 points."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sklearn.neighbors import KernelDensity

from benchmarks.tools import ratio, seconds
from cytoarchive.methods.numerics.kernel import kernel_sum


def gemm(points: NDArray, centres: NDArray, weights: NDArray) -> NDArray:
    exponent = points @ centres.T
    exponent -= (points**2).sum(axis=1)[:, None] / 2
    exponent -= (centres**2).sum(axis=1) / 2
    return np.exp(exponent, out=exponent) @ weights


def compare(channels: int) -> None:
    points, centres = np.random.default_rng(0).normal(size=(2, 5000, channels)).astype("f4")
    weights = np.full(5000, 1 / 5000, "f4")
    np.testing.assert_allclose(
        kernel_sum(points, centres, weights), gemm(points, centres, weights), rtol=1e-4
    )
    ours = seconds(lambda: kernel_sum(points, centres, weights), 30)
    fitted = KernelDensity().fit(centres)
    ratio(
        f"{channels} channels",
        ours,
        "scikit-learn",
        seconds(lambda: fitted.score_samples(points), 2),
    )
    ratio(
        f"{channels} channels",
        ours,
        "GEMM and exp",
        seconds(lambda: gemm(points, centres, weights)),
    )


def run(folder: Path) -> None:
    compare(6)
    compare(12)
