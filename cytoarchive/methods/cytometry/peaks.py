"""The peaks of one channel's histogram, and the valleys between them."""

import numpy as np
from numpy.typing import NDArray

BINS = 128
DIP = 0.75  # a valley is at most this share of the lower peak beside it
FLAT = 0.02  # of the lower peak: within it of the lowest point is the floor
MIN_HEIGHT = 0.02  # of the tallest peak


def peaks_of(values: NDArray, evenly: bool = False) -> tuple[NDArray, NDArray]:
    """Where the distinct peaks are, lowest first, and the one valley between each two.

    `evenly` puts a valley in the middle of its floor, and not at its first lowest point.
    """
    low, high = np.percentile(values, [0.1, 99.5]).astype(float)
    counts, edges = np.histogram(values.astype(float), BINS, (low, max(high, low + 1e-3)))
    width = max(2.0, 16 * len(values) ** -0.2)  # in bins; fewer events need more smoothing
    kernel = np.exp(-0.5 * (np.arange(-BINS // 4, BINS // 4 + 1) / width) ** 2)
    height = np.convolve(counts, kernel, "same")
    padded = np.r_[-1, height, -1]
    tops = (height > padded[:-2]) & (height >= padded[2:]) & (height >= MIN_HEIGHT * height.max())
    peaks: list[int] = []
    for top in np.flatnonzero(tops).tolist():
        if not peaks or height[peaks[-1] : top].min() <= DIP * height[[peaks[-1], top]].min():
            peaks.append(top)
        elif height[top] > height[peaks[-1]]:
            peaks[-1] = top
    valleys = []
    for a, b in zip(peaks, peaks[1:], strict=False):
        floor = np.flatnonzero(height[a:b] <= height[a:b].min() + FLAT * height[[a, b]].min())
        valleys.append(a + (floor[len(floor) // 2] if evenly else height[a:b].argmin()))
    centres = (edges[:-1] + edges[1:]) / 2
    return centres[peaks], centres[np.array(valleys, int)]
