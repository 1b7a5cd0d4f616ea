"""The common scale: 0 to 1 from no signal to the top of the instrument's range.

`schema/views.sql` gives SQL the same functions.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from cytoarchive.methods.cytometry.detectors import Kind

# A sample's transform. `none` is for values that came transformed.
Transform = Literal["arcsinh", "logicle", "mass", "none"]

# The scale is arcsinh(value / cofactor), and the cofactor is the top of the instrument's range
# divided by this. That gives the customary cofactor of 150 on an 18-bit instrument.
TOP_TO_COFACTOR_RATIO = 1750
MASS_TOP = 5 * TOP_TO_COFACTOR_RATIO  # ion counts have no range; their customary cofactor is 5
LOGICLE = {"w": 0.5, "m": 4.5, "a": 0}  # the customary parameters
USUAL_RANGES = (2**18, 2**20, 2**22, 2**24, 2**32)
RANGE_OVERSHOOT = 1.25  # Compensation can lift values this far above the instrument's range.
# For values that came transformed: the usual tops of their scales, and the size up to which values
# are given each. 1 and 6 stand for logicle, and for arcsinh or decades; the others are channels.
TRANSFORMED_TOPS = {
    0.1: 0.11,
    0.25: 0.45,
    1: 2,
    6: 8.5,
    16: 32,
    100: 128,
    256: 300,
    1024: 1300,
    4096: 4800,
    10_000: 12_000,
    32_768: 40_000,
    65_536: 80_000,
    262_144: np.inf,
}
LINEAR = "linear"  # the scale of `events` for every raw sample of a flow cytometer
SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
ZOOM_BELOW = 0.25  # of the range; a linear axis whose values stay below it shows only that part
AXIS_MARGIN = 0.03  # of an axis's length, at each end
LEAST_TICK_GAP = 0.09  # of the scale, so that labels do not overlap


@dataclass(frozen=True)
class Scale:
    """The function that puts one channel's linear values on the common scale."""

    function: Literal["linear", "arcsinh", "logicle", "none"]
    top: float = 1  # the linear value that becomes 1

    def __call__(self, linear: NDArray) -> NDArray:
        if self.function == "arcsinh":
            stretched = np.arcsinh(linear * np.float32(TOP_TO_COFACTOR_RATIO / self.top))
            return stretched / np.float32(np.arcsinh(TOP_TO_COFACTOR_RATIO))
        if self.function == "logicle":
            from flowutils.transforms import logicle

            scaled, finite = linear.copy(), np.isfinite(linear)
            if finite.any():
                scaled[finite] = logicle(linear[finite].astype(float), None, t=self.top, **LOGICLE)
            return scaled
        return linear / np.float32(self.top)

    def linear(self, scaled: float) -> float:
        """Return the linear value at a point of the scale."""
        if self.function == "logicle":
            from flowutils.transforms import logicle_inverse

            return float(logicle_inverse(np.array([scaled]), None, t=self.top, **LOGICLE)[0])
        return self.top * (share_of_range(scaled) if self.function == "arcsinh" else scaled)

    def limits(self, scaled: NDArray) -> tuple[float, float]:
        """Return the ends of a plot's axis: the instrument's range, or else that of the values."""
        finite = scaled[np.isfinite(scaled)]
        low, high = np.percentile(finite, [0.1, 99.9]).tolist() if len(finite) else (0, 1)
        if self.function != "none":
            low = min(low, 0)
            if self.function != "linear" or high > ZOOM_BELOW:
                high = 1
        margin = AXIS_MARGIN * (high - low) or 1
        return low - margin, high + margin

    def ticks(self, low: float, high: float) -> dict[float, str]:
        """Return an axis's labels by position: decades for a stain, or else round numbers."""
        if self.function in ("linear", "none"):
            unit = 10 ** np.floor(np.log10((high - low) * self.top / 5))
            step = next(n * unit for n in (1, 2, 5, 10) if (high - low) * self.top / n / unit <= 6)
            values = np.arange(np.ceil(low * self.top / step), high * self.top / step) * step
            return {float(v / self.top): _thousands(v + 0.0) for v in values}
        ticks = {float(self(np.zeros(1, np.float32))[0]): "0"}
        for sign, prefix in ((1, ""), (-1, "−")):
            for power in range(11):
                at = float(self(np.array([sign * 10.0**power], np.float32))[0])
                if low < at < high and min(abs(at - other) for other in ticks) > LEAST_TICK_GAP:
                    ticks[at] = f"{prefix}10{str(power).translate(SUPERSCRIPTS)}"
        return ticks


def _thousands(value: float) -> str:
    size, letter = (1e6, "M") if abs(value) >= 1e6 else (1e3, "K") if abs(value) >= 1e4 else (1, "")
    return f"{value / size:.6g}{letter}"


def scale_for(kind: Kind, top: float, transform: Transform) -> Scale:
    if transform == "none" or kind in ("time", "bookkeeping"):
        return Scale("none")
    if kind == "mass" or transform == "mass":
        return Scale("arcsinh", MASS_TOP)
    return Scale("linear" if kind == "scatter" else transform, top)


def share_of_range(scaled: float) -> float:
    """Return the linear value at a point of the arcsinh scale, as a share of the range."""
    return float(np.sinh(scaled * np.arcsinh(TOP_TO_COFACTOR_RATIO)) / TOP_TO_COFACTOR_RATIO)


def is_instrument_range(top: float) -> bool:
    """Return whether `top` is a power of two or a round number, as an instrument's range is.

    Programs that save events often state the largest value instead.
    """
    binary = abs(top - 2 ** round(np.log2(top))) <= 1
    return binary or float(f"{top:.2g}") in (top, top + 1)


def assumed_range(highest: float) -> float:
    """Return the least usual range that holds values up to `highest`."""
    holding = (top for top in USUAL_RANGES if highest <= RANGE_OVERSHOOT * top)
    return next(holding, USUAL_RANGES[-1])


def bulk_maximum(values: NDArray) -> float:
    """Return the size that all but a thousandth of the finite values stay under."""
    sizes = np.abs(values[np.isfinite(values)])
    rank = int(0.999 * len(sizes))
    return float(np.partition(sizes, rank)[rank]) if len(sizes) else 0


def size_of(stains: NDArray) -> float:
    """Return how far the brightest channel reaches: its 99th percentile, to two digits."""
    finite = [values[np.isfinite(values)] for values in stains]
    size = max((np.percentile(np.abs(values), 99) for values in finite if len(values)), default=0)
    return float(f"{size:.2g}")


def transformed_top(size: float) -> float:
    """Return the likely top of the scale of transformed values, from their `size_of`."""
    return next(top for top, most in TRANSFORMED_TOPS.items() if size <= most)


def scale_name(transform: str, top: float | None) -> str:
    """Name a sample's scale, such as `arcsinh` or `0-4096`. Only samples on one are compared."""
    return f"0-{top:.10g}" if transform == "none" and top else transform


def events_scale(scale: str) -> str:
    """Return the scale that a sample's values have in `events`, where raw ones are linear."""
    return LINEAR if scale in ("arcsinh", "logicle") else scale


def holds_on(made_for: str, scale: str) -> bool:
    """Tell whether numbers that were made for a scale mean the same in a sample on `scale`."""
    if made_for == "none":  # An earlier format did not record which transformed scale.
        return scale == "none" or scale.startswith("0-")
    return made_for in (scale, events_scale(scale))


def describe_scale(scale: str) -> str:
    """Return the words that complete "the values are ..."."""
    if scale.startswith("0-"):
        return f"transformed already (scale {scale})"
    words = {"none": "transformed already", "mass": "raw ion counts"}
    return words.get(scale, f"raw ({scale})")
