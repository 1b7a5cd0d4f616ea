"""Tell raw fluorescence from fluorescence that was transformed already, by its distribution.

The differences between cells grow with the signal. So in raw values, bright events are spread far
more widely than dim ones, and most events lie near zero. Every transform in use (logarithm,
logicle, biexponential, arcsinh) is made to even that out, whatever numbers it puts on its axis.

Two things are measured in each channel: how much of their axis the events fill, and how the spread
of the bright events compares with that of the dim ones.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Form = Literal["raw", "transformed"]
# Unstained cells and beads give one peak in each channel, in either form. Their shape is `unclear`
# or, if the peaks lean to the bright side or lie at zero, `probably raw`.
Shape = Literal["raw", "probably raw", "unclear", "probably transformed", "transformed"]

# These limits were chosen on real files from 25 instruments, raw and under each transform.
MIN_EVENTS = 100  # Fewer events show no clear distribution.
OUTLIERS = 0.002  # the share of events that is left out at each end
# The next four are ratios of the bright events' SD to that of the dim ones.
RAW_RATIO = 3
EVEN_RATIO = 2.5
SYMMETRIC_RATIO = 1.25  # A lognormal peak with a CV of 20% has 1.3.
DIM_TAIL_RATIO = 0.65
DISTINCT_FROM = 2  # the gap in SDs; one normal peak has 1.3, and evenly spread values have 1.7
MIN_POPULATION = 20  # events
LEAST_DIM_SD = 0.02  # of the bright events' mean; no transform leaves dim events narrower
MOST_DIM_MEAN = 0.8  # of the bright events' mean
NEAR_ZERO = 0.15  # of the highest value
MANY_CHANNELS = 6  # A wide raw peak leans to the bright side, so this many even ones are unlikely.
RAW_FILL = 0.22  # Stained raw samples fill less of their axes than this.
TRANSFORMED_FILL = 0.28  # Stained transformed samples fill more, mostly 0.4 to 0.6.
CLEAR_FILL = 0.33  # With this, one channel that looks transformed is enough.
LEAST_REACH = 0.4  # Transformed channels share an axis: half reach this share of the highest one.


@dataclass(frozen=True)
class Split:
    """One channel's dim and bright events."""

    dim_mean: float
    dim_sd: float
    bright_mean: float
    bright_sd: float
    n_fewer: int  # the events of the smaller part
    median: float  # of all events
    highest: float
    fill: float  # the mean size of the values, as a share of the largest

    @property
    def is_raw(self) -> bool:
        """Most events are near zero, and the dim ones are far closer together than the bright."""
        is_wider = self.bright_sd > RAW_RATIO * self.dim_sd
        is_crowded = self.dim_sd < LEAST_DIM_SD * self.bright_mean
        return (is_wider or is_crowded) and self.dim_mean < NEAR_ZERO * self.highest

    @property
    def is_transformed(self) -> bool:
        """Two distinct populations are about equally wide, or a peak has a tail on its dim side."""
        gap = (self.bright_mean - self.dim_mean) / (self.dim_sd + self.bright_sd or 1)
        most_ratio = EVEN_RATIO if gap > DISTINCT_FROM else DIM_TAIL_RATIO
        return (
            self.n_fewer >= MIN_POPULATION
            and self.bright_sd < most_ratio * self.dim_sd
            and self.dim_sd > LEAST_DIM_SD * self.bright_mean
            and self.is_wide
        )

    @property
    def is_wide(self) -> bool:
        return self.dim_mean < MOST_DIM_MEAN * self.bright_mean

    @property
    def is_symmetric(self) -> bool:
        is_even = self.bright_sd < SYMMETRIC_RATIO * self.dim_sd
        return is_even and self.median > NEAR_ZERO * self.highest


def shape_of(stains: NDArray) -> Shape:
    """Tell how raw or transformed stored values look. They are given as channels by events."""
    splits = [split for values in stains if (split := split_channel(values))]
    if not splits:
        return "probably raw"
    fill = np.mean([split.fill for split in splits])
    n_raw = sum(split.is_raw for split in splits)
    if fill < RAW_FILL or (fill < TRANSFORMED_FILL and n_raw > len(splits) / 2):
        return "raw"
    n_transformed = sum(split.is_transformed for split in splits)
    highest = [split.highest for split in splits]
    share_an_axis = np.median(highest) >= LEAST_REACH * max(highest)
    if fill < TRANSFORMED_FILL or not (share_an_axis or n_transformed > len(splits) / 2):
        return "probably raw"
    if n_transformed > n_raw and (n_transformed > 1 or (fill > CLEAR_FILL and len(splits) > 2)):
        return "transformed"
    even = [split for split in splits if split.is_symmetric or split.is_transformed]
    if sum(split.is_wide for split in even) >= max(MANY_CHANNELS, 2 / 3 * len(splits)):
        return "probably transformed"
    return "unclear" if len(even) > len(splits) / 2 else "probably raw"


def split_channel(values: NDArray) -> Split | None:
    """Split where the two parts differ most (Otsu 1979). None if there are too few values."""
    values = np.sort(values[np.isfinite(values)]).astype(float)
    if len(values):  # Events that are piled up at either end of the axis have lost their spread.
        values = values[(values > values[0]) & (values < values[-1])]
    if len(values) < MIN_EVENTS:
        return None
    n_outliers = int(OUTLIERS * len(values))
    values = values[n_outliers : len(values) - n_outliers]
    n_dim, sums = np.arange(1, len(values)), np.cumsum(values - values.mean())[:-1]
    dim, bright = np.split(values, [1 + np.argmax(sums**2 / (n_dim * (len(values) - n_dim)))])
    return Split(
        dim_mean=dim.mean(),
        dim_sd=dim.std(),
        bright_mean=bright.mean(),
        bright_sd=bright.std(),
        n_fewer=min(len(dim), len(bright)),
        median=values[len(values) // 2],
        highest=values[-1],
        fill=np.abs(values).mean() / np.abs(values).max(),
    )
