"""Gating-ML 2.0 and FlowJo 10 workspaces, applied through FlowKit."""

import copy
import io
import re
import warnings
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
from numpy.typing import NDArray

from cytoarchive.errors import InputError
from cytoarchive.formats.dataset import whole_number
from cytoarchive.formats.fcs_writer import write_fcs
from cytoarchive.formats.labels import Imported
from cytoarchive.formats.limits import read_whole
from cytoarchive.methods.cytometry.channels import Channel
from cytoarchive.methods.cytometry.compensation import Compensation
from cytoarchive.methods.cytometry.membership import Membership

NODES = ("Population", "AndNode", "OrNode", "NotNode")
GatePath = tuple[str, ...]  # a gate's ancestors, then itself


@dataclass(frozen=True)
class Strategy:
    """A Gating-ML file, or one sample of a workspace.

    FlowKit gets one sample gate_path a time, because it confuses samples that have the same name.
    """

    root: Any
    sample: Any = None  # its element in a workspace

    @property
    def file_names(self) -> list[str]:
        """The path that FlowJo read the sample from, then its name there."""
        uri = unquote(self.sample.find("DataSet").get("uri", "")).removeprefix("file:")
        return [uri, self.sample.find("SampleNode").get("name", "")]

    @property
    def n_events(self) -> int | None:
        return (
            whole_number(self.sample.find("SampleNode").get("count"))
            if self.sample is not None
            else None
        )

    def apply(
        self, channels: list[Channel], linear: NDArray, compensation: Compensation
    ) -> list[Imported]:
        """Return each gate's population. `linear` is uncompensated, as channels by events.

        `compensation` is applied where a gate asks for the compensation of the FCS file.
        """
        try:
            with warnings.catch_warnings(action="ignore"):
                found = self._memberships(channels, linear, compensation)
        except Exception as error:  # FlowKit raises many kinds
            missing = re.match(
                r"(.*) (is not found as a channel|is not in list|not found in list)", str(error)
            )
            if missing:
                raise InputError(
                    f"a gate or matrix is on {missing[1]}, which the sample lacks"
                ) from None
            raise InputError(f"FlowKit cannot apply it: {error}") from None
        stated = (
            _stated_counts(self.sample.find("SampleNode"), ())
            if self.n_events == linear.shape[1]
            else {}
        )
        names = _distinct_names(list(found))
        source = "Gating-ML" if self.sample is None else "FlowJo"
        return [
            Imported(
                names[gate_path],
                Membership(mask.astype(np.int8)),
                source,
                parent=_parent(gate_path, names),
                stated_count=stated.get(gate_path),
            )
            for gate_path, mask in found.items()
        ]

    def _memberships(
        self, channels: list[Channel], linear: NDArray, compensation: Compensation
    ) -> dict[GatePath, NDArray]:
        import flowkit
        from lxml import etree

        root, name = copy.deepcopy(self.root), "sample"
        if self.sample is None:
            strategy = flowkit.parse_gating_xml(io.BytesIO(etree.tostring(root)))
        else:
            root.find("SampleList").append(copy.deepcopy(self.sample))
            [(name, parsed)] = flowkit.parse_wsp(io.BytesIO(etree.tostring(root)))[
                "samples"
            ].items()
            strategy = parsed["gating_strategy"]
        keywords = {"$TIMESTEP": "1"}
        if compensation.spillover is not None:
            detectors = [channels[i].name for i in compensation.positions]
            keywords["$SPILLOVER"] = ",".join(
                map(str, [len(detectors), *detectors, *compensation.spillover.ravel()])
            )
        write_fcs(file := io.BytesIO(), channels, linear.shape[1], [linear.T], keywords)
        file.seek(0)
        sample = flowkit.Sample(file, sample_id=name, use_flowjo_labels=self.sample is not None)
        results = strategy.gate_sample(sample)
        found = {}
        for row in results.report.itertuples():
            path = tuple(row.gate_path)
            found[(*path[1:], row.gate_name)] = results.get_gate_membership(row.gate_name, path)
        return found


def is_xml(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(200).lstrip(b"\xef\xbb\xbf \r\n\t").startswith(b"<")


def read_strategies(path: Path) -> list[Strategy]:
    """Return one strategy for Gating-ML, or one for each gated sample of a workspace."""
    try:
        import flowkit  # noqa: F401
        from lxml import etree
    except ImportError:
        raise InputError("gate files need FlowKit; install the `gates` extra") from None
    try:
        root = etree.fromstring(read_whole(path), etree.XMLParser(resolve_entities=False))
    except etree.XMLSyntaxError as error:
        raise InputError(f"it is not well-formed XML: {error}") from None
    if root.find("SampleList") is None:
        return [Strategy(root)]
    samples = [
        s
        for s in root.find("SampleList")
        if s.find("SampleNode/Subpopulations") is not None and s.find("DataSet") is not None
    ]
    for part in root:
        if part.tag in ("SampleList", "Groups"):  # Each sample has a copy of its group's gates.
            part[:] = []
    if not samples:
        raise InputError("no sample in the workspace has gates")
    return [Strategy(root, sample) for sample in samples]


def _stated_counts(node: Any, gate_path: GatePath) -> dict[GatePath, int | None]:
    counts: dict[GatePath, int | None] = {}
    for child in node.iterfind("Subpopulations/*"):
        if child.tag in NODES:
            child_path = (*gate_path, child.get("name"))
            counts[child_path] = whole_number(child.get("count"))
            counts |= _stated_counts(child, child_path)
    return counts


def _distinct_names(gate_paths: list[GatePath]) -> dict[GatePath, str]:
    """Name each gate, with as many of its ancestors' names before it as make it unique."""
    names: dict[GatePath, str] = {}
    for depth in range(max(map(len, gate_paths), default=0), 0, -1):
        tails = {gate_path: "/".join(gate_path[-depth:]) for gate_path in gate_paths}
        uses = Counter(tail.lower() for tail in tails.values())
        names |= {gate_path: tail for gate_path, tail in tails.items() if uses[tail.lower()] == 1}
    if len(names) < len(gate_paths):
        raise InputError("two gates under one parent have names that differ only in case")
    return names


def _parent(gate_path: GatePath, names: dict[GatePath, str]) -> str | None:
    """Return the nearest ancestor that is a population. A quadrant's divider is not one."""
    for n in range(len(gate_path) - 1, 0, -1):
        for ancestor in (gate_path[:n], (*gate_path[: n - 2], gate_path[n - 1])):
            if ancestor in names:
                return names[ancestor]
    return None
