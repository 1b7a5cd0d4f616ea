"""Find the events that are in a gate."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from cytoarchive.methods.gates.dimensions import Dimension, Ratio
from cytoarchive.methods.gates.model import (
    Boolean,
    Ellipsoid,
    Polygon,
    Quadrant,
    Rectangle,
    ShapeGate,
    in_order,
)
from cytoarchive.methods.gates.polygons import bin_numbers, bins_inside
from cytoarchive.methods.gates.sample_channels import SampleChannels
from cytoarchive.methods.gates.scales import FixedScale

FAR = 1e30  # stands for an infinite coordinate, which the tests of shapes cannot use


class GateEngine:
    """Applies gates to one chunk of events. Each dimension is compensated and scaled only once.

    `linear` holds uncompensated linear values, as channels by events (see `linearise`).
    """

    def __init__(self, sample: SampleChannels, linear: NDArray) -> None:
        self._sample, self._linear = sample, linear
        self._compensated: dict[bytes, NDArray] = {}
        self._unscaled: dict[Dimension, NDArray] = {}
        self._scaled: dict[Dimension, tuple[NDArray, NDArray]] = {}

    def masks(self, gates: Iterable[ShapeGate]) -> dict[str, NDArray]:
        """Return the mask of each gate of a whole tree, by its id."""
        masks: dict[str, NDArray] = {}
        for gate in in_order(gates):
            masks[gate.id] = self.mask(gate, masks)
        return masks

    def mask(self, gate: ShapeGate, masks: Mapping[str, NDArray]) -> NDArray:
        """Return whether each event is in the gate. `masks` has those of `gate.needs`, by id.

        Raises MissingChannelError if the sample lacks one of the gate's channels.
        """
        parent = np.ones(self._linear.shape[1], bool) if gate.parent is None else masks[gate.parent]
        with np.errstate(all="ignore"):
            match gate.shape:
                case Rectangle():
                    inside = self._in_rectangle(gate.shape)
                case Quadrant():
                    inside = self._in_rectangle(gate.shape.as_rectangle())
                case Polygon(resolution=int(resolution)):
                    inside = self._in_bins(gate.shape, resolution, parent)
                case Polygon():
                    inside = self._in_polygon(gate.shape, parent)
                case Ellipsoid():
                    inside = self._in_ellipsoid(gate.shape, parent)
                case Boolean():
                    inside = _combined(gate.shape, masks)
        return parent & (~inside if gate.outside else inside)

    def coordinates(self, dimension: Dimension, rows: NDArray) -> NDArray:
        """Return where the events with the numbers `rows` lie on a dimension's scale."""
        if dimension not in self._scaled:
            n_events = self._linear.shape[1]
            self._scaled[dimension] = np.empty(n_events), np.zeros(n_events, bool)
        scaled, is_known = self._scaled[dimension]
        new = rows[~is_known[rows]]
        values = self._values(dimension)[new].astype(float)
        if scale := self._sample.scale(dimension):
            values = scale.scaled(values)
        lowest = -FAR if dimension.lowest is None else dimension.lowest
        highest = FAR if dimension.highest is None else dimension.highest
        scaled[new], is_known[new] = np.clip(values, lowest, highest), True
        return scaled[rows]

    def _in_rectangle(self, rectangle: Rectangle) -> NDArray:
        """Compare linear values with the limits, so that no event needs scaling."""
        inside = np.ones(self._linear.shape[1], bool)
        for dimension, minimum, maximum in zip(
            rectangle.dimensions, rectangle.minimums, rectangle.maximums, strict=True
        ):
            low, high = linear_limits(dimension, self._sample.scale(dimension), minimum, maximum)
            values = self._values(dimension)
            inside &= values >= np.float64(low)
            if high < np.inf:
                inside &= values < np.float64(high)
        return inside

    def _in_polygon(self, polygon: Polygon, parent: NDArray) -> NDArray:
        from flowutils.gating import points_in_polygon

        vertices = np.array(polygon.vertices, float)
        margin = 1e-6 * np.abs(vertices).max(axis=0)  # for rounding in the inverse of the scale
        around = Rectangle(
            polygon.dimensions,
            minimums=tuple(vertices.min(axis=0) - margin),
            maximums=tuple(vertices.max(axis=0) + margin),
        )
        inside = parent & self._in_rectangle(around)
        rows = np.flatnonzero(inside)
        if len(rows):
            inside[rows] = points_in_polygon(vertices, self._points(polygon.dimensions, rows))
        return inside

    def _in_bins(self, polygon: Polygon, resolution: int, parent: NDArray) -> NDArray:
        inside, rows = parent.copy(), np.flatnonzero(parent)
        points = self._points(polygon.dimensions, rows)
        x, y = bin_numbers(np.clip(np.nan_to_num(points), 0, 1), resolution).T
        is_number = ~np.isnan(points[:, 0] + points[:, 1])
        inside[rows] = bins_inside(polygon.vertices, resolution)[x, y] & is_number
        return inside

    def _in_ellipsoid(self, ellipsoid: Ellipsoid, parent: NDArray) -> NDArray:
        from flowutils.gating import points_in_ellipsoid

        inside, rows = parent.copy(), np.flatnonzero(parent)
        inside[rows] = points_in_ellipsoid(
            np.array(ellipsoid.covariance),
            np.array(ellipsoid.mean),
            ellipsoid.distance_square,
            self._points(ellipsoid.dimensions, rows),
        )
        return inside

    def _points(self, dimensions: tuple[Dimension, ...], rows: NDArray) -> NDArray:
        return np.column_stack([self.coordinates(dimension, rows) for dimension in dimensions])

    def _values(self, dimension: Dimension) -> NDArray:
        """Return every event's compensated value, before scaling."""
        key = replace(dimension, label="", lowest=None, highest=None)
        if key not in self._unscaled:
            values = [self._channel(name, dimension) for name in dimension.channels]
            if isinstance(ratio := dimension.channel, Ratio):
                numerator = values[0].astype(float) - ratio.numerator_offset
                denominator = values[1].astype(float) - ratio.denominator_offset
                values = [ratio.factor * numerator / denominator]
            self._unscaled[key] = values[0]
        return self._unscaled[key]

    def _channel(self, name: str, dimension: Dimension) -> NDArray:
        weights = self._sample.weights(name, dimension)
        key = weights.tobytes()
        if key not in self._compensated:
            used = np.flatnonzero(weights)
            if len(used) == 1 and weights[used[0]] == 1:
                self._compensated[key] = self._linear[used[0]]
            else:
                total = np.zeros(self._linear.shape[1])
                for position in used:
                    total += weights[position] * self._linear[position]
                # The archive's events have this precision, so a gate and SQL see the same values.
                self._compensated[key] = total.astype(self._linear.dtype)
        return self._compensated[key]


def linear_limits(
    dimension: Dimension, scale: FixedScale | None, minimum: float | None, maximum: float | None
) -> tuple[float, float]:
    """Return the linear values that a range on a scale starts at and ends before."""

    def linear(limit: float) -> float:
        if dimension.lowest is not None and limit <= dimension.lowest:
            return -np.inf
        if dimension.highest is not None and limit > dimension.highest:
            return np.inf
        if scale is None:
            return limit
        # Rounding keeps a limit of exactly 100 from becoming 100.00000000000001.
        return float(f"{scale.linear(np.array([limit], float))[0]:.13g}")

    return (
        -np.inf if minimum is None else linear(minimum),
        np.inf if maximum is None else linear(maximum),
    )


def _combined(boolean: Boolean, masks: Mapping[str, NDArray]) -> NDArray:
    operands = [~masks[o.gate] if o.complement else masks[o.gate] for o in boolean.operands]
    return np.all(operands, axis=0) if boolean.operator == "and" else np.any(operands, axis=0)
