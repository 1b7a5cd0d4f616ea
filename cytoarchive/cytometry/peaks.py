"""The peaks of one channel's histogram, and the valleys between them."""

import numpy as np
from numpy.typing import NDArray

BINS = 128
DIP = 0.75  # a valley is at most this share of the lower peak beside it
MIN_HEIGHT = 0.02  # of the tallest peak


def peaks_of(values: NDArray) -> tuple[NDArray, NDArray]:
    """Where the distinct peaks are, lowest first, and the one valley between each two."""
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
    valleys = [a + height[a:b].argmin() for a, b in zip(peaks, peaks[1:], strict=False)]
    centres = (edges[:-1] + edges[1:]) / 2
    return centres[peaks], centres[np.array(valleys, int)]
