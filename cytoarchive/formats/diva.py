"""Read the gates of a FACSDiva experiment that was exported as XML.

A region's coordinates are channels of the plot if its axis is "scaled" (biexponential), or else
logarithms on a log axis, or else linear values. Events beyond the end of an axis count as lying
on it, so the four quadrants add up to their parent.
"""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from functools import cached_property, partial
from xml.etree.ElementTree import Element

from cytoarchive.errors import InputError
from cytoarchive.formats.dataset import number, whole_number
from cytoarchive.formats.gate_trees import GateCollector, GatedSample, GateTree, SkippedGate
from cytoarchive.formats.gate_xml import as_number, attribute, is_true
from cytoarchive.methods.cytometry.detectors import parse_detector
from cytoarchive.methods.cytometry.markers import canonical
from cytoarchive.methods.gates.dimensions import Dimension, SpectrumMatrix
from cytoarchive.methods.gates.model import Boolean, Operand, Polygon, Rectangle, Shape
from cytoarchive.methods.gates.scales import DIVA_TOP, LinearScale, LogScale, diva_biexponential

PLOT_CHANNELS = 4096
# Events beyond an axis are put this far inside the plot, whose regions end at channel 0 or 4095.
LOWEST, HIGHEST = 0.5 / PLOT_CHANNELS, 4094.5 / PLOT_CHANNELS
USUAL_LOG_DECADES = 5
ALL_EVENTS = "EventSource_Classifier"
QUADRANT_CENTER = "Composite_Classifier"  # Its four quadrants are regions of their own.
COMPLEMENTS = ("NOT_Classifier", "RestOf_Classifier")
MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")


def read_experiment(root: Element) -> list[GateTree]:
    """Return a tree for each tube. A tube without gates gets those of its global worksheets."""
    decades = number(root.findtext("experiment/log_decades")) or USUAL_LOG_DECADES
    worksheets = [w for w in root.iterfind(".//worksheet_template") if _populations(w)]
    tubes = [tube for tube in root.iter("tube") if tube.findtext("data_filename")]
    has_one_panel = _have_one_panel(tubes)
    trees = [
        _tree(tube, worksheets, decades, _gated_sample(tube, specimen), has_one_panel=has_one_panel)
        for specimen in root.iter("specimen")
        for tube in specimen.iter("tube")
        if tube.findtext("data_filename") and (worksheets or _populations(tube))
    ]
    if not trees and worksheets:  # an experiment template, in which nothing was recorded
        return [_tree(Element("tube"), worksheets, decades, sample=None, has_one_panel=True)]
    return trees


def _have_one_panel(tubes: list[Element]) -> bool:
    """Return False if two tubes have different antibodies on a detector."""
    stains = {
        (key, canonical(label)) for tube in tubes for key, label in _labels(tube).items() if label
    }
    return len(stains) == len(dict(stains))


def _labels(tube: Element) -> dict[str, str]:
    return {
        key: dye.findtext("label", "").strip()
        for dye in tube.iterfind("labels/fl")
        if (key := parse_detector(dye.get("name", "")).key)
    }


def _is_named_after(tube: Element, worksheet: Element) -> bool:
    """FACSDiva numbers the copies of a tube, as in `LST_001`."""
    name = worksheet.get("name", "").strip()
    pattern = re.escape(name) + r"(_\d+)?"
    return bool(name and re.fullmatch(pattern, tube.get("name", "").strip(), re.IGNORECASE))


def _tree(
    tube: Element,
    worksheets: list[Element],
    decades: float,
    sample: GatedSample | None,
    *,
    has_one_panel: bool,
) -> GateTree:
    collector, axes = GateCollector(), _TubeAxes(tube, decades)
    if _populations(tube):
        has_counts = sample is not None and sample.n_events is not None
        _collect(collector, tube, axes, prefix="", has_counts=has_counts)
        return replace(collector.tree(sample), has_tube_matrix=True)
    for_tube = worksheets
    if len(worksheets) > 1 and not has_one_panel:
        for_tube = [worksheet for worksheet in worksheets if _is_named_after(tube, worksheet)]
    if not for_tube:
        reason = (
            "the tubes have different antibodies, and no global worksheet has this tube's name; "
            "in FACSDiva, name its worksheet as the tube, or copy the gates to the tube"
        )
        skipped = tuple(SkippedGate(f"{w.get('name', '')}/*", reason) for w in worksheets)
        return GateTree(gates=(), skipped=skipped, sample=sample)
    for worksheet in for_tube:  # Its counts are those of whichever tube was shown last.
        prefix = f"{worksheet.get('name', '')}/" if len(worksheets) > 1 else ""
        _collect(collector, worksheet, axes, prefix=prefix, has_counts=False)
    return replace(collector.tree(sample, shared=collector.gates), has_tube_matrix=True)


def _populations(holder: Element) -> list[Element]:
    """Return the gates of a tube or a worksheet, without those that FACSDiva hides."""
    return [
        gate
        for gate in holder.iterfind("gates/gate")
        if gate.get("type") != ALL_EVENTS
        and not (gate.get("type") == QUADRANT_CENTER and gate.find("bin") is not None)
    ]


def _collect(
    collector: GateCollector, holder: Element, axes: "_TubeAxes", *, prefix: str, has_counts: bool
) -> None:
    roots = {gate.get("fullname") for gate in holder.iterfind(f"gates/gate[@type='{ALL_EVENTS}']")}
    for gate in _populations(holder):
        path, parent = gate.get("fullname", ""), gate.findtext("parent")
        collector.add(
            prefix + path,
            prefix + (gate.findtext("name") or path.rpartition("\\")[2]),
            partial(_shape, gate, axes, prefix),
            parent=None if not parent or parent in {*roots, "All Events"} else prefix + parent,
            stated_count=whole_number(gate.findtext("num_events")) if has_counts else None,
        )


def _gated_sample(tube: Element, specimen: Element) -> GatedSample:
    keywords = {
        keyword.get("name", "").upper(): keyword.findtext("value", "").strip()
        for keyword in tube.iterfind("keywords/keyword")
    }
    keywords |= {"TUBE NAME": tube.get("name", ""), "$SRC": specimen.get("name", "")}
    keywords["CYTNUM"] = tube.findtext("data_instrument_serial_number", "")
    try:
        start = datetime.fromisoformat(tube.findtext("data_begin_date", ""))
        keywords["$DATE"] = f"{start.day:02}-{MONTHS[start.month - 1]}-{start.year}"
        keywords["$BTIM"] = f"{start:%H:%M:%S}"
    except ValueError:
        pass  # The tube is then known only by its file's name.
    # FACSDiva writes 0 for every count of a tube that it has not shown.
    n_events = whole_number(tube.findtext(f"gates/gate[@type='{ALL_EVENTS}']/num_events")) or None
    return GatedSample(
        file_names=(tube.findtext("data_filename", "").strip(),),
        n_events=n_events,
        keywords={name: value for name, value in keywords.items() if value},
        groups=(specimen.get("name", ""),),
    )


def _shape(gate: Element, axes: "_TubeAxes", prefix: str) -> Shape:
    kind, region = gate.get("type", ""), gate.find("region")
    if kind in ("AND_Classifier", "OR_Classifier", *COMPLEMENTS):
        operands = tuple(
            Operand(prefix + (source.text or ""), complement=kind in COMPLEMENTS)
            for source in gate.iterfind("input")
        )
        return Boolean("or" if kind == "OR_Classifier" else "and", operands)
    if region is None:
        raise InputError(f"a {kind} is not supported; draw the gate as a polygon or a rectangle")
    kind = region.get("type", "")
    if kind not in ("INTERVAL_REGION", "RECTANGLE_REGION", "POLYGON_REGION"):
        raise InputError(f"a {kind} is not supported; draw the gate as a polygon or a rectangle")
    dimensions, columns = [], []
    for axis in "x" if kind == "INTERVAL_REGION" else "xy":
        dimension, on_scale = axes.dimension(gate, axis, region.get(f"{axis}parm", ""))
        dimensions.append(dimension)
        columns.append([on_scale(attribute(point, axis)) for point in region.iter("point")])
    vertices = tuple(zip(*columns, strict=True))
    if len(vertices) < 2:
        raise InputError("the gate's region has no points; draw the gate again")
    is_box = len(set(vertices)) == 4 and all(len(set(column)) == 2 for column in columns)
    if kind == "POLYGON_REGION" and not is_box:
        return Polygon(tuple(dimensions), vertices)
    return Rectangle(tuple(dimensions), tuple(map(min, columns)), tuple(map(max, columns)))


class _TubeAxes:
    """One tube's labels and compensation."""

    def __init__(self, tube: Element, log_decades: float) -> None:
        self._settings, self._log_decades = tube.find("instrument_settings"), log_decades
        self._labels = _labels(tube)

    def dimension(
        self, gate: Element, axis: str, channel: str
    ) -> tuple[Dimension, Callable[[float], float]]:
        """Return a gate's x or y dimension, and the function that puts a coordinate on it."""
        detector = parse_detector(channel)
        dimension = Dimension(
            channel,
            scale=LinearScale(DIVA_TOP),
            label=self._labels.get(detector.key, ""),
            lowest=LOWEST,
            highest=HIGHEST,
            stored_unit=1 if detector.kind == "time" else None,
        )
        if self._settings is not None:
            if not is_true(self._settings.findtext("compensation_enabled", "true")):
                dimension = replace(dimension, compensation="none")
            elif self._matrix and channel in self._matrix.dyes:
                dimension = replace(dimension, compensation=self._matrix)
        is_log = is_true(gate.findtext(f"is_{axis}_parameter_log"))
        if is_true(gate.findtext(f"is_{axis}_parameter_scaled")):
            if is_log:
                tag = f"{axis}_parameter_scale_value"
                scale = diva_biexponential(as_number(gate.findtext(tag), tag))
                dimension = replace(dimension, scale=scale)
            return dimension, lambda channel: channel / PLOT_CHANNELS
        if is_log:
            log_top, decades = math.log10(DIVA_TOP), self._log_decades
            dimension = replace(dimension, scale=LogScale(DIVA_TOP, decades))
            return dimension, lambda logarithm: (logarithm - log_top) / decades + 1
        if detector.kind == "time":  # Its axis is as long as the acquisition.
            return replace(dimension, scale=None, lowest=None, highest=None), float
        return dimension, lambda value: value / DIVA_TOP

    @cached_property
    def _matrix(self) -> SpectrumMatrix | None:
        """Return the tube's matrix, if any. Each parameter lists a factor for every parameter."""
        parameters = [] if self._settings is None else self._settings.findall("parameter")
        factors = {
            parameter.get("name", ""): [as_number(e.text, e.tag) for e in coefficients]
            for parameter in parameters
            if (coefficients := parameter.findall("compensation/compensation_coefficient"))
        }
        if not factors or any(len(row) != len(factors) for row in factors.values()):
            return None
        names = tuple(factors)
        return SpectrumMatrix.from_inverse(names, names, tuple(zip(*factors.values(), strict=True)))
