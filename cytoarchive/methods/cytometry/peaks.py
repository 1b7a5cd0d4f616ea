"""The peaks of one channel's histogram, and the valleys between them."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

# These are our choices.
BINS = 128
SPAN = 0.1, 99.5  # the percentiles between which the histogram is made
# The smoothing's SD in bins is SMOOTHING × n^(-1/5), the usual rate for a density estimate.
SMOOTHING, LEAST_SMOOTHING = 16, 2.0
DIP = 0.75  # A valley's height is at most this share of the lower peak beside it.
FLAT = 0.02  # A valley's floor is within this share of the lower peak from its lowest point.
MIN_HEIGHT = 0.02  # A peak has at least this share of the height of the tallest.


def peaks_of(values: NDArray, evenly: bool = False, dip: float = DIP) -> tuple[NDArray, NDArray]:
    """Return where the distinct peaks are, lowest first, and the one valley between each two.

    `evenly` puts a valley in the middle of its floor, and not at its first lowest point.
    """
    low, high = np.percentile(values, SPAN).astype(float)
    counts, edges = np.histogram(values.astype(float), BINS, (low, max(high, low + 1e-3)))
    width = max(LEAST_SMOOTHING, SMOOTHING * len(values) ** -0.2)
    kernel = np.exp(-0.5 * (np.arange(-BINS // 4, BINS // 4 + 1) / width) ** 2)
    height = np.convolve(counts, kernel, "same")
    padded = np.r_[-1, height, -1]
    tops = (height > padded[:-2]) & (height >= padded[2:]) & (height >= MIN_HEIGHT * height.max())
    peaks: list[int] = []
    for top in np.flatnonzero(tops).tolist():
        if not peaks or height[peaks[-1] : top].min() <= dip * height[[peaks[-1], top]].min():
            peaks.append(top)
        elif height[top] > height[peaks[-1]]:
            peaks[-1] = top
    valleys = []
    for a, b in pairwise(peaks):
        floor = np.flatnonzero(height[a:b] <= height[a:b].min() + FLAT * height[[a, b]].min())
        valleys.append(a + (floor[len(floor) // 2] if evenly else height[a:b].argmin()))
    centres = (edges[:-1] + edges[1:]) / 2
    return centres[peaks], centres[np.array(valleys, int)]
