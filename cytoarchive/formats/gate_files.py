"""Tell what kind of gate file or labels file a path is, and read gate files."""

from collections.abc import Callable
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from cytoarchive.errors import InputError
from cytoarchive.formats.diva import read_experiment
from cytoarchive.formats.flowjo import read_workspace
from cytoarchive.formats.gate_trees import GateFile, GateTree, Program
from cytoarchive.formats.gate_xml import read_xml, root_tag
from cytoarchive.formats.gating_ml import read_gating_ml
from cytoarchive.formats.labels import looks_like_labels

# By the name of a file's first element
READERS: dict[str, tuple[Program, Callable[[Element], list[GateTree]]]] = {
    "Gating-ML": ("Gating-ML", read_gating_ml),
    "Workspace": ("FlowJo", read_workspace),
    "bdfacs": ("FACSDiva", read_experiment),
}
DESCRIPTIONS = {
    "Gating-ML": "a Gating-ML file",
    "FlowJo": "a FlowJo workspace",
    "FACSDiva": "a FACSDiva experiment",
}


def describe_gate_file(path: Path) -> str | None:
    """Return what kind of gate file or labels file this is, if any. Only its start is read."""
    if not path.is_file():
        return None
    if (tag := root_tag(path)) in READERS:
        return DESCRIPTIONS[READERS[tag][0]]
    return "a labels file" if looks_like_labels(path) else None


def is_xml(path: Path) -> bool:
    return root_tag(path) is not None


def read_gate_file(path: Path) -> GateFile:
    """Read Gating-ML 2.0, a FlowJo 10 workspace or a FACSDiva experiment.

    Raises InputError if the file is none of these, or has no gate that can be used.
    """
    root = read_xml(path)
    if root.tag not in READERS:
        raise InputError(
            "it is not Gating-ML 2.0, a FlowJo 10 workspace or a FACSDiva experiment; "
            "export the gates as one of these"
        )
    program, read = READERS[root.tag]
    with np.errstate(all="ignore"):  # A gate whose numbers overflow is skipped, and named.
        trees = read(root)
    if not any(tree.gates for tree in trees):
        skipped = [gate for tree in trees for gate in tree.skipped]
        if skipped:
            raise InputError(f"none of its gates can be used; {skipped[0]}")
        if program == "FlowJo" and root.get("version", "20.0") != "20.0":
            raise InputError("it is from an older FlowJo; save it with FlowJo 10")
        raise InputError("it has no gates; export it again with its gates")
    return GateFile(program, tuple(trees))
