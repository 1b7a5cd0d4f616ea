"""An axis of a gate: its channel, its compensation and its scale."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from cytoarchive.errors import InputError
from cytoarchive.methods.cytometry.compensation import MAX_CONDITION
from cytoarchive.methods.gates.scales import CommonScale, GateScale


@dataclass(frozen=True)
class SpectrumMatrix:
    """A matrix that a gate file states. `rows[i][j]` is the share of dye i that detector j sees.

    In a plain spillover matrix, each dye is named after its detector.
    """

    dyes: tuple[str, ...]
    detectors: tuple[str, ...]
    rows: tuple[tuple[float, ...], ...]

    def __post_init__(self) -> None:
        widths = {len(row) for row in self.rows}
        if len(self.rows) != len(self.dyes) or widths != {len(self.detectors)}:
            raise InputError("the matrix needs a row for each dye and a column for each detector")
        if not np.isfinite(self.rows).all():
            raise InputError("the matrix holds something other than numbers")
        if len(self.dyes) > len(self.detectors) or np.linalg.cond(self.rows) > MAX_CONDITION:
            raise InputError("the matrix is singular, so it cannot be inverted")

    @classmethod
    def from_inverse(
        cls, dyes: tuple[str, ...], detectors: tuple[str, ...], rows: tuple[tuple[float, ...], ...]
    ) -> "SpectrumMatrix":
        """Invert a compensation matrix, which has a row for each detector."""
        if len({len(row) for row in rows}) != 1:
            raise InputError("the matrix's rows differ in length")
        inverse = np.array(rows)
        if len(rows) != len(detectors):
            inverse = inverse.T
        return cls(dyes, detectors, tuple(map(tuple, np.linalg.pinv(inverse).tolist())))


@dataclass(frozen=True)
class Ratio:
    """The value `factor * (numerator - numerator_offset) / (denominator - denominator_offset)`."""

    numerator: str
    denominator: str
    factor: float = 1
    numerator_offset: float = 0
    denominator_offset: float = 0

    def __post_init__(self) -> None:
        check_finite(self.factor, self.numerator_offset, self.denominator_offset)


@dataclass(frozen=True)
class Dimension:
    """One axis. A gate's coordinates are on `scale`, or are linear values if there is none.

    channel: a detector (`$PnN`), a dye of the stated matrix, a marker, or a ratio of two of these.
    compensation: `sample` is the matrix that the sample has now, so it follows a correction.
    label: the channel's label (`$PnS`) where the gate was made, if that is known.
    lowest, highest: scaled values beyond these count as lying on them, as at the edge of a plot.
    stored_unit: if given, a value is the stored one times this. `$PnG` and `$TIMESTEP` are then
        not applied, as in FlowJo and FACSDiva.
    """

    channel: str | Ratio
    scale: GateScale | None = None
    compensation: Literal["none", "sample"] | SpectrumMatrix = "sample"
    label: str = ""
    lowest: float | None = None
    highest: float | None = None
    stored_unit: float | None = None

    def __post_init__(self) -> None:
        check_finite(self.lowest, self.highest, self.stored_unit)
        if isinstance(self.channel, Ratio) and isinstance(self.scale, CommonScale):
            raise InputError("a ratio has no common scale; give it another scale, or none")

    @property
    def channels(self) -> tuple[str, ...]:
        if isinstance(self.channel, Ratio):
            return self.channel.numerator, self.channel.denominator
        return (self.channel,)

    def with_channels(self, rename: Callable[[str], str]) -> "Dimension":
        if isinstance(self.channel, Ratio):
            numerator, denominator = map(rename, self.channels)
            ratio = replace(self.channel, numerator=numerator, denominator=denominator)
            return replace(self, channel=ratio)
        return replace(self, channel=rename(self.channel))


def check_finite(*numbers: float | None) -> None:
    if not all(number is None or math.isfinite(number) for number in numbers):
        raise InputError("a gate's coordinates must be finite numbers")
