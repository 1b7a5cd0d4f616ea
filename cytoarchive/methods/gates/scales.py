"""The scales that gates are drawn on. Each puts the top of its axis at 1.

The first five are those of Gating-ML 2.0 (Spidlen et al., Cytometry A 87:683, 2015), whose
parameters T, M, W and A are called `top`, `decades`, `width` and `negative` here.
"""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from cytoarchive.errors import InputError

LN10 = math.log(10)
MAX_DECADES = 50
BIEX_STEPS = 4096  # FlowJo computes its biexponential at this many steps along the axis.
TABLE_STEPS = 8192  # on each side of zero; the error is then below 1e-7 of the axis
DIVA_TOP = 262_144
DIVA_DECADES = 4.5


@dataclass(frozen=True)
class LinearScale:
    """An axis from `-negative` to `top`."""

    top: float
    negative: float = 0

    def __post_init__(self) -> None:
        _check(self, "linear", self.top + self.negative > 0)

    def scaled(self, linear: NDArray) -> NDArray:
        return (linear + self.negative) / (self.top + self.negative)

    def linear(self, scaled: NDArray) -> NDArray:
        return scaled * (self.top + self.negative) - self.negative


@dataclass(frozen=True)
class LogScale:
    """Values of zero or less lie below every other value."""

    top: float
    decades: float

    def __post_init__(self) -> None:
        _check(self, "log", self.top > 0 and 0 < self.decades < MAX_DECADES)

    def scaled(self, linear: NDArray) -> NDArray:
        with np.errstate(divide="ignore"):
            return np.log10(np.maximum(linear, 0) / self.top) / self.decades + 1

    def linear(self, scaled: NDArray) -> NDArray:
        return self.top * 10 ** ((scaled - 1) * self.decades)


@dataclass(frozen=True)
class ArcsinhScale:
    top: float
    decades: float
    negative: float = 0

    def __post_init__(self) -> None:
        has_length = 0 < self.decades < MAX_DECADES and self.decades + self.negative > 0
        _check(self, "arcsinh", self.top > 0 and has_length)

    @property
    def cofactor(self) -> float:
        return self.top / math.sinh(self.decades * LN10)

    def scaled(self, linear: NDArray) -> NDArray:
        decades = np.arcsinh(linear / self.cofactor) / LN10
        return (decades + self.negative) / (self.decades + self.negative)

    def linear(self, scaled: NDArray) -> NDArray:
        decades = scaled * (self.decades + self.negative) - self.negative
        return self.cofactor * np.sinh(decades * LN10)


@dataclass(frozen=True)
class _FlowutilsScale:
    """The parameters that logicle and hyperlog share."""

    top: float
    decades: float
    width: float
    negative: float = 0

    def _has_valid_parameters(self) -> bool:
        return (
            self.top > 0
            and 0 < self.decades < MAX_DECADES
            and 0 <= self.width <= self.decades / 2
            and -self.width <= self.negative <= self.decades
        )

    def _apply(self, function: Callable[..., NDArray], values: NDArray) -> NDArray:
        result, finite = np.array(values, float), np.isfinite(values)
        if finite.any():
            result[finite] = function(
                result[finite], None, t=self.top, m=self.decades, w=self.width, a=self.negative
            )
        return result

    def _interpolated(self, function: Callable[..., NDArray], linear: NDArray) -> NDArray:
        """Read a table, as the function itself solves an equation for each value."""
        cofactor, end, table, slopes = _table(self, function)
        position = np.arcsinh(linear / cofactor)
        position *= TABLE_STEPS / end
        position += TABLE_STEPS
        is_beyond = ~((position >= 0) & (position < 2 * TABLE_STEPS))
        position[is_beyond] = 0
        steps = position.astype(np.intp)
        scaled = table[steps] + (position - steps) * slopes[steps]
        scaled[is_beyond] = self._apply(function, linear[is_beyond])
        return scaled


@dataclass(frozen=True)
class LogicleScale(_FlowutilsScale):
    def __post_init__(self) -> None:
        _check(self, "logicle", self._has_valid_parameters())

    def scaled(self, linear: NDArray) -> NDArray:
        from flowutils.transforms import logicle

        return self._interpolated(logicle, linear)

    def linear(self, scaled: NDArray) -> NDArray:
        from flowutils.transforms import logicle_inverse

        return self._apply(logicle_inverse, scaled)


@dataclass(frozen=True)
class HyperlogScale(_FlowutilsScale):
    def __post_init__(self) -> None:
        _check(self, "hyperlog", self._has_valid_parameters() and self.width > 0)

    def scaled(self, linear: NDArray) -> NDArray:
        from flowutils.transforms import hyperlog

        return self._interpolated(hyperlog, linear)

    def linear(self, scaled: NDArray) -> NDArray:
        from flowutils.transforms import hyperlog_inverse

        return self._apply(hyperlog_inverse, scaled)


@dataclass(frozen=True)
class BiexScale:
    """FlowJo's biexponential. `width_basis` is negative, as FlowJo shows it."""

    top: float
    decades: float
    width_basis: float
    negative: float = 0

    def __post_init__(self) -> None:
        is_valid = self.top > 0 and self.width_basis <= -1 and 0 <= self.negative < MAX_DECADES
        has_length = is_valid and math.log10(-self.width_basis) / 2 < self.decades < MAX_DECADES
        _check(self, "biexponential", has_length)

    def scaled(self, linear: NDArray) -> NDArray:
        positions, values = _biex_table(self)
        return np.interp(linear, values, positions)

    def linear(self, scaled: NDArray) -> NDArray:
        positions, values = _biex_table(self)
        return np.interp(scaled, positions, values)


@dataclass(frozen=True)
class CommonScale:
    """The scale of the archive's plots, which each sample sets for each of its channels."""


FixedScale = LinearScale | LogScale | ArcsinhScale | LogicleScale | HyperlogScale | BiexScale
GateScale = FixedScale | CommonScale


def diva_biexponential(below_zero: float) -> LogicleScale:
    """Return FACSDiva's biexponential, which is a logicle with a width set by its scale value.

    The width is that of Parks et al., Cytometry A 69:541 (2006), equation 5.
    """
    width = (DIVA_DECADES - math.log10(DIVA_TOP / abs(below_zero))) / 2 if below_zero else 0
    return LogicleScale(top=DIVA_TOP, decades=DIVA_DECADES, width=max(width, 0))


def _check(scale: FixedScale, name: str, is_valid: bool) -> None:
    parameters = asdict(scale)
    if not is_valid or not all(map(math.isfinite, parameters.values())):
        given = ", ".join(f"{parameter}={value:g}" for parameter, value in parameters.items())
        raise InputError(
            f"the parameters of the {name} scale are not valid ({given}); correct the axis's "
            "scale where the gate was drawn"
        )


@lru_cache(maxsize=64)
def _table(
    scale: _FlowutilsScale, function: Callable[..., NDArray]
) -> tuple[float, float, NDArray, NDArray]:
    """Compute a scale at even steps of arcsinh(value / cofactor), on which it is nearly straight.

    Returns the cofactor, the arcsinh at the table's end, the table, and its slopes.
    """
    cofactor = scale.top / 10 ** (scale.decades - scale.width)
    end = math.asinh(4 * scale.top / cofactor)
    table = scale._apply(function, cofactor * np.sinh(np.linspace(-end, end, 2 * TABLE_STEPS + 1)))
    return cofactor, end, table, np.diff(table)


@lru_cache(maxsize=64)
def _biex_table(scale: BiexScale) -> tuple[NDArray, NDArray]:
    """Return positions on the axis and their linear values, to well beyond both ends of the axis.

    The curve is a rising exponential less a falling one, mirrored at zero. FlowJo moves zero to a
    whole step, and stretches the decades to match.
    """
    half_width = math.log10(-scale.width_basis) / 2
    below, decades = scale.negative + half_width, scale.decades - half_width
    zero = min(int(BIEX_STEPS * below / (below + decades)), BIEX_STEPS // 2)
    if zero:
        decades = below * BIEX_STEPS / zero
    width = half_width / decades
    rise = LN10 * decades
    fall = _falling_rate(rise, width)
    steps = np.arange(zero, 2 * BIEX_STEPS + 1)
    along = steps / (BIEX_STEPS + 1)
    weight = (rise + fall) * (width + below / decades)
    curve = np.exp(rise * (along - 1)) - np.exp(weight - fall * along - rise)
    positive = scale.top * (curve - curve[0])
    positions = np.r_[2 * zero - steps[:0:-1], steps] / BIEX_STEPS
    return positions, np.r_[-positive[:0:-1], positive]


def _falling_rate(rise: float, width: float) -> float:
    """Solve the logicle condition, 2 ln(fall / rise) + width (rise + fall) = 0, by bisection."""
    low, high = 0.0, rise
    for _ in range(100):
        fall = (low + high) / 2
        if 2 * math.log(fall / rise) + width * (rise + fall) < 0:
            low = fall
        else:
            high = fall
    return high
