"""Cytobank's conventions in Gating-ML. A file from another program passes through unchanged.

Cytobank gives no gate a parent. A population is a "gate set": an AND of all the gates that lead to
it. A gate that was tailored for one file is a second element with the same `gate_id`.
"""

import json
import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from xml.etree.ElementTree import Element

import numpy as np

from cytoarchive.formats.gate_trees import GateCollector
from cytoarchive.methods.gates.dimensions import Dimension
from cytoarchive.methods.gates.model import Boolean
from cytoarchive.methods.gates.scales import FixedScale

ENCODED_ID = re.compile(r"Gate_\d+_([\w.-]+)")
EDGE_MARGIN = 1e-6  # of an axis, so that a gate which ends with the plot holds the events there


def gates_by_file(gates: list[Element]) -> Iterator[tuple[str, list[Element], set[str]]]:
    """Yield each FCS file's name, its gates, and the ids of the gates adjusted for that file.

    The last item has the gates for all other files, and no name.
    """
    tailored: dict[str, dict[str, Element]] = {}
    general = []
    for gate in gates:
        if file_name := _info(gate, "fcs_file_filename"):
            tailored.setdefault(file_name, {})[_info(gate, "gate_id")] = gate
        else:
            general.append(gate)
    for file_name, replacements in tailored.items():
        for_file, adjusted = [], set()
        for gate in general:
            replacement = replacements.get(_info(gate, "gate_id"))
            if replacement is None or gate.tag == "BooleanGate":
                for_file.append(gate)
                continue
            for_file.append(replacement := deepcopy(replacement))
            for old, new in zip(_parts(gate), _parts(replacement), strict=False):
                new.set("id", old.get("id", ""))  # Gate sets refer to the general gate.
                adjusted.add(old.get("id", ""))
        yield file_name, for_file, adjusted
    yield "", general, set()


def name_in_id(gate_id: str) -> str | None:
    """Return the name that an id holds in base 64. A quadrant has its name nowhere else."""
    if found := ENCODED_ID.fullmatch(gate_id):
        with suppress(ValueError):
            return b64decode(found[1].replace(".", "="), altchars="_-").decode()
    return None


def within_plot(gate: Element, dimensions: tuple[Dimension, ...]) -> tuple[Dimension, ...]:
    """Bound the dimensions by the gate's plot. Cytobank puts events beyond an axis on its end."""
    try:
        plot = json.loads(_info(gate, "definition"))["scale"]
        axes = [plot["x"], plot["y"]] if "x" in plot else [plot]
        ends = [np.array([axis["min"], axis["max"]], float) for axis in axes]
    except (ValueError, LookupError, TypeError, RecursionError):
        return dimensions
    if len(ends) != len(dimensions):
        return dimensions
    bounded = []
    for dimension, linear in zip(dimensions, ends, strict=True):
        scale = dimension.scale
        lowest, highest = (
            scale.scaled(linear) if isinstance(scale, FixedScale) else linear
        ).tolist()
        if -np.inf < lowest < highest < np.inf:
            margin = EDGE_MARGIN * (highest - lowest)
            dimension = replace(dimension, lowest=lowest + margin, highest=highest - margin)
        bounded.append(dimension)
    return tuple(bounded)


def make_populations(
    collector: GateCollector, gates: list[Element], adjusted: set[str]
) -> set[str]:
    """Give each gate set a parent and the shape that it adds. Return the adjusted gates' keys."""
    found = collector.gates
    sets = {}
    for key in (gate.get("id", "") for gate in gates if _info(gate, "gate_set_id")):
        shape = found[key].shape if key in found else None
        if isinstance(shape, Boolean) and shape.operator == "and":
            sets[key] = frozenset(shape.operands)
    adjusted, copied = set(adjusted), set()
    for key, operands in sets.items():
        subsets = (other for other in sets if sets[other] < operands)
        parent = max(subsets, key=lambda other: len(sets[other]), default=None)
        found[key] = replace(found[key], parent=parent)
        added, *more = operands - sets[parent] if parent else operands
        source = found.get(added.gate)
        if not more and source and not source.needs:
            found[key] = replace(found[key], shape=source.shape, outside=added.complement)
            copied.add(added.gate)
            if added.gate in adjusted:
                adjusted.add(key)
    needed = {key for gate in found.values() for key in gate.needs}
    population_names = {found[key].name.lower() for key in sets}
    for key in [key for key in found if key not in sets]:
        if key in copied - needed:
            del found[key]
        elif found[key].name.lower() in population_names:
            found[key] = replace(found[key], name=f"{found[key].name} (gate)")
    return adjusted


def _info(gate: Element, tag: str) -> str:
    return gate.findtext(f"custom_info/cytobank/{tag}", "").strip()


def _parts(gate: Element) -> list[Element]:
    return gate.findall("Quadrant") or [gate]
