"""Write a tree of gates as Gating-ML 2.0.

Where the standard cannot state a gate, or other programs ignore the way that it does, the gate is
written as a plainer one that selects the same events.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np
from numpy.typing import NDArray

from cytoarchive.errors import InputError
from cytoarchive.formats.gate_trees import SkippedGate
from cytoarchive.formats.gating_ml import SCALE_ELEMENTS
from cytoarchive.methods.gates import outlines
from cytoarchive.methods.gates.dimensions import Dimension, Ratio, SpectrumMatrix
from cytoarchive.methods.gates.engine import FAR, linear_limits
from cytoarchive.methods.gates.model import (
    Boolean,
    Ellipsoid,
    Operand,
    Polygon,
    Quadrant,
    Rectangle,
    ShapeGate,
    in_order,
)
from cytoarchive.methods.gates.polygons import bins_inside
from cytoarchive.methods.gates.sample_channels import SampleChannels
from cytoarchive.methods.gates.scales import BiexScale, FixedScale, LogScale

NAMESPACES = {
    "xmlns:gating": "http://www.isac-net.org/std/Gating-ML/v2.0/gating",
    "xmlns:transforms": "http://www.isac-net.org/std/Gating-ML/v2.0/transformations",
    "xmlns:data-type": "http://www.isac-net.org/std/Gating-ML/v2.0/datatypes",
}
BEYOND_AXIS = 1e9  # A coordinate this large lies beyond every event, on a scale or not.
NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class WrittenGates:
    """A Gating-ML document, the id that each gate has in it, and the gates that are left out."""

    xml: bytes
    ids: dict[str, str]
    skipped: tuple[SkippedGate, ...]


def write_gating_ml(gates: Iterable[ShapeGate], sample: SampleChannels) -> WrittenGates:
    """Write gates for the FCS file of `sample`, which gives the detectors, ranges and matrix.

    A gate is left out if it needs a channel that the sample lacks, or a gate that is not written.
    """
    writer, skipped = _Writer(sample), []
    for gate in in_order(gates):
        try:
            writer.add(gate)
        except InputError as error:
            skipped.append(SkippedGate(gate.name, str(error)))
    return WrittenGates(xml=writer.document(), ids=writer.ids, skipped=tuple(skipped))


@dataclass(frozen=True)
class _Axis:
    """A gate's dimension in the sample. `unit` is the gate's linear value for a linear 1 in FCS."""

    dimension: Dimension
    scale: FixedScale | None
    unit: float

    @property
    def is_bounded(self) -> bool:
        return self.dimension.lowest is not None or self.dimension.highest is not None

    @property
    def keeps_scale(self) -> bool:
        """Other programs leave out the values that have no logarithm, which a bound takes in."""
        is_bounded_log = isinstance(self.scale, LogScale) and self.is_bounded
        return self.unit == 1 and not is_bounded_log and not isinstance(self.scale, BiexScale)

    def written(self, scaled: NDArray) -> NDArray:
        """Return coordinates as they are written: on the scale, or else as linear values."""
        if self.keeps_scale:
            return scaled
        is_beyond = np.abs(scaled) >= BEYOND_AXIS
        linear = self.scale.linear(np.where(is_beyond, 0, scaled)) if self.scale else scaled
        return np.where(is_beyond, scaled * BEYOND_AXIS, np.clip(linear / self.unit, -FAR, FAR))


class _Writer:
    def __init__(self, sample: SampleChannels) -> None:
        self.ids: dict[str, str] = {}
        self._sample = sample
        self._taken = {"FCS", "uncompensated"}
        self._definitions: dict[FixedScale | Ratio | SpectrumMatrix, Element] = {}
        self._gates: list[Element] = []

    def document(self) -> bytes:
        root = Element("gating:Gating-ML", NAMESPACES)
        root.extend([*self._definitions.values(), *self._gates])
        indent(root)
        return tostring(root, encoding="UTF-8", xml_declaration=True) + b"\n"

    def add(self, gate: ShapeGate) -> None:
        if absent := [needed for needed in gate.needs if needed not in self.ids]:
            raise InputError(f"it needs '{absent[0]}', which Gating-ML cannot hold")
        self._sample.check(gate)
        element = self._shape(gate.with_ids(self.ids))
        if gate.outside:
            shape_id = self._append(element, gate, suffix=" shape")
            element = _boolean(Boolean("and", (Operand(shape_id, complement=True),)))
        self.ids[gate.id] = self._append(element, gate)

    def _append(self, element: Element, gate: ShapeGate, suffix: str = "") -> str:
        element.set("gating:id", new_id := self._new_id(gate.id + suffix))
        if gate.parent is not None:
            element.set("gating:parent_id", self.ids[gate.parent])
        element.insert(0, info := Element("data-type:custom_info"))
        name = SubElement(SubElement(info, "cytoarchive"), "name")
        name.text = NOT_IN_XML.sub(" ", gate.name + suffix)
        self._gates.append(element)
        return new_id

    def _new_id(self, name: str) -> str:
        """An id starts with a letter, and has no spaces and few signs."""
        stem = re.sub(r"[^A-Za-z0-9._-]+", "_", name.replace("+", "pos"))
        stem = stem if stem[:1].isalpha() else f"gate_{stem}"
        new_id, repeat = stem, 1
        while new_id in self._taken:
            repeat += 1
            new_id = f"{stem}_{repeat}"
        self._taken.add(new_id)
        return new_id

    def _shape(self, gate: ShapeGate) -> Element:
        shape, axes = gate.shape, [self._axis(dimension) for dimension in gate.dimensions]
        match shape:
            case Boolean():
                return _boolean(shape)
            case Quadrant():
                return self._rectangle(shape.as_rectangle(), axes)
            case Rectangle():
                return self._rectangle(shape, axes)
            case Ellipsoid():
                return self._ellipsoid(shape, axes)
            case Polygon(resolution=int(resolution)):
                steps = outlines.outline_of_bins(bins_inside(shape.vertices, resolution))
                steps = steps / resolution
                steps[steps < 0], steps[steps > 1] = -BEYOND_AXIS, BEYOND_AXIS
                return self._polygon(steps, axes)
        return self._polygon(_with_bounds(np.array(shape.vertices, float), axes), axes)

    def _axis(self, dimension: Dimension) -> _Axis:
        scale = self._sample.scale(dimension)
        if dimension.stored_unit is None:
            return _Axis(dimension, scale, unit=1)
        standard = replace(dimension, stored_unit=None)
        units: list[float] = []
        for name in dimension.channels:
            weights = self._sample.weights(name, standard)
            used = weights != 0
            units += (self._sample.weights(name, dimension)[used] / weights[used]).tolist()
        unit = float(f"{units[0]:.12g}")
        if unit <= 0 or not np.allclose(units, 1 if len(dimension.channels) > 1 else unit):
            raise InputError("it combines stored values of channels with different gains")
        return _Axis(dimension, scale, unit)

    def _rectangle(self, rectangle: Rectangle, axes: list[_Axis]) -> Element:
        element = Element("gating:RectangleGate")
        for axis, *limits in zip(axes, rectangle.minimums, rectangle.maximums, strict=True):
            low, high = linear_limits(axis.dimension, axis.scale, *limits)
            # An open log axis holds negative values too, so it is written as linear values.
            keeps_scale = axis.keeps_scale and not (isinstance(axis.scale, LogScale) and low <= 0)
            written = self._dimension(element, axis, keeps_scale)
            needs_limit = isinstance(axis.dimension.channel, Ratio) or (-low == high == np.inf)
            for name, limit, linear, no_limit in zip(
                ("min", "max"), limits, (low, high), (-np.inf, np.inf), strict=True
            ):
                if linear != no_limit or needs_limit:
                    value = linear / axis.unit
                    if keeps_scale and limit is not None and np.isfinite(linear):
                        value = limit
                    written.set(f"gating:{name}", _text(np.clip(value, -FAR, FAR)))
        return element

    def _polygon(self, vertices: NDArray, axes: list[_Axis]) -> Element:
        element = Element("gating:PolygonGate")
        if rescaled := [i for i, axis in enumerate(axes) if axis.scale and not axis.keeps_scale]:
            vertices = outlines.subdivided(vertices, rescaled)
        for axis in axes:
            self._dimension(element, axis, axis.keeps_scale)
        columns = [axis.written(column) for axis, column in zip(axes, vertices.T, strict=True)]
        for vertex in zip(*columns, strict=True):
            _values(SubElement(element, "gating:vertex"), "gating:coordinate", vertex)
        return element

    def _ellipsoid(self, ellipsoid: Ellipsoid, axes: list[_Axis]) -> Element:
        radii = np.sqrt(np.abs(np.diag(ellipsoid.covariance) * ellipsoid.distance_square))
        reaches_bound = any(
            bound is not None and (bound - center) * side <= radius
            for axis, center, radius in zip(axes, ellipsoid.mean, radii, strict=True)
            for bound, side in ((axis.dimension.lowest, -1), (axis.dimension.highest, 1))
        )
        if reaches_bound or not all(axis.keeps_scale for axis in axes):
            if len(axes) != 2:
                raise InputError("Gating-ML cannot hold an ellipsoid on these scales")
            return self._polygon(_with_bounds(outlines.ellipse_outline(ellipsoid), axes), axes)
        element = Element("gating:EllipsoidGate")
        for axis in axes:
            self._dimension(element, axis, keeps_scale=True)
        _values(SubElement(element, "gating:mean"), "gating:coordinate", ellipsoid.mean)
        covariance = SubElement(element, "gating:covarianceMatrix")
        for row in ellipsoid.covariance:
            _values(SubElement(covariance, "gating:row"), "gating:entry", row)
        _values(element, "gating:distanceSquare", [ellipsoid.distance_square])
        return element

    def _dimension(self, gate: Element, axis: _Axis, keeps_scale: bool) -> Element:
        element = SubElement(gate, "gating:dimension")
        reference, channel = self._compensated_channel(axis.dimension)
        element.set("gating:compensation-ref", reference)
        if keeps_scale and axis.scale:
            element.set("gating:transformation-ref", self._reference(axis.scale))
        if isinstance(channel, Ratio):
            derived = SubElement(element, "data-type:new-dimension")
            derived.set("data-type:transformation-ref", self._reference(channel))
        else:
            _channels(element, [channel])
        return element

    def _compensated_channel(self, dimension: Dimension) -> tuple[str, str | Ratio]:
        """Return `compensation-ref`, and the channel as the FCS file or the matrix names it."""
        matrix = self._matrix(dimension)
        stated = dimension.compensation
        dyes = stated.dyes if isinstance(stated, SpectrumMatrix) else ()

        def in_file(name: str) -> str:
            if name in dyes:
                return name
            return self._sample.channels[self._sample.position(name, dimension)].name

        named = dimension.with_channels(in_file)
        if matrix is None or not any(name in matrix.dyes for name in named.channels):
            return "FCS" if self._uses_file_matrix(dimension) else "uncompensated", named.channel
        # The standard does not allow a dye to have a detector's name.
        renamed = {dye: f"Comp-{dye}" if dye in matrix.detectors else dye for dye in matrix.dyes}
        reference = self._reference(replace(matrix, dyes=tuple(renamed.values())))
        return reference, named.with_channels(lambda name: renamed.get(name, name)).channel

    def _uses_file_matrix(self, dimension: Dimension) -> bool:
        current = self._sample.compensation
        if dimension.compensation != "sample" or current.state not in ("from file", "identity"):
            return False
        positions = (self._sample.position(name, dimension) for name in dimension.channels)
        return current.state == "identity" or any(at in current.positions for at in positions)

    def _matrix(self, dimension: Dimension) -> SpectrumMatrix | None:
        """Return the dimension's matrix, unless it has none or the FCS file holds it."""
        stated, current = dimension.compensation, self._sample.compensation
        if isinstance(stated, SpectrumMatrix):
            return self._sample.as_applied(stated)
        if stated == "none" or current.state != "supplied" or current.spillover is None:
            return None
        names = tuple(self._sample.channels[position].name for position in current.positions)
        return SpectrumMatrix(names, names, tuple(map(tuple, current.spillover.tolist())))

    def _reference(self, definition: FixedScale | Ratio | SpectrumMatrix) -> str:
        if definition not in self._definitions:
            element = self._definitions[definition] = _definition(definition)
            element.set("transforms:id", self._new_id(element.tag.removeprefix("transforms:")))
        return self._definitions[definition].attrib["transforms:id"]


def _with_bounds(vertices: NDArray, axes: list[_Axis]) -> NDArray:
    """Extend a polygon over the events that count as lying on the ends of its axes."""
    for i, axis in enumerate(axes):
        if axis.dimension.lowest is not None:
            vertices = outlines.extended(vertices, i, axis.dimension.lowest, -BEYOND_AXIS)
        if axis.dimension.highest is not None:
            vertices = outlines.extended(vertices, i, axis.dimension.highest, BEYOND_AXIS)
    return vertices


def _boolean(boolean: Boolean) -> Element:
    element, operands = Element("gating:BooleanGate"), boolean.operands
    operator: str = boolean.operator
    if len(operands) == 1 and operands[0].complement:
        operator, operands = "not", (Operand(operands[0].gate),)
    elif len(operands) == 1:
        operands *= 2  # AND and OR need two.
    operation = SubElement(element, f"gating:{operator}")
    for operand in operands:
        reference = SubElement(operation, "gating:gateReference", {"gating:ref": operand.gate})
        if operand.complement:
            reference.set("gating:use-as-complement", "true")
    return element


def _definition(definition: FixedScale | Ratio | SpectrumMatrix) -> Element:
    if isinstance(definition, SpectrumMatrix):
        element = Element("transforms:spectrumMatrix")
        _channels(SubElement(element, "transforms:fluorochromes"), definition.dyes)
        _channels(SubElement(element, "transforms:detectors"), definition.detectors)
        for row in definition.rows:
            spectrum = SubElement(element, "transforms:spectrum")
            for value in row:
                SubElement(spectrum, "transforms:coefficient", {"transforms:value": _text(value)})
        return element
    if isinstance(definition, Ratio):
        tag, keys = "fratio", {"factor": "A", "numerator_offset": "B", "denominator_offset": "C"}
    else:
        [(tag, keys)] = [
            (tag, keys) for tag, (kind, keys) in SCALE_ELEMENTS.items() if type(definition) is kind
        ]
    element = Element("transforms:transformation")
    function = SubElement(element, f"transforms:{tag}")
    for field, key in keys.items():
        function.set(f"transforms:{key}", _text(getattr(definition, field)))
    if isinstance(definition, Ratio):
        _channels(function, [definition.numerator, definition.denominator])
    return element


def _channels(parent: Element, names: Iterable[str]) -> None:
    for name in names:
        SubElement(parent, "data-type:fcs-dimension", {"data-type:name": NOT_IN_XML.sub(" ", name)})


def _values(parent: Element, tag: str, values: Iterable[float]) -> None:
    for value in values:
        SubElement(parent, tag, {"data-type:value": _text(value)})


def _text(value: float) -> str:
    return repr(float(value))
