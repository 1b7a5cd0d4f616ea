"""Quadrant statistics: what CLASSIF1 makes of a list-mode file.

Quadrants are cut at one fixed level, so that a feature means the same in every sample.
"""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray

POSITIVE_FROM = 1 / 3  # of the scale
LEAST_EVENTS = 10  # for a mean
MOST_PAIRED = 20  # markers; a larger panel gets no features of pairs
# Values on their final scale: a scale's usual top, for the highest value that suggests it.
FINAL_TOPS = {2: 1, 32: 6, 300: 256, 1300: 1024, np.inf: 4096}


def quadrant_statistics(
    markers: list[str], levels: NDArray, positive: NDArray, scatter: dict[str, NDArray]
) -> dict[str, float]:
    """`levels` (intensities) and `positive` are markers by events; `scatter` has FSC and SSC."""
    inside = positive.astype(np.float32)
    n, both = positive.shape[1], (inside @ inside.T).astype(float)
    with np.errstate(divide="ignore", invalid="ignore"):
        means = (inside * levels) @ inside.T / np.where(both >= LEAST_EVENTS, both, np.nan)
        sizes = {name: inside @ values / both.diagonal() for name, values in scatter.items()}
        found: dict[str, float] = {}
        for i, a in enumerate(markers):
            found |= {f"{a}+ %": 100 * both[i, i] / n, f"{a}+ mean {a}": means[i, i]}
            if both[i, i] >= LEAST_EVENTS:
                found |= {f"{a}+ mean {name}": size[i] for name, size in sizes.items()}
                if "FSC" in sizes:  # the root of forward scatter stands for the cell's surface
                    found[f"{a}+ density {a}"] = means[i, i] / np.sqrt(sizes["FSC"][i])
        for (i, a), (j, b) in (
            combinations(enumerate(markers), 2) if len(markers) <= MOST_PAIRED else ()
        ):
            counts = {
                "++": both[i, j],
                "+-": both[i, i] - both[i, j],
                "-+": both[j, j] - both[i, j],
            }
            counts["--"] = n - sum(counts.values())
            found |= {f"{a}{s[0]}{b}{s[1]} %": 100 * count / n for s, count in counts.items()}
            found |= {f"{a}+{b}+ mean {a}": means[i, j], f"{a}+{b}+ mean {b}": means[j, i]}
            found[f"{a}+{b}+ ratio"] = means[i, j] / means[j, i]
    return {name: float(value) for name, value in found.items() if np.isfinite(value)}


def final_top(values: NDArray) -> float:
    """The top of the scale that transformed values (markers by events) seem to be on."""
    highest = np.percentile(values, 99, axis=1).max()
    return next(top for most, top in FINAL_TOPS.items() if highest <= most)
