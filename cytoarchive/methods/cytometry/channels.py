"""A channel as its file describes it, and the conversion of its stored values to linear ones."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cytoarchive.methods.cytometry.detectors import Detector, as_stated, parse_detector


@dataclass(frozen=True)
class Channel:
    name: str  # $PnN
    label: str = ""  # $PnS
    range: float | None = None  # $PnR: the top of the stored values
    decades: float = 0  # $PnE: 0 for a linear amplifier
    at_zero: float = 1  # $PnE: the linear value of a stored 0
    gain: float = 1  # $PnG; for time, the ticks in a second
    voltage: float | None = None
    stated_type: str = ""  # $PnTYPE, such as `Side Scatter`
    stated_feature: str = ""  # $PnFEATURE, such as `Area`

    @cached_property
    def detector(self) -> Detector:
        detector = parse_detector(self.name)
        if self.stated_type or self.stated_feature:
            return as_stated(detector, self.stated_type, self.stated_feature)
        return detector

    @property
    def log(self) -> bool:
        return self.decades > 0 or self.detector.log

    @property
    def top(self) -> float | None:
        """Return the top of the range, as a linear value."""
        if self.decades:
            return self.at_zero * 10**self.decades
        return self.range and self.range / self.gain


def linearise(stored: NDArray, channels: list[Channel]) -> NDArray:
    """Return linear values by the FCS standard, as a new array of channels by events.

    A log channel is f₂ × 10^(f₁ x / range), with no gain; a linear one is x / gain.
    """
    linear = stored.astype(np.float32)
    for row, channel in zip(linear, channels, strict=True):
        if channel.decades and channel.range:
            row[:] = channel.at_zero * 10 ** (
                row.astype(np.float64) * channel.decades / channel.range
            )
        elif channel.gain != 1:
            row[:] = row.astype(np.float64) / channel.gain
    return linear
