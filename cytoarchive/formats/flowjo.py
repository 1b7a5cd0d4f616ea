"""Read the gates of a FlowJo 10 workspace.

A workspace borrows Gating-ML's elements, but not their meaning. Rectangles and polygons are in
linear values, and a polygon's edges are straight on the sample's axes. Ellipses are in channels of
the plot. Events beyond the end of an axis count as lying on it.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from urllib.parse import unquote
from xml.etree.ElementTree import Element

import numpy as np

from cytoarchive.errors import InputError
from cytoarchive.formats.dataset import whole_number
from cytoarchive.formats.gate_trees import GateCollector, GatedSample, GateTree
from cytoarchive.formats.gate_xml import attribute, child, is_true, limit
from cytoarchive.formats.gating_ml import coordinates, is_outside, read_scale
from cytoarchive.methods.cytometry.detectors import fold, parse_detector
from cytoarchive.methods.gates.dimensions import Dimension, SpectrumMatrix
from cytoarchive.methods.gates.model import (
    MAX_RESOLUTION,
    Boolean,
    Ellipsoid,
    Operand,
    Polygon,
    Rectangle,
    Shape,
)
from cytoarchive.methods.gates.scales import BiexScale, FixedScale, LinearScale, LogScale

PLOT_CHANNELS = 256
BOOLEAN_NODES = ("AndNode", "OrNode", "NotNode")
SEPARATOR = "\0"  # between the names in a gate's key; XML text cannot hold it
LABEL_KEYWORD = re.compile(r"\$P(\d+)S")


def read_workspace(root: Element) -> list[GateTree]:
    """Return a tree for each gated sample. A template has no samples, but a tree for each group."""
    groups = [g for g in root.iterfind("Groups/GroupNode") if any(_populations(g))]
    groups_of: dict[str | None, list[Element]] = {}
    for group in groups:
        for member in group.iterfind("Group/SampleRefs/SampleRef"):
            groups_of.setdefault(member.get("sampleID"), []).append(group)
    trees = [
        _sample_tree(sample, node, groups_of.get(node.get("sampleID"), []))
        for sample in root.iterfind("SampleList/Sample")
        for node in sample.iterfind("SampleNode")
        if any(_populations(node))
    ]
    if trees:
        return trees
    axes = _Axes(root.findall("Cytometers//Transforms/*"), matrix=None, keywords={})
    return [_collect(group, axes).tree().as_template() for group in groups]


def _sample_tree(sample: Element, node: Element, groups: list[Element]) -> GateTree:
    keywords = {
        keyword.get("name", "").upper(): keyword.get("value", "")
        for keyword in sample.iterfind("Keywords/Keyword")
    }
    paths = [unquote(e.get("uri", "")).removeprefix("file:") for e in sample.iterfind("DataSet")]
    gated = GatedSample(
        file_names=(*paths, node.get("name", "")),
        n_events=whole_number(node.get("count")) or whole_number(keywords.get("$TOT")),
        keywords=keywords,
        groups=tuple(group.get("name", "") for group in groups),
    )
    axes = _Axes(sample.findall("Transformations/*"), sample.find("spilloverMatrix"), keywords)
    # FlowJo clears a gate's `owningGroup` when the gate is changed for one sample.
    shared = {key for key, _, element in _populations(node) if element.get("owningGroup")}
    in_groups = {key for group in groups for key, _, _ in _populations(group)}
    return _collect(node, axes).tree(gated, shared=shared, adjusted=in_groups - shared)


def _populations(
    node: Element, parent: str | None = None
) -> Iterator[tuple[str, str | None, Element]]:
    """Yield the key, the parent's key and the element of every population below a node."""
    for element in node.iterfind("Subpopulations/*"):
        if element.tag in ("Population", *BOOLEAN_NODES) or element.tag.endswith("PopNode"):
            name = element.get("name", "")
            key = name if parent is None else parent + SEPARATOR + name
            yield key, parent, element
            yield from _populations(element, key)


def _collect(node: Element, axes: "_Axes") -> GateCollector:
    collector, populations = GateCollector(), list(_populations(node))
    # A name may hold `/`, so a path is compared whole and is never split.
    keys_by_path: dict[str, list[str]] = {}
    for key, _, _ in populations:
        keys_by_path.setdefault(key.replace(SEPARATOR, "/"), []).append(key)
    for key, parent, element in populations:
        is_boolean = element.tag in BOOLEAN_NODES  # It may hold a copy of a gate that it needs.
        read_boolean = partial(_boolean, element, parent, keys_by_path)
        collector.add(
            key,
            element.get("name", ""),
            read_boolean if is_boolean else partial(_shape, element, axes),
            parent=parent,
            outside=not is_boolean and any(map(is_outside, element.iterfind("Gate/*"))),
            stated_count=whole_number(element.get("count")),
        )
    return collector


def _boolean(node: Element, parent: str | None, keys_by_path: dict[str, list[str]]) -> Shape:
    operands = []
    for dependent in node.iterfind("Dependents/Dependent"):
        path = dependent.get("name", "")
        beside = f"{parent or ''}/{path}".replace(SEPARATOR, "/")
        keys = keys_by_path.get(path) or keys_by_path.get(path.removeprefix("/"))
        keys = keys or keys_by_path.get(beside) or [path]
        if len(keys) > 1:
            raise InputError(f"several gates have the path '{path}'; rename one in FlowJo")
        operands.append(Operand(keys[0], complement=node.tag == "NotNode"))
    return Boolean("or" if node.tag == "OrNode" else "and", tuple(operands))


def _shape(population: Element, axes: "_Axes") -> Shape:
    gate = population.find("Gate/*")
    if gate is None:
        raise InputError("it has no shape; a plugin or a platform made it")
    names = [child(axis, "fcs-dimension").get("name", "") for axis in gate.findall("dimension")]
    match gate.tag:
        case "RectangleGate":
            return _rectangle(gate, names, axes)
        case "PolygonGate":
            return _polygon(gate, names, axes)
        case "EllipsoidGate":
            return _ellipse(gate, names, axes)
        case "CurlyQuad":
            raise InputError("a curly quadrant is not supported; draw it as a polygon")
    raise InputError(f"a {gate.tag} is not supported; draw the gate as a polygon or a rectangle")


def _rectangle(gate: Element, names: list[str], axes: "_Axes") -> Rectangle:
    minimums, maximums = [], []
    for name, axis in zip(names, gate.findall("dimension"), strict=True):
        low, high = limit(axis, "min"), limit(axis, "max")
        if low is not None and high is not None and low > high:
            low, high = high, low
        start, end = axes.ends(name)
        is_on_axis = (low is None or low < end) and (high is None or high > start)
        minimums.append(None if is_on_axis and low is not None and low <= start else low)
        maximums.append(None if is_on_axis and high is not None and high >= end else high)
    return Rectangle(tuple(map(axes.linear, names)), tuple(minimums), tuple(maximums))


def _polygon(gate: Element, names: list[str], axes: "_Axes") -> Polygon:
    polygon = Polygon(tuple(map(axes.scaled, names)), coordinates(gate.findall("vertex")))
    columns = [
        np.maximum(axes.scale(name).scaled(values), -1e3)
        for name, values in zip(names, np.array(polygon.vertices).T, strict=True)
    ]
    resolution = whole_number(gate.get("gateResolution")) or 0
    return replace(
        polygon,
        vertices=tuple(map(tuple, np.column_stack(columns).tolist())),
        resolution=resolution if 1 < resolution <= MAX_RESOLUTION else None,
    )


def _ellipse(gate: Element, names: list[str], axes: "_Axes") -> Ellipsoid:
    """Read an ellipse from its two foci and four edge points.

    The farthest edge point ends the long axis. The other three may be off the edge.
    """
    foci, edge = (coordinates(gate.findall(f"{tag}/vertex")) for tag in ("foci", "edge"))
    if len(foci) != 2 or len(edge) != 4 or {len(names), *map(len, foci + edge)} != {2}:
        raise InputError(
            "an ellipse needs two foci and four points on its edge; draw it again in FlowJo"
        )
    first, second = np.array(foci) / PLOT_CHANNELS
    center = (first + second) / 2
    major = np.linalg.norm(np.array(edge) / PLOT_CHANNELS - center, axis=1).max()
    to_focus = (second - first) / 2
    minor_square = major**2 - to_focus @ to_focus
    if minor_square <= 0:
        raise InputError("the ellipse has no area; draw it again in FlowJo")
    covariance = minor_square * np.eye(2) + np.outer(to_focus, to_focus)
    return Ellipsoid(
        dimensions=tuple(map(axes.scaled, names)),
        mean=tuple(center.tolist()),
        covariance=tuple(map(tuple, covariance.tolist())),
    )


class _Axes:
    """One sample's scales and matrix, by the names that its gates use, such as `Comp-PE-A`."""

    def __init__(
        self, transforms: list[Element], matrix: Element | None, keywords: dict[str, str]
    ) -> None:
        self._transforms = {
            parameter.get("name", ""): transform
            for transform in transforms
            for parameter in transform.iterfind("parameter")
        }
        self._matrix_element = matrix
        self._dyes: dict[str, str] = {}
        if matrix is not None:
            prefix, suffix = matrix.get("prefix", "Comp-"), matrix.get("suffix", "")
            for parameter in matrix.iterfind("parameters/parameter"):
                if infix := parameter.get("userProvidedCompInfix"):
                    self._dyes[infix] = self._dyes[prefix + infix + suffix] = parameter.get(
                        "name", ""
                    )
            for row in matrix.iterfind("spillover"):
                dye = row.get("parameter", "")
                self._dyes.pop(dye, None)
                self._dyes[prefix + dye + suffix] = dye
        self._labels = {
            fold(keywords.get(f"$P{found[1]}N", "")): label.strip()
            for name, label in keywords.items()
            if (found := LABEL_KEYWORD.fullmatch(name))
        }

    def linear(self, name: str) -> Dimension:
        """Return the dimension in linear values. FlowJo applies its axis's gain, not `$PnG`."""
        channel, transform = self._dyes.get(name, name), self._transform(name)
        dimension = Dimension(
            channel,
            compensation="sample" if parse_detector(name).compensated else "none",
            label=self._labels.get(fold(channel), ""),
            stored_unit=1 if transform is None else attribute(transform, "gain", 1),
        )
        if transform is None and parse_detector(name).kind == "time":
            return replace(dimension, stored_unit=None)
        if name not in self._dyes or self._matrix_element is None:
            return dimension
        if self._matrix_element.get("name") == "Acquisition-defined":  # the FCS file's matrix
            return replace(dimension, compensation="sample")
        return replace(dimension, compensation=self._matrix)

    def scaled(self, name: str) -> Dimension:
        return replace(self.linear(name), scale=self.scale(name), lowest=0, highest=1)

    def scale(self, name: str) -> FixedScale:
        transform = self._transform(name)
        if transform is None:
            raise InputError(
                f"the workspace does not state the scale of {name}; save the workspace again with "
                "FlowJo 10"
            )
        value = partial(attribute, transform)
        match transform.tag:
            case "linear":
                return LinearScale(top=value("maxRange"), negative=-value("minRange", 0))
            case "log":
                decades = value("decades")
                return LogScale(top=value("offset") * 10 ** min(decades, 99), decades=decades)
            case "biex":
                return BiexScale(
                    top=value("maxRange"),
                    decades=value("pos"),
                    width_basis=min(value("width"), -1),
                    negative=max(value("neg", 0), 0),
                )
        return read_scale(transform)

    def ends(self, name: str) -> tuple[float, float]:
        """Return the linear values at the ends of an axis, or infinity if they are not known."""
        try:
            start, end = self.scale(name).linear(np.array([0.0, 1.0]))
        except InputError:
            return -np.inf, np.inf
        return start, end

    def _transform(self, name: str) -> Element | None:
        return self._transforms.get(name, self._transforms.get(self._dyes.get(name, name)))

    @cached_property
    def _matrix(self) -> SpectrumMatrix:
        element = self._matrix_element
        assert element is not None
        method = element.get("weightOptAlgorithmType", "OLS")
        if is_true(element.get("spectral")) and method != "OLS":
            raise InputError(
                f"unmixing by {method} is not supported; unmix by ordinary least squares (OLS)"
            )
        rows = {
            row.get("parameter", ""): {
                cell.get("parameter", ""): attribute(cell, "value")
                for cell in row.iterfind("coefficient")
            }
            for row in element.iterfind("spillover")
        }
        named = (detector for row in rows.values() for detector in row)
        detectors = dict.fromkeys(named)
        if detectors.keys() == rows.keys():
            detectors = dict.fromkeys(rows)
        return SpectrumMatrix(
            dyes=tuple(rows),
            detectors=tuple(detectors),
            rows=tuple(tuple(row.get(name, 0) for name in detectors) for row in rows.values()),
        )
