"""Read Gating-ML 2.0 (Spidlen et al., Cytometry A 87:683, 2015).

The file need not be valid against the schema. Elements that are not gates are ignored.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from xml.etree.ElementTree import Element

import numpy as np

from cytoarchive.errors import InputError
from cytoarchive.formats import cytobank
from cytoarchive.formats.gate_trees import GateCollector, GatedSample, GateTree
from cytoarchive.formats.gate_xml import as_number, attribute, child, is_true, limit
from cytoarchive.methods.cytometry.detectors import parse_detector
from cytoarchive.methods.gates.dimensions import Dimension, Ratio, SpectrumMatrix
from cytoarchive.methods.gates.model import (
    Boolean,
    Ellipsoid,
    Operand,
    Polygon,
    Quadrant,
    Rectangle,
    Shape,
)
from cytoarchive.methods.gates.scales import (
    ArcsinhScale,
    FixedScale,
    HyperlogScale,
    LinearScale,
    LogicleScale,
    LogScale,
)

# Each scale's element, and the attribute for each of its fields.
SCALE_ELEMENTS: dict[str, tuple[type[FixedScale], dict[str, str]]] = {
    "flin": (LinearScale, {"top": "T", "negative": "A"}),
    "flog": (LogScale, {"top": "T", "decades": "M"}),
    "fasinh": (ArcsinhScale, {"top": "T", "decades": "M", "negative": "A"}),
    "logicle": (LogicleScale, {"top": "T", "width": "W", "decades": "M", "negative": "A"}),
    "hyperlog": (HyperlogScale, {"top": "T", "width": "W", "decades": "M", "negative": "A"}),
}


def read_gating_ml(root: Element) -> list[GateTree]:
    """Return a tree for each file that Cytobank adjusted gates for, then the tree for all."""
    document = _Document(root)
    elements = [e for e in root if e.tag.endswith("Gate") or e.find("dimension") is not None]
    trees = []
    for file_name, for_file, adjusted in cytobank.gates_by_file(elements):
        collector = document.collect(for_file)
        adjusted = cytobank.make_populations(collector, for_file, adjusted)
        sample = GatedSample(file_names=(file_name,)) if file_name else None
        shared = collector.gates.keys() - adjusted if sample else ()
        trees.append(collector.tree(sample, shared=shared, adjusted=adjusted))
    return trees


def read_scale(element: Element) -> FixedScale:
    if element.tag not in SCALE_ELEMENTS:
        raise InputError(
            f"the scale `{element.tag}` is not supported; draw the gate on a linear, log, arcsinh "
            "or logicle scale"
        )
    scale, attributes = SCALE_ELEMENTS[element.tag]
    defaults = {"A": 0}
    return scale(
        **{name: attribute(element, key, defaults.get(key)) for name, key in attributes.items()}
    )


def coordinates(elements: Iterable[Element]) -> tuple[tuple[float, ...], ...]:
    """Return the values of each vertex, or of each row of a matrix."""
    return tuple(
        tuple(attribute(value, "value") for value in element if value.tag != "custom_info")
        for element in elements
    )


def is_outside(gate: Element) -> bool:
    """FlowJo marks a gate that selects the events outside its shape, also in its Gating-ML."""
    return not is_true(gate.get("eventsInside", "1"))


class _Document:
    def __init__(self, root: Element) -> None:
        self._transformations = {e.get("id"): e for e in root.iter("transformation")}
        self._matrix_elements = {e.get("id"): e for e in root.iter("spectrumMatrix")}
        self._matrices: dict[str, SpectrumMatrix] = {}

    def collect(self, elements: list[Element]) -> GateCollector:
        collector = GateCollector()
        for number, element in enumerate(elements, 1):
            parent = element.get("parent_id") or None
            shapes: dict[Element, Callable[[], Shape]]
            if element.tag == "QuadrantGate":
                shapes = {q: partial(self._quadrant, element, q) for q in element.iter("Quadrant")}
            else:
                shapes = {element: partial(self._shape, element)}
            for part, read_shape in shapes.items():
                key = part.get("id") or f"gate {number}"
                name = _stated_name(part) or (_stated_name(element) and cytobank.name_in_id(key))
                collector.add(key, name or key, read_shape, parent=parent, outside=is_outside(part))
        return collector

    def _shape(self, gate: Element) -> Shape:
        axes = gate.findall("dimension")
        dimensions = cytobank.within_plot(gate, tuple(map(self._dimension, axes)))
        match gate.tag:
            case "RectangleGate":
                return Rectangle(
                    dimensions,
                    minimums=tuple(limit(axis, "min") for axis in axes),
                    maximums=tuple(limit(axis, "max") for axis in axes),
                )
            case "PolygonGate":
                return Polygon(dimensions, coordinates(gate.findall("vertex")))
            case "EllipsoidGate" if gate.find("foci") is not None:
                raise InputError("FlowJo exports an ellipse without its axes; import the workspace")
            case "EllipsoidGate":
                return Ellipsoid(
                    dimensions,
                    mean=coordinates([child(gate, "mean")])[0],
                    covariance=coordinates(gate.findall("covarianceMatrix/row")),
                    distance_square=attribute(child(gate, "distanceSquare"), "value"),
                )
            case "BooleanGate":
                return _boolean(gate)
        raise InputError(
            f"a {gate.tag} is not supported; draw the gate as a polygon or a rectangle"
        )

    def _quadrant(self, gate: Element, quadrant: Element) -> Quadrant:
        by_id = {divider.get("id"): divider for divider in gate.findall("divider")}
        positions = quadrant.findall("position")
        if not all(position.get("divider_ref") in by_id for position in positions):
            raise InputError(
                "one of the quadrant's dividers is not in the file; export the gates again"
            )
        dividers = [by_id[position.get("divider_ref")] for position in positions]
        return Quadrant(
            dimensions=tuple(map(self._dimension, dividers)),
            dividers=tuple(
                tuple(as_number(value.text, "value") for value in divider.findall("value"))
                for divider in dividers
            ),
            location=tuple(attribute(position, "location") for position in positions),
        )

    def _dimension(self, axis: Element) -> Dimension:
        """Read one axis of a gate: its channel or ratio, its scale, bounds and compensation."""
        derived = axis.find("new-dimension")
        if derived is None:
            dimension = Dimension(child(axis, "fcs-dimension").get("name", ""))
        else:
            transformation = self._transformation(derived.get("transformation-ref"))
            dimension = _bounded(Dimension(_ratio(transformation)), transformation)
        if reference := axis.get("transformation-ref"):
            transformation = self._transformation(reference)
            scale = read_scale(child(transformation, "*[@T]"))
            lowest, highest = (  # A ratio's bounds come before its scale.
                None if bound is None else float(scale.scaled(np.array([bound]))[0])
                for bound in (dimension.lowest, dimension.highest)
            )
            lowest = None if lowest == -np.inf else lowest
            dimension = replace(dimension, scale=scale, lowest=lowest, highest=highest)
            dimension = _bounded(dimension, transformation)
        return self._compensated(dimension, axis.get("compensation-ref"))

    def _compensated(self, dimension: Dimension, reference: str | None) -> Dimension:
        if not reference:  # FlowJo leaves it out, and writes `Comp-` before the channel.
            is_marked = any(parse_detector(name).compensated for name in dimension.channels)
            return replace(dimension, compensation="sample" if is_marked else "none")
        if reference.lower() in ("fcs", "uncompensated"):
            return replace(
                dimension, compensation="sample" if reference.lower() == "fcs" else "none"
            )
        matrix = self._matrix(reference)
        if len(matrix.dyes) == len(matrix.detectors):  # Some programs name a dye by its detector.
            dyes = dict(zip(matrix.detectors, matrix.dyes, strict=True))
            dimension = dimension.with_channels(
                lambda name: name if name in matrix.dyes else dyes.get(name, name)
            )
        is_used = any(name in matrix.dyes for name in dimension.channels)
        return replace(dimension, compensation=matrix if is_used else "none")

    def _transformation(self, reference: str | None) -> Element:
        if reference not in self._transformations:
            raise InputError(
                f"its transformation '{reference}' is not in the file; export the gates again"
            )
        return self._transformations[reference]

    def _matrix(self, reference: str) -> SpectrumMatrix:
        if reference not in self._matrix_elements:
            raise InputError(f"its matrix '{reference}' is not in the file; export the gates again")
        if reference not in self._matrices:
            element = self._matrix_elements[reference]
            dyes, detectors = (
                tuple(name.get("name", "") for name in element.findall(f"{tag}/fcs-dimension"))
                for tag in ("fluorochromes", "detectors")
            )
            rows = coordinates(element.findall("spectrum"))
            if is_true(element.get("matrix-inverted-already")):
                self._matrices[reference] = SpectrumMatrix.from_inverse(dyes, detectors, rows)
            else:
                self._matrices[reference] = SpectrumMatrix(dyes, detectors, rows)
        return self._matrices[reference]


def _stated_name(gate: Element) -> str | None:
    """The standard gives a gate only an id, so programs put its name in their own elements."""
    return gate.findtext("custom_info//name") or gate.get("name")


def _ratio(transformation: Element) -> Ratio:
    ratio = child(transformation, "fratio")
    names = [channel.get("name", "") for channel in ratio.findall("fcs-dimension")]
    if len(names) != 2:
        raise InputError("a ratio needs two channels; export the gates again")
    return Ratio(
        numerator=names[0],
        denominator=names[1],
        factor=attribute(ratio, "A", 1),
        numerator_offset=attribute(ratio, "B", 0),
        denominator_offset=attribute(ratio, "C", 0),
    )


def _bounded(dimension: Dimension, transformation: Element) -> Dimension:
    lowest = [b for b in (dimension.lowest, limit(transformation, "boundMin")) if b is not None]
    highest = [b for b in (dimension.highest, limit(transformation, "boundMax")) if b is not None]
    return replace(dimension, lowest=max(lowest, default=None), highest=min(highest, default=None))


def _boolean(gate: Element) -> Boolean:
    operation = next((e for e in gate if e.tag in ("and", "or", "not")), None)
    if operation is None:
        raise InputError("a Boolean gate needs <and>, <or> or <not>; export the gates again")
    is_not = operation.tag == "not"
    operands = (
        Operand(e.get("ref", ""), complement=is_true(e.get("use-as-complement")) != is_not)
        for e in operation.findall("gateReference")
    )
    return Boolean("or" if operation.tag == "or" else "and", tuple(dict.fromkeys(operands)))
