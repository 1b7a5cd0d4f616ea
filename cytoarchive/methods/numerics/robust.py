"""Estimate a centre and an SD in a way that a few outlying values do not change."""

import numpy as np
from numpy.typing import NDArray

MAD_TO_SD = 1.4826  # A normal distribution's SD is this many times its median absolute deviation.


def median_and_sd(values: NDArray) -> tuple[float, float]:
    """Return the median, and the SD as estimated from the median absolute deviation."""
    median = float(np.median(values))
    return median, MAD_TO_SD * float(np.median(np.abs(values - median)))
