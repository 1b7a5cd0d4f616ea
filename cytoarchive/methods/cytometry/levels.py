"""Negative, dim, positive and bright: one marker's levels, from the peaks of its histogram."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cytoarchive.errors import InputError
from cytoarchive.methods.classif1.features import POSITIVE_FROM
from cytoarchive.methods.cytometry.markers import SCATTER
from cytoarchive.methods.cytometry.peaks import DIP, peaks_of

# Unless stated otherwise, these are shares of the scale. They are our choices.
NEGATIVE_BELOW = 0.2  # Any peak below this is negative.
FIRST_NEGATIVE_BELOW = 0.25  # The lowest peak is negative below this.
# Other transforms give unstained cells more room, and some cut them off in a pile at zero.
TRANSFORMED_NEGATIVE_BELOW = 0.25
TRANSFORMED_FIRST_NEGATIVE_BELOW = POSITIVE_FROM
TRANSFORMED_FIRST_OF_SEVERAL_BELOW = 0.42  # The lowest of several peaks is negative below this.
PILE_BELOW, PILE_VALLEY = 0.03, 0.1  # A pile is a peak, with a valley right after it, below these.
SHALLOW_DIP = 0.92  # Their CD45 peaks lie close together, so a shallow valley counts; see `peaks`.
LOWEST_VALLEY = 0.15  # Positive never starts lower.
HIGHEST_VALLEY = 0.6  # A higher valley lies among the positive cells.
LOWEST_GUESS, HIGHEST_GUESS = 0.2, 0.42  # where positive may start, if no valley shows it
PEAK_EDGE = 3  # SDs from a peak's top to its edge
DIM_SPAN = 0.15  # about half a decade
NARROWEST_DIM = 0.02
BRIGHTEST_CD45 = 98  # the percentile that stands for lymphocytes
QUARTILE_IN_SDS = 0.6745  # of a normal distribution
DEBRIS_BELOW = 30  # a percentile of scatter; a lower valley only follows the debris
HIGH_SCATTER_FROM = 70  # a percentile of scatter, used if there is no valley
SATURATED_FROM = 0.7  # of the highest scatter; a valley above it only precedes saturated events

Bounds = tuple[tuple[str, float], ...]  # Each is a comparison, such as ">=", and a value.


@dataclass(frozen=True)
class Levels:
    """A marker's thresholds. Dim and bright are both positive. Scatter is only low or high."""

    positive_from: float
    dim_to: float
    bright_from: float
    guessed: bool = False  # True if no valley separates negative from positive
    dim_guessed: bool = False  # True if no valley separates dim from bright

    def word(self, value: float) -> str:
        """Return the level that a value is in."""
        if value < self.positive_from:
            return "-"
        return "dim" if value < self.dim_to else "+" if value < self.bright_from else "bright"

    def is_guess(self, level: str) -> bool:
        """Tell whether a threshold that bounds this level lies in no valley."""
        return self.guessed or (self.dim_guessed and level not in ("+", "-"))

    def bounds(self, level: str, marker: str) -> Bounds:
        """Return the comparisons that select the events at a level."""
        positive = (">=", self.positive_from)
        if marker in SCATTER:
            return (positive if level in ("+", "bright") else ("<", self.positive_from),)
        if level == "dim" and self.dim_to <= self.positive_from:
            raise InputError(
                f"{marker} has no dim range, because its threshold for positive is not below the "
                f"upper limit of dim; set a higher {marker}dim with `thresholds`"
            )
        return {
            "+": (positive,),
            "-": (("<", self.positive_from),),
            "dim": (positive, ("<", self.dim_to)),
            "low": (("<", max(self.dim_to, self.positive_from)),),
            "bright": ((">=", max(self.bright_from, self.positive_from)),),
        }[level]


LEVELS = "positive_from", "dim_to", "bright_from"


def levels_of(marker: str, values: NDArray, transformed_top: float | None) -> Levels:
    """Find a marker's thresholds from its values.

    The values are on the common scale or, if they came transformed, run up to `transformed_top`.
    """
    if marker in SCATTER:
        cut = _between_small_and_large(values)
        return Levels(cut, cut, cut)
    top = transformed_top or 1
    values = values / top
    dip = SHALLOW_DIP if transformed_top and marker == "CD45" else DIP
    peaks, valleys = peaks_of(values, evenly=True, dip=dip)
    if transformed_top and len(valleys) and peaks[0] < PILE_BELOW and valleys[0] < PILE_VALLEY:
        peaks, valleys = peaks[1:], valleys[1:]
    n_negative = _count_negative_peaks(peaks, is_transformed=bool(transformed_top))
    guessed = not 0 < n_negative < len(peaks) or valleys[n_negative - 1] > HIGHEST_VALLEY
    if not guessed:
        start = max(valleys[n_negative - 1], LOWEST_VALLEY)
    elif n_negative:  # Positive cells, if there are any, are a tail of the negative peak.
        last = peaks[n_negative - 1]
        upper_edge = last + PEAK_EDGE * _peak_sd(values, last, -1, valleys)
        start = np.clip(upper_edge, LOWEST_GUESS, HIGHEST_GUESS)
    else:
        lower_edge = peaks[0] - PEAK_EDGE * _peak_sd(values, peaks[0], 1, valleys)
        start = np.clip(lower_edge, LOWEST_GUESS, POSITIVE_FROM)
    higher = valleys[valleys > start]
    dim_guessed = not len(higher) or bool(guessed and n_negative)
    if marker == "CD45":  # Bright means like lymphocytes. Blasts are dim down to the unstained.
        brightest = np.percentile(values, BRIGHTEST_CD45)
        near = higher[higher > brightest - 2 * DIM_SPAN]
        start, guessed, dim_guessed = min(start, LOWEST_GUESS), False, not len(near)
        cut = near[-1] if len(near) else brightest - DIM_SPAN
        dim_to = bright_from = max(cut, start + NARROWEST_DIM)
    elif guessed and n_negative:
        dim_to, bright_from = start + DIM_SPAN, max([start + 2 * DIM_SPAN, *higher[-1:]])
    elif len(higher):
        dim_to, bright_from = higher[0], higher[-1]
    else:  # There is one positive peak.
        sd = _peak_sd(values, peaks[-1], 1, valleys)
        dim_to = max(peaks[-1] - 2 * sd, (start + peaks[-1]) / 2, start + NARROWEST_DIM)
        bright_from = max(peaks[-1] + sd, dim_to)
    return Levels(
        positive_from=float(start * top),
        dim_to=float(dim_to * top),
        bright_from=float(bright_from * top),
        guessed=bool(guessed),
        dim_guessed=dim_guessed,
    )


def _count_negative_peaks(peaks: NDArray, *, is_transformed: bool) -> int:
    any_below, first_below = NEGATIVE_BELOW, FIRST_NEGATIVE_BELOW
    if is_transformed:
        any_below, first_below = TRANSFORMED_NEGATIVE_BELOW, TRANSFORMED_FIRST_NEGATIVE_BELOW
        if len(peaks) > 1:
            first_below = TRANSFORMED_FIRST_OF_SEVERAL_BELOW
    return int(max(peaks[0] < first_below, (peaks < any_below).sum()))


def _between_small_and_large(values: NDArray) -> float:
    """Return the first valley that neither follows the debris nor precedes saturated events."""
    valleys = peaks_of(values, evenly=True)[1]
    lowest = np.percentile(values, DEBRIS_BELOW)
    usable = valleys[(valleys > lowest) & (valleys < SATURATED_FROM * np.percentile(values, 99.5))]
    return float(usable[0] if len(usable) else np.percentile(values, HIGH_SCATTER_FROM))


def _peak_sd(values: NDArray, peak: float, side: int, valleys: NDArray) -> float:
    """Estimate a peak's SD from its lower (-1) or upper (1) side, as far as the next valley."""
    distances, ends = side * (values - peak), side * (valleys - peak)
    flank = distances[(distances >= 0) & (distances < ends[ends > 0].min(initial=np.inf))]
    return float(np.median(flank) / QUARTILE_IN_SDS) if len(flank) else 0
