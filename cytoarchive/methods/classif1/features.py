"""Compute quadrant statistics, which are the features that CLASSIF1 takes from a sample's events.

Quadrants are cut at one fixed level, so that a feature means the same in every sample.
"""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray

POSITIVE_FROM = 1 / 3  # of the scale; about 1,140 on an instrument whose range is 262,144
LEAST_EVENTS = 10  # A mean over fewer events is left out.
MOST_PAIRED = 20  # markers; a larger panel has so many pairs that it gets no features of pairs


def quadrant_statistics(
    markers: list[str], levels: NDArray, positive: NDArray, scatter: dict[str, NDArray]
) -> dict[str, float]:
    """Return the features of each marker and each pair, by name. Undefined ones are left out.

    `levels` (the intensities) and `positive` are markers by events. `scatter` may have FSC and SSC.
    """
    inside, n_events = positive.astype(np.float32), positive.shape[1]
    both = (inside @ inside.T).astype(float)  # the events that are positive for i and for j
    features: dict[str, float] = {}
    with np.errstate(divide="ignore", invalid="ignore"):
        # means[i, j] is the mean of marker i in those events.
        means = (inside * levels) @ inside.T / np.where(both >= LEAST_EVENTS, both, np.nan)
        sizes = {name: inside @ values / both.diagonal() for name, values in scatter.items()}
        for i, a in enumerate(markers):
            features |= {f"{a}+ %": 100 * both[i, i] / n_events, f"{a}+ mean {a}": means[i, i]}
            if both[i, i] >= LEAST_EVENTS:
                features |= {f"{a}+ mean {name}": size[i] for name, size in sizes.items()}
                if "FSC" in sizes:  # The root of forward scatter stands for the cell's surface.
                    features[f"{a}+ density {a}"] = means[i, i] / np.sqrt(sizes["FSC"][i])
        paired = markers if len(markers) <= MOST_PAIRED else []
        for (i, a), (j, b) in combinations(enumerate(paired), 2):
            counts = {
                f"{a}+{b}+": both[i, j],
                f"{a}+{b}-": both[i, i] - both[i, j],
                f"{a}-{b}+": both[j, j] - both[i, j],
            }
            counts[f"{a}-{b}-"] = n_events - sum(counts.values())
            features |= {f"{quadrant} %": 100 * n / n_events for quadrant, n in counts.items()}
            features |= {f"{a}+{b}+ mean {a}": means[i, j], f"{a}+{b}+ mean {b}": means[j, i]}
            features[f"{a}+{b}+ ratio"] = means[i, j] / means[j, i]
    return {name: float(value) for name, value in features.items() if np.isfinite(value)}
