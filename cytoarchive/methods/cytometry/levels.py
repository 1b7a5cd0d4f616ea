"""Negative, dim, positive and bright: one marker's levels, from the peaks of its histogram."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cytoarchive.errors import InputError
from cytoarchive.methods.classif1.features import POSITIVE_FROM
from cytoarchive.methods.cytometry.markers import SCATTER
from cytoarchive.methods.cytometry.peaks import peaks_of

# Shares of the scale. The lowest peak is negative below the first, and any peak below the second.
NEGATIVE_BELOW = 0.25, 0.2
FINAL_NEGATIVE_BELOW = POSITIVE_FROM, 0.2  # other transforms give the unstained cells more room
HIGHEST_VALLEY = 0.6  # one above it lies among the positive cells
NO_VALLEY = 0.2, 0.42  # where positive may start, if no valley says so
DIM_SPAN = 0.15  # about half a decade
Bounds = tuple[tuple[str, float], ...]  # each a sign of comparison and a value


@dataclass(frozen=True)
class Levels:
    """Dim and bright are both positive. Scatter is only low or high."""

    positive_from: float
    dim_to: float
    bright_from: float
    guessed: bool = False  # no valley tells negative from positive

    def word(self, value: float) -> str:
        if value < self.positive_from:
            return "-"
        return "dim" if value < self.dim_to else "+" if value < self.bright_from else "bright"

    def bounds(self, level: str, marker: str) -> Bounds:
        positive = (">=", self.positive_from)
        if marker in SCATTER:
            return (positive if level in ("+", "bright") else ("<", self.positive_from),)
        if level == "dim" and self.dim_to <= self.positive_from:
            raise InputError(
                f"{marker} has no dim range with these thresholds; set {marker}dim too"
            )
        return {
            "+": (positive,),
            "-": (("<", self.positive_from),),
            "dim": (positive, ("<", self.dim_to)),
            "low": (("<", max(self.dim_to, self.positive_from)),),
            "bright": ((">=", max(self.bright_from, self.positive_from)),),
        }[level]


LEVELS = "positive_from", "dim_to", "bright_from"


def levels_of(marker: str, values: NDArray, final_top: float | None) -> Levels:
    """From events on the common scale, or on a final one that runs from 0 to `final_top`."""
    if marker in SCATTER:
        cut = _between_small_and_large(values)
        return Levels(cut, cut, cut)
    values = values / (top := final_top or 1)
    peaks, valleys = peaks_of(values, evenly=True)
    first, later = (
        peaks < share for share in (FINAL_NEGATIVE_BELOW if final_top else NEGATIVE_BELOW)
    )
    negative = int(max(first[0], later.sum()))
    guessed = not 0 < negative < len(peaks) or valleys[negative - 1] > HIGHEST_VALLEY
    if not guessed:
        start = max(valleys[negative - 1], NO_VALLEY[0] * 0.75)
    elif negative:  # positive cells, if any, are a tail
        last = peaks[negative - 1]
        start = np.clip(last + 3 * _spread(values, last, -1, valleys), *NO_VALLEY)
    else:
        lower_edge = peaks[0] - 3 * _spread(values, peaks[0], 1, valleys)
        start = np.clip(lower_edge, NO_VALLEY[0], POSITIVE_FROM)
    between = valleys[valleys > start]
    if marker == "CD45":  # bright means like lymphocytes, and blasts are dim down to the unstained
        brightest = np.percentile(values, 98)
        near = between[between > brightest - 2 * DIM_SPAN]
        start, guessed = min(start, NO_VALLEY[0]), False
        dim_to = bright_from = max(near[-1] if len(near) else brightest - DIM_SPAN, start + 0.02)
    elif guessed and negative:
        dim_to, bright_from = start + DIM_SPAN, max([start + 2 * DIM_SPAN, *between[-1:]])
    elif len(between):
        dim_to, bright_from = between[0], between[-1]
    else:
        spread = _spread(values, peaks[-1], 1, valleys)
        dim_to = max(peaks[-1] - 2 * spread, (start + peaks[-1]) / 2, start + 0.02)
        bright_from = max(peaks[-1] + spread, dim_to)
    return Levels(float(start * top), float(dim_to * top), float(bright_from * top), bool(guessed))


def _between_small_and_large(values: NDArray) -> float:
    """The first valley that is neither behind the debris nor before a pile at the top."""
    valleys = peaks_of(values, evenly=True)[1]
    inside = (valleys > np.percentile(values, 30)) & (valleys < 0.7 * np.percentile(values, 99.5))
    return float(valleys[inside][0] if inside.any() else np.percentile(values, 70))


def _spread(values: NDArray, peak: float, side: int, valleys: NDArray) -> float:
    """A peak's SD, from its flank on one side as far as the next valley."""
    away, ends = side * (values - peak), side * (valleys - peak)
    flank = away[(away >= 0) & (away < ends[ends > 0].min(initial=np.inf))]
    return float(np.median(flank) / 0.6745) if len(flank) else 0
